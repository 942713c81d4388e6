"""Messages to peer agents, as delegations."""

from starlette.routing import Router

from govern.sidecar.a2a.cards import CARD_PATH
from govern.sidecar.a2a.proxy import PeerProxy
from govern.sidecar.gateway import Gateway


def install(app: Router, gateway: Gateway) -> None:
    proxy = PeerProxy(gateway)
    gateway.agent_route(app, "/a2a/{peer}" + CARD_PATH, ["GET"], proxy.card)
    for path in ("/a2a/{peer}", "/a2a/{peer}/"):
        gateway.agent_route(app, path, ["POST"], proxy.call, checks_run=True)
