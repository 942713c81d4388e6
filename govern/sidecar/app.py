"""The sidecar's routes, put together."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, nullcontext
from time import perf_counter

from starlette.requests import Request
from starlette.routing import Route, Router
from starlette.types import Message, Receive, Scope, Send

from govern.engine.reporting import report_error
from govern.errors import InputError, Refused, StoreError
from govern.sidecar import a2a, api, authzen, console, hooks, mcp, models, operation, people, retention
from govern.sidecar.gateway import Gateway
from govern.sidecar.rejections import error_response
from govern.sidecar.telemetry import describe_span, is_tracing, request_span
from govern.wire.rejections import Rejection, unknown_endpoint

_EXPECTED = (Rejection, Refused, InputError, StoreError)


class App(Router):
    """Routes, times and traces each request. Every error ends here: its traceback could quote content."""

    def __init__(self, gateway: Gateway) -> None:
        super().__init__(redirect_slashes=False, lifespan=self._running)
        self._gateway, self._is_tracing = gateway, is_tracing()
        for part in (api, models, hooks, mcp, a2a, authzen, console, operation, people):
            part.install(self, gateway)
        retention.install(gateway)
        self._routes = [each for each in self.routes if isinstance(each, Route)]
        #: For metrics, the path of each endpoint's first route.
        self._paths: dict[object, str] = {each.endpoint: each.path_format for each in reversed(self._routes)}

    @asynccontextmanager
    async def _running(self, _: object) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            stack.callback(self._gateway.store.close)
            for service in self._gateway.services:
                await stack.enter_async_context(service())
            yield

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        began, status = perf_counter(), 0

        async def sending(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                if scope["path"].startswith("/access/"):  # AuthZEN asks for this.
                    echoed = [header for header in scope["headers"] if header[0] == b"x-request-id"]
                    message["headers"] = [*message["headers"], *echoed]
            await send(message)

        request, route = Request(scope, receive), "unknown"
        with request_span(scope) if self._is_tracing else nullcontext() as span:
            try:
                found = self._route_for(scope)
                route = self._paths[found.endpoint]
                if scope["method"] not in (found.methods or ()):
                    raise unknown_endpoint(405)
                await (await found.endpoint(request))(scope, receive, sending)
            except Exception as error:  # noqa: BLE001
                if status or not isinstance(error, _EXPECTED):
                    report_error("request_failed", error=type(error).__name__, route=route)
                if not status:
                    await error_response(request, error)(scope, receive, sending)
            finally:
                self._gateway.metrics.seconds(route, status).observe(perf_counter() - began)
                if span:
                    describe_span(span, scope["method"], route, status)

    def _route_for(self, scope: Scope) -> Route:
        """The route of a request, or else one with its path. The router's own way costs 5% of a decision."""
        path, other = scope["path"], None
        for route in self._routes:
            if match := route.path_regex.match(path):
                if scope["method"] in (route.methods or ()):
                    scope["path_params"] = match.groupdict()
                    return route
                other = other or route
        if other is None:
            raise unknown_endpoint()
        return other


def create_app(gateway: Gateway) -> App:
    return App(gateway)
