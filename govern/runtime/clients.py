"""An `openai`, `anthropic` or `google-genai` client whose requests pass the model exchange, in this process.

The client gets an HTTP client that stands before its own, so every helper of the SDK is covered.
"""

import re
import sys
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, TypeVar

from govern._util.offload import offload
from govern._util.values import dumps
from govern.conversation.context import completed, next_owned
from govern.conversation.exchange import AskAgain, Exchange, Failure
from govern.conversation.host import Host
from govern.conversation.request import Caller
from govern.engine.interceptor import Interceptor
from govern.errors import Denied, InputError, NeedsApproval, Refused
from govern.wire import sse
from govern.wire.endpoints import endpoint_at
from govern.wire.rejections import Rejection, rejection_for, unknown_endpoint
from govern.wire.shapes import strict_json

T = TypeVar("T")

#: Some servers end a stream without its blank line.
_END = b"\n\n"
_SDK_ERRORS = {"openai": "OpenAIError", "anthropic": "AnthropicError"}
_LISTING = re.compile(r"/models(/[\w.:@-]+)?$")
#: They describe bytes that govern replaces.
_OF_THE_BODY = ("content-length", "content-encoding", "transfer-encoding")
#: A WebSocket would go around the HTTP client.
_NO_WEBSOCKETS = "govern://websockets-cannot-be-judged"
_UNKNOWN = "wrap takes a client of the package openai, anthropic or google-genai"


def wrapped(client: Any, interceptor: Interceptor, host: Host, caller: Caller) -> Any:
    """Wrap a client. `caller` has its settings, and may name the agent that acts where no other does."""
    if (package := _package_of(client, *_SDK_ERRORS, "google.genai")) is None:
        raise InputError(_UNKNOWN)
    route = _Route(client, package if package in _SDK_ERRORS else "gemini", interceptor, host, caller)
    if route.provider == "gemini":
        return _wrapped_gemini(client, route)
    options = {"websocket_base_url": _NO_WEBSOCKETS} if package == "openai" else {}
    return client.copy(http_client=_http_client(getattr(client, "_client", None), route), **options)


def _wrapped_gemini(client: Any, route: "_Route") -> Any:
    """This SDK cannot copy a client, so a new one is built around a copy of the part that sends."""
    if not hasattr(kind := type(client), "_get_api_client"):
        raise InputError("wrap takes the genai.Client itself, and covers its `aio` too")
    api = copy(client._api_client)
    api._httpx_client = _http_client(api._httpx_client, route)
    api._async_httpx_client = _http_client(api._async_httpx_client, route)
    # With clients in its options, it uses neither `aiohttp` nor `requests`.
    own = {"httpx_client": api._httpx_client, "httpx_async_client": api._async_httpx_client}
    api._http_options, api._aiohttp_sessions = api._http_options.model_copy(update=own), {}
    # Its sockets get their URLs in several ways, but all take these options.
    api._websocket_ssl_ctx = {"proxy": _NO_WEBSOCKETS}
    api._websocket_base_url = lambda *_: _NO_WEBSOCKETS
    return type(kind.__name__, (kind,), {"_get_api_client": staticmethod(lambda **_: api)})()


def _package_of(value: object, *names: str) -> str | None:
    modules = (f"{kind.__module__}." for kind in type(value).__mro__)
    return next((name for module in modules for name in names if module.startswith(f"{name}.")), None)


@dataclass(frozen=True)
class _Route:
    """What all requests of one wrapped client share."""

    #: The SDK's own client, which closes the connections when it is collected.
    original: object
    provider: str
    interceptor: Interceptor
    host: Host
    caller: Caller

    def acting(self, headers: Any) -> Caller:
        """Who sends a request now."""
        caller, frames = replace(self.caller, headers=headers), self.host.frames
        if not (frame := frames.variable.get() if caller.agent else frames.current()):
            return caller
        return replace(
            caller,
            agent=frame.sender()["agent"] if frame.agent or not caller.agent else caller.agent,
            run=frame.driver.run,
            grant=frame.grant,
            user=frame.driver.user,
            grounds=frame.grounds,
            # Inside an agent, the user's words came with its call, and a prompt may quote anybody.
            relays_user=frame.hosted,
        )


def _http_client(inner: Any, route: _Route) -> Any:
    """An HTTP client of the same library and kind as `inner`, which sends each request on a `_Trip`."""
    if (library := _package_of(inner, "httpx", "httpx2")) is None:
        raise InputError(_UNKNOWN)
    if hasattr(inner, "governed"):
        raise InputError("this client is wrapped already")
    http: Any = sys.modules[library]
    route.host.has_wrapped = True

    class Stream(http.SyncByteStream, http.AsyncByteStream):  # type: ignore[misc]
        def __init__(self, trip: _Trip) -> None:
            self._trip = trip

        def __iter__(self) -> Iterator[bytes]:
            pieces = self._trip.pieces()
            try:
                while (piece := completed(next_owned(pieces, None))) is not None:
                    yield piece
            finally:
                completed(pieces.aclose())

        def __aiter__(self) -> AsyncIterator[bytes]:
            return self._trip.pieces()

        def close(self) -> None:
            completed(self._trip.close())

        async def aclose(self) -> None:
            await self._trip.close()

    class Client(http.Client):  # type: ignore[misc]
        governed = route

        def send(self, request: Any, **options: Any) -> Any:
            return completed(_Trip(route, http, inner, request, options).response(Stream))

        def close(self) -> None:
            super().close()
            inner.close()

    class AsyncClient(http.AsyncClient):  # type: ignore[misc]
        governed = route

        async def send(self, request: Any, **options: Any) -> Any:
            return await _Trip(route, http, inner, request, options).response(Stream)

        async def aclose(self) -> None:
            await super().aclose()
            await inner.aclose()

    settings = {name: getattr(inner, name) for name in ("timeout", "headers", "params")}
    if isinstance(inner, http.AsyncClient):
        return AsyncClient(transport=http.AsyncBaseTransport(), **settings)
    return Client(transport=http.BaseTransport(), **settings)


class _Trip:
    """Turns one HTTP request and its response into the steps of an exchange.

    For a sync client, its coroutines never suspend.
    """

    _exchange: Exchange

    def __init__(self, route: _Route, http: Any, inner: Any, request: Any, options: dict[str, Any]) -> None:
        self._route, self._http, self._inner = route, http, inner
        self._request, self._options = request, options
        self._is_async = isinstance(inner, http.AsyncClient)
        #: The provider's first response.
        self._upstream: Any = None
        #: What the client's own transport has raised.
        self._transport_error: Exception | None = None

    async def response(self, stream: Callable[["_Trip"], Any]) -> Any:
        """The response for the SDK. `stream` makes the body of one that is streamed."""
        request = self._request
        if request.method == "GET" and _LISTING.search(request.url.path):
            return await self._transport(self._inner.send, request, **self._options)
        try:
            opening = partial(self._open, self._route.acting(request.headers))
            if (body := await self._settled(opening)) is not None:
                relay = self._exchange.relay
                self._upstream = upstream = await self._send(body, stream=bool(relay))
                media = upstream.headers.get("content-type", "")
                if relay and upstream.is_success and media.startswith(sse.MEDIA_TYPE):
                    return self._response(stream=stream(self))
                await self._transport(upstream.aread if self._is_async else upstream.read)
                if (failure := await self._take(self._receive)) is not None:
                    return self._response(content=failure)
            return self._response(content=await self._conclude())
        except Exception as error:  # noqa: BLE001
            rejection = self._rejection(error)
        content = dumps(rejection.body(anthropic=self._route.provider == "anthropic"))
        headers = rejection.headers | {"content-type": "application/json"}
        return self._http.Response(rejection.status, headers=headers, content=content, request=request)

    async def pieces(self) -> AsyncGenerator[bytes]:
        """The client's stream."""
        exchange, upstream = self._exchange, self._upstream
        assert exchange.relay
        source, step = (upstream.aiter_bytes(), anext) if self._is_async else (upstream.iter_bytes(), next)
        try:
            while (piece := await self._transport(step, source, None)) is not None:
                join = partial(b"".join, exchange.feed(piece))
                yield await self._take(join) if exchange.is_slow else join()
            yield b"".join(exchange.feed(_END))
            if not exchange.relay.failed:
                yield await self._conclude()
        except Exception as error:  # noqa: BLE001
            yield exchange.relay.refusal(self._rejection(error))
        finally:
            await self.close()

    async def close(self) -> None:
        await self._transport(self._upstream.aclose if self._is_async else self._upstream.close)
        if self._exchange.is_open:
            await self._take(self._exchange.abandon)

    def _open(self, caller: Caller) -> bytes | None:
        """Give the body that the provider gets; None if the answer is there already."""
        request, interceptor = self._request, self._route.interceptor
        if request.method != "POST":
            raise unknown_endpoint()
        endpoint = endpoint_at(request.url.path, self._route.provider)
        body = strict_json(request.read(), interceptor.limits)
        self._exchange = Exchange(interceptor, caller, endpoint, body)
        return self._exchange.request()

    async def _send(self, body: bytes, *, stream: bool = False) -> Any:
        url, headers, extensions = self._request.url, _kept(self._request.headers), self._request.extensions
        request = self._http.Request("POST", url, headers=headers, content=body, extensions=extensions)
        return await self._transport(self._inner.send, request, **self._options | {"stream": stream})

    def _receive(self) -> bytes | None:
        """Take the first answer, whole. If it is an error, give that masked."""
        if not self._upstream.is_success:
            return self._exchange.failure(self._upstream.content)
        try:
            self._exchange.receive(self._upstream.content)
        except Failure as failure:
            return failure.body
        return None

    def _receive_again(self, upstream: Any) -> None:
        with suppress(Rejection, Failure):
            if upstream.is_success:
                return self._exchange.receive(upstream.content)
        return self._exchange.give_up()

    async def _conclude(self) -> bytes:
        while True:
            try:
                outcome = await self._settled(partial(self._exchange.conclude, waits=True))
            except NeedsApproval:
                outcome = await self._take(partial(self._exchange.conclude, raises=True))
            if not isinstance(outcome, AskAgain):
                return outcome
            await self._take(partial(self._receive_again, await self._send(outcome.body)))

    def _response(self, **body: Any) -> Any:
        upstream, media = self._upstream, sse.MEDIA_TYPE if self._exchange.relay else "application/json"
        headers = _kept(upstream.headers) if upstream else [("content-type", media)]
        headers += self._exchange.headers.items()
        status = upstream.status_code if upstream else 200
        return self._http.Response(status, headers=headers, request=self._request, **body)

    def _rejection(self, error: Exception) -> Rejection:
        """Raise a refusal, or the transport's error. Anything else gets the proxy's response."""
        if isinstance(error, Refused):
            kind = _sdk_refusal(isinstance(error, NeedsApproval), self._route.provider)
            raise kind(error.decision, error.run) from None
        if error is self._transport_error:
            raise error
        return rejection_for(error)

    async def _transport(self, step: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        try:
            return await step(*args, **kwargs) if self._is_async else step(*args, **kwargs)
        except Exception as error:
            self._transport_error = error
            raise

    async def _take(self, step: Callable[[], T]) -> T:
        return await offload(step) if self._is_async else step()

    async def _settled(self, step: Callable[[], T]) -> T:
        approvals = self._route.host.approvals
        return await approvals.settled_async(step) if self._is_async else approvals.settled(step)


def _kept(headers: Any) -> list[tuple[str, str]]:
    return [(name, value) for name, value in headers.multi_items() if name.lower() not in _OF_THE_BODY]


@cache
def _sdk_refusal(is_held: bool, provider: str) -> type[Refused]:
    """Two of the SDKs take any error but their own for a broken connection, and try again."""
    kind = NeedsApproval if is_held else Denied
    if provider not in _SDK_ERRORS:
        return kind
    return type(kind.__name__, (kind, getattr(sys.modules[provider], _SDK_ERRORS[provider])), {})
