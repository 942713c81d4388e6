"""The one door for what a client sends."""

import gzip
import io
import zlib
from functools import lru_cache, partial
from typing import NamedTuple

from starlette.requests import Request

from govern._util.offload import offload
from govern._util.values import Json
from govern.errors import InputError
from govern.limits import Limits
from govern.wire.rejections import Rejection
from govern.wire.shapes import strict_json

_SMALL = 16 * 1024


class Body(NamedTuple):
    """A request's JSON."""

    value: Json
    #: Whether it is short enough to be worked on in the event loop.
    is_small: bool


async def read_body(request: Request, limits: Limits) -> Body:
    headers = dict(reversed(request.scope["headers"]))  # Of two, the first counts.
    encoding, declared = headers.get(b"content-encoding", b"identity"), headers.get(b"content-length", b"")
    is_gzip = encoding.lower() == b"gzip"
    if not (_is_json(headers.get(b"content-type", b"")) and (is_gzip or encoding.lower() == b"identity")):
        message = "Send UTF-8 JSON as application/json, plain or with gzip."
        raise Rejection(415, message, "unsupported_media_type")
    _check_size(int(declared[:20]) if declared.isdigit() else 0, limits)
    data, has_more = bytearray(), True
    while has_more:
        if (piece := await request.receive())["type"] == "http.disconnect":
            raise Rejection(400, "The body was cut off.", "invalid_body")
        data += piece.get("body", b"")
        has_more = piece.get("more_body", False)
        _check_size(len(data), limits)
    if len(data) <= _SMALL and not is_gzip:
        return Body(_parsed(bytes(data), is_gzip, limits), is_small=True)
    return Body(await offload(partial(_parsed, bytes(data), is_gzip, limits)), is_small=False)


async def read_json(request: Request, limits: Limits) -> Json:
    return (await read_body(request, limits)).value


async def read_object(request: Request, limits: Limits) -> dict[str, Json]:
    return as_object(await read_json(request, limits))


def as_object(body: Json) -> dict[str, Json]:
    if not isinstance(body, dict):
        raise Rejection(400, "The body has to be a JSON object.", "invalid_body")
    return body


@lru_cache(maxsize=16)
def _is_json(content_type: bytes) -> bool:
    media, _, parameters = content_type.lower().partition(b";")
    is_utf8 = b"charset" not in parameters or b"utf-8" in parameters
    return is_utf8 and (media.strip() == b"application/json" or media.strip().endswith(b"+json"))


def _check_size(size: int, limits: Limits) -> None:
    if size > limits.event_bytes:
        raise Rejection(413, f"The body is larger than the limit of {limits.event_bytes} bytes.", "too_large")


def _parsed(data: bytes, is_gzip: bool, limits: Limits) -> Json:
    try:
        if is_gzip:
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(limits.event_bytes + 1)
            _check_size(len(data), limits)
        return strict_json(data, limits)
    except (OSError, EOFError, zlib.error):
        cause = "it is not whole gzip data"
    except InputError as error:
        cause = error.cause
    raise Rejection(400, f"The body cannot be used: {cause}.", "invalid_body")
