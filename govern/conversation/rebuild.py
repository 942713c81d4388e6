"""Put changed content back into the Python objects that it came from."""

import sys
from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from pathlib import PurePath
from types import SimpleNamespace
from typing import Any, get_args, get_type_hints

from pydantic import TypeAdapter

from govern._util.numbers import Precise
from govern._util.objects import open_object
from govern._util.values import BINARY, Json, as_scalar, dumps, plain, spelled
from govern.sensitive.vault import PLACEHOLDER

Types = Mapping[str, Any] | None

_DEEPEST = 256


def rebuild(original: Any, content: Json, annotation: Any = None) -> Any:
    """An object of the original's type that shows `content`. The original is never changed."""
    if original is None:
        return None
    return _rebuild(original, plain(original, _DEEPEST), content, annotation)


def hints(owner: Any) -> dict[str, Any]:
    with suppress(Exception):
        return get_type_hints(owner)
    # One annotation that names what exists only for a type checker must not cost the others.
    found, module = dict[str, Any](), sys.modules.get(getattr(owner, "__module__", ""))
    for name, annotation in getattr(owner, "__annotations__", {}).items():
        with suppress(Exception):
            found |= get_type_hints(SimpleNamespace(__annotations__={name: annotation}), vars(module))
    return found


_class_hints = lru_cache(maxsize=1024)(hints)


def _rebuild(original: Any, old: Json, new: Json, annotation: Any, types: Types = None) -> Any:
    if old == new:
        return original
    kind: Any = type(original)
    if kind is dict and isinstance(new, dict) and len(old) == len(new):
        return _record(original, old, new, annotation, types)
    if kind is list and isinstance(new, list):
        inner = _item_annotation(annotation)
        return [_rebuild(*triple, inner) for triple in zip(original, old, new, strict=True)]
    if isinstance(original, BINARY):
        return kind(spelled(new).encode(errors="surrogateescape"))
    if isinstance(original, PurePath):
        return kind(spelled(new))
    if isinstance(original, str) and PLACEHOLDER.fullmatch(original):
        return _restored(new, annotation)
    if kind in (dict, list) or isinstance(original, Enum) or as_scalar(original) is not None:
        return new
    return _object(original, old, new, annotation)


def _record(original: dict[Any, Any], old: Json, new: Json, annotation: Any, types: Types) -> dict[Any, Any]:
    types = types or (_class_hints(annotation) if isinstance(annotation, type) else {})
    inner, rebuilt = _item_annotation(annotation), {}
    for (key, value), (old_key, before), (new_key, after) in zip(
        original.items(), old.items(), new.items(), strict=True
    ):
        rebuilt[key if new_key == old_key else new_key] = _rebuild(
            value, before, after, types.get(key, inner)
        )
    return rebuilt


def _object(original: Any, old: Json, new: Json, annotation: Any) -> Any:
    opened = open_object(original)
    kind: Any = type(original)
    types = opened.types or (None if isinstance(original, Mapping) else _class_hints(kind))
    parts = _rebuild(opened.parts, old, new, annotation, types)
    close = opened.close
    if opened.restore and not PLACEHOLDER.search(dumps(new).decode()):
        close = opened.restore
    try:
        return close(parts)
    except Exception:  # noqa: BLE001 - Its type cannot hold a placeholder there, as an IP address cannot.
        return parts


def _item_annotation(annotation: Any) -> Any:
    """What a container's annotation, optional or not, says of its items."""
    arguments = [argument for argument in get_args(annotation) if argument not in (..., type(None))]
    if type(None) in get_args(annotation) and len(arguments) == 1:
        return _item_annotation(arguments[0])
    return arguments[-1] if arguments else None


def _restored(value: Json, annotation: Any) -> Any:
    """A value that stood as a placeholder has lost its type, and gets the one that its place declares."""
    if annotation is not None:
        for candidate in value, spelled(value):
            with suppress(Exception):
                return TypeAdapter(annotation).validate_python(candidate)
    if isinstance(value, Precise) and value != float(value):
        return Decimal(value.digits)  # Whoever took it for a float would round it.
    return value
