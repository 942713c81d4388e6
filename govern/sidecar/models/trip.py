"""Carries one exchange between a client and a provider."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from time import monotonic

import aiohttp
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from govern._util.values import dumps
from govern.conversation.exchange import AskAgain, Exchange, Failure
from govern.conversation.request import Caller
from govern.errors import NeedsApproval
from govern.sidecar.bodies import read_body
from govern.sidecar.connections import WhileConnected
from govern.sidecar.gateway import Gateway, Visit
from govern.sidecar.models.upstreams import ProviderClient, returned
from govern.sidecar.rejections import error_response
from govern.sidecar.upstream import body_of, pieces
from govern.wire import sse
from govern.wire.endpoints import Endpoint
from govern.wire.rejections import Rejection, rejection_for, ungoverned

_SMALL_ANSWER = 4096
# A batch of vectors is many times the size of its text.
_RESPONSE_FACTOR = 8
_POLL_SECONDS, _BEAT_SECONDS = 0.25, 5.0
_JSON = {"content-type": "application/json"}


class Trip:
    """One request's way to the provider and back."""

    def __init__(self, gateway: Gateway, endpoint: Endpoint) -> None:
        self._gateway, self._endpoint = gateway, endpoint

    async def serve(self, request: Request, visit: Visit) -> Response:
        settings, policy = self._gateway.settings, visit.interceptor.policy
        self._request = request
        body, is_small = await read_body(request, settings.limits)
        endpoint, work = self._endpoint, self._gateway.work
        if endpoint.streams and request.query_params.get("alt") != "sse":
            raise ungoverned("a stream without '?alt=sse'")
        if endpoint.model and endpoint.codec.provider == "openai" and isinstance(body, dict):
            body["model"] = endpoint.model  # The deployment decides, whatever the upstream goes by.
        caller = Caller(
            visit.agent,
            visit.run,
            user=visit.user,
            credential=visit.credential.id,
            verified=visit.verified,
            attachments=settings.attachments == "pass",
            offers_calls=bool(settings.mcp),
            repairs=settings.repairs,
            headers=request.headers,
        )
        quick = is_small and not (policy and policy.file.entity_model)
        self._exchange = exchange = await work(
            partial(Exchange, visit.interceptor, caller, endpoint, body), quick=quick
        )
        self._provider = ProviderClient(self._gateway, request, endpoint.codec.provider, exchange.model)
        self._work = partial(work, run=exchange.run)
        try:
            response = await self._forward(await self._work(exchange.request, quick=quick))
        except Failure as failure:
            response = Response(self._provider.without_key(failure.body), 200, _JSON)
        except Exception as error:  # noqa: BLE001 - A refusal names its run too.
            response = error_response(request, error)
        response.headers.update(exchange.headers)
        return response

    async def _forward(self, sent: bytes | None) -> Response:
        exchange, work, data = self._exchange, self._work, b""
        headers = {"content-type": sse.MEDIA_TYPE} if exchange.relay else _JSON
        try:
            async with WhileConnected(self._request.receive):
                if sent is not None:
                    upstream = await self._provider.send(self._endpoint.path, sent)
                    headers = returned(upstream)
                    if exchange.relay and upstream.ok and upstream.content_type == sse.MEDIA_TYPE:
                        return _StreamedResponse(partial(self._stream, upstream), headers)
                    data = await self._read(upstream)
                    if not upstream.ok:
                        data = await work(partial(exchange.failure, self._provider.without_key(data)))
                        return Response(data, upstream.status, headers)
                try:
                    return Response(await self._conclude(data if sent else None), 200, headers)
                except NeedsApproval as held:
                    if not self._gateway.settings.approval_wait:
                        raise
                    return _StreamedResponse(partial(self._stream, held), headers)
        except ConnectionAbortedError:
            await work(exchange.abandon)
            raise Rejection(400, "The client has left.", "client_left") from None

    async def _read(self, upstream: aiohttp.ClientResponse) -> bytes:
        async with upstream:
            return await body_of(upstream, self._gateway.settings.limits.event_bytes * _RESPONSE_FACTOR)

    async def _conclude(self, data: bytes | None, *, waits: bool = True) -> bytes:
        """Judge an answer, and ask the model again for as long as the exchange wants that."""
        exchange, waits = self._exchange, waits and self._gateway.settings.approval_wait > 0

        def judge(data: bytes | None) -> bytes | AskAgain:
            if data is not None:
                exchange.receive(data)
            return exchange.conclude(waits=waits)

        quick = data is not None and len(data) < _SMALL_ANSWER and not exchange.is_slow
        outcome = await self._work(partial(judge, data), quick=quick)
        while isinstance(outcome, AskAgain):
            try:
                upstream = await self._provider.send(self._endpoint.path, outcome.body)
                data = await self._read(upstream)
                await self._work(partial(exchange.receive, data) if upstream.ok else exchange.give_up)
            except (Rejection, Failure):
                exchange.give_up()
            outcome = await self._work(partial(judge, None))
        return outcome

    async def _stream(
        self, first: aiohttp.ClientResponse | NeedsApproval, receive: Receive, send: Send
    ) -> None:
        """Write an answer whose status has gone out: an upstream's stream, or one that waits for a person."""
        exchange, relay, ready = self._exchange, self._exchange.relay, list[bytes]()

        async def flush(*more: bytes) -> None:
            data, ready[:] = b"".join([*ready, *more]), []
            if data:
                await send({"type": "http.response.body", "body": data, "more_body": True})

        try:
            async with WhileConnected(receive):
                if not isinstance(first, NeedsApproval):
                    await self._relay(first, ready, flush)
                if not (relay and relay.failed):
                    beat = relay.beat if relay else b" "  # JSON may begin with blanks.
                    ready.append(await _beating(self._patiently(), partial(flush, beat)))
        except Exception as error:  # noqa: BLE001 - The status has gone out, so the body has to say it.
            rejection = rejection_for(error)
            ready.append(relay.refusal(rejection) if relay else dumps(self._endpoint.codec.error(rejection)))
        if exchange.is_open:
            await self._work(exchange.abandon)
        with suppress(OSError):
            await send({"type": "http.response.body", "body": b"".join(ready)})

    async def _relay(
        self, upstream: aiohttp.ClientResponse, ready: list[bytes], flush: Callable[[], Awaitable[None]]
    ) -> None:
        exchange, relay = self._exchange, self._exchange.relay
        assert relay

        def feed(piece: bytes) -> None:
            for frame in exchange.feed(piece):  # One by one: what came before a fault still goes out.
                ready.append(self._provider.without_key(frame) if relay.failed else frame)

        async with upstream:
            async for piece in pieces(upstream):
                await self._work(partial(feed, piece)) if exchange.is_slow else feed(piece)
                await flush()
                if relay.failed:
                    return
        feed(b"\n\n")  # Some servers end without the blank line.

    async def _patiently(self) -> bytes:
        """Conclude, and give a person as long to answer as the settings allow."""
        deadline = monotonic() + self._gateway.settings.approval_wait
        while True:
            waits = monotonic() < deadline
            try:
                return await self._conclude(None, waits=waits)
            except NeedsApproval as held:
                if not waits:
                    raise
                while monotonic() < deadline and await self._work(partial(self._exchange.is_waiting, held)):
                    await asyncio.sleep(_POLL_SECONDS)


async def _beating(work: Awaitable[bytes], beat: Callable[[], Awaitable[None]]) -> bytes:
    """Await some work, and meanwhile keep the connection from looking idle."""
    task = asyncio.ensure_future(work)
    try:
        while not (await asyncio.wait([task], timeout=_BEAT_SECONDS))[0]:
            await beat()
        return task.result()
    finally:
        task.cancel()


class _StreamedResponse(Response):
    """A response whose body a coroutine writes."""

    def __init__(self, write: Callable[[Receive, Send], Awaitable[None]], headers: dict[str, str]) -> None:
        self._write, self.status_code, self.background = write, 200, None
        self.init_headers(headers | {"cache-control": "no-cache", "x-accel-buffering": "no"})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        await self._write(receive, send)
