"""A server's answer, as the agent may have it."""

from dataclasses import dataclass

from govern._util.values import Json
from govern.conversation.tools import ToolCall
from govern.sidecar.mcp import protocol
from govern.sidecar.mcp.channel import Channel
from govern.sidecar.mcp.cursors import Cursors
from govern.sidecar.mcp.payloads import masked, outcome, payloads, without_attachments
from govern.sidecar.mcp.protocol import CALL, READS, ClientRequest, Message, RpcError

MALFORMED = protocol.INTERNAL_ERROR, "The server's answer cannot be read, so it is withheld."


@dataclass(frozen=True)
class Pending:
    """A request that went on to the server."""

    request: ClientRequest
    channel: Channel
    call: ToolCall | None = None


def answer(pending: Pending, message: Message, cursors: Cursors, *, attachments: bool) -> Message:
    request, result, error = pending.request, message.get("result"), message.get("error")
    if result is None and isinstance(error, dict) and type(error.get("code")) is int:
        return {"jsonrpc": "2.0", "id": request.id, "error": _error(pending, error)}
    if error is not None or not isinstance(result, dict):
        raise RpcError(*MALFORMED)
    if result.get("resultType", "complete") != "complete":
        raise RpcError(protocol.REFUSED, "The server asked for more input, which govern does not pass on.")
    cursor = result.pop("nextCursor", None)
    result = _result(pending, result if attachments else without_attachments(result))
    if isinstance(cursor, str):
        result["nextCursor"] = cursors.for_client(pending.channel, cursor)
    if "cacheScope" in result or "ttlMs" in result:  # It is for this agent, under the grant of this moment.
        result |= {"cacheScope": "private", "ttlMs": 0}
    return request.answer(result)


def _result(pending: Pending, result: Message) -> Message:
    channel, method = pending.channel, pending.request.method
    if method == CALL and pending.call:
        _check_objects(result.get("content", []))
        value, rest = outcome(result)
        channel.receive(rest)
        pending.call.answer(value, failed=bool(result.get("isError")))
        return masked(result, channel.shown)
    if method in READS:
        instructs = method in ("prompts/get", "resources/list")
        (channel.receive_instructions if instructs else channel.receive)(payloads(result))
        return masked(result, channel.shown)
    own: Message = {}
    if method == "tools/list":
        _check_objects(result.get("tools"), "name")
        own = {"tools": channel.tools(result["tools"])}
    elif method in ("initialize", "server/discover"):
        own = {key: result[key] for key in ("protocolVersion", "supportedVersions") if key in result}
        offered = result.get("capabilities") or ()
        own["capabilities"] = {name: {} for name in protocol.CAPABILITIES if name in offered}
    return masked({key: value for key, value in result.items() if key not in own}, channel.told) | own


def _check_objects(items: Json, *texts: str) -> None:
    if not isinstance(items, list) or not all(
        isinstance(item, dict) and all(isinstance(item.get(key), str) for key in texts) for item in items
    ):
        raise RpcError(*MALFORMED)


def _error(pending: Pending, error: Message) -> Message:
    channel, request, said = pending.channel, pending.request, payloads(error)
    if pending.call:
        pending.call.answer(said[0] if len(said) == 1 and said[0] else said, failed=True)
    elif request.method in READS:
        channel.receive(said)
    told = masked(error, channel.told if request.method in protocol.SETUP else channel.shown)
    if error["code"] == protocol.UNSUPPORTED_VERSION and isinstance(data := error.get("data"), dict):
        # The client needs these to try again, and a detector would take them for dates.
        supported = list(filter(protocol.is_version, data.get("supported") or ()))
        told["data"] = {"supported": supported, "requested": request.version or ""}
    return told
