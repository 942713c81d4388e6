"""Visit each string and number of an event's content, and put replacements back in the same shape."""

import json
import re
from collections.abc import Callable, Sequence
from itertools import chain

from govern._util.documents import parse_json
from govern._util.values import Json, Path, plain
from govern.errors import InputError
from govern.sensitive.placeholders import PLACEHOLDER
from govern.sensitive.records.nodes import Named
from govern.sensitive.records.structures import named, under_columns

#: Gets a scalar or key, the keys above it (None for the content itself), and gives what takes its place.
Visitor = Callable[[Json, Path | None], Json]
#: Gets a token of JSON text, its value and what takes its place, and gives the new token.
Speller = Callable[[str, Json, Json], str]

JSON_OPENING = re.compile(r'\s*+(?:\{\s*+"|\[\s*+["{\[\d-])')
_JSON_TOKEN = re.compile(r'("(?:[^"\\]++|\\.)*+"|[-+.\w]++)')
_TEXT_LAYERS = 3
_NUMBERS = (int, float, bool)


def as_token(token: str, old: Json, new: Json) -> str:
    """The JSON for a new value, escaped as the old one was."""
    if isinstance(new, float):  # `json` would round one that has more digits than a float holds.
        return repr(new)
    if "\\" in token and isinstance(new, str) and _is_renaming(token, old, new):
        renamed = iter(PLACEHOLDER.findall(new))
        return PLACEHOLDER.sub(lambda _: next(renamed), token)
    return json.dumps(new, ensure_ascii=token.isascii() and "\\u" in token)


def rewrite(
    value: Json,
    visit: Visitor,
    path: Path | None = None,
    layers: int = _TEXT_LAYERS,
    columns: Sequence[str] = (),
    spell: Speller = as_token,
) -> Json:
    """A copy of a value with each scalar and key visited. JSON text stays valid, with its layout.

    A path ends with the field that a layout puts the scalar in, such as its column. `columns` name bare rows.
    """
    if columns:
        value = under_columns(value, columns)
    if isinstance(value, dict):
        copy, above = {}, path or ()
        for key, item in named(value).items():
            if (new_key := visit(key, ())) is not key:
                new_key = _text(new_key)
                while new_key != key and (new_key in value or new_key in copy):
                    new_key += " "
            if type(item) in _NUMBERS or (type(item) is str and not JSON_OPENING.match(item)):
                copy[new_key] = visit(item, (*above, key))  # Most fields need no further call.
            else:
                inner = path if type(item) is Named else (*above, key)
                copy[new_key] = rewrite(item, visit, inner, layers, (), spell)
        return copy
    if isinstance(value, list):
        return [rewrite(item, visit, path or (), layers, (), spell) for item in named(value)]
    if type(value) is Named:
        inner = () if value.keys is None else (*(path or ()), *value.keys)
        return rewrite(value.value, visit, inner, layers, (), spell)
    if isinstance(value, str) and layers and (parsed := _parsed(value)) is not None:
        return _respelled(value, parsed, rewrite(parsed, visit, path, layers - 1, columns, spell), spell)
    return None if value is None else visit(value, path)


def _respelled(text: str, before: Json, after: Json, spell: Speller) -> str:
    """JSON text with a new token for each scalar that has changed."""
    if before == after:
        return text
    changes: dict[int, tuple[Json, Json]] = {}
    _compare(before, after, 0, changes)
    parts = _JSON_TOKEN.split(text, max(changes) + 1)
    for place, (old, new) in changes.items():
        # The tokens of JSON text inside it are spelled by now.
        is_nested = isinstance(old, str) and _parsed(old) is not None
        parts[2 * place + 1] = (as_token if is_nested else spell)(parts[2 * place + 1], old, new)
    return "".join(parts)


def _compare(before: Json, after: Json, place: int, changes: dict[int, tuple[Json, Json]]) -> int:
    """Note each key and scalar that differs, by its place among them all. Gives the next place."""
    if isinstance(before, dict):
        before, after = chain.from_iterable(before.items()), chain.from_iterable(after.items())
    for old, new in zip(before, after, strict=True):
        if isinstance(old, dict | list):
            place = _compare(old, new, place, changes)
        else:
            if old is not new and old != new:
                changes[place] = old, new
            place += 1
    return place


def _is_renaming(token: str, old: str, new: str) -> bool:
    """Whether only placeholders changed, and the token spells each as it is."""
    is_same_around = PLACEHOLDER.split(old) == PLACEHOLDER.split(new)
    return is_same_around and PLACEHOLDER.findall(token) == PLACEHOLDER.findall(old)


def _text(value: Json) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _parsed(text: str) -> Json:
    try:
        return plain(parse_json(text)) if JSON_OPENING.match(text) else None
    except InputError:
        return None
