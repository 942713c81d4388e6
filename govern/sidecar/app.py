"""The sidecar's routes, put together."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from time import perf_counter

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.routing import Route, Router
from starlette.types import Message, Receive, Scope, Send

from govern.engine.reporting import report_error
from govern.errors import InputError, Refused, StoreError
from govern.sidecar import a2a, api, authzen, console, hooks, mcp, models, operation, people, retention
from govern.sidecar.gateway import Gateway
from govern.sidecar.rejections import error_response
from govern.sidecar.telemetry import describe_span, request_span
from govern.wire.rejections import Rejection

_EXPECTED = (Rejection, Refused, InputError, StoreError, HTTPException)


class App(Router):
    """Routes, times and traces each request. Every error ends here: its traceback could quote content."""

    def __init__(self, gateway: Gateway) -> None:
        super().__init__(redirect_slashes=False, lifespan=self._running)
        self._gateway = gateway
        for part in (api, models, hooks, mcp, a2a, authzen, console, operation, people):
            part.install(self, gateway)
        retention.install(gateway)
        #: For metrics, the path of each endpoint's first route.
        self._paths: dict[object, str] = {
            each.endpoint: each.path_format for each in reversed(self.routes) if isinstance(each, Route)
        }

    @asynccontextmanager
    async def _running(self, _: object) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            stack.callback(self._gateway.store.close)
            for service in self._gateway.services:
                await stack.enter_async_context(service())
            yield

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope["app"] = self  # The router then raises for an unknown path, and does not answer it.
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

        with request_span(scope) as span:
            try:
                await self.app(scope, receive, sending)
            except Exception as error:  # noqa: BLE001
                if status or not isinstance(error, _EXPECTED):
                    report_error("request_failed", error=type(error).__name__, route=self._route(scope))
                if not status:
                    await error_response(Request(scope), error)(scope, receive, sending)
            finally:
                self._gateway.metrics.seconds(self._route(scope), status).observe(perf_counter() - began)
                if span:
                    describe_span(span, scope["method"], self._route(scope), status)

    def _route(self, scope: Scope) -> str:
        return self._paths.get(scope.get("endpoint"), "unknown")


def create_app(gateway: Gateway) -> App:
    return App(gateway)
