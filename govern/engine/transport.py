"""HTTP to one sidecar. It follows no redirect and uses no proxy, so the credential goes nowhere else."""

import io
import json
import os
import re
import socket
import ssl
import weakref
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from time import monotonic
from typing import Any
from urllib.parse import urlsplit

from govern._util.numbers import read_decimal
from govern._util.values import Json, dumps
from govern.errors import InputError, StoreError

_IDLE_KEPT = 32
_LONGEST_WAIT = 86_400
_LARGEST_ANSWER = 256 * 1024 * 1024
_VISIBLE = re.compile(r"[!-~]+")
_DROPPED = (ConnectionError, ssl.SSLEOFError, ssl.SSLZeroReturnError)
# An answer's own words are never passed on: whatever stands in the sidecar's place may echo the request.
_CAUSES = {
    "invalid_credential": "the sidecar does not know this credential, or it has expired or was revoked",
    "forbidden": "the sidecar does not let this credential do that",
    "too_large": "it is larger than the limit that the sidecar sets",
    "store_unavailable": "the sidecar cannot use its store",
    "policy_denied": "the sidecar refused to answer, and the run's log says why",
    "unknown_run": "the store has no such run",
    "unknown_event": "the run has no such event, or was forgotten",
}


class SidecarError(StoreError):
    """The sidecar gave no usable answer."""

    def __init__(self, cause: str = "the answer is not that of a govern sidecar", code: str = "") -> None:
        super().__init__(cause)
        self.code = code


class Transport:
    """Sends requests to one sidecar, over connections that it keeps."""

    def __init__(self, url: str, token: str, timeout: float) -> None:
        host, port, self._prefix, is_tls = _address(url)
        if not isinstance(token, str) or not _VISIBLE.fullmatch(token := token.strip()):
            raise InputError("the token has to be a credential that `govern token` printed")
        if not isinstance(timeout, int | float) or not 0 < timeout <= _LONGEST_WAIT:
            raise InputError(f"the timeout has to be more than 0 and at most {_LONGEST_WAIT} seconds")
        kind: Any = (
            partial(HTTPSConnection, context=ssl.create_default_context()) if is_tls else HTTPConnection
        )
        self._connection, self._timeout = partial(kind, host, port), timeout
        self._headers = {"authorization": f"Bearer {token}", "content-type": "application/json"}
        #: By process: a forked child must not speak on its parent's connections.
        self._idle: dict[int, list[HTTPConnection]] = {}
        weakref.finalize(self, _close_all, self._idle)

    def request(self, method: str, path: str, body: Json = None) -> Json:
        """It may be sent twice, so a repeat has to do no harm."""
        with self._exchange(method, path, None if body is None else dumps(body)) as (response, _):
            return _read(response)

    def lines(self, path: str) -> Iterator[str]:
        """A long answer. The timeout holds for each of its lines."""
        with self._exchange("GET", path, None) as (response, deadline):
            while line := response.readline(_LARGEST_ANSWER):
                yield line.decode().removesuffix("\n")
                deadline.renew()

    def close(self) -> None:
        _close_all(self._idle)

    @contextmanager
    def _exchange(
        self, method: str, path: str, body: bytes | None
    ) -> Iterator[tuple[HTTPResponse, "_Deadline"]]:
        deadline, idle = _Deadline(self._timeout), self._idle.setdefault(os.getpid(), [])
        try:
            connection = idle.pop()
        except IndexError:
            connection = self._connection()
        try:
            with closing(self._send(connection, deadline, method, path, body)) as response:
                if response.status != 200:
                    raise _rejection(response)
                yield response, deadline
                is_reusable = response.isclosed() and len(idle) < _IDLE_KEPT
        except (OSError, HTTPException, ValueError, RecursionError) as error:
            connection.close()
            failure = self._failure(error)
        except BaseException:
            connection.close()
            raise
        else:
            (idle.append if is_reusable else HTTPConnection.close)(connection)
            return
        try:
            raise failure
        finally:
            failure.__context__ = None  # The original may quote the answer.

    def _send(
        self, connection: HTTPConnection, deadline: "_Deadline", method: str, path: str, body: bytes | None
    ) -> HTTPResponse:
        def send() -> HTTPResponse:
            connection.timeout = deadline.left()
            if connection.sock:
                connection.sock.settimeout(connection.timeout)
            connection.request(method, self._prefix + path, body, self._headers)
            return connection.getresponse()

        connection.response_class = deadline.response  # type: ignore[assignment]
        if connection.sock:  # The other end may close a kept connection at any moment.
            with suppress(*_DROPPED):
                return send()
            connection.close()
        return send()

    def _failure(self, error: Exception) -> SidecarError:
        if isinstance(error, TimeoutError):
            return SidecarError(f"the sidecar did not answer within {self._timeout:g} seconds")
        if isinstance(error, ssl.SSLCertVerificationError):
            return SidecarError("the sidecar's certificate is not trusted")
        if isinstance(error, OSError):
            return SidecarError(f"the sidecar cannot be reached ({type(error).__name__})")
        return SidecarError()


class _Deadline:
    """A socket's own timeout starts anew with each byte, so an answer that trickles would never end."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self.renew()

    def renew(self) -> None:
        self._end = monotonic() + self._seconds

    def left(self) -> float:
        if (seconds := self._end - monotonic()) <= 0:
            raise TimeoutError
        return seconds

    def response(self, sock: socket.socket, method: str) -> HTTPResponse:
        response = HTTPResponse(sock, method=method)
        response.fp = io.BufferedReader(_Timed(response.fp.detach(), sock, self))
        return response


class _Timed(io.RawIOBase):
    """A socket's reader, whose reads share one deadline."""

    def __init__(self, raw: Any, sock: socket.socket, deadline: _Deadline) -> None:
        self._raw, self._sock, self._deadline = raw, sock, deadline

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._sock.settimeout(self._deadline.left())
        return int(self._raw.readinto(buffer))

    def close(self) -> None:
        self._raw.close()
        super().close()


def _address(url: str) -> tuple[str, int, str, bool]:
    with suppress(ValueError, TypeError):
        parts = urlsplit(url) if _VISIBLE.fullmatch(url) else urlsplit("")
        is_bare = parts.username is None and not (parts.query or parts.fragment)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and is_bare:
            is_tls = parts.scheme == "https"
            return parts.hostname, parts.port or (443 if is_tls else 80), parts.path.rstrip("/"), is_tls
    raise InputError("a sidecar's address is an http:// or https:// URL, with no credential or query in it")


def _read(response: HTTPResponse) -> Json:
    body = bytearray()
    while piece := response.read(1024 * 1024):
        body += piece
        if len(body) > _LARGEST_ANSWER:
            raise SidecarError
    return json.loads(body, parse_float=read_decimal)


def _rejection(response: HTTPResponse) -> SidecarError:
    with suppress(ValueError, LookupError, TypeError):
        code = _read(response)["error"]["code"]
        return SidecarError(_CAUSES[code], code)
    redirect = ", a redirect, which is not followed" if 300 <= response.status < 400 else ""
    return SidecarError(f"the sidecar answered with status {response.status}{redirect}")


def _close_all(idle: dict[int, list[HTTPConnection]]) -> None:
    for connections in list(idle.values()):
        with suppress(IndexError):
            while True:
                connections.pop().close()
