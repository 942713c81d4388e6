"""The provider's list of models. It needs no run, so nothing but a model's id may go with the request."""

from urllib.parse import urlencode

from starlette.requests import Request
from starlette.responses import Response

from govern.sidecar.gateway import Gateway, Visit
from govern.sidecar.models.upstreams import ProviderClient, returned
from govern.sidecar.upstream import body_of
from govern.wire.endpoints import MODEL_ID
from govern.wire.rejections import invalid

_PAGING = ("limit", "after_id", "before_id")


async def list_models(gateway: Gateway, request: Request, visit: Visit) -> Response:
    model = request.path_params.get("model")
    provider = ProviderClient(
        gateway, request, "anthropic" if "anthropic-version" in request.headers else "openai", model
    )
    paging = {key: request.query_params[key] for key in _PAGING if key in request.query_params}
    if not all(map(MODEL_ID.fullmatch, [*paging.values(), *filter(None, [model])])):
        raise invalid("This is no model's id.")
    path = f"/models/{model}" if model else "/models"
    async with await provider.send(path, query=urlencode(paging)) as upstream:
        data = await body_of(upstream, gateway.settings.limits.event_bytes)
    return Response(data if upstream.ok else provider.without_key(data), upstream.status, returned(upstream))
