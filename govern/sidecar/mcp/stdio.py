"""A server as a child process, with the client on this process's standard input and output."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import IO

from govern._util.values import Json, dumps
from govern.errors import InputError, Refused
from govern.sidecar.mcp import protocol
from govern.sidecar.mcp.answers import MALFORMED
from govern.sidecar.mcp.link import Link, Routed
from govern.sidecar.mcp.protocol import Message, RpcError
from govern.wire.shapes import strict_json

_GRACE_SECONDS, _KILL_SECONDS = 5, 1
_HELD_BYTES = 256 * 1024


class _Outlet:
    """A pipe to which several threads write whole messages."""

    def __init__(self, pipe: IO[bytes]) -> None:
        self._pipe, self._lock = pipe, threading.Lock()

    def write(self, messages: list[Message]) -> None:
        for message in messages:
            with self._lock, suppress(OSError, ValueError):  # Its reader has gone, and the end is near.
                self._pipe.write(dumps(message) + b"\n")
                self._pipe.flush()

    def close(self) -> None:
        with self._lock, suppress(OSError):
            self._pipe.close()


def _lines(pipe: IO[bytes], most: int) -> Iterator[bytes | None]:
    """None stands for a line that is too long, which is read without being kept."""
    while line := pipe.readline(most + 1):
        if len(line) <= most:
            yield line
            continue
        while line and not line.endswith(b"\n"):
            line = pipe.readline(most)
        yield None


class Wrapper:
    """Starts the server, and carries messages between it and the client until either ends."""

    def __init__(self, link: Link, command: Sequence[str]) -> None:
        self._link, self._limits = link, link.channel.driver.engine.limits
        # govern's settings can hold the store's key.
        env = {name: value for name, value in os.environ.items() if not name.startswith("GOVERN_")}
        pipe = subprocess.PIPE
        try:
            child = subprocess.Popen(
                command, stdin=pipe, stdout=pipe, stderr=pipe, env=env, cwd=link.channel.cwd
            )
        except OSError as error:
            raise InputError(f"cannot be started: {error.strerror}", command[0]) from None
        assert child.stdin
        self._child, self._server = child, _Outlet(child.stdin)
        self._client = _Outlet(os.fdopen(os.dup(1), "wb"))
        os.dup2(2, 1)  # Whatever else prints here must not reach the client.
        self._held, self._held_lock = bytearray(), threading.Lock()
        self._has_left = False

    def run(self) -> int:
        """Serve until either side ends. The exit status is 0 unless the server failed by itself."""
        for name in "SIGTERM", "SIGHUP":
            if number := getattr(signal, name, None):
                signal.signal(number, lambda number, _: sys.exit(128 + number))
        try:
            _, *readers = map(_started, (self._read_client, self._read_server, self._read_errors))
            status = self._child.wait()
            for reader in readers:
                reader.join(_GRACE_SECONDS)  # A process that the child left behind may hold the pipe open.
        finally:
            self._stop()
            self._fail(RpcError(protocol.INTERNAL_ERROR, "The server ended before it answered."))
        return int(status != 0 and not self._has_left)

    def _stop(self) -> None:
        self._child.terminate()
        try:
            self._child.wait(_KILL_SECONDS)
        except subprocess.TimeoutExpired:
            self._child.kill()
            self._child.wait()

    def _route(self, routed: Routed) -> None:
        self._client.write(routed.to_client)
        self._server.write(routed.to_server)
        self._release_errors()

    def _fail(self, fault: RpcError) -> None:
        self._route(self._link.abandon(fault))

    def _parsed(self, line: bytes | None) -> Json:
        if line is None:
            raise InputError(f"it is larger than the limit of {self._limits.event_bytes} bytes")
        return strict_json(line, self._limits)

    def _read_client(self) -> None:
        try:
            # Not `sys.stdin`: Python cannot exit while a thread waits on that.
            for line in _lines(os.fdopen(os.dup(0), "rb"), self._limits.event_bytes):
                try:
                    if line is None or line.strip():
                        self._route(self._link.from_client(self._parsed(line)))
                except InputError as error:
                    fault = RpcError(protocol.PARSE_ERROR, f"The line cannot be used: {error.cause}.")
                    self._client.write([protocol.error(None, fault)])
            self._has_left = True
            self._server.close()
            with suppress(subprocess.TimeoutExpired):
                self._child.wait(_GRACE_SECONDS)
        finally:
            self._stop()

    def _read_server(self) -> None:
        assert self._child.stdout
        try:
            for line in _lines(self._child.stdout, self._limits.event_bytes):
                if line is not None and b'"jsonrpc"' not in line:
                    self._hold(line)  # A stray print.
                    continue
                try:
                    self._route(self._link.from_server(self._parsed(line)))
                except InputError:  # It may have been the answer to any request.
                    self._fail(RpcError(*MALFORMED))
            with suppress(subprocess.TimeoutExpired):
                self._child.wait(_GRACE_SECONDS)
        finally:
            self._stop()

    def _read_errors(self) -> None:
        assert self._child.stderr
        for line in _lines(self._child.stderr, _HELD_BYTES):
            self._hold(line or b"govern: a long line was left out\n")

    def _hold(self, line: bytes) -> None:
        with self._held_lock:
            if len(self._held) + len(line) <= _HELD_BYTES:
                self._held += line
        self._release_errors()

    def _release_errors(self) -> None:
        with self._held_lock:
            if self._held and not self._link.is_learning:
                text, self._held = self._held.decode(errors="replace"), bytearray()
                with suppress(Refused, OSError):
                    print(self._link.channel.for_log(text), end="", file=sys.stderr, flush=True)


def _started(work: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    return thread
