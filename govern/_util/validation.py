"""The types of validated fields, shared by policy files and events."""

import math
import re
from functools import lru_cache
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    WithJsonSchema,
)

from govern._util.patterns import glob, regex
from govern._util.times import seconds

T = TypeVar("T")

# Numbers that YAML allows and JSON does not, such as `10_000`, `.5` and `1e3`. They arrive as text.
_NUMERAL = re.compile(r"[+-]?(\d(_?\d){0,30}(\.\d+)?|\.\d+)([eE][+-]?\d\d?)?")


class Model(BaseModel):
    """The base of the models that read users' input: frozen, and strict about unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True, defer_build=True)


def _listed(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


@lru_cache(maxsize=1024)  # Each event repeats a few, and a hit runs no Python.
def _name(name: str) -> str:
    if not name or len(name) > 1024 or not name.isprintable():
        raise ValueError("has to be 1 to 1024 printable characters")
    return _unquoted(name)


def _name_pattern(pattern: str) -> str:
    if re.search(r"[?\[\]|,“”‘’]|^\s|\s$", _name(pattern)):
        raise ValueError("can never match: only * is special in a name, and several names go in a list")
    return pattern


def _unquoted(text: str) -> str:
    if not text.isascii() and re.fullmatch(r"[“„].*[”“]|[‘‚].*[’‘]", text):
        raise ValueError("has curly quotes, which YAML keeps as part of the value; use straight ones")
    return text


def _glob(pattern: str) -> str:
    glob(pattern)
    return pattern


def _folder(path: str) -> str:
    if "*" in path:
        raise ValueError("can never match: it takes a folder, not a glob")
    return path


def _regex(pattern: str) -> str:
    if "\b" in pattern:
        raise ValueError(r"has a backspace where \b was meant; put the regex in single quotes")
    regex(_unquoted(pattern))
    return pattern


def _number(value: object) -> int | float:
    if isinstance(value, str) and _NUMERAL.fullmatch(value):
        value = float(value)
    if type(value) is int or (isinstance(value, float) and math.isfinite(value)):
        return value
    raise ValueError("has to be a number, without separators or a unit")


def _amount(value: object) -> int | float:
    if (amount := _number(value)) < 0:
        raise ValueError("cannot be negative")
    return amount


def _scalar(value: object) -> object:
    if not isinstance(value, str | int | float):
        raise ValueError("has to be text, a number, true or false")
    return _unquoted(_encodable(value)) if isinstance(value, str) else value


def _encodable(text: str) -> str:
    if re.search("[\ud800-\udfff]", text):
        raise ValueError("has half of a surrogate pair, which is no character")
    return text


def schema(*types: str) -> WithJsonSchema:
    return WithJsonSchema({"type": list(types) if len(types) > 1 else types[0]})


_AS_IT_IS = PlainSerializer(lambda value: value)

#: One item may stand for a list of one.
Several = Annotated[list[T], BeforeValidator(_listed)]
Some = Annotated[list[T], Field(min_length=1), BeforeValidator(_listed)]
Name = Annotated[str, AfterValidator(_name)]
NamePattern = Annotated[str, AfterValidator(_name_pattern)]
Glob = Annotated[Name, AfterValidator(_glob)]
Folder = Annotated[Name, AfterValidator(_folder)]
Regex = Annotated[str, Field(min_length=1), AfterValidator(_regex)]
# pydantic's own validator and serializer would round a `Precise` to a float.
Number = Annotated[int | float, PlainValidator(_number, int | float), _AS_IT_IS]
Amount = Annotated[int | float, PlainValidator(_amount, int | float), _AS_IT_IS]
Scalar = Annotated[Any, PlainValidator(_scalar), schema("string", "number", "boolean")]
Duration = Annotated[float, BeforeValidator(seconds), schema("string", "number")]
