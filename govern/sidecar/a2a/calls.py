"""A client's request, as it arrives."""

from dataclasses import dataclass

from govern._util.values import Json
from govern.sidecar.a2a.grants import EXTENSION
from govern.sidecar.a2a.rpc import invalid
from govern.sidecar.a2a.shapes import OWN, Attachment, Malformed, checked
from govern.sidecar.settings import Settings
from govern.wire.rejections import Rejection

GRANT, NARROW, RUN, BRIEFING = (OWN + name for name in ("grant", "narrow", "run", "briefing"))
_METHODS = ("SendMessage", "SendStreamingMessage", "GetTask", "CancelTask")
_UNSERVED = ("ListTasks", "SubscribeToTask", "GetExtendedAgentCard")
_NARROWING = ("tools", "args", "budget", "ttl")


@dataclass(frozen=True)
class PeerRequest:
    """A checked request for a peer."""

    method: str
    params: Json
    #: What the message's metadata said to the sidecar.
    narrowing: dict[str, Json]
    grant: Json
    #: Whether the sender counts on its grant being enforced.
    insists: bool


def attachment(status: int) -> Rejection:
    cause = "A raw or url part cannot be read for protected values, so the attachments setting refuses it."
    return Rejection(status, cause, "attachment")


def call_of(body: Json, version: str, extensions: str, settings: Settings) -> PeerRequest:
    method, params = body.get("method"), body.get("params")
    if version and version.split(".")[0] != "1":
        raise Rejection(400, "Only A2A 1.0 is served.", "unsupported_version")
    if (isinstance(method, str) and "PushNotification" in method) or _asks_for_push(params):
        raise Rejection(400, "Push notifications would go around the sidecar.", "push_notifications")
    if method not in _METHODS:
        code = "unsupported_operation" if method in _UNSERVED else "unknown_method"
        raise Rejection(400, f"Only these methods are served: {', '.join(_METHODS)}.", code)
    try:
        copy = checked(params, method, attachments=settings.attachments == "pass")
    except Malformed as error:
        raise invalid(str(error)) from None
    except Attachment:
        raise attachment(403) from None
    metadata = params.get("message", {}).get("metadata") or {}
    narrowing = metadata.get(NARROW, {})
    # A narrowing that is misspelled or misplaced must not pass for none.
    stray = {key for key in metadata if key.startswith(OWN)} - {GRANT, NARROW, RUN, BRIEFING}
    is_misplaced = stray or NARROW in (params.get("metadata") or {})
    if is_misplaced or not isinstance(narrowing, dict) or narrowing.keys() - _NARROWING:
        raise invalid(f"{NARROW} goes in the message's metadata, and takes {', '.join(_NARROWING)}")
    return PeerRequest(method, copy, narrowing, metadata.get(GRANT), EXTENSION in extensions)


def _asks_for_push(params: Json) -> bool:
    configuration = params.get("configuration") if isinstance(params, dict) else None
    return isinstance(configuration, dict) and "taskPushNotificationConfig" in configuration
