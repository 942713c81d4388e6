"""Requests to model providers."""

from functools import partial

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Router

from govern.sidecar.gateway import Gateway, Visit
from govern.sidecar.models.listing import list_models
from govern.sidecar.models.trip import Trip
from govern.sidecar.models.upstreams import api_path
from govern.wire.endpoints import ENDPOINTS, endpoint_at

_GEMINI_VERSIONS = ("v1beta", "v1alpha", "v1")


def install(app: Router, gateway: Gateway) -> None:
    async def serve(provider: str, request: Request, visit: Visit) -> Response:
        endpoint = endpoint_at(api_path(request), provider)
        return await Trip(gateway, endpoint).serve(request, visit)

    routes = {f"/v1{each.path}": each.codec.provider for each in ENDPOINTS if each.path.startswith("/")}
    routes |= {"/openai/{azure:path}": "openai"}
    routes |= {f"/{version}/models/{{call}}": "gemini" for version in _GEMINI_VERSIONS}
    for path, provider in routes.items():
        gateway.agent_route(app, path, ["POST"], partial(serve, provider))
    for path in "/v1/models", "/v1/models/{model}":
        gateway.agent_route(app, path, ["GET"], partial(list_models, gateway))
