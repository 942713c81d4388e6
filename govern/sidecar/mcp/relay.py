"""One message's trip to a server over HTTP, and the judged answer's trip back."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from time import monotonic

import aiohttp
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from govern._util.values import dumps
from govern.errors import InputError, NeedsApproval
from govern.sidecar.connections import until_first
from govern.sidecar.gateway import Gateway
from govern.sidecar.mcp import protocol
from govern.sidecar.mcp.answers import MALFORMED
from govern.sidecar.mcp.headers import SESSION
from govern.sidecar.mcp.link import Link, Routed
from govern.sidecar.mcp.protocol import Message, RpcError
from govern.sidecar.upstream import body_of, events_of, upstream_failure
from govern.wire import sse
from govern.wire.rejections import Rejection
from govern.wire.shapes import strict_json

PRIVATE = {"cache-control": "no-store"}

_NOTICE_SECONDS = 5
_BUSY = (429, 503)
#: Seconds, or a date.
_DELAY = re.compile(r"\d{1,7}|\w{3}, \d\d \w{3} \d{4} [\d:]{8} GMT", re.ASCII)
POLL_SECONDS, BEAT_SECONDS = 0.25, 5.0


@dataclass(frozen=True)
class Server:
    """An upstream, within one caller's session."""

    gateway: Gateway
    url: str
    headers: Mapping[str, str] = field(repr=False)
    #: Turns the id of an upstream's session into one that only this caller can use.
    seal: Callable[[str], str]

    async def post(self, message: Message, mirrored: Mapping[str, str]) -> aiohttp.ClientResponse:
        return await self.gateway.send("POST", self.url, {**self.headers, **mirrored}, dumps(message))

    async def tell(self, messages: list[Message]) -> None:
        """Send what has no answer."""
        for message in messages:
            with suppress(Rejection, TimeoutError):
                async with asyncio.timeout(_NOTICE_SECONDS):
                    (await self.post(message, {})).release()


class ServerResponse(Response):
    """It asks the server only once it is being sent, so that it sees the client leave at any stage."""

    def __init__(
        self,
        server: Server,
        link: Link,
        given: Message,
        routed: Routed,
        mirror: Callable[[Message], Mapping[str, str]],
    ) -> None:
        """`routed` is what the link made of the client's message; `mirror` gives the headers to send."""
        super().__init__()
        self._server, self._link, self._mirror = server, link, mirror
        self._given, self._routed = given, routed
        self._work = partial(server.gateway.work, run=link.channel.driver.run)
        self._status, self._own_headers = 200, dict(PRIVATE)
        self._is_stream = self._has_begun = False
        self._fault = RpcError(protocol.INTERNAL_ERROR, "The client cancelled this request.")
        self.cancelled = asyncio.Event()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await until_first(receive, self._ask(send), self.cancelled.wait())
        if self._link.pending or self._routed.held:  # An approval may have come as the client left.
            routed = await self._work(partial(self._link.abandon, self._fault))
            await self._emit(send, routed.to_client)
            if SESSION in self._server.headers:  # In a session, a closed connection cancels nothing.
                await self._server.tell(routed.to_server)
        if not self._has_begun:
            await self._emit(send, [protocol.error(None, self._fault)])
        await send({"type": "http.response.body"})

    async def _ask(self, send: Send) -> None:
        try:
            if self._routed.held:
                await self._wait(send)
            if not self._routed.to_server:
                await self._emit(send, self._routed.to_client)
                return
            response = await self._server.post(sent := self._routed.to_server[0], self._mirror(sent))
            try:
                await self._read(sent, response, send)
            finally:
                response.close()
        except Exception as error:  # noqa: BLE001
            failure = error if isinstance(error, Rejection) else upstream_failure(error)
            self._status, self._fault = failure.status, RpcError(protocol.INTERNAL_ERROR, failure.message)

    async def _wait(self, send: Send) -> None:
        """Give a person as long to answer as the settings allow, and then judge the request again."""
        self._is_stream, beat_at = True, monotonic()
        deadline = beat_at + self._server.gateway.settings.approval_wait
        while (held := self._routed.held) and monotonic() < deadline:
            if monotonic() >= beat_at:
                await self._write(send, b": keep-alive\n\n")
                beat_at = monotonic() + BEAT_SECONDS
            await asyncio.sleep(POLL_SECONDS)
            if not await self._work(partial(self._is_waiting, held)):
                self._routed = await self._work(partial(self._link.from_client, self._given))

    def _is_waiting(self, held: NeedsApproval) -> bool:
        channel = self._link.channel
        hold = channel.driver.interceptor.hold(str(held.run), held.decision.id, channel.agent)
        return hold is None or hold.status == "waiting"

    async def _read(self, sent: Message, response: aiohttp.ClientResponse, send: Send) -> None:
        limits, status = self._server.gateway.settings.limits, response.status
        if status in (401, 403):  # Passed on, it would blame the caller's credential.
            raise Rejection(502, "The server refused the sidecar's key.", "upstream_error")
        is_stream = status == 200 and response.content_type == sse.MEDIA_TYPE
        self._status, self._is_stream = status, self._is_stream or is_stream
        if status in _BUSY and _DELAY.fullmatch(delay := response.headers.get("retry-after", "")):
            self._own_headers["retry-after"] = delay
        if SESSION in response.headers and sent["method"] == "initialize":
            self._own_headers[SESSION] = self._server.seal(response.headers[SESSION])
        with suppress(InputError):
            async for data in (events_of if is_stream else _whole)(response, limits.event_bytes):
                message = strict_json(data, limits)
                if status >= 400 and isinstance(message, dict) and "error" in message:
                    message["id"] = sent["id"]  # A transport's error names no request.
                routed = await self._work(partial(self._link.from_server, message))
                await self._server.tell(routed.to_server)
                await self._emit(send, routed.to_client)
                if not self._link.pending:
                    return
        if status in _BUSY:
            raise Rejection(status, "The server is busy; try again later.", "upstream_error")
        # A client answers 404 with a new session, and 400 or 405 with the older handshake.
        raise Rejection(status if status in (400, 404, 405) else 502, MALFORMED[1], "upstream_error")

    async def _emit(self, send: Send, messages: list[Message]) -> None:
        for message in messages:
            if self._is_stream:
                await self._write(send, sse.frame(message, "message"))
            elif "method" not in message:
                await self._write(send, dumps(message))

    async def _write(self, send: Send, body: bytes) -> None:
        if not self._has_begun:
            self._has_begun = True
            kind = {"content-type": sse.MEDIA_TYPE if self._is_stream else "application/json"}
            headers = [(k.encode(), v.encode()) for k, v in (self._own_headers | kind).items()]
            status = 200 if self._is_stream else self._status
            await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": body, "more_body": True})


async def _whole(response: aiohttp.ClientResponse, most: int) -> AsyncIterator[bytes]:
    yield await body_of(response, most)
