"""A peer's agent card: what the sidecar learns from it, and what a client is shown in its place."""

from contextlib import suppress
from dataclasses import dataclass
from time import monotonic
from urllib.parse import urlsplit

from govern._util.values import Json
from govern.sidecar.a2a.grants import EXTENSION
from govern.sidecar.a2a.rpc import bad_answer
from govern.sidecar.a2a.upstream import VERSION, headers_for, whole
from govern.sidecar.gateway import Gateway
from govern.sidecar.settings import Upstream
from govern.wire.rejections import Rejection

CARD_PATH = "/.well-known/agent-card.json"
_KEPT_SECONDS = 60
_SHOWN = ("name", "description", "version", "provider", "defaultInputModes", "defaultOutputModes")
_SHOWN_OF_SKILL = ("id", "name", "description", "tags", "examples", "inputModes", "outputModes")


@dataclass(frozen=True)
class Peer:
    """An agent behind the sidecar, as its card describes it."""

    name: str
    upstream: Upstream
    endpoint: str
    tenant: str
    #: The public key of the sidecar that fronts it, if one does.
    sidecar: str
    streams: bool
    description: dict[str, Json]

    def card(self, url: str, key: str) -> Json:
        """With no address, signature or way to log in of the peer's own."""
        extension = {"uri": EXTENSION, "description": "Verifies signed grants.", "params": {"key": key}}
        return self.description | {
            "supportedInterfaces": [{"url": url, "protocolBinding": "JSONRPC", "protocolVersion": VERSION}],
            "capabilities": {"streaming": self.streams, "extensions": [extension]},
            "securitySchemes": {"govern": {"httpAuthSecurityScheme": {"scheme": "Bearer"}}},
            "securityRequirements": [{"schemes": {"govern": {}}}],
        }


class Peers:
    """Reads the peers' cards, and keeps each for a minute."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._known: dict[str, tuple[Peer, float]] = {}

    async def get(self, name: str) -> Peer:
        settings = self._gateway.settings
        if (upstream := settings.a2a.get(name)) is None:
            raise Rejection(404, "There is no such peer; `govern serve --a2a` names them.", "unknown_peer")
        if name not in self._known or monotonic() > self._known[name][1]:
            base = urlsplit(upstream.url)
            url = base._replace(path=base.path.rstrip("/") + CARD_PATH).geturl()
            async with await self._gateway.send("GET", url, headers_for(upstream)) as response:
                if response.status != 200:
                    raise bad_answer(f"its agent card has status {response.status}")
                card = await whole(response, settings.limits)
            self._known[name] = _peer(name, upstream, card), monotonic() + _KEPT_SECONDS
        return self._known[name][0]


def _peer(name: str, upstream: Upstream, card: Json) -> Peer:
    with suppress(AttributeError, LookupError, StopIteration, TypeError, ValueError):
        interface = next(
            each
            for each in card["supportedInterfaces"]
            if each.get("protocolBinding") == "JSONRPC" and each.get("protocolVersion", VERSION)[:2] == "1."
        )
        # Only the path: a card must not send the sidecar, and the peer's key, to another host.
        endpoint = urlsplit(upstream.url)._replace(path=urlsplit(interface["url"]).path or "/").geturl()
        can = card.get("capabilities") or {}
        keys = (each["params"]["key"] for each in can.get("extensions") or () if each.get("uri") == EXTENSION)
        skills = [_only(skill, _SHOWN_OF_SKILL) for skill in card.get("skills") or ()]
        shown = _only(card, _SHOWN) | {"skills": skills}
        tenant, streams = interface.get("tenant") or "", can.get("streaming") is True
        return Peer(name, upstream, endpoint, tenant, str(next(keys, "")), streams, shown)
    raise bad_answer("its agent card offers no A2A 1.0 over JSON-RPC")


def _only(fields: Json, names: tuple[str, ...]) -> dict[str, Json]:
    return {name: fields[name] for name in names if name in fields}
