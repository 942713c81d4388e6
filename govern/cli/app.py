"""The list of commands, and what becomes of their errors."""

import gc
import io
import os
import sys
import warnings
from contextlib import redirect_stderr
from pkgutil import resolve_name
from typing import Annotated

import typer

from govern._util.wording import printable
from govern.cli.terminal import BAD_INPUT, FAILED, CountingCommand, Discreet, complain
from govern.errors import GovernError, ProofError
from govern.store.location import without_passwords

#: The module and function of each command, in the order of the help.
_COMMANDS = {
    "demo": "demo:demo",
    "audit": "audit:audit",
    "init": "policies:init",
    "check": "policies:check",
    "replay": "replay:replay",
    "serve": "serve:serve",
    "token": "credentials:token",
    "approvals": "approvals:approvals",
    "approve": "approvals:approve",
    "release": "runs:release",
    "export": "log:export",
    "verify": "log:verify",
    "prove": "log:prove",
    "runs": "runs:runs",
    "apply": "runs:apply",
    "explain": "runs:explain",
    "who": "people:who",
    "forget": "people:forget",
    "migrate": "upkeep:migrate",
    "rotate": "upkeep:rotate",
    "public-key": "upkeep:public_key",
    "prune": "upkeep:prune",
    "suggest": "suggest:suggest",
    "diff": "diff:diff",
    "tune": "tune:tune",
    "traces": "traces:traces",
    "mcp": "mcp:mcp",
    "hook": "hook:hook",
    "doctor": "doctor:doctor",
    "test": "scenarios:run_scenarios",
}


def _application(words: list[str]) -> typer.Typer:
    """With only the command that is called, since the others would take long to load."""
    app = typer.Typer(
        callback=_options,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name in _COMMANDS.keys() & words[:1] or _COMMANDS:
        app.command(name, cls=CountingCommand)(resolve_name(f"govern.cli.{_COMMANDS[name]}"))
    return app


def _own_application() -> typer.Typer:
    """For a process that is the command. What it imports lasts to its end, so no collection looks at it."""
    gc.disable()
    try:
        return _application(sys.argv[1:])
    finally:
        gc.freeze()
        gc.enable()


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"govern {version('govern-agents')}")
        raise typer.Exit


def _options(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Keep a team of AI agents inside its rules, and prove it. Start with `govern demo`."""


def main(arguments: list[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    warnings.formatwarning = _one_line
    has_password = any(without_passwords(word) != word for word in arguments or sys.argv)
    with redirect_stderr(Discreet(sys.stderr) if has_password else sys.stderr):
        _run(arguments)


def _one_line(message: Warning | str, *_: object, **__: object) -> str:
    return f"govern: warning: {printable(str(message))}\n"


def _run(arguments: list[str] | None) -> None:
    try:
        try:
            app = _own_application() if arguments is None else _application(arguments)
            app(arguments, prog_name="govern")
        finally:
            _flush()
    except SystemExit as end:  # Typer answers a closed pipe with 1, which here means a failed proof.
        sys.exit(BAD_INPUT if isinstance(end.__context__, BrokenPipeError) else end.code)
    except GovernError as error:
        complain(str(error))
        sys.exit(FAILED if isinstance(error, ProofError) else BAD_INPUT)
    except OSError as error:
        if not isinstance(error, BrokenPipeError):
            complain(f"{error.filename or 'output'}: {error.strerror}")
        sys.exit(BAD_INPUT)
    except Exception as error:
        if os.environ.get("GOVERN_DEBUG"):
            raise
        # Its message may quote content, and Python's own exit status would read as a failed proof.
        complain(f"stopped by an unexpected {type(error).__name__}; set GOVERN_DEBUG=1 to see where")
        sys.exit(BAD_INPUT)


def _flush() -> None:
    try:
        sys.stdout.flush()
    except OSError:
        # Python flushes once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise
