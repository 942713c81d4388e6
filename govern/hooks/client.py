"""The process that a coding agent starts for each hook. It uses only the standard library, and little of it.

It hands its input to a helper process that has govern loaded, through a socket in the store's folder.
Any number of processes may share a store, so nothing but speed depends on there being exactly one helper.
"""

# ruff: noqa: PTH100, PTH103, PTH108, PTH113, PTH118 - Importing pathlib would slow every hook.
import json
import os
import socket
import sys
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from govern.hooks.answers import Exit, failure
from govern.hooks.options import PYTHON, Options

#: A host lets a call through when its hook times out, so the hook gives up first.
PATIENCE, HOST_PATIENCE = 25, 30


def main(options: Options) -> int:
    """Answer the hook on standard input, and give the exit status."""
    data, replies = b"", []

    def work() -> None:
        nonlocal data, options
        try:
            # Unbuffered, since Python cannot exit while a thread waits inside `sys.stdin`.
            with open(0, "rb", buffering=0, closefd=False) as stdin:
                data = stdin.readall()
            options = options.anchored(os.environ.get("CLAUDE_PROJECT_DIR") or "")
            replies.append(_answer(options, data))
        except BaseException as error:  # noqa: BLE001 - Its message may quote the input.
            replies.append(failure(options.host, data, f"the hook failed with {type(error).__name__}"))

    worker = threading.Thread(target=work, daemon=True)
    worker.start()
    worker.join(PATIENCE)
    is_late = not replies
    cause = f"it took more than {PATIENCE} seconds; try again"
    reply = failure(options.host, data, cause) if is_late else replies[0]
    print(reply.out, end="", flush=True)
    print(reply.err, end="", flush=True, file=sys.stderr)
    if is_late:
        with suppress(OSError):  # A helper that is stuck would hold up every later hook too.
            os.unlink(os.path.join(options.folder, socket_name(options)))
        os._exit(reply.status)  # An orderly exit could wait for a lock that the worker holds.
    return reply.status


def _answer(options: Options, data: bytes) -> Exit:
    if not options.store:
        return failure(options.host, data, "a hook's store has to be a folder or a database")
    if options.keep_alive and os.name == "posix":
        with suppress(OSError):
            if reply := _ask(options, data) or _ask_anew(options, data):
                return reply
    from govern.hooks.handler import handler_for

    with handler_for(options) as handler:
        return handler.reply(data)


def socket_name(options: Options) -> str:
    """Each installation and set of options has a helper of its own."""
    settings = sorted(
        pair for pair in os.environ.items() if pair[0].startswith(("GOVERN_", "PG", "SSL_CERT_"))
    )
    own_file = os.path.isfile(options.policy) and os.path.abspath(options.policy)
    identity = ascii((sys.executable, __file__, options, own_file, settings)).encode()
    return f"hook-{zlib.crc32(identity):08x}{zlib.crc32(identity[::-1]):08x}.sock"


@contextmanager
def _inside(folder: str) -> Iterator[None]:
    """A socket's path may have only about 100 bytes, so it is named from within its folder."""
    before = os.open(".", os.O_RDONLY)
    try:
        os.chdir(folder)
        yield
    finally:
        os.fchdir(before)
        os.close(before)


def _ask(options: Options, data: bytes) -> Exit | None:
    """None if no helper answers. One that is about to leave closes the connection without judging."""
    name = socket_name(options)
    with suppress(OSError, ValueError, TypeError), socket.socket(socket.AF_UNIX) as connection:
        with _inside(options.folder):
            if os.lstat(name).st_uid != os.geteuid():
                return None
            connection.connect(name)
        connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)
        with connection.makefile("rb") as stream:
            return Exit(*json.loads(stream.read()))
    return None


def _ask_anew(options: Options, data: bytes) -> Exit | None:
    """Start a helper, unless another hook does while this one waits for its turn."""
    import fcntl
    import subprocess

    os.makedirs(options.folder, 0o700, exist_ok=True)
    folder = os.open(options.folder, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        if reply := _ask(options, data):
            return reply
        # Its output is not the hook's, or the host would wait for the helper to end.
        starter = subprocess.Popen(
            [*PYTHON, "govern.hooks.helper", *options.words()],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        starter.communicate()  # It closes its output once it listens.
    finally:
        os.close(folder)
    return _ask(options, data)
