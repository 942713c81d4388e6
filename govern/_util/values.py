"""JSON values: the one form in which govern sees content, and the way there from Python objects."""

import dataclasses
import json
import math
import sys
import warnings
from collections.abc import Iterator
from datetime import date, time, timedelta
from decimal import Context, Decimal
from enum import Enum
from functools import cache
from pathlib import PurePath
from typing import Any, TypeAlias
from uuid import UUID

import orjson
from pydantic import BaseModel

from govern._util.numbers import Precise, read_decimal
from govern._util.objects import open_object
from govern.errors import InputError

Json: TypeAlias = Any
Path: TypeAlias = tuple[str, ...]

BINARY = (bytes, bytearray, memoryview)
_SCALARS = (str, int, float, Decimal, *BINARY, date, time, timedelta, UUID, PurePath, BaseException)
_ORDINARY = 1e300
_MOST_DIGITS = 10**4000  # Python refuses to print longer integers.


class _Unread:
    """Marks the copy of an object that holds more than it shows, so that a copy of the copy still tells."""

    kind: str


class _UnreadText(_Unread, str):
    pass


class _UnreadRecord(_Unread, dict[str, Json]):
    pass


def plain(
    value: object, nesting: int = 64, items: int = sys.maxsize, unread: list[str] | None = None
) -> Json:
    """A JSON copy of any Python value. The types of objects that cannot be read whole go into `unread`."""
    kind = type(value)
    if kind is str or kind is bool or value is None:
        return value
    if kind is dict and nesting > 0 and _is_flat(value):
        return value.copy()  # type: ignore[attr-defined]
    if (kind is int or kind is float) and -_ORDINARY < value < _ORDINARY:  # type: ignore[operator]
        return value
    if kind is not dict and kind is not list:
        return _object(value, nesting, items, unread)
    if nesting < 1:
        raise InputError("the content is nested too deeply, or contains itself")
    nesting -= 1
    # Loops, since a comprehension would make each call set up its closure.
    if type(value) is list:
        if len(value) > items:
            raise InputError(f"a list is longer than the limit of {items} items")
        copies = []
        for item in value:
            copies.append(item if type(item) is str else plain(item, nesting, items, unread))
        return copies
    assert type(value) is dict
    copy = {}
    for key, item in value.items():
        name = key if type(key) is str else _key(key)
        copy[name] = item if type(item) is str else plain(item, nesting, items, unread)
    if len(copy) != len(value):
        raise InputError("two keys of one mapping are the same as text")
    return copy


def _object(value: Any, nesting: int, items: int, unread: list[str] | None) -> Json:
    if type(value) is tuple:
        return plain(list(value), nesting, items, unread)
    if isinstance(value, _Unread):
        parts, kind = dict(value) if isinstance(value, dict) else str(value), value.kind
    elif isinstance(value, Enum):
        return plain(value.value, nesting, items, unread)
    elif (scalar := as_scalar(value)) is not None:
        return scalar
    elif (opened := open_object(value)).is_whole:
        return plain(opened.parts, nesting, items, unread)
    else:
        parts, kind = opened.parts, type(value).__name__
    copy = plain(parts, nesting, items, unread)
    if unread is not None:
        unread.append(kind)
        return copy
    marked = _UnreadText(copy) if isinstance(copy, str) else _UnreadRecord(copy)
    marked.kind = kind
    return marked


@cache
def warn_unreadable(kind: str) -> None:
    """Say, once for each type, that its objects are not checked."""
    warnings.warn(
        f"govern cannot look into a {kind}, so protected values in it are not masked. Pass its data "
        "instead, or refuse it with `unreadable: deny` on the tool.",
        RuntimeWarning,
        stacklevel=2,
    )


def _is_flat(record: Any) -> bool:
    """Whether it holds only what `plain` leaves as it is, as most arguments and results do."""
    for key, item in record.items():
        kind = type(item)
        is_number = kind is int or kind is float
        if type(key) is not str or not (kind is str or (is_number and -_ORDINARY < item < _ORDINARY)):
            return False
    return True


def as_scalar(value: object) -> Json:
    """The number or text that a value is; None if it has parts."""
    if not isinstance(value, _SCALARS):
        return None
    if isinstance(value, int):
        if abs(value) > _MOST_DIGITS:
            raise InputError("a number has too many digits")
        return int(value)
    if isinstance(value, Precise):
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else str(value)
    if isinstance(value, Decimal):
        if not value.is_finite() or abs(value.adjusted()) > 300:
            return str(value)
        return int(value) if int(value.as_tuple().exponent) >= 0 else read_decimal(f"{value:f}")
    if isinstance(value, BINARY):
        return bytes(value).decode(errors="surrogateescape")
    if isinstance(value, date | time):
        return value.isoformat() if value == value else None  # pandas' NaT is a date too.
    if isinstance(value, timedelta):
        return value.total_seconds()
    return str(value)


def _key(key: object) -> str:
    text = plain(key)
    return str(text) if isinstance(text, str) else dumps(text).decode()


def leaves(value: Json, path: Path = ()) -> Iterator[tuple[Path, Json]]:
    """Each scalar in a value, with the keys that lead to it. Lists add nothing to a path."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from leaves(item, (*path, key))
    elif isinstance(value, list):
        for item in value:
            yield from leaves(item, path)
    elif value is not None:
        yield path, value


def keys(value: Json, path: Path = ()) -> Iterator[tuple[Path, str]]:
    """Each key in a value, with the keys above it. Records are also keyed by ids and addresses."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield path, key
            yield from keys(item, (*path, key))
    elif isinstance(value, list):
        for item in value:
            yield from keys(item, path)


def lookup(value: Json, name: str) -> Json:
    """What a dotted name reaches, or None. Through a list it reaches into every item."""
    if type(value) is dict and "." not in name:
        return value.get(name)
    if isinstance(value, list):
        # An empty list holds no such value; as a list, it would pass every limit.
        return [lookup(item, name) for item in value] or None
    if not isinstance(value, dict):
        return None if value is None else UNREACHABLE
    head, dot, rest = name.partition(".")
    if not dot or head not in value:
        return value.get(name)
    nested = lookup(value[head], rest)
    # A literal "a.b" key must not hide the nested value that the tool will use, or the reverse.
    return [value[name], nested] if name in value else nested


#: What `lookup` gives for `a.b` when `a` is no object: present, but of a type that no limit accepts.
UNREACHABLE: Json = {}


def number(value: Json) -> Decimal | None:
    """A JSON number, exactly as it is written; None for every other value."""
    return Decimal(str(value)) if type(value) in (int, float, Precise) else None


#: Adds amounts without rounding, whatever precision the host program has set.
exact = Context(prec=5000)


def prose(value: Json) -> str:
    """All the text of a value, a line for each scalar."""
    return "\n".join(spelled(leaf) for _, leaf in leaves(value))


def spelled(value: Json) -> str:
    """A scalar as text, so that 7, 7.0 and "7" are one identifier."""
    if isinstance(value, str):
        return value
    if type(value) is bool:
        return "true" if value else "false"
    if isinstance(value, float) and value.is_integer() and type(value) is not Precise:
        return str(int(value))
    if type(value) is Precise:
        return f"{Decimal(value.digits).normalize(exact):f}"
    return canonical(value).decode()


def dumps(value: object, *, sort: bool = False) -> bytes:
    try:
        if sort:
            return orjson.dumps(value, default=_shortest, option=orjson.OPT_SORT_KEYS)
        return orjson.dumps(value, default=_encodable)
    except TypeError:  # orjson refuses integers past 64 bits and lone surrogates.
        return _written(value, sort).encode()


def _written(value: object, sort: bool) -> str:
    """What `json.dumps` gives, which cannot be told how to write a `Precise`."""
    if isinstance(value, dict):
        pairs = sorted(value.items()) if sort else value.items()
        keyed = ((key if isinstance(key, str) else json.dumps(key), item) for key, item in pairs)
        return "{" + ",".join(f"{json.dumps(key)}:{_written(item, sort)}" for key, item in keyed) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(_written(item, sort) for item in value) + "]"
    if isinstance(value, Precise):
        return dumps(value, sort=sort).decode()
    if value is None or isinstance(value, str | int | float):
        return json.dumps(value)
    return _written(_encodable(value), sort)


def canonical(value: object) -> bytes:
    """The bytes of a value that get hashed or signed."""
    return dumps(value, sort=True)


def _shortest(value: object) -> object:
    """Equal numbers get equal bytes: 12.50 is 12.5."""
    if isinstance(value, Precise):
        return float(value) if value == float(value) else orjson.Fragment(spelled(value))
    return _encodable(value)


def _encodable(value: object) -> object:
    if isinstance(value, Precise):
        return orjson.Fragment(value.digits)
    if isinstance(value, BaseModel):
        return value.model_dump(by_alias=True, exclude_defaults=True)
    if isinstance(value, Decimal):
        return str(value)
    if isinstance(value, date):
        return value.isoformat()
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    raise TypeError(f"a {type(value).__name__} is no JSON value")
