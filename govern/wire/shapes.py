"""Ways into JSON that someone else wrote, where any part may be absent or of another type."""

import json
from contextlib import suppress
from itertools import chain

from govern._util.documents import parse_json
from govern._util.numbers import read_decimal
from govern._util.values import Json, canonical, dumps
from govern.errors import InputError
from govern.limits import Limits
from govern.sensitive.vault import PLACEHOLDER

Object = dict[str, Json]

_DECODER = json.JSONDecoder(parse_float=read_decimal)
_NESTING = frozenset({dict, list})
#: In a text of fewer bytes, counting the brackets is quicker than a walk.
_SHORT = 8192


def mapping(value: Json) -> dict[str, Json]:
    return value if isinstance(value, dict) else {}


def listed(value: Json) -> list[Json]:
    return value if isinstance(value, list) else [] if value is None else [value]


def first(fields: Json, *keys: str) -> Json:
    """The value of the first of these keys that has one."""
    if isinstance(fields, dict):
        for key in keys:
            if (value := fields.get(key)) is not None:
                return value
    return None


def decoded(value: Json) -> Json:
    """The object or list that a text spells in JSON; anything else as it is."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        with suppress(ValueError, RecursionError):
            return json.loads(value, strict=False)
    return value


def strict_json(data: bytes, limits: Limits) -> Json:
    """Parse JSON with no duplicate key and no deep nesting, on which govern and its peer cannot differ."""
    try:
        value = parse_json(data.decode().removeprefix("\ufeff"))
    except UnicodeDecodeError:
        raise InputError("it is not UTF-8") from None
    if len(data) < _SHORT and data.count(b"{") + data.count(b"[") <= limits.nesting:
        return value
    level = [value]
    for _ in range(limits.nesting + 1):
        if _NESTING.isdisjoint(map(type, level)):
            return value
        values = [each.values() for each in level if type(each) is dict]
        level = list(chain(*values, *[each for each in level if type(each) is list]))
    raise InputError("the content is nested too deeply")


def loads(text: str | bytes) -> Json:
    """Parse JSON that govern wrote or has checked, and keep each number's digits."""
    return _DECODER.decode(text if isinstance(text, str) else text.decode(errors="surrogatepass"))


def copied(value: Json) -> Json:
    """A deep copy of JSON, in a fraction of the time of `deepcopy`."""
    if type(value) is dict:
        return {key: item if type(item) is str else copied(item) for key, item in value.items()}
    return list(map(copied, value)) if type(value) is list else value


def portable(value: Json) -> bytes:
    """Bytes that are the same for a value and for a client's copy, which may read 150.0 and write 150."""
    alike = json.loads(
        canonical(value), parse_float=lambda text: int(n) if (n := float(text)).is_integer() else n
    )
    return json.dumps(alike).encode()


def as_text(value: Json) -> str:
    return value if isinstance(value, str) else "" if value is None else dumps(value).decode()


def name(value: Json) -> str | None:
    """An id or a name in a form that an event accepts."""
    if type(value) not in (str, int):
        return None
    text = str(value)[:1000]
    if not text.isprintable():
        text = "".join(each if each.isprintable() else " " for each in text)
    return text.lstrip("“„‘‚ ").rstrip() or None


def placeholders(value: Json) -> list[str]:
    return [match[0] for match in PLACEHOLDER.finditer(as_text(value))]
