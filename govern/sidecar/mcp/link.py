"""The conversation between a client and a server, whatever carries it."""

import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field

from govern._util.values import Json, dumps
from govern.engine.protocol import describe
from govern.errors import NeedsApproval, Refused
from govern.events import new_id
from govern.sidecar.mcp import protocol
from govern.sidecar.mcp.answers import Pending, answer
from govern.sidecar.mcp.channel import Channel
from govern.sidecar.mcp.cursors import Cursors
from govern.sidecar.mcp.payloads import masked, payloads
from govern.sidecar.mcp.protocol import (
    CALL,
    CANCELLED,
    READS,
    SETUP,
    ClientRequest,
    Message,
    RpcError,
    notification,
)
from govern.wire.refusals import refusal_text

_MOST_PENDING = 1024
_LOG, _PROGRESS = "notifications/message", "notifications/progress"
_CHANGES = [f"notifications/{kind}/list_changed" for kind in ("tools", "prompts", "resources")]


@dataclass(frozen=True, repr=False)
class Routed:
    """The messages that go to each side."""

    to_client: list[Message] = field(default_factory=list)
    to_server: list[Message] = field(default_factory=list)
    #: Set if the client's request waits for a person. Once it is approved, the same request passes.
    held: NeedsApproval | None = None


class Link:
    """Takes each message of either side, and gives what may go on. Its methods wait for the store."""

    def __init__(self, channel: Channel, *, attachments: bool, cursors: Cursors | None = None) -> None:
        self.channel, self._attachments, self._cursors = channel, attachments, cursors or Cursors()
        #: By an id of govern's own: a client that reused one could pass one tool's result off as another's.
        self.pending: dict[str, Pending] = {}
        self._logs: deque[tuple[Message, int]] = deque()
        self._log_bytes = 0
        self._lock = threading.Lock()

    def from_client(self, message: Json) -> Routed:
        try:
            method = protocol.method_of(message)
            if "id" not in message:
                return self._notified(method, protocol.params_of(message))
            request = protocol.request_of(message)
        except RpcError as fault:
            return Routed([protocol.error(protocol.id_of(message), fault)])
        with self._lock:
            try:
                pending, params = self._admit(request)
                if request.method.endswith("/list") and (cursor := request.params.get("cursor")) is not None:
                    params["cursor"] = self._cursors.for_server(self.channel, cursor)
            except Exception as error:  # noqa: BLE001
                held = error if isinstance(error, NeedsApproval) else None
                return Routed([request.failure(_fault(error))], held=held)
            self.pending[id := new_id()] = pending
        return Routed(to_server=[request.upstream(id, params)])

    def _notified(self, method: str, params: Message) -> Routed:
        if method == protocol.INITIALIZED:
            return Routed(to_server=[notification(method)])
        if method == CANCELLED:
            fault = RpcError(protocol.INTERNAL_ERROR, "The client cancelled this request.")
            return Routed(to_server=self.abandon(fault, [params.get("requestId")]).to_server)
        return Routed()

    def _admit(self, request: ClientRequest) -> tuple[Pending, Message]:
        method, given = request.method, request.params
        if len(self.pending) >= _MOST_PENDING:
            raise RpcError(protocol.INTERNAL_ERROR, "Too many requests are waiting for the server.")
        if method == CALL:
            channel, call, sent = self.channel.call(given["name"], args := given.get("arguments") or {})
            params = {"name": given["name"], "arguments": sent}
            return Pending(request, channel.after(args, sent), call), params
        params = {name: given[name] for name in (READS | SETUP)[method] if given.get(name) is not None}
        if method in READS:
            sent = self.channel.send(method, params)
            return Pending(request, self.channel.after(params, sent)), sent
        if method != "initialize":  # Its version is checked already.
            params = self.channel.hidden(params)
        return Pending(request, self.channel), params

    def from_server(self, message: Json) -> Routed:
        if not isinstance(message, dict):
            return Routed()
        id = protocol.id_of(message)
        if "method" in message and id is not None:
            if message["method"] == "ping":
                return Routed(to_server=[{"jsonrpc": "2.0", "id": id, "result": {}}])
            fault = RpcError(protocol.UNKNOWN_METHOD, "govern does not pass on a server's requests.")
            return Routed(to_server=[protocol.error(id, fault)])
        with self._lock:
            if "method" in message:
                return Routed(self._notice(message["method"], protocol.params_of(message)))
            if (pending := self.pending.pop(str(id), None)) is None:
                return Routed()
            try:
                reply = answer(pending, message, self._cursors, attachments=self._attachments)
            except Exception as error:  # noqa: BLE001
                return Routed([self._fail(pending, _fault(error))])
            return Routed([*self._release_logs(pending.channel), reply])

    def _notice(self, method: Json, params: Message) -> list[Message]:
        if method in _CHANGES:
            return [notification(method)]
        if method == _PROGRESS and (pending := self.pending.get(str(params.get("progressToken")))):
            said: Message = {key: params[key] for key in ("progress", "total", "message") if key in params}
            token = {"progressToken": pending.request.meta.get("progressToken")}
            return [notification(method, told | token) for told in _passing(pending.channel, said)]
        if method == _LOG and params.get("level") in protocol.LEVELS:
            self._logs.append((params, size := len(dumps(params))))
            self._log_bytes += size
            while self._log_bytes > self.channel.driver.engine.limits.event_bytes // 8:
                self._log_bytes -= self._logs.popleft()[1]
            return self._release_logs(self.channel)
        return []

    @property
    def is_learning(self) -> bool:
        """Whether an answer is due. Until then, a log line may hold a value that the run does not know."""
        with self._lock:
            return self._is_learning()

    def _is_learning(self) -> bool:
        return any(pending.request.method not in SETUP for pending in self.pending.values())

    def _release_logs(self, channel: Channel) -> list[Message]:
        if self._is_learning():
            return []
        logs, self._logs, self._log_bytes = self._logs, deque(), 0
        return [notification(_LOG, told) for params, _ in logs for told in _passing(channel, params)]

    def abandon(self, fault: RpcError, requests: list[Json] | None = None) -> Routed:
        """Give up on the client's requests of some ids, or on all. A late answer is dropped."""
        routed = Routed()
        with self._lock:
            for id, pending in list(self.pending.items()):
                if requests is None or pending.request.id in requests:
                    routed.to_client.append(self._fail(self.pending.pop(id), fault))
                    routed.to_server.append(notification(CANCELLED, {"requestId": id}))
        return routed

    def _fail(self, pending: Pending, fault: RpcError) -> Message:
        self._logs, self._log_bytes = deque(), 0  # No answer has taught the run what they may hold.
        if pending.call:
            pending.call.abandon(fault.text)
        return pending.request.failure(fault)


def _passing(channel: Channel, params: Message) -> list[Message]:
    """A notification has no answer in which to refuse it, so it is dropped."""
    with suppress(Exception):
        channel.receive(payloads(params))
        return [masked(params, channel.shown)]
    return []


def _fault(error: Exception) -> RpcError:
    match error:
        case RpcError():
            return error
        case NeedsApproval():
            held = f"event {error.decision.id} of run {error.run}"
            advice = f"Send the same request again once a person has approved {held}."
            return RpcError(protocol.REFUSED, f"{refusal_text(error.decision)} {advice}")
        case Refused():
            return RpcError(protocol.REFUSED, refusal_text(error.decision))
    return RpcError(protocol.REFUSED, describe(error))
