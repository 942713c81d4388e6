"""Health, readiness, metrics, the API's description, and reloading the policy."""

import asyncio
import signal
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Router

from govern._util.times import rfc3339
from govern._util.values import Json
from govern.engine.reporting import report_error, report_notice
from govern.errors import PolicyError, StoreError
from govern.sidecar.gateway import Gateway
from govern.sidecar.openapi import document
from govern.sidecar.people import apply_policies
from govern.sidecar.policies import DEFAULT
from govern.sidecar.rejections import json_response
from govern.wire.rejections import Rejection

WATCH_SECONDS = 5.0
_LOGGED = ("id", "kind", "roles", "agents", "run", "trust_history")


class _Operation:
    """The routes and background tasks for whoever runs the sidecar."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway, self._metrics = gateway, gateway.metrics

    async def health(self, _: Request) -> Response:
        return json_response({"status": "ok"})

    async def readiness(self, _: Request) -> Response:
        def take_lock() -> None:
            with self._gateway.store.editing("readiness"):
                self._gateway.store.newest_keys()

        await self._gateway.work(take_lock)
        return json_response({"status": "ready"})

    async def metrics(self, request: Request) -> Response:
        await self._gateway.caller(request, "agent", "host", "approver")
        return Response(generate_latest(self._metrics.registry), media_type=CONTENT_TYPE_LATEST)

    async def openapi(self, request: Request) -> Response:
        await self._gateway.caller(request, "agent", "host", "approver")
        return json_response(document())

    async def reload(self, request: Request) -> Response:
        await self._gateway.check_host(request)
        return json_response(await self._gateway.work(self._reload))

    def _reload(self) -> Json:
        try:
            digests = self._gateway.policies.reload()
        except PolicyError as error:
            self._metrics.reloads("refused").inc()
            report_error("policy_refused", reason=str(error))
            raise Rejection(400, f"The old policy stays. {error}", "invalid_policy") from None
        loaded = {"policy": digests.pop(DEFAULT)} | ({"policies": digests} if digests else {})
        self._metrics.reloads("loaded").inc()
        report_notice("policy_loaded", version=loaded["policy"], policies=digests)
        if self._gateway.settings.apply_on_reload:
            return loaded | {"applied": apply_policies(self._gateway)}
        return loaded

    @asynccontextmanager
    async def reporting_credentials(self) -> AsyncIterator[None]:
        """They are made by `govern token`, in another process, so the store has to be watched."""
        credentials, seen = self._gateway.credentials, None

        def look() -> None:
            nonlocal seen
            with suppress(StoreError):  # Requests report a store that cannot be read.
                count = credentials.count()
                for each in credentials.newest_first(count if seen is None else seen, count):
                    fields = {name: getattr(each, name) for name in _LOGGED if getattr(each, name)}
                    report_notice(
                        "credential_issued",
                        holder=each.name,
                        policy_name=each.policy,
                        expires=rfc3339(each.expires),
                        **fields,
                    )
                seen = count

        async def watch() -> None:
            while True:
                await asyncio.sleep(WATCH_SECONDS)
                await self._gateway.work(look)

        await self._gateway.work(look)
        watcher = asyncio.create_task(watch())
        try:
            yield
        finally:
            watcher.cancel()
            await self._gateway.work(look)

    @asynccontextmanager
    async def reloading_on_hangup(self) -> AsyncIterator[None]:
        def reload() -> None:
            with suppress(Rejection):  # It is logged, and there is nobody to answer.
                self._reload()

        if hasattr(signal, "SIGHUP") and threading.current_thread() is threading.main_thread():
            loop = asyncio.get_running_loop()
            loop.add_signal_handler(signal.SIGHUP, loop.run_in_executor, None, reload)
        yield


def install(app: Router, gateway: Gateway) -> None:
    operation = _Operation(gateway)
    gateway.services += [operation.reloading_on_hangup, operation.reporting_credentials]
    app.add_route("/healthz", operation.health, ["GET"])
    app.add_route("/readyz", operation.readiness, ["GET"])
    app.add_route("/metrics", operation.metrics, ["GET"])
    app.add_route("/openapi.json", operation.openapi, ["GET"])
    app.add_route("/v1/policy/reload", operation.reload, ["POST"])
