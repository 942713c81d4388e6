"""What the commands share: their options, their output and their exit statuses."""

import json
import os
import shutil
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryFile
from typing import Annotated, Any, TextIO

import typer
from typer.core import TyperCommand

from govern._util.times import seconds
from govern._util.wording import printable
from govern.errors import InputError
from govern.store.location import without_passwords

FAILED, BAD_INPUT = 1, 2

STORE_HELP = "The store's folder, or a postgresql:// URL."
StoreOption = Annotated[str, typer.Option("--store", metavar="STORE", envvar="GOVERN_STORE", help=STORE_HELP)]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON Lines.")]
OutOption = Annotated[
    Path | None, typer.Option("--out", metavar="FILE", help="Write here, not to standard output.")
]
RunArgument = Annotated[str, typer.Argument(help="The run's id.")]
POLICY_HELP = "A policy file or a pack."


class CountingCommand(TyperCommand):
    """A command whose options can see how often they were given."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        *_, ctx.meta["given"] = self.make_parser(ctx).parse_args(args.copy())
        return super().parse_args(ctx, args)


def policy_option(
    help: str = POLICY_HELP, metavar: str = "POLICY", *, strict: bool = True, **more: Any
) -> Any:
    """`--policy`. Typer keeps the last of several, so a second is an error, or without `strict` a warning."""

    def check(context: typer.Context, option: typer.CallbackParam, value: str | None) -> str | None:
        if context.meta["given"].count(option) > 1:
            advice = "give --policy once; to combine policies, list them under 'extends' in one file"
            if strict:
                raise InputError(advice)
            warnings.warn(advice, stacklevel=1)
        return value

    return typer.Option("--policy", metavar=metavar, help=help, callback=check, **more)


def say(text: str = "") -> None:
    print(printable(text))


def print_json(records: Iterable[Any]) -> None:
    """Print dataclasses as JSON Lines."""
    for record in records:
        print(json.dumps(asdict(record)))


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    lines = [header, *([printable(cell) or "-" for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())


def complain(text: str) -> None:
    print(f"govern: {printable(text)}", file=sys.stderr)


class Discreet:
    """A stream that shows no database password, for Typer's errors as well as ours."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        return self._stream.write(without_passwords(text))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def duration(option: str, text: str, *, bare: bool = True) -> float:
    """With `bare`, a number alone is seconds. Where it erases, whoever writes 30 may well mean days."""
    if not bare and not text.strip()[-1:].isalpha():
        raise InputError(f"{option} needs a unit, as in 90d")
    try:
        return seconds(int(text) if text.isdecimal() else text)
    except ValueError as error:
        raise InputError(f"{option} {error}") from None


def check_writable(out: Path) -> None:
    if out.is_dir():
        raise InputError("is a folder; name a file", str(out))
    if not out.parent.is_dir():
        raise InputError("cannot be written: its folder does not exist", str(out))


def write_lines(lines: Iterable[str], out: Path | None) -> None:
    """To standard output, or to a file that is replaced only once all of them are written."""
    if out is None:
        sys.stdout.writelines(f"{line}\n" for line in lines)
        return
    # The long work goes to a file without a name, of which even a killed process leaves nothing.
    with replacing(out) as draft, TemporaryFile(dir=out.parent) as whole:
        whole.writelines(f"{line}\n".encode() for line in lines)
        whole.seek(0)
        with draft.open("wb") as file:
            shutil.copyfileobj(whole, file)


@contextmanager
def replacing(out: Path) -> Iterator[Path]:
    """A draft, which takes the file's place if the block ends well."""
    check_writable(out)
    draft = out.with_name(f".{out.name}.{os.getpid()}")
    with _unwinding_when_ended():
        try:
            yield draft
            draft.replace(out)
        except OSError as error:
            raise InputError(f"cannot be written: {error.strerror}", str(out)) from None
        finally:
            if draft.exists():
                draft.unlink()


@contextmanager
def _unwinding_when_ended() -> Iterator[None]:
    """Left to itself, Python runs no `finally` after `kill`, or when its terminal is closed."""
    with ExitStack() as restored:
        for ending in signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM):
            if (
                threading.current_thread() is threading.main_thread()
                and signal.getsignal(ending) is signal.SIG_DFL
            ):
                signal.signal(ending, lambda number, _: sys.exit(128 + number))
                restored.callback(signal.signal, ending, signal.SIG_DFL)
        yield


@contextmanager
def progress(label: str, *, shown: bool = True) -> Iterator[Callable[[int, int | None], None]]:
    """A bar on standard error, if that is a terminal. It is told how much is done, and of how much."""
    if not (shown and sys.stderr.isatty()):
        yield lambda *_: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
