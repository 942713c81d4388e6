"""One request's way through the sidecar."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from govern._util.values import Json, dumps
from govern.errors import Refused, StoreError
from govern.sidecar.a2a import grants, rpc, upstream
from govern.sidecar.a2a.answers import Answers
from govern.sidecar.a2a.calls import GRANT, PeerRequest, call_of
from govern.sidecar.a2a.cards import CARD_PATH, Peer, Peers
from govern.sidecar.a2a.contents import is_uuid
from govern.sidecar.a2a.delegation import Delegation
from govern.sidecar.bodies import read_json
from govern.sidecar.connections import until_first
from govern.sidecar.gateway import Gateway, Visit
from govern.sidecar.rejections import json_response
from govern.store.keys import read_public_key
from govern.wire.rejections import rejection_for

T = TypeVar("T")


class PeerProxy:
    """The handlers of the A2A routes."""

    def __init__(self, gateway: Gateway) -> None:
        self.gateway, self.peers = gateway, Peers(gateway)
        self.trusted = [read_public_key(path) for path in gateway.settings.trusted_keys]

    async def card(self, request: Request, _: Visit) -> Response:
        peer = await self.peers.get(request.path_params["peer"])
        keys = await self.gateway.work(self.gateway.store.open)
        url = request.base_url.replace(path=quote(request.scope["path"].removesuffix(CARD_PATH)))
        return json_response(peer.card(str(url), grants.name_of(keys.public)))

    async def call(self, request: Request, visit: Visit) -> Response:
        name = None
        try:
            body = await read_json(request, self.gateway.settings.limits)
            name, header = rpc.id_of(body), request.headers.get
            call = call_of(
                body, header("a2a-version", ""), header("a2a-extensions", ""), self.gateway.settings
            )
            peer = await self.peers.get(request.path_params["peer"])
        except Exception as error:  # noqa: BLE001 - Its own words could quote the request.
            rejection = rejection_for(error)
            return json_response(
                {"jsonrpc": "2.0", "id": name} | rpc.error_of(rejection, {}), rejection.status
            )
        return _PeerResponse(self, visit, peer, call, name)


class _PeerResponse(Response):
    """All of it happens while the response is sent, so that a client that leaves can end it."""

    def __init__(
        self, proxy: PeerProxy, visit: Visit, peer: Peer, call: PeerRequest, name: str | int
    ) -> None:
        super().__init__()
        self._gateway, self._visit, self._peer, self._call = proxy.gateway, visit, peer, call
        self._envelope = {"jsonrpc": "2.0", "id": name}
        self._delegation = Delegation(proxy.gateway, proxy.trusted, visit, peer, call)
        self._answers: Answers | None = None
        self._is_streaming = self._is_closed = False
        # A step goes on in its thread when the client leaves; closing has to wait for it.
        self._turn = threading.Lock()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await until_first(receive, self._serve(scope, receive, send))
        finally:
            if not self._is_closed:
                await self._gateway.work(self._close)

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        status = 200
        try:
            answer = await self._forward(send)
        except Exception as error:  # noqa: BLE001
            rejection = rejection_for(error)
            status, answer = rejection.status, rpc.error_of(rejection, self._facts())
        await self._gateway.work(self._close)
        if self._is_streaming:
            await send({"type": "http.response.body", "body": self._event(answer) if answer else b""})
        else:
            await json_response(self._envelope | answer, status)(scope, receive, send)

    async def _forward(self, send: Send) -> Json:
        """The answer, unless it was streamed."""
        peer, call, limits = self._peer, self._call, self._gateway.settings.limits
        answers = await self._step(self._admit)
        headers = upstream.headers_for(peer.upstream) | {"content-type": "application/json"}
        if peer.sidecar and GRANT in call.params.get("message", {}).get("metadata", ()):
            headers["a2a-extensions"] = grants.EXTENSION
        params = call.params | ({"tenant": peer.tenant} if peer.tenant else {})
        body = dumps({"jsonrpc": "2.0", "id": 1, "method": call.method, "params": params})
        async with await self._gateway.send("POST", peer.endpoint, headers, body) as response:
            if call.method != "SendStreamingMessage" or response.content_type != "text/event-stream":
                whole = await upstream.whole(response, limits)
                return await self._step(partial(answers.whole, whole, bare_task="message" not in call.params))
            kind = [(b"content-type", b"text/event-stream"), (b"cache-control", b"no-store")]
            await send({"type": "http.response.start", "status": 200, "headers": kind})
            self._is_streaming = True
            async for event in upstream.events(response, limits):
                judged = await self._step(partial(answers.streamed, event))
                data = b"".join(map(self._event, judged))
                await send({"type": "http.response.body", "body": data, "more_body": True})
        if not answers.is_settled:
            raise rpc.bad_answer("its stream ended before the task did")
        return None

    def _event(self, answer: Json) -> bytes:
        return b"data: %s\n\n" % dumps(self._envelope | answer)

    def _facts(self) -> dict[str, str]:
        """What a caller needs to come back after an approval."""
        run, task = self._delegation.run, self._delegation.task
        return ({"run": run} if run else {}) | ({"task": task} if task and is_uuid(task) else {})

    async def _step(self, step: Callable[[], T]) -> T:
        def in_turn() -> T:
            with self._turn:
                if self._is_closed:
                    raise asyncio.CancelledError
                return step()

        return await self._gateway.work(in_turn, run=self._delegation.run)

    def _admit(self) -> Answers:
        try:
            self._delegation.admit()
        finally:  # Also after a failure, so that a grant that was made gets ended.
            if owner := self._delegation.owner:
                driver, settings = self._visit.driver(owner.run), self._gateway.settings
                self._answers = Answers(driver, self._delegation, owner, self._peer.name, settings)
        assert self._answers
        return self._answers

    def _close(self) -> None:
        with self._turn, suppress(Refused, StoreError):  # The caller still gets its answer or its error.
            if not self._is_closed:
                self._is_closed = True
                if self._answers:
                    self._answers.close()
