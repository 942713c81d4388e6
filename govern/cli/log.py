"""`govern export`, `verify` and `prove`."""

import json
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from govern._util.wording import counted
from govern.cli.terminal import OutOption, RunArgument, StoreOption, progress, say, write_lines
from govern.limits import Limits
from govern.store import export as exporting
from govern.store import proof
from govern.store.keys import read_public_key
from govern.store.store import DEFAULT, Store

_MOST_PROCESSES = 8


def _longest_line() -> int:
    return 16 * Limits.from_environment().event_bytes  # Escapes and placeholders are longer than their text.


def export(store: StoreOption = DEFAULT, out: OutOption = None) -> None:
    """Print the audit log as JSON Lines, masked and signed."""
    opened = Store.existing(store)
    # Elsewhere, forking is unsafe or impossible.
    processes = min(len(os.sched_getaffinity(0)), _MOST_PROCESSES) if sys.platform == "linux" else 1
    # On the same terminal, the bar and the lines would overwrite each other.
    with progress("Exporting", shown=bool(out) or not sys.stdout.isatty()) as report:
        write_lines(exporting.export(opened, report, processes), out)


def verify(
    log: Annotated[Path, typer.Argument(help="What `govern export` or `govern prove` wrote.")],
    key: Annotated[Path, typer.Option(metavar="FILE", help="The store's public key.")] = Path(
        DEFAULT, "public.pem"
    ),
    checkpoint: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="An earlier export, or its last line: the log only grew."),
    ] = None,
) -> None:
    """Prove that an exported log is whole and unchanged."""
    public = read_public_key(key)
    old = proof.last_checkpoint(checkpoint, public, _longest_line()) if checkpoint else None
    with progress("Verifying") as report:
        result = proof.verify(log, public, _longest_line(), old, report)
    what = f"{counted(result.entries, 'entry', 'entries')} of {counted(result.runs, 'run')}"
    say(f"Verified {what}, signed at {result.signed_at}.")
    if old:
        say(f"The log only grew since the checkpoint of {old['at']}.")


def prove(
    log: Annotated[Path, typer.Argument(help="What `govern export` wrote.")],
    run: RunArgument,
    event: Annotated[str, typer.Argument(help="The event's id.")],
    out: OutOption = None,
) -> None:
    """Print a proof of one entry that shows no other."""
    write_lines([json.dumps(proof.prove(log, run, event, _longest_line()))], out)
