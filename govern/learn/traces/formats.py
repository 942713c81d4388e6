"""Traces as JSON Lines or Parquet, a few at a time."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import is_dataclass
from importlib.util import find_spec
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, get_args, get_origin, get_type_hints

from govern._util.values import Json
from govern.errors import InputError
from govern.learn.traces.record import TraceRecord

_GROUP_CHARACTERS = 2**22
# Half of a character, which logs can hold. Arrow, and so most loaders of training data, refuse it.
_SURROGATE = re.compile("[\ud800-\udfff]")


def _text(value: object) -> str:
    return _SURROGATE.sub("\ufffd", json.dumps(value, default=vars, ensure_ascii=False))


def json_lines(records: Iterable[TraceRecord]) -> Iterator[str]:
    return (json.dumps(json.loads(_text(record))) for record in records)


def require_parquet() -> None:
    if find_spec("pyarrow") is None:
        raise InputError("Parquet needs pyarrow: pip install pyarrow")


def write_parquet(records: Iterable[TraceRecord], path: Path) -> None:
    import pyarrow as pa
    from pyarrow.parquet import ParquetWriter

    schema = pa.schema(_arrow_type(TraceRecord))
    with path.open("wb") as file, ParquetWriter(file, schema, compression="zstd") as writer:
        for rows in _row_groups(records):
            writer.write_table(pa.Table.from_pylist(rows, schema))


def _row_groups(records: Iterable[TraceRecord]) -> Iterator[list[Json]]:
    rows, size = [], 0
    for record in records:
        rows.append(row := json.loads(text := _text(record)))
        if drift := row["first_drift"]:  # Events differ in shape, and a column cannot.
            drift["prefix"] = [*map(_text, drift["prefix"])]
        if (size := size + len(text)) >= _GROUP_CHARACTERS:
            yield rows
            rows, size = [], 0
    if rows:
        yield rows


def _arrow_type(kind: Any) -> Any:
    import pyarrow as pa

    if is_dataclass(kind):
        return pa.struct([(name, _arrow_type(each)) for name, each in get_type_hints(kind).items()])
    if get_origin(kind) is list:
        return pa.list_(_arrow_type(get_args(kind)[0]))
    if get_origin(kind) is UnionType:
        return _arrow_type(next(each for each in get_args(kind) if each is not NoneType))
    if kind is Json or get_origin(kind) is Literal:
        return pa.string()
    return {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}[kind]
