"""A call's footprint, from its tool's settings, and the scopes that select by it."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Protocol

from govern._util.patterns import fits_any, regex
from govern._util.values import Json, leaves, lookup, spelled
from govern.policy.limits import is_ambiguous, listed, resolve, selects, within
from govern.policy.model import PathArgument, Tool
from govern.policy.paths import path_fits
from govern.policy.shell import patches, sql
from govern.policy.shell.files import Files
from govern.policy.shell.footprint import OVERWRITES, Footprint, Forms, Touch
from govern.policy.shell.marks import UNTOLD, folder, locate, wild
from govern.policy.shell.matching import command_fits
from govern.scopes import (
    ACCESSES,
    PATHS,
    CommandLimit,
    Effect,
    Exclusion,
    PathLimit,
    Requested,
    Scope,
    Selector,
)

_MOST_PATHS = 10_000
_MOST_CHOICES = 1000
_BRACES = re.compile(r"\{([^{},]*+,[^{}]*+)\}")


class ScopedCall(Protocol):
    """What a scope needs to know of a tool call."""

    agent: str
    tool: str
    effect: Effect
    args: dict[str, Json]
    cwd: str | None

    @property
    def footprint(self) -> Footprint: ...


class Past(Protocol):
    """What a run did before a call. It is asked only when a rule depends on it."""

    def files(self) -> Files: ...

    def asked(self, requested: Requested, /) -> bool: ...


def footprint(tool: Tool, args: Mapping[str, Json], cwd: str | None, root: str | None = None) -> Footprint:
    found, here = Footprint(folder(root or cwd)), folder(cwd)
    if tool.workdir and (workdir := lookup(args, tool.workdir)) not in (None, ""):
        here = _path(workdir, here)
    if tool.shell:
        _command(lookup(args, tool.shell), tool.dialect, here, found)
        found.present = {path for path in _given(args, [OVERWRITES]) if isinstance(path, str)}
    if tool.patch:
        for patch in _given(args, tool.patch) or [""]:
            patches.record(patch if isinstance(patch, str) else "", here, found)
    for text in _given(args, tool.sql or ()):
        found.statements |= {((), kind) for kind in sql.statements(text if isinstance(text, str) else UNTOLD)}
    # A tool that puts text into a file, and takes none out, writes all of it.
    whole = _given(args, tool.adds or ()) and not _given(args, tool.removes or ())
    for access in reversed(ACCESSES):
        declared: list[PathArgument] = getattr(tool, access) or []
        names = [each.argument for each in declared if each.when is None or selects(each.when, args, cwd)]
        values = _given(args, names)
        values += [path for value in values if isinstance(value, str) for path in listed(value)]
        # A search may leave its folder out; a change that names no file cannot be told.
        if len(values) > _MOST_PATHS or (names and not values and access != "reads"):
            values = [None]
        for value in values:
            if access != "reads":
                found.touch(access, _path(value, here), "whole" if whole and access == "writes" else None)
            elif value != "":  # A search may also name its files by a glob.
                for path in (_path(each, here) for each in _choices(value)):
                    found.touch(access, wild(path) if "*" in path else path)
    for names, texts in ((tool.adds or [], found.adds), (tool.removes or [], found.removes)):
        texts += [spelled(leaf) for _, leaf in leaves(_given(args, names))]
    return found


def _given(args: Mapping[str, Json], names: Sequence[str]) -> list[Json]:
    def flat(value: Json) -> Iterator[Json]:
        if isinstance(value, list):
            for item in value:
                yield from flat(item)
        elif value is not None:
            yield value

    return list(flat([lookup(args, name) for name in names]))


def _choices(glob: Json) -> list[Json]:
    """`{a,b}.py` as `a.py` and `b.py`. Too many of them cannot be told."""
    choices = [glob]
    for each in choices:
        if len(choices) > _MOST_CHOICES:
            return [None]
        if isinstance(each, str) and (braces := _BRACES.search(each[:4096])):
            choices += [each[: braces.start()] + part + each[braces.end() :] for part in braces[1].split(",")]
    return choices


def _path(value: Json, cwd: str) -> str:
    if not isinstance(value, str) or is_ambiguous(value) or (value[0] == "$" and "HOME" not in value[:6]):
        return UNTOLD
    return locate(resolve(value, None), cwd)


def _command(command: Json, dialect: str | None, cwd: str, found: Footprint) -> None:
    from govern.policy.shell import walk  # Loads the parser, which most policies never need.

    if isinstance(command, str) or (isinstance(command, list) and all(isinstance(w, str) for w in command)):
        walk.record(
            ["pwsh", "-c", command] if dialect == "powershell" and isinstance(command, str) else command,
            cwd,
            found,
        )
    else:
        found.hidden.add(())


def selects_call(scope: Scope, call: ScopedCall, past: Past | None = None, *, surely: bool = False) -> bool:
    return selected(scope, call, past, surely=surely) is not None


def selected(
    scope: Scope, call: ScopedCall, past: Past | None = None, *, surely: bool = False
) -> Footprint | None:
    """What a call runs and touches, less the scope's exclusions; None if that is not in the scope."""
    found, cwd = call.footprint, call.cwd
    if not in_scope(scope, found, cwd, surely=surely):
        return None
    if scope.existing or scope.runs_download:
        files = past.files().copy() if past else Files()
        found = replace(found, touched=[*_given_the_past(scope, found, cwd, files)])
    for exclusion in scope.except_ or ():
        if not _addresses(exclusion, call):
            continue
        rest = _Excluded(exclusion, scope, call).rest(found)
        if rest != found and exclusion.requested and not (past and past.asked(exclusion.requested)):
            continue
        if rest is None:
            return None
        found = rest
    return found if found is call.footprint or in_scope(scope, found, cwd, surely=surely) else None


def in_scope(scope: Selector, found: Footprint, cwd: str | None, *, surely: bool) -> bool:
    """With `surely`, a path that cannot be told does not fit."""
    return (
        (scope.opaque is None or scope.opaque == found.opaque)
        and (scope.sql is None or any(kind in scope.sql for _, kind in found.statements))
        and (scope.runs_download is None or bool(found.paths("executes")))
        and (scope.runs is None or any(command_fits(scope.runs, forms, found) for forms in found.runs))
        and all(
            any(path_fits(limit, path, cwd, found.root, surely=surely) for path in found.paths(key))
            for key in PATHS
            if (limit := getattr(scope, key))
        )
        and _edits(scope, found)
    )


def after(runs: CommandLimit, found: Footprint) -> Footprint:
    """The paths that a call touches after the last of its commands that fits."""
    start = max((place for forms, place in found.runs.items() if command_fits(runs, forms, found)), default=0)
    return Footprint(found.root, touched=found.touched[start:])


def _edits(scope: Selector, found: Footprint) -> bool:
    return all(_lines(each, found.adds) > _lines(each, found.removes) for each in scope.adds or ()) and (
        scope.removes is None or _lines(scope.removes, found.removes) > _lines(scope.removes, found.adds)
    )


def _given_the_past(scope: Scope, found: Footprint, cwd: str | None, files: Files) -> Iterator[Touch]:
    """The touches that still count for `existing` and `runs_download`."""
    for touch in found.touched:
        if touch.access == "executes":
            counts = touch.path in files.fetched
        else:
            is_known = touch.path in files.seen or touch.path in found.present
            is_new = touch.manner == "absent" or (touch.manner == "seeded" and not is_known)
            spared = is_new or files.owns(touch) or _stays(scope.deletes, touch, cwd, found.root)
            counts = not (scope.existing and spared)
        if counts:
            yield touch
        files.follow(touch)


def _stays(limit: PathLimit | None, move: Touch, cwd: str | None, root: str) -> bool:
    """Whether a move ends within a limit. A file that fits by its name alone has to keep such a name."""
    if not (limit and move.target) or UNTOLD in move.target:
        return False
    was, now = (f"{root}/{posixpath.basename(path)}" for path in (move.path, move.target))
    fits = partial(path_fits, limit, cwd=cwd, root=root, surely=False)
    return fits(move.target) and (fits(now) or not fits(was))


def _addresses(exclusion: Exclusion, call: ScopedCall) -> bool:
    """Unlike a rule, an exclusion does not take in an argument that cannot be tested."""
    return (
        fits_any(call.tool, exclusion.tool or ["*"])
        and fits_any(call.agent, exclusion.agent or ["*"])
        and call.effect in (exclusion.effect or [call.effect])
        and all(
            within(limit, value := lookup(call.args, name), call.cwd) and value != []
            for name, limit in (exclusion.when or {}).items()
        )
    )


class _Excluded:
    """The parts of one call that an exclusion covers.

    A key that looks at the very thing in question, as `writes` does at a written path, has to fit that thing.
    Any other key has to fit all that the same simple command does of that kind.
    """

    def __init__(self, exclusion: Exclusion, scope: Scope, call: ScopedCall) -> None:
        self.exclusion, self.scope, self.call = exclusion, scope, call
        self.keys = [key for key in (*PATHS, "sql") if getattr(exclusion, key)]
        self._fits: dict[tuple[Forms, str], bool] = {}
        self._runs = cache(self._command_fits)

    def rest(self, found: Footprint) -> Footprint | None:
        """What is left of a footprint; None if nothing is."""
        exclusion, whole = self.exclusion, self.call.footprint
        if not _edits(exclusion, whole) or (exclusion.keeps and not _lines(exclusion.keeps, whole.adds)):
            return found
        if exclusion.runs_download and not whole.paths("executes"):
            return found
        for touch in whole.touched:
            for key in filter(touch.is_a, self.keys):
                self._fits[touch.by, key] = self._fits.get((touch.by, key), True) and self._path(key, touch)
        for by, kind in whole.statements:
            self._fits[by, "sql"] = self._fits.get((by, "sql"), True) and kind in (exclusion.sql or ())
        if patterns := self._same_lines():
            if not all(self._covers_touch(each) for each in found.touched if each.is_a("writes")):
                return found
            return replace(found, adds=_less(patterns, found.adds), removes=_less(patterns, found.removes))
        rest = replace(
            found,
            runs={by: place for by, place in found.runs.items() if not self._covers(by)},
            touched=[touch for touch in found.touched if not self._covers_touch(touch)],
            hidden={by for by in found.hidden if not self._covers(by)},
            statements={
                (by, kind)
                for by, kind in found.statements
                if not (kind in (exclusion.sql or [kind]) and self._covers(by, ["sql"]))
            },
        )
        is_empty = not (rest.runs or rest.touched or rest.hidden or rest.statements)
        return None if is_empty and (rest != found or self._covers(())) else rest

    def _same_lines(self) -> list[str]:
        """Its regexes for lines, if the scope has the same key: it then covers those lines alone."""
        if self.exclusion.removes and self.scope.removes:
            return [self.exclusion.removes]
        return self.exclusion.adds or [] if self.scope.adds else []

    def _path(self, key: str, touch: Touch) -> bool:
        limit = getattr(self.exclusion, key)
        return path_fits(limit, touch.path, self.call.cwd, self.call.footprint.root, surely=True)

    def _covers_touch(self, touch: Touch) -> bool:
        own = [key for key in self.keys if touch.is_a(key)]
        return all(self._path(key, touch) for key in own) and self._covers(touch.by, own)

    def _covers(self, by: Forms, settled: Sequence[str] = ()) -> bool:
        return self._runs(by) and all(self._fits.get((by, key)) for key in self.keys if key not in settled)

    def _command_fits(self, by: Forms) -> bool:
        runs, opaque, whole = self.exclusion.runs, self.exclusion.opaque, self.call.footprint
        return opaque in (None, by in whole.hidden) and (
            not runs or (bool(by) and command_fits(runs, by, whole))
        )


def _less(patterns: list[str], texts: list[str]) -> list[str]:
    lines = "\n".join(texts).split("\n")
    return [line for line in lines if not any(regex(pattern)(line) for pattern in patterns)]


def _lines(pattern: str, texts: list[str]) -> int:
    text = "\n".join(texts)
    if not regex(f"(?m){pattern}")(text):
        return 0
    return sum(count for line, count in Counter(text.split("\n")).items() if regex(pattern)(line))
