"""The MCP messages that govern understands, in the stateless revision and the older handshake."""

import re
from dataclasses import dataclass

from govern._util.values import Json

Message = dict[str, Json]

PARSE_ERROR, INVALID_REQUEST, UNKNOWN_METHOD, INVALID_PARAMS = -32700, -32600, -32601, -32602
INTERNAL_ERROR, HEADER_MISMATCH, UNSUPPORTED_VERSION = -32603, -32020, -32022
#: govern's own, from outside the range that JSON-RPC reserves.
REFUSED = 403

CALL, CANCELLED, INITIALIZED = "tools/call", "notifications/cancelled", "notifications/initialized"
#: Each with the parameters that go on, besides a listing's cursor.
#: These set up a connection, and carry nothing of a run.
SETUP = {
    "initialize": ("protocolVersion",),
    "server/discover": (),
    "ping": (),
    "logging/setLevel": ("level",),
    "tools/list": (),
    "prompts/list": (),
    "resources/templates/list": (),
}
READS = {
    "resources/list": (),
    "resources/read": ("uri",),
    "prompts/get": ("name", "arguments"),
    "completion/complete": ("ref", "argument", "context"),
}
CAPABILITIES = ("tools", "resources", "prompts", "completions", "logging")
LEVELS = ("debug", "info", "notice", "warning", "error", "critical", "alert", "emergency")
NAMESPACE = "io.modelcontextprotocol/"

_CLIENT = {"name": "govern", "version": "1"}
_VERSION = re.compile(r"20\d\d-\d\d-\d\d", re.ASCII)


class RpcError(Exception):
    """A message that is refused with a JSON-RPC error. Its text repeats nothing of the message."""

    def __init__(self, code: int, text: str) -> None:
        super().__init__(text)
        self.code, self.text = code, text


@dataclass(frozen=True, repr=False)
class ClientRequest:
    """A checked request from the client."""

    id: int | str
    method: str
    params: Message
    meta: Message

    @property
    def version(self) -> Json:
        """Only the stateless revision names its version in each request."""
        return self.meta.get(f"{NAMESPACE}protocolVersion")

    def upstream(self, id: str, params: Message) -> Message:
        """As the server gets it. With no capabilities, it has no ground to ask the client for anything."""
        meta: Message = {"progressToken": id} if "progressToken" in self.meta else {}
        if self.version:
            own = {"protocolVersion": self.version, "clientCapabilities": {}, "clientInfo": _CLIENT}
            if (level := self.meta.get(f"{NAMESPACE}logLevel")) in LEVELS:
                own["logLevel"] = level
            meta |= {NAMESPACE + name: value for name, value in own.items()}
        if self.method == "initialize":
            params = params | {"capabilities": {}, "clientInfo": _CLIENT}
        params = params | {"_meta": meta} if meta else params
        return {"jsonrpc": "2.0", "id": id, "method": self.method, "params": params}

    def answer(self, result: Message) -> Message:
        return {"jsonrpc": "2.0", "id": self.id, "result": result}

    def failure(self, fault: RpcError) -> Message:
        """A model is shown a tool's result, but seldom a protocol error."""
        if self.method != CALL or fault.code != REFUSED:
            return error(self.id, fault)
        result = {"content": [{"type": "text", "text": fault.text}], "isError": True}
        return self.answer(result | {"resultType": "complete"} if self.version else result)


def is_version(value: Json) -> bool:
    return isinstance(value, str) and _VERSION.fullmatch(value) is not None


def id_of(message: Json) -> int | str | None:
    found = message.get("id") if isinstance(message, dict) else None
    return found if type(found) in (int, str) else None


def params_of(message: Message) -> Message:
    return params if isinstance(params := message.get("params"), dict) else {}


def method_of(message: Json) -> str:
    if isinstance(message, list):
        raise RpcError(INVALID_REQUEST, "govern refuses batches; send one message at a time.")
    if not (isinstance(message, dict) and message.get("jsonrpc") == "2.0"):
        raise RpcError(INVALID_REQUEST, "This is no JSON-RPC 2.0 message.")
    if not isinstance(method := message.get("method"), str):
        raise RpcError(INVALID_REQUEST, "This is no request or notification.")
    return method


def request_of(message: Message) -> ClientRequest:
    method, params = method_of(message), params_of(message)
    meta = params.get("_meta") or {}
    if (id := id_of(message)) is None:
        raise RpcError(INVALID_REQUEST, "A request's id is a string or a whole number.")
    if method != CALL and method not in SETUP and method not in READS:
        raise RpcError(UNKNOWN_METHOD, "govern does not serve this method, so it is refused.")
    if not (isinstance(message.get("params") or {}, dict) and isinstance(meta, dict)):
        raise RpcError(INVALID_PARAMS, "'params' and '_meta' have to be objects.")
    if any(params.get(name) is not None for name in ("inputResponses", "requestState", "task")):
        raise RpcError(INVALID_PARAMS, "govern refuses tasks, and answers to a server's questions.")
    arguments = params.get("arguments")
    if method == CALL and not (isinstance(params.get("name"), str) and isinstance(arguments, dict | None)):
        raise RpcError(INVALID_PARAMS, "A call has a 'name', and its 'arguments' are an object.")
    request = ClientRequest(id, method, params, meta)
    for version in request.version, params.get("protocolVersion"):
        if version is not None and not is_version(version):
            raise RpcError(INVALID_PARAMS, "A protocol version is a date.")
    return request


def error(id: int | str | None, fault: RpcError) -> Message:
    return {"jsonrpc": "2.0", "id": id, "error": {"code": fault.code, "message": fault.text}}


def notification(method: str, params: Message | None = None) -> Message:
    return {"jsonrpc": "2.0", "method": method} | ({"params": params} if params else {})
