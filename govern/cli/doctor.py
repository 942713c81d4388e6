"""`govern doctor`, and the advice that it shares with `govern init --hook`."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from time import time
from typing import Annotated, NamedTuple
from urllib.parse import urlsplit

import typer

from govern._util.times import rfc3339
from govern.cli.terminal import FAILED, say
from govern.engine.loading import load
from govern.engine.transport import Transport
from govern.errors import GovernError, InputError
from govern.hooks import settings as hook_settings
from govern.hooks.developer import Developer, Fit, credential_for, introduce
from govern.hooks.options import CLAUDE_CODE, HOSTS, Options
from govern.hooks.settings import Installed
from govern.store.location import is_database, shown
from govern.store.store import DEFAULT, Store

_WAIT_SECONDS, _RENEW_SECONDS = 10, 7 * 86_400


class Diagnosis(NamedTuple):
    """One line of the doctor's report."""

    #: `ok`; `note`, where the hook works and something gets past it; or `fix`.
    grade: str
    text: str


def doctor(
    settings: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The settings to check; by default yours and this project's."),
    ] = None,
) -> None:
    """Check the coding agents' hooks, with their policy and store or their sidecar, and say what to fix."""
    usual = (file for host in HOSTS for file in hook_settings.usual_files(host))
    grades = set()
    for file in [settings.expanduser()] if settings else dict.fromkeys(usual):
        if findings := list(_in_file(file)):
            say(str(file))
        for finding in findings:
            say(f"  {finding.grade:<5} {finding.text}")
            grades.add(finding.grade)
    if not grades:
        say("No hook of govern's was found. Add one with: govern init --hook claude-code (or codex)")
    if "fix" in grades or not grades:
        raise typer.Exit(FAILED)


def _in_file(file: Path) -> Iterator[Diagnosis]:
    """It never runs a hook's command, which a project's file could make anything."""
    try:
        for hook in hook_settings.installed(file):
            options = hook.options.anchored()
            yield _entries(hook)
            if options.sidecar:
                developer = developer_at(options, credential_for(options.sidecar))
                yield from _credential(developer, options.sidecar)
                fit = developer.policy
            else:
                fit = Fit.of(load(options.policy), options.agent)
                yield Diagnosis("ok", f"The policy {options.policy} loads.")
                yield _store(options.store)
            yield from advice(hook.program, options, file, fit)
    except GovernError as error:
        yield Diagnosis("fix", str(error))
    except OSError as error:
        yield Diagnosis("fix", f"{error.filename}: {error.strerror}")


def _entries(hook: Installed) -> Diagnosis:
    again = f"Run `govern init --hook {hook.options.host}` again, with the same options."
    if not shutil.which(hook.program):
        return Diagnosis(
            "fix", f"The hook's program, {hook.program}, is gone, so every call is blocked. {again}"
        )
    if missing := [event for event in hook_settings.events_of(hook.options.host) if event not in hook.events]:
        return Diagnosis("fix", f"The hook is not called at {', '.join(missing)}. {again}")
    return Diagnosis(
        "ok", f"The hook for {hook.options.host} is called at every step, through {hook.program}."
    )


def _store(location: str) -> Diagnosis:
    if not (is_database(location) or Path(location).exists()):
        return Diagnosis("ok", f"The first conversation will make the store in {location}.")
    with closing(Store(location)) as store:
        store.open()
        if store.folder and not os.access(store.folder, os.W_OK):
            return Diagnosis("fix", f"The store in {location} cannot be written; give yourself that right.")
    return Diagnosis("ok", f"The store in {shown(location)} opens, with its keys.")


def developer_at(options: Options, credential: str) -> Developer:
    with closing(Transport(options.sidecar, credential, _WAIT_SECONDS)) as transport:
        try:
            return introduce(transport, options.agent)
        except GovernError as error:
            hint = (
                ""
                if getattr(error, "code", "")
                else "; check the address, your network, and `govern serve` there"
            )
            raise InputError(f"{error}{hint}", options.sidecar) from None


def _credential(developer: Developer, url: str) -> Iterator[Diagnosis]:
    yield Diagnosis(
        "ok", f"The sidecar at {url} knows you as {developer.name}, until {rfc3339(developer.expires)[:10]}."
    )
    if developer.expires - time() < _RENEW_SECONDS:
        yield Diagnosis(
            "note", "Your credential ends soon. Get a new one, and give it to `govern init --hook`."
        )


def advice(program: str, options: Options, file: Path, fit: Fit) -> Iterator[Diagnosis]:
    """What is wrong with a hook that is installed, or gets around it."""
    if not fit.may_start:
        yield Diagnosis("fix", f"The policy lets no role {options.agent} start a run; name one with --agent.")
    if is_throwaway(Path(program)):
        yield Diagnosis(
            "note",
            f"{program} is in a throwaway environment: once it is cleaned, the hook blocks every call. "
            "Install govern with `uv tool install` or `pipx install`, and run `govern init --hook` again.",
        )
    if options.host == CLAUDE_CODE:
        yield from (Diagnosis(*gap) for gap in hook_settings.gaps(file, masks=fit.masks))
    elif fit.masks:
        yield Diagnosis(
            "note",
            "Codex shows no hook the output of a command that is still running after 10 seconds, or of "
            "a failed MCP call. To have those masked, point Codex at the sidecar's model proxy.",
        )
    if not fit.protects_hook:
        can = "edit the hook" if options.sidecar else "approve its own calls and edit the hook"
        yield Diagnosis("note", f"This policy lets the agent {can}; add `extends: [coding]`.")
    address = urlsplit(options.sidecar)
    if address.scheme == "http" and address.hostname not in ("localhost", "127.0.0.1", "::1"):
        yield Diagnosis("note", "Your credential and your code cross the network in the clear; use https://.")
    if options.sidecar:
        return
    for path in Path(options.policy), Path(options.store):
        if path.is_absolute() and DEFAULT not in path.parts:
            text = f"An agent that works in {path.parent} can change {path.name}; it is safer in ~/{DEFAULT}."
            yield Diagnosis("note", text)


def is_throwaway(program: Path) -> bool:
    """Whether a program is in a temporary folder, or in a cache, as with `uvx` and `pipx run`."""
    around = list(program.parents)[2:]  # An environment tags itself as a cache too.
    return any(each == Path(tempfile.gettempdir()) or (each / "CACHEDIR.TAG").exists() for each in around)
