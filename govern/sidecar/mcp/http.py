"""The MCP route: who calls, in which run, and in which of the server's sessions."""

import hmac
from functools import partial
from urllib.parse import urlsplit
from weakref import WeakValueDictionary

from starlette.requests import Request
from starlette.responses import Response

from govern._util.values import Json, canonical
from govern.conversation import proposals
from govern.conversation.request import Caller
from govern.sidecar.bodies import read_json
from govern.sidecar.gateway import Gateway, Visit
from govern.sidecar.mcp import headers, protocol
from govern.sidecar.mcp.channel import Channel
from govern.sidecar.mcp.cursors import Cursors
from govern.sidecar.mcp.headers import SESSION, VERSION
from govern.sidecar.mcp.link import Link, Routed
from govern.sidecar.mcp.protocol import Message, RpcError
from govern.sidecar.mcp.relay import PRIVATE, Server, ServerResponse
from govern.sidecar.rejections import json_response
from govern.sidecar.settings import LOOPBACK
from govern.wire.rejections import Rejection


class McpProxy:
    """The handler of that route."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway, self._cursors = gateway, Cursors()
        #: The requests under way in sessions, where a client cancels with a message of its own.
        self._relays: WeakValueDictionary[bytes, ServerResponse] = WeakValueDictionary()

    async def serve(self, request: Request, visit: Visit) -> Response:
        message = None
        try:
            self._check_origin(request)
            server = self._server(request, visit)
            if request.method == "DELETE" and SESSION in server.headers:
                response = await self._gateway.send("DELETE", server.url, server.headers)
                response.close()
                return Response(status_code=response.status if response.status in (200, 404, 405) else 204)
            if request.method != "POST":
                return Response(status_code=405, headers={"allow": "POST, DELETE"})
            message = await read_json(request, self._gateway.settings.limits)
            protocol.method_of(message)
            headers.check(request.headers, message)
            return await self._post(request, visit, server, message)
        except Rejection as rejection:
            code = protocol.PARSE_ERROR if rejection.code == "invalid_body" else protocol.INVALID_REQUEST
            fault, status = RpcError(code, rejection.message), rejection.status
        except RpcError as refusal:
            fault, status = refusal, 400
        return json_response(protocol.error(protocol.id_of(message), fault), status, PRIVATE)

    def _check_origin(self, request: Request) -> None:
        """Not against `Host`, which a page that rebinds its own name would match."""
        try:
            host = urlsplit(request.headers.get("origin", "http://localhost")).hostname
        except ValueError:
            host = None
        if host not in (*LOOPBACK, self._gateway.settings.host):
            raise Rejection(403, "Pages from this origin may not call the sidecar.", "forbidden")

    def _digest(self, visit: Visit, *facts: Json) -> str:
        caller = canonical(
            [visit.credential.id, visit.agent, *facts, *([visit.user.id] if visit.user else ())]
        )
        return self._gateway.store.open().naming.digest("mcp", caller).hex()[:32]

    def _server(self, request: Request, visit: Visit) -> Server:
        name = request.path_params["server"]
        if (upstream := self._gateway.settings.mcp.get(name)) is None:
            raise Rejection(404, "The sidecar has no such MCP server.", "unknown_endpoint")

        def seal(session: str) -> str:
            return f"{session}.{self._digest(visit, visit.run, name, session)}"

        sent = {"content-type": "application/json", "accept": "application/json, text/event-stream"}
        if upstream.key:
            sent["authorization"] = f"Bearer {upstream.key}"
        if protocol.is_version(version := request.headers.get(VERSION, "")):
            sent[VERSION] = version
        if (sealed := request.headers.get(SESSION)) is not None:
            sent[SESSION] = sealed.rpartition(".")[0]
            if not hmac.compare_digest(sealed.encode(), seal(sent[SESSION]).encode()):
                raise Rejection(404, "This caller has no such session.", "unknown_session")
        return Server(self._gateway, upstream.url, sent, seal)

    async def _post(self, request: Request, visit: Visit, server: Server, message: Message) -> Response:
        gateway, session = self._gateway, request.headers.get(SESSION)
        if message["method"] == protocol.CANCELLED and "id" not in message:
            if relay := self._relays.get(canonical([session, protocol.params_of(message).get("requestId")])):
                relay.cancelled.set()
            return Response(status_code=202)

        def admit() -> tuple[Link, Routed]:
            channel = Channel(
                visit.driver(run),
                visit.agent,
                request.path_params["server"],
                claim=lambda tool, args: proposals.claim(gateway.store, principal, tool, args, visit.run),
            )
            link = Link(channel, attachments=gateway.settings.attachments == "pass", cursors=self._cursors)
            return link, link.from_client(message)

        principal = Caller(visit.agent, user=visit.user).principal
        run = visit.run or f"mcp-{self._digest(visit)}"
        link, routed = await gateway.work(admit, run=run)
        if not (link.pending or (routed.held and gateway.settings.approval_wait)):
            if routed.to_client:
                return json_response(routed.to_client[0], _status(routed.to_client[0], session), PRIVATE)
            if not routed.to_server:
                raise RpcError(protocol.UNKNOWN_METHOD, "govern does not pass on this notification.")
            await server.tell(routed.to_server)
            return Response(status_code=202)
        relay = ServerResponse(
            server, link, message, routed, partial(headers.mirroring, request.headers, message)
        )
        if session:
            self._relays[canonical([session, message["id"]])] = relay
        return relay


def _status(reply: Message, session: str | None) -> int:
    code = reply.get("error", {}).get("code")
    if code == protocol.UNKNOWN_METHOD and not session:  # In a session, 404 says that it has ended.
        return 404
    return 400 if code in (protocol.INVALID_REQUEST, protocol.INVALID_PARAMS) else 200
