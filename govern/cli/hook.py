"""`govern hook`, and the part of `govern init` that installs it."""

import os
import sys
from enum import StrEnum
from getpass import getpass
from pathlib import Path
from typing import Annotated

import typer

from govern.cli.doctor import advice, developer_at
from govern.cli.terminal import STORE_HELP, policy_option, say
from govern.engine.loading import load
from govern.errors import InputError
from govern.hooks import client
from govern.hooks.developer import Developer, Fit, credential_file, credential_for
from govern.hooks.handler import located
from govern.hooks.options import CLAUDE_CODE, CODEX, Options
from govern.hooks.settings import install, replace_file, settings_file
from govern.store.location import has_secret, is_database, shown
from govern.store.store import DEFAULT

_DEFAULTS = Options._field_defaults
TOKEN_VARIABLE = "GOVERN_TOKEN"

LocalPolicy = Annotated[str | None, policy_option()]
LocalStore = Annotated[
    str | None, typer.Option("--store", metavar="STORE", help=STORE_HELP, show_default=DEFAULT)
]
SidecarOption = Annotated[
    str | None, typer.Option("--sidecar", metavar="URL", help="A sidecar that has the policy and the store.")
]


class CodingAgent(StrEnum):
    """The coding agents that have hooks."""

    claude_code = CLAUDE_CODE
    codex = CODEX


def hook(
    host: Annotated[CodingAgent, typer.Argument(help="The coding agent that calls.")],
    policy: LocalPolicy = None,
    store: LocalStore = None,
    sidecar: SidecarOption = None,
    agent: Annotated[
        str, typer.Option(metavar="NAME", help="The main agent's role in the policy.")
    ] = _DEFAULTS["agent"],
    keep_alive: Annotated[
        int,
        typer.Option(
            metavar="SECONDS", min=0, max=10**8, help="How long an idle helper stays; 0 starts none."
        ),
    ] = _DEFAULTS["keep_alive"],
) -> None:
    """Answer a coding agent's hook on standard input."""
    check_source(policy, store, sidecar)
    store = DEFAULT if store is None else store
    raise typer.Exit(client.main(Options(host.value, policy or "", store, agent, keep_alive, sidecar or "")))


def check_source(policy: str | None, store: str | None, sidecar: str | None) -> None:
    if sidecar and (policy or store):
        raise InputError("a sidecar has its own policy and store; leave out --policy and --store")
    if not (sidecar or policy):
        raise InputError("give --policy, or --sidecar")


def add_hook(
    host: CodingAgent,
    policy: str | None,
    store: str | None,
    agent: str | None,
    settings: Path | None,
    sidecar: str | None = None,
) -> None:
    role = agent or _DEFAULTS["agent"]
    if sidecar:
        check_source(policy, store, sidecar)
        options = Options(host.value, agent=role, sidecar=sidecar.rstrip("/"))
        developer = _sign_in(options)
        fit, outlook = developer.policy, f"are judged and logged at {options.sidecar}, as {developer.name}'s"
    else:
        options = _local(Options(host.value, policy or "coding", store or f"~/{DEFAULT}", role))
        # A hook with a policy that does not load would block every prompt.
        fit = Fit.of(load(policy or options.policy), role)
        outlook = f"follow {options.policy}, and are logged in {shown(options.store)}"
    if not fit.may_start:
        raise InputError(f"the policy lets no role {role} start a run; name one with --agent")
    file = settings.expanduser() if settings else settings_file(host)
    is_new = install(options, file)
    say(f"Added the hook to {file}." if is_new else f"{file} has the hook already.")
    say(f"New conversations {outlook}.")
    if is_new and host == CODEX:
        say("Nothing is governed until you start Codex and trust the new hooks.")
    for finding in advice(sys.executable, options, file, fit):
        say(finding.text)


def _local(options: Options) -> Options:
    options = options.anchored()
    if not options.store or Path(options.store).is_file():
        raise InputError("a hook's store has to be a folder or a database")
    if is_database(options.store) and has_secret(options.store):
        raise InputError("the settings file would show this URL to the agent; keep its password in ~/.pgpass")
    return options._replace(policy=located(options.policy))


def _sign_in(options: Options) -> Developer:
    """Try a credential, and keep it. It is never an argument, which a shell's history would keep."""
    file, credential = credential_file(options.sidecar), os.environ.get(TOKEN_VARIABLE)
    if not credential and sys.stdin.isatty():
        credential = getpass(f"Your credential{' (Enter keeps the saved one)' * file.exists()}: ")
    if not (credential or file.exists()):
        raise InputError(f"put the credential from `govern token --developer NAME` in {TOKEN_VARIABLE}")
    developer = developer_at(options, credential or credential_for(options.sidecar))
    if credential:
        file.parent.parent.mkdir(0o700, exist_ok=True)
        replace_file(file, credential.strip().encode())
    return developer
