"""Put the hook into a coding agent's settings, and keep everything else in them."""

import json
import os
import re
import shlex
import stat
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from govern._util.documents import encoding_of, parse_json
from govern._util.values import Json, leaves
from govern.errors import InputError
from govern.hooks.answers import SKILL_COMMAND
from govern.hooks.client import HOST_PATIENCE
from govern.hooks.conversation import CLAUDE_CODE_EVENTS, EVENTS
from govern.hooks.options import CLAUDE_CODE, CODEX, HOSTS, PYTHON, Options
from govern.wire.shapes import first

#: For each host: the variable that names its folder, the usual folder, and the file in it.
_FILES = {
    CLAUDE_CODE: ("CLAUDE_CONFIG_DIR", "~/.claude", "settings.json"),
    CODEX: ("CODEX_HOME", "~/.codex", "hooks.json"),
}
#: Where a hook that cannot even start has to block. At the end of a turn, the agent could never stop.
_GUARDS = ("UserPromptSubmit", "PreToolUse", SKILL_COMMAND, "PostToolUse")
#: Keeps Claude Code from adding files to a request by itself, which no hook sees.
NO_ATTACHMENTS = "CLAUDE_CODE_DISABLE_ATTACHMENTS"
_OR_BLOCK = " || exit 2"


def settings_file(host: str) -> Path:
    variable, folder, name = _FILES[host]
    return Path(os.environ.get(variable) or folder).expanduser() / name


def usual_files(host: str) -> list[Path]:
    """The user's settings, and those of the project in the working folder."""
    _, folder, name = _FILES[host]
    names = (name, "settings.local.json") if host == CLAUDE_CODE else (name,)
    return [settings_file(host), *(Path.cwd() / Path(folder).name / each for each in names)]


def events_of(host: str) -> tuple[str, ...]:
    return CLAUDE_CODE_EVENTS if host == CLAUDE_CODE else EVENTS


class Installed(NamedTuple):
    """One of govern's hooks in a settings file."""

    program: str
    options: Options
    events: list[str]


def installed(file: Path) -> list[Installed]:
    events = first(_read(file), "hooks") if file.exists() else None
    found: dict[tuple[str, Options], list[str]] = {}
    if isinstance(events, dict):
        for event, groups in events.items():
            for _, command in leaves(groups):
                if any(_is_own({"command": command}, host) for host in HOSTS):
                    found.setdefault(_command(command, file), []).append(event)
    return [Installed(*command, events) for command, events in found.items()]


def _command(command: str, file: Path) -> tuple[str, Options]:
    with suppress(ValueError):
        words = shlex.split(command.removesuffix(_OR_BLOCK))
        if options := Options.parse(words[words.index("hook") + 1 :]):
            return words[0], options
    raise InputError("a hook's command is not as `govern init --hook` writes it; run that again", str(file))


def _read(file: Path) -> Json:
    try:
        text = _decoded(file.read_bytes())
        return parse_json(text) if text.strip() else {}
    except InputError as error:
        raise InputError(error.cause, str(file), error.line) from None


def install(options: Options, file: Path) -> bool:
    """Add the hook, or bring it up to date. False if it was there already."""
    before = file.read_bytes() if file.exists() else b""
    try:
        text = _decoded(before)
        settings = parse_json(text) if text.strip() else {}
        is_changed = _add(options, settings, text)
    except InputError as error:
        raise InputError(f"{error.cause}; nothing was changed", str(file), error.line) from None
    is_plain = before == text.encode()
    if is_changed or not is_plain:
        replace_file(file, _spelled(settings, text))
    return is_changed or not is_plain


def gaps(file: Path, *, masks: bool) -> Iterator[tuple[str, str]]:
    """What in Claude Code's settings gets around the hook that is installed there, and how grave each is."""
    settings = _read(file)
    if settings.get("disableAllHooks"):
        yield "fix", f"Nothing is governed until you remove disableAllHooks from {file}."
    if masks and not first(settings.get("env"), NO_ATTACHMENTS):
        yield (
            "note",
            "Claude Code sends files that change on disk, or are named with @, to its model unmasked. "
            f'To stop that, put "{NO_ATTACHMENTS}": "1" under "env" in {file}.',
        )


def _decoded(data: bytes) -> str:
    for encoding in encoding_of(data[:4]), "cp1252":  # What Windows programs call "ANSI".
        with suppress(UnicodeError):
            return data.decode(encoding)
    raise InputError("this is no text file")


def _add(options: Options, settings: Json, text: str) -> bool:
    if not isinstance(settings, dict):
        raise InputError("the settings have to be a JSON object", line=1)
    before = json.dumps(settings)
    if not isinstance(events := settings.setdefault("hooks", {}), dict):
        raise InputError("'hooks' has to be an object", line=_line(text, "hooks"))
    for event in events_of(options.host):
        if not isinstance(groups := events.setdefault(event, []), list):
            raise InputError(f"'hooks.{event}' has to be a list", line=_line(text, event))
        events[event] = _with(groups, {"hooks": [_entry(options, event)]}, options.host)
    return json.dumps(settings) != before


def _line(text: str, key: str) -> int | None:
    found = re.search(rf'"{key}"\s*:', text)
    return text.count("\n", 0, found.start()) + 1 if found else None


def _entry(options: Options, event: str) -> dict[str, Json]:
    command = shlex.join([*PYTHON, "govern", "hook", *options.words()])
    # Hosts from before `onFailure` block only on this status.
    entry = {"type": "command", "command": command + _OR_BLOCK * (event == "PreToolUse")}
    return entry | {"timeout": HOST_PATIENCE} | ({"onFailure": "block"} if event in _GUARDS else {})


def _with(groups: list[Json], own: Json, host: str) -> list[Json]:
    """An earlier entry gives up its place, since Codex remembers by place which hooks the user trusts."""
    kept = []
    for group in groups:
        entries = group.get("hooks") if isinstance(group, dict) else None
        if not isinstance(entries, list) or not any(_is_own(each, host) for each in entries):
            kept.append(group)
        elif others := [each for each in entries if not _is_own(each, host)]:
            kept.append(group | {"hooks": others})
        elif own not in kept:
            kept.append(own)
    return kept if own in kept else [*kept, own]


def _is_own(entry: Json, host: str) -> bool:
    command = entry.get("command") if isinstance(entry, dict) else None
    return isinstance(command, str) and bool(
        re.search(rf"""(^|[\s/\\'"])govern['"]? hook {host}\b""", command)
    )


def _spelled(settings: Json, before: str) -> bytes:
    """With the indentation and line ends that it had, in the plain UTF-8 that both hosts read."""
    indent = re.search(r'^[ \t]+(?=")', before, re.M)
    text = json.dumps(settings, indent=indent[0] if indent else 2, ensure_ascii=False) + "\n"
    return (text.replace("\n", "\r\n") if "\r\n" in before else text).encode(errors="backslashreplace")


def replace_file(file: Path, data: bytes) -> None:
    """All at once, through a link, and no more readable than before: settings can hold keys."""
    target = file.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    if target.exists() and not os.access(target, os.W_OK):
        raise InputError("is read-only; nothing was changed", str(file))
    handle, name = tempfile.mkstemp(prefix=f".{target.name}.", dir=target.parent)
    draft = Path(name)
    try:
        with os.fdopen(handle, "wb") as stream:
            stream.write(data)
            stream.flush()
            os.fsync(handle)
        if target.exists():
            draft.chmod(stat.S_IMODE(target.stat().st_mode))
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
