"""The one reader: content in, nested records out."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from contextlib import suppress

from govern._util.documents import parse_json, structure
from govern._util.values import Json, Path, leaves, plain
from govern.errors import InputError
from govern.sensitive.records import hl7, labels, literals, markup
from govern.sensitive.records.nodes import (
    Block,
    Cell,
    Named,
    Names,
    Parts,
    Resource,
    Segments,
    WithRecords,
    names_of,
    undecorated,
)
from govern.sensitive.records.structures import named, under_columns
from govern.sensitive.records.tables import tables

_TEXT_LAYERS = 4  # How many times text inside a record inside text is read.
_SYNTAX = re.compile(r"[:=|<(\n\r：]| is |^(?>.*?[^\W\d]\.? ).*\d{3}|^\s*[{\[]")
_YAML = re.compile(r"(?:\s*+(?:#.*+|---))*+\s*+(?:- )?[\w\"'][^:\n={]{0,64}:\s|\s*+[{\[]")
# What a text has in the place of a value that is missing, and what a declaration has there.
_ABSENT = re.compile(
    r"NULL|null|NaN|nan|NaT|<NA>|\\N|[-.…]*"
    r"|(?:str(?:ing)?|[A-Z]\w*Str|int(?:eger|64)?|float(?:64)?|bool(?:ean)?|number|bytes|object|date(?:time)?|Any"
    r"|(?:Optional|Union|Annotated|Mapped|[Ll]ist|[Dd]ict)\[.*)(?: ?[|=,;].*)?"
    r"|(?:TEXT|(?:BIG)?INT(?:EGER)?|DATE|TIMESTAMP|(?i:n?(?:var)?char\(\d+\)))(?:[ ,][A-Z ,]*)?"
)
_FHIR_XML = re.compile(r"<[a-z]\w* value=")


def read(content: Json, fields: frozenset[str], columns: Sequence[str] = ()) -> Json:
    """Content as nested objects and lists, with each value under the name of its field.

    A text that holds records becomes a list of itself and them; `fields` are those worth reading it for.
    `columns` name the cells of content that is bare rows.
    """
    return _read(under_columns(content, columns), names_of(fields), _TEXT_LAYERS, columns)


def has_layout(text: str) -> bool:
    """Whether a text may be a table or markup, in which a value need not stand beside its field's name."""
    return "\n" in text or "|" in text or "<" in text or "\r" in text


def cells(text: str, fields: frozenset[str], columns: Sequence[str] = ()) -> Iterator[tuple[int, int, Path]]:
    """Where each value that a text holds under one of the fields starts and ends, and its path."""
    if not fields or not isinstance(records := read(text, fields, columns), list):
        return
    names, wanted = names_of(fields), dict[Path, bool]()
    for path, leaf in leaves(records[1]):
        if path not in wanted:
            wanted[path] = any(key in names for key in path)
        if wanted[path] and isinstance(leaf, Cell) and leaf.raw:
            yield leaf.start, leaf.end, path


def _read(node: Json, names: Names, layers: int, columns: Sequence[str] = ()) -> Json:
    if isinstance(node, str):
        if type(node) is Cell and _ABSENT.fullmatch(node):
            return None
        if not layers or not (columns or _SYNTAX.search(node)):
            return node
        if not (found := _in_text(node, names, columns)):
            return node
        records = Parts(_read(each, names, layers - 1) for each in found)
        if isinstance(node, Cell):
            _move_into(node, records)
        return WithRecords([node, records])
    if isinstance(node, dict):
        items = named(node).items()
        if not any(type(item) is Named for _, item in items):
            return {key: _read(item, names, layers) for key, item in items}
        record = _record(
            [item if type(item) is Named else Named((key,), item) for key, item in items], names, layers
        )
        return Resource([record]) if isinstance(node.get("resourceType"), str) else record
    if type(node) is Parts or type(node) is Segments:
        return type(node)(_read(item, names, layers) for item in node)
    if isinstance(node, list):
        node = named(node)
        if all(type(item) is Named for item in node) and any(item.keys for item in node):
            return _record(node, names, layers)
        return [_read(item, names, layers) for item in node]
    if type(node) is Named:
        return _record([node], names, layers)
    return node


def _record(fields: list[Named], names: Names, layers: int) -> Json:
    """One object for some named values. If one has no name, or one that is taken, each stands by itself."""
    pairs = []
    for field in fields:
        if field.keys is None:
            continue
        value = _read(field.value, names, layers)
        for key in field.keys[:0:-1]:
            value = {key: value}
        pairs.append((field.keys[0] if field.keys else None, value))
    record = dict(pairs)
    if None not in record and len(record) == len(pairs):
        return record
    parts = [value if key is None else {key: value} for key, value in pairs]
    return Parts(parts) if record.keys() != {None} else parts[0] if len(parts) == 1 else parts


def _move_into(outer: Cell, records: Json) -> None:
    """Make the places of cells that were read from another cell count from the start of its text."""
    escapes = min(len(outer.raw) - len(outer), 4096)
    for inner in {id(leaf): leaf for _, leaf in leaves(records) if isinstance(leaf, Cell)}.values():
        at = outer.raw.find(inner.raw, inner.start, inner.end + escapes)
        inner.start, inner.raw = (outer.start + at, inner.raw) if at >= 0 else (outer.start, outer.raw)


def _in_text(text: str, names: Names, columns: Sequence[str]) -> list[Json]:
    if text.lstrip()[:1] in ("{", "["):
        with suppress(InputError):
            value = plain(parse_json(text))
            return [literals.located(value, text) if type(text) is Cell else under_columns(value, columns)]
    if not columns:  # The first of those may count the rows.
        text = undecorated(text)
    found = list(hl7.blocks(text)) if "|" in text or "MSH" in text else []
    if not (columns or names.occur_in(text) or _FHIR_XML.search(text)):
        return [block.records for block in found]
    if "<" in text:
        found += markup.blocks(text)
    found += literals.inserts(text)
    for block in literals.blocks(text, None if columns else names):
        found.append(block._replace(records=under_columns(block.records, columns)))
    # What takes up whole lines is no part of a table. What is shorter may be one of its cells.
    rest = _without(text, [block for block in found if _fills_lines(text, block)])
    for table in tables(rest, names, columns):
        block = table.block(columns)
        if any(
            key in names for key in {key for row in block.records for each in row for key in each.keys}
        ) or any(len(each) != len(each.raw) and names.occur_in(each) for row in table.rows for each in row):
            found.append(block)
    is_yaml = not found and _YAML.match(text) and (text.lstrip()[0] in "{[" or "\n" in text.strip())
    if is_yaml and (document := structure(text)) is not None:
        return [labels.by_last_words(literals.located(document, text), names)]
    starts = sorted(block.start for block in found)
    for block in labels.blocks(_without(text, found), names):
        is_interrupted = bisect_right(starts, block.start) < bisect_left(starts, block.end)
        found += _fields_of(block) if is_interrupted else [block]
    return [block.records for block in sorted(found, key=lambda block: block.start)]


def _fields_of(block: Block) -> Iterator[Block]:
    """Each labelled value by itself, so that it keeps its place among the records that stand between."""
    start = block.start
    for field in (each for line in block.records for each in (line if type(line) is list else [line])):
        start = next((leaf.start for _, leaf in leaves(field.value) if isinstance(leaf, Cell)), start)
        yield Block(start, start, [field])


def _fills_lines(text: str, block: Block) -> bool:
    before, after = text[block.start - 1 : block.start], text[block.end : block.end + 1]
    return (before in "\r\n" and after in "\r\n") or text.find("\n", block.start, block.end) >= 0


def _without(text: str, blocks: list[Block]) -> str:
    """The text with empty lines in place of some blocks, so that all else keeps its place."""
    parts, position = [], 0
    for start, end, _ in sorted(blocks, key=lambda block: block.start):
        if end > position:
            start = max(start, position)
            parts += [text[position:start], "\n".ljust(end - start - 1) + "\n"[: end - start - 1]]
            position = end
    return "".join(parts) + text[position:]
