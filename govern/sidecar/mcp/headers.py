"""The HTTP headers that mirror a message. They are checked against it, and written anew from what goes on."""

import base64
import re
from collections.abc import Iterator, Mapping

from govern._util.values import Json, spelled
from govern.sidecar.mcp import protocol
from govern.sidecar.mcp.protocol import Message, RpcError, params_of

VERSION, SESSION = "mcp-protocol-version", "mcp-session-id"

_METHOD, _NAME, _PARAM = "mcp-method", "mcp-name", "mcp-param-"
_NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}
_WRAPPED = re.compile(r"=\?base64\?(.*)\?=")


def _encoded(value: Json) -> str:
    text = spelled(value)
    if text.isascii() and text.isprintable() and text == text.strip() and not _WRAPPED.fullmatch(text):
        return text
    return f"=?base64?{base64.b64encode(text.encode(errors='replace')).decode()}?="


def _decoded(text: str) -> str | None:
    try:
        return (
            base64.b64decode(match[1], validate=True).decode()
            if (match := _WRAPPED.fullmatch(text))
            else text
        )
    except ValueError:
        return None


def _pairs(given: Json, sent: Json) -> Iterator[tuple[str, Json]]:
    """Each argument that a header can mirror, with what took its place."""
    if isinstance(given, dict) and isinstance(sent, dict):
        for key in given:
            yield from _pairs(given[key], sent.get(key))
    elif isinstance(given, str | int | float) and sent is not None:
        yield spelled(given), sent


def _mirrored(headers: Mapping[str, str], given: Message, sent: Message) -> dict[str, Json]:
    arguments = dict(_pairs(params_of(given).get("arguments"), params_of(sent).get("arguments")))
    return {
        name: arguments.get(text) if (text := _decoded(value)) is not None else None
        for name, value in headers.items()
        if name.startswith(_PARAM)
    }


def _name(message: Message) -> Json:
    return params_of(message).get(_NAMED_BY.get(message["method"], ""))


def check(headers: Mapping[str, str], message: Message) -> None:
    meta = params_of(message).get("_meta")
    version = meta.get(f"{protocol.NAMESPACE}protocolVersion") if isinstance(meta, dict) else None
    expected = {_METHOD: message["method"], _NAME: _name(message), VERSION: version or headers.get(VERSION)}
    if None in _mirrored(headers, message, message).values() or any(
        name in headers and _decoded(headers[name]) != value for name, value in expected.items()
    ):
        raise RpcError(protocol.HEADER_MISMATCH, "An Mcp-* header does not match the body.")


def mirroring(headers: Mapping[str, str], given: Message, sent: Message) -> dict[str, str]:
    values = {_METHOD: sent["method"], _NAME: _name(sent), **_mirrored(headers, given, sent)}
    return {name: _encoded(value) for name, value in values.items() if value is not None}
