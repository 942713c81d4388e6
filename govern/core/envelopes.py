"""An MCP tool's result as the SDKs hand it over, which a program may pass on without opening it."""

from govern._util.documents import structure
from govern._util.values import Json

_STRUCTURED, _FAILED = ("structuredContent", "structured_content"), ("isError", "is_error")
_KEYS = {"content", "meta", "_meta", "resultType", "result_type", *_STRUCTURED, *_FAILED}
_BLOCKS = ("text", "image", "audio", "resource", "resource_link")


def is_failure(result: Json) -> bool:
    return _is_envelope(result) and any(result.get(key) is True for key in _FAILED)


def opened(result: Json) -> Json:
    """The tool's data. Beside a record's fields the envelope's own stay, for rules that name them."""
    if not _is_envelope(result):
        return result
    inner = next(filter(None, map(result.get, _STRUCTURED)), None)
    if inner is None:
        texts = [block["text"] for block in result["content"] if isinstance(block.get("text"), str)]
        records = [text if (found := structure(text)) is None else found for text in texts]
        inner = result if records == texts else records[0] if len(records) == 1 else records
    elif isinstance(inner, dict) and list(inner) == ["result"]:  # The SDKs wrap what is no object.
        inner = inner["result"]
    return result | inner if isinstance(inner, dict) else inner


def _is_envelope(result: Json) -> bool:
    return (
        isinstance(result, dict)
        and result.keys() <= _KEYS
        and isinstance(blocks := result.get("content"), list)
        and all(isinstance(block, dict) and block.get("type") in _BLOCKS for block in blocks)
        and (bool(blocks) or len(result) > 1)
    )
