"""The paths that a `find` ranges over, and what it does with them."""

import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import dropwhile, takewhile

from govern.policy.shell.footprint import Allowance
from govern.policy.shell.marks import DEEP, STAR, UNTOLD, wild
from govern.policy.shell.options import Syntax, parse

_NAMES, _PATHS = ("-name", "-iname"), ("-path", "-ipath", "-wholename")
_RUNS = ("-exec", "-execdir", "-ok", "-okdir")
_NOT, _OR = ("!", "-not"), ("-o", "-or", ",")

_FD = Syntax(values="-e --extension -t --type -d --max-depth -E --exclude")


@dataclass
class Find:
    """What one `find` prints, deletes, writes and runs."""

    printed: list[str] = field(default_factory=list)
    deleted: list[str] = field(default_factory=list)
    written: list[str] = field(default_factory=list)
    commands: list[list[str]] = field(default_factory=list)


@dataclass
class _Group:
    """The names that a bracket of tests lets through. None is any name."""

    outer: list[str] | None = None
    negated: bool = False
    current: list[str] | None = None
    #: What `-prune` skips is not printed, but an action in the same branch still gets it.
    pruned: list[str] | None = None
    earlier: list[list[str] | None] = field(default_factory=list)

    def names(self) -> list[str] | None:
        branches = [*self.earlier, self.current]
        return None if self.negated or None in branches else [n for each in branches for n in each or ()]


def from_fd(words: list[str]) -> list[str]:
    """The arguments of a `find` that covers what an `fd` does."""
    own = list(takewhile(lambda word: word not in ("-x", "-X", "--exec", "--exec-batch"), words))
    given, command = parse(own, _FD), words[len(own) + 1 :]
    endings = given.given("-e --extension")
    names = ["-name", f"*.{endings[0]}"] if len(endings) == 1 else []
    slot = [] if any("{}" in word for word in command) else ["{}"]
    return [*given.operands[1:], *names, *(["-exec", *command, *slot] if command else [])]


def search(words: Sequence[str], budget: Allowance) -> Find:
    words = list(dropwhile(lambda word: word in ("-H", "-L", "-P", "-E", "-x", "-s", "--"), words))
    roots = list(takewhile(lambda word: not word.startswith("-") and word not in ("(", "!"), words))
    rest, found, groups, negated = iter(words[len(roots) :]), Find(), [_Group()], False

    def paths(names: list[str] | None) -> Iterator[str]:
        for root in roots or ["."]:
            for name in [STAR] if names is None else names:
                budget.spend(characters=len(root) + len(name))
                yield posixpath.join(root, DEEP, name)
                if name.startswith(STAR) and name[1:2] not in ("", "."):  # Here `*` takes a leading dot too.
                    yield posixpath.join(root, DEEP, f".{name}")
            if names is None:
                yield root

    for word in rest:
        group = groups[-1]
        names = group.outer if group.current is None else group.current
        if word in _NAMES or word in _PATHS:
            name = wild(next(rest, "")).removeprefix("./").removeprefix(f"{STAR}/").lstrip("/")
            if not negated and (group.current is None or word in _NAMES):
                group.current = [name]
        elif word == "-prune":
            group.current, group.pruned = [], names
        elif word in _OR:
            group.earlier.append(group.current)
            group.current = group.pruned = None
        elif word == "(":
            groups.append(_Group(names, negated))
        elif word == ")" and len(groups) > 1:
            if (inner := groups.pop().names()) is not None:
                budget.spend(steps=len(inner))
                groups[-1].current = inner
        elif word == "-delete" and "-empty" in words:
            found.written += paths(names)
        elif word == "-delete":
            found.deleted += paths(names or group.pruned or None)
        elif word in _RUNS:
            command = list(takewhile(lambda each: each not in (";", "+"), rest))
            for path in paths(names or group.pruned or None):
                budget.spend(
                    characters=len(path) * sum(each.count("{}") for each in command), steps=len(command)
                )
                found.commands.append([each.replace("{}", path) for each in command])
        elif word in ("-fprint", "-fprint0", "-fprintf", "-fls"):
            found.written.append(next(rest, UNTOLD))
        negated = word in _NOT and not negated
    shows_paths = not found.commands and "-printf" not in words and "-ls" not in words
    found.printed = list(paths(groups[0].names() or None)) if shows_paths else [UNTOLD]
    return found
