"""Find the texts and records in a framework's messages, and make copies with others in their places."""

import json
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic import BaseModel

from govern import Actor
from govern._util.numbers import Precise, read_decimal

T = TypeVar("T")
Change = Callable[[Any], Any]

_TEXT_TYPES = ("text/", "json", "/xml", "+xml", "yaml", "javascript")
_encode = json.JSONEncoder(ensure_ascii=False, default=str).encode


@dataclass(frozen=True)
class Walker:
    """Reads and rewrites one framework's messages. `visit` gives a copy with a change made to each text."""

    visit: Callable[[Any, Change], Any]

    def texts(self, holder: Any) -> list[Any]:
        """Each text and record, in order."""
        found: list[Any] = []

        def note(text: T) -> T:
            found.append(text)
            return text

        self.visit(holder, note)
        return found

    def rewritten(self, holder: T, change: Callable[[list[Any]], list[Any]]) -> T:
        """A copy in which all texts have passed through one call of `change`."""
        new = iter(change(self.texts(holder)))
        return self.visit(holder, lambda _: next(new))  # type: ignore[no-any-return]

    def masked(self, holder: T, actor: Actor) -> T:
        """A copy as the framework may keep it."""
        return self.rewritten(holder, actor.mask)

    def asked(self, holder: T, actor: Actor, model: str) -> T:
        """A copy as a model may read it."""
        return self.rewritten(holder, lambda texts: actor.ask(model, texts))

    def heard(self, holder: T, actor: Actor, model: str, tokens: int) -> T:
        """A copy of what a model wrote, as the framework may keep it."""
        return self.rewritten(holder, lambda texts: actor.hear(model, texts, tokens=tokens))

    def as_one(self, holder: T, step: Change) -> T:
        """A copy after a step that is one event. A lone record keeps its shape: rules name its fields."""
        return self.rewritten(
            holder, lambda texts: [step(texts[0])] if len(texts) == 1 else step(texts or None) or []
        )


def joined(texts: list[Any]) -> Any:
    """The parts of a request as one text, unless there is a record among them."""
    return "\n".join(texts) if all(isinstance(each, str) for each in texts) else texts


def altered(holder: T, **fields: Any) -> T:
    """A copy of a model or dataclass with these fields; the holder itself if none has changed."""
    if all(_same(getattr(holder, name), value) for name, value in fields.items()):
        return holder
    if isinstance(holder, BaseModel):
        return holder.model_copy(update=fields)
    clone = copy(holder)
    vars(clone).update(fields)
    return clone


def _same(old: object, new: object) -> bool:
    if isinstance(old, list | tuple) and isinstance(new, list | tuple) and len(old) == len(new):
        return all(map(_same, old, new))
    return old is new or (isinstance(old, str) and old == new)


def in_file(file: T, media_type: str | None, change: Change) -> T:
    """A file with a change made to its `data`, if that is text."""
    data = vars(file)["data"]
    if not data or not any(mark in (media_type or "").lower() for mark in _TEXT_TYPES):
        return file
    text = data.decode(errors="replace")
    return file if (new := change(text)) == text else altered(file, data=new.encode())


def in_json(text: str, change: Change) -> str:
    """A text with a change made to its record, in which a number can become a placeholder."""
    old = record(text)
    return text if (new := change(old)) == old else as_text(new)


def record(text: Any, kinds: tuple[type, ...] = (dict,)) -> Any:
    """The object that a JSON text holds, with every digit of its numbers; anything else as it is."""
    if not (isinstance(text, str) and text.lstrip().startswith(("{", "["))):
        return text
    try:
        found = json.loads(text, parse_float=read_decimal)
    except ValueError:
        return text
    return found if isinstance(found, kinds) else text


def as_text(value: Any) -> str:
    """A text as it is, and anything else as `json.dumps` spells it, but with every digit."""
    return value if isinstance(value, str) else _dumped(value)


def arguments_text(args: Any, schema: dict[str, Any]) -> str:
    """A call's arguments for a framework that reads numbers as floats. One that this would round is given
    as text where the tool's schema takes text, as a `Decimal`'s does.
    """

    def shapes(shape: Any) -> list[dict[str, Any]]:
        if not isinstance(shape, dict):
            return []
        shape = schema.get("$defs", {}).get(str(shape.get("$ref")).rpartition("/")[2], shape)
        return [shape, *(each for option in shape.get("anyOf", ()) for each in shapes(option))]

    def exact(value: Any, given: list[Any]) -> Any:
        fitting = [each for shape in given for each in shapes(shape)]
        if isinstance(value, dict):
            return {k: exact(v, [s.get("properties", {}).get(k) for s in fitting]) for k, v in value.items()}
        if isinstance(value, list):
            return [exact(item, [shape.get("items") for shape in fitting]) for item in value]
        is_rounded = isinstance(value, Precise) and value != float(value)
        return value.digits if is_rounded and any(s.get("type") == "string" for s in fitting) else value

    return _dumped(exact(args, [schema]))


def _dumped(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_encode(as_text(k))}: {_dumped(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_dumped, value)) + "]"
    return value.digits if isinstance(value, Precise) else _encode(value)
