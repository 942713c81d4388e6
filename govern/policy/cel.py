"""CEL's parser and standard library. The library is loaded when the first expression is."""

import re
import struct
from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cache, lru_cache
from typing import Any

from govern._util.values import Json, dumps

#: The methods that run their last arguments once for each item, with how many arguments they take.
LOOPS = {"all": (3,), "exists": (3,), "exists_one": (3,), "filter": (3,), "map": (3, 4)}
#: The functions of CEL's math extension.
MATH = tuple(f"math.{name}" for name in ("abs", "ceil", "floor", "round", "trunc", "least", "greatest"))
_LEVELS = ("_?_:_", "_||_", "_&&_", "_==_ _!=_ _<_ _<=_ _>_ _>=_ @in", "_+_ _-_", "_*_ _/_ _%_", "!_ -_")
_PRECEDENCE = {operator: level for level, names in enumerate(_LEVELS) for operator in names.split()}
_PARAMETERS = "abcd"


class ExpressionError(Exception):
    """An expression cannot be read or evaluated. The message names parts of it, and never a value."""

    def __init__(self, cause: str, offset: int = 0) -> None:
        super().__init__(cause)
        self.offset = offset


@dataclass(frozen=True, slots=True, eq=False)
class Node:
    """One part of an expression."""

    #: An operator or function as CEL names it, or one of `@literal`, `@name`, `@field`, `@list` and `@map`.
    operator: str
    #: A method's receiver comes first.
    operands: tuple["Node", ...]
    #: The literal, or the name of the variable or field.
    value: Json
    is_method: bool
    offset: int
    #: The variables that its value comes from. A loop's own variable stands for those of its list.
    variables: frozenset[str]

    def __str__(self) -> str:
        operator, texts = self.operator, [str(each) for each in self.operands]
        level = _PRECEDENCE.get(operator, len(_LEVELS))
        if operator in _PRECEDENCE or operator in ("@field", "_[_]") or self.is_method:
            for index, each in enumerate(self.operands if operator in _PRECEDENCE else self.operands[:1]):
                inner = _PRECEDENCE.get(each.operator, len(_LEVELS))
                if inner < level or (inner == level and index and operator not in ("_&&_", "_||_")):
                    texts[index] = f"({texts[index]})"
        match operator:
            case "@literal":
                return dumps(self.value).decode()
            case "@name":
                return str(self.value)
            case "@field":
                return f"{texts[0]}.{self.value}"
            case "@list":
                return f"[{', '.join(texts)}]"
            case "@map":
                return f"{{{', '.join(map('{}: {}'.format, texts[::2], texts[1::2]))}}}"
            case "_[_]":
                return f"{texts[0]}[{texts[1]}]"
            case "_?_:_":
                return "{} ? {} : {}".format(*texts)
            case "!_" | "-_":
                return operator[0] + texts[0]
        if operator in _PRECEDENCE:
            return f" {operator.strip('_@')} ".join(texts)
        receiver = f"{texts.pop(0)}." if self.is_method else ""
        return f"{receiver}{operator}({', '.join(texts)})"


@cache
def _environment() -> Any:
    from cel_expr_python import cel  # type: ignore[import-untyped]
    from cel_expr_python.ext import ext_strings  # type: ignore[import-untyped]

    return cel.NewEnv(
        config=cel.NewEnvConfigFromYaml("stdlib: {disable_macros: true}"),  # Loops then stay as written.
        variables=dict.fromkeys(_PARAMETERS, cel.Type.DYN),
        extensions=[ext_strings.ExtStrings()],
    )


@lru_cache(maxsize=4096)
def parse(source: str) -> Node:
    try:
        serialized = _environment().compile(source, disable_check=True).serialize()
    except RuntimeError as error:
        if not (found := re.search(r"<input>:(\d+):(\d+): (?:Syntax error: )?(.*)", str(error))):
            raise ExpressionError("it is too long or too deeply nested; split it up") from None
        before = source.split("\n")[: int(found[1]) - 1]
        raise ExpressionError(found[3], sum(len(line) + 1 for line in before) + int(found[2]) - 1) from None
    parsed = _message(_message(serialized)[2][0])
    positions = map(_message, _message(parsed[3][0])[4])
    return _node(parsed[2][0], {each[1][0]: sum(each[2]) for each in positions}, {})


def _node(data: bytes, offsets: dict[int, int], loops: dict[str, frozenset[str]]) -> Node:
    """Read a `cel.expr.Expr`. The numbers are those of the fields in CEL's `syntax.proto`."""
    fields = _message(data)
    offset = offsets.get(sum(fields.pop(2, ())), 0)
    kind, (body,) = fields.popitem()
    inner, value, parts = _message(body), None, []
    match kind:
        case 3:
            operator, value = "@literal", _literal(inner, offset)
        case 4:
            value = inner[1][0].decode()
            return Node("@name", (), value, False, offset, loops.get(value, frozenset([value])))
        case 5:
            operator, value, parts = "@field", inner[2][0].decode(), inner[1]
        case 6:
            operator, parts = inner[2][0].decode(), inner[1] + inner[3]
            if f"math.{operator}" in MATH and inner[1] and str(_node(parts[0], offsets, loops)) == "math":
                operator, parts, inner[1] = f"math.{operator}", inner[3], []  # It is no receiver.
        case 7:
            operator, parts = "@list", inner[1]
        case 8 if not inner[1]:
            operator, parts = "@map", [_message(entry)[side][0] for entry in inner[2] for side in (3, 4)]
        case _:
            raise ExpressionError("a check has no messages; write a map as {'key': value}", offset)
    operands: list[Node] = []
    for part in parts:
        operands.append(operand := _node(part, offsets, loops))
        if operator in LOOPS and len(operands) == 2 and operand.operator == "@name":
            loops = loops | {operand.value: operands[0].variables}
            operands[1] = _node(part, offsets, loops)
    variables = frozenset[str]().union(*(each.variables for each in operands))
    return Node(operator, tuple(operands), value, kind == 6 and bool(inner[1]), offset, variables)


def _literal(constant: dict[int, list[Any]], offset: int) -> Json:
    kind, (value,) = constant.popitem()
    match kind:
        case 1:
            return None
        case 2:
            return bool(value)
        case 3 | 4:
            return value - 2**64 if kind == 3 and value >= 2**63 else value
        case 5:
            return struct.unpack("<d", value)[0]
        case 6:
            return value.decode()
    raise ExpressionError("a check has no bytes; write text", offset)


def _message(data: bytes) -> defaultdict[int, list[Any]]:
    """The fields of a protobuf message, by number. The library ships no classes for its syntax tree."""
    fields: defaultdict[int, list[Any]] = defaultdict(list)
    position = 0

    def varint() -> int:
        nonlocal position
        value = shift = 0
        while True:
            byte, position = data[position], position + 1
            value, shift = value | (byte & 0x7F) << shift, shift + 7
            if byte < 0x80:
                return value

    while position < len(data):
        number, wire_type = divmod(varint(), 8)
        if wire_type == 0:
            fields[number].append(varint())
        else:
            length = varint() if wire_type == 2 else 8
            fields[number].append(data[position : position + length])
            position += length
    return fields


@lru_cache(maxsize=1024)
def _program(function: str, is_method: bool, kinds: tuple[type, ...]) -> Any:
    # The library takes a time or a duration only as text.
    forms: dict[type, str] = {datetime: "timestamp({})", timedelta: "duration({})"}
    names = [forms.get(kind, "{}").format(name) for name, kind in zip(_PARAMETERS, kinds, strict=False)]
    receiver = f"{names.pop(0)}." if is_method else ""
    return _environment().compile(f"{receiver}{function}({', '.join(names)})")


def declares(function: str, is_method: bool, operands: int) -> bool:
    """Whether the library has a function in this form."""
    try:
        return operands <= len(_PARAMETERS) and bool(_program(function, is_method, (object,) * operands))
    except RuntimeError:
        return False


def call(function: str, is_method: bool, values: list[Json]) -> Json:
    """Apply one of the library's functions, or raise `ValueError`."""
    try:
        program = _program(function, is_method, tuple(map(type, values)))
        result = program.eval(data=dict(zip(_PARAMETERS, map(_passable, values), strict=False)))
    except RuntimeError:
        raise ValueError from None
    if result.type().name() == "ERROR":  # It comes back as a value, whose text may quote an operand.
        raise ValueError
    return result.plain_value()


def _passable(value: Json) -> Json:
    if isinstance(value, datetime):
        return value.astimezone(UTC).isoformat()
    if isinstance(value, timedelta):
        return f"{value.total_seconds():f}s"
    if isinstance(value, list | dict) or (isinstance(value, str) and "\0" in value):
        raise ValueError  # The library would read such a text only up to that character.
    return value
