"""What the commands that replay recorded runs share."""

from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import Annotated, TypeVar

import typer

from govern._util.faults import suggestion
from govern.audit.readers import is_log_among
from govern.audit.records import Defaults
from govern.cli.terminal import check_writable
from govern.errors import InputError
from govern.policy.compiled import Policy
from govern.store.location import is_database, shown
from govern.store.store import Store

F = TypeVar("F", bound=StrEnum)

DEFAULT_PACKS = ["privacy", "secrets"]

LogsArgument = Annotated[
    list[str] | None, typer.Argument(metavar="LOG...", help="Files, folders, or - for stdin.")
]
RunsOption = Annotated[str | None, typer.Option("--store", metavar="STORE", help="Read the runs of a store.")]
CwdOption = Annotated[
    str | None, typer.Option("--cwd", metavar="FOLDER", help="The working folder, where a log has none.")
]
AgentOption = Annotated[
    str | None, typer.Option("--agent", metavar="NAME", help="The agent's name, where a log has none.")
]


class TextOrJson(StrEnum):
    """The formats of a command that writes for people or for programs."""

    text = "text"
    json = "json"


def format_for(out: Path | None, default: F) -> F:
    """The format that a file's ending names, if the command has it."""
    return type(default).__members__.get(out.suffix[1:].lower() if out else "", default)


def log_paths(logs: list[str] | None, store: str | None) -> list[str]:
    if not (paths := [*(logs or ()), *([store] if store else ())]):
        raise InputError("name a log, a folder of logs, - for standard input, or a store with --store")
    if store:
        Store.existing(store)
    return paths


def log_names(paths: list[str]) -> list[str]:
    return [shown(path) if is_database(path) else path for path in paths]


def check_output(out: Path | None, paths: list[str], others: Sequence[str] = ()) -> None:
    """`others` are the command's other files."""
    if out is None:
        return
    check_writable(out)
    if is_log_among(str(out), paths):
        raise InputError("is one of the logs; name another file for the report", str(out))
    if out.resolve() in (Path(other).resolve() for other in others):
        raise InputError("is named twice in this command; name another file to write", str(out))


def agent_of(policies: Sequence[Policy], named: str | None) -> str:
    """A log of one nameless agent is taken to be of the one role that can start a run, in the first policy
    that has one.
    """
    if named and not any(policy.knows(named) for policy in policies):
        roles = [name for policy in policies for name in policy.file.agents or ()]
        raise InputError(f"the policy has no role for the agent '{named}'{suggestion(named, roles)}")
    roots = ([name for name in policy.file.agents or () if policy.may_start(name)] for policy in policies)
    return named or next((names[0] for names in roots if len(names) == 1), Defaults.agent)
