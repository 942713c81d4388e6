"""Errors and JSON as HTTP responses."""

from collections.abc import Mapping

from starlette.requests import Request
from starlette.responses import Response

from govern._util.values import Json, dumps
from govern.wire.rejections import rejection_for


def error_response(request: Request, error: Exception) -> Response:
    """Answer in the shape that the caller's SDK reads."""
    rejection = rejection_for(error)
    anthropic = "anthropic-version" in request.headers or "/v1/messages" in request.scope["path"]
    return json_response(rejection.body(anthropic=anthropic), rejection.status, rejection.headers)


def json_response(value: Json, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(dumps(value), status, headers, "application/json")
