"""The value of a CEL expression.

CEL's own operators round, and its errors name no path. So the operators and loops are applied here, on
exact numbers and within a budget, and the functions on texts and times go to the library.
"""

import math
import operator
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from graphlib import TopologicalSorter

from govern._util.faults import suggestion
from govern._util.times import moment, seconds
from govern._util.values import Json, leaves
from govern.constraints import Evidence
from govern.policy import cel
from govern.policy.cel import LOOPS, MATH, ExpressionError, Node

Variables = Mapping[str, Json]

ORDER = {"_<_": operator.lt, "_<=_": operator.le, "_>_": operator.gt, "_>=_": operator.ge}
_ARITHMETIC: dict[str, Callable[[Json, Json], Json]] = {
    "_+_": operator.add,
    "_-_": operator.sub,
    "_*_": operator.mul,
    "_/_": Fraction,
    "_%_": lambda left, right: left - right * math.trunc(Fraction(left, right)),
}
_OF_ONE_NUMBER: dict[str, Callable[[Json], Json]] = {
    "math.abs": abs,
    "math.ceil": math.ceil,
    "math.floor": math.floor,
    "math.trunc": math.trunc,
    "math.round": lambda number: math.trunc(number + Fraction(1 if number > 0 else -1, 2)),
}
_OF_NUMBERS = {"math.least": min, "math.greatest": max}
_CLOCK = ("FullYear", "Month", "Date", "DayOfMonth", "DayOfWeek", "DayOfYear", "Hours", "Minutes", "Seconds")
#: The functions that are left to the library.
_LIBRARY = (
    *("contains", "startsWith", "endsWith", "matches", "lowerAscii", "upperAscii", "trim", "split"),
    *("substring", "indexOf", "lastIndexOf", "charAt", "replace", "timestamp", "bool", "getMilliseconds"),
    *(f"get{part}" for part in _CLOCK),
)
_OF_ONE_VALUE = (
    "has",
    "size",
    "sum",
    "date",
    "duration",
    "grounded",
    "int",
    "double",
    "string",
    *_OF_ONE_NUMBER,
)
_KINDS: dict[type, str] = {
    str: "text",
    bool: "true or false",
    list: "a list",
    dict: "a map",
    datetime: "a time",
    timedelta: "a duration",
    type(None): "null",
}
_NUMBER = "a number"
_NUMERAL = re.compile(r"[+-]?[0-9]{1,60}(\.[0-9]{1,60})?")
_MOST_BITS, _CHARACTERS_PER_STEP, _STEPS_PER_CALL = 2048, 64, 20


class OverBudget(Exception):
    """An evaluation took more steps than it may. Unlike an error, no `||` gets past it."""


def kind(value: Json) -> str:
    return _KINDS.get(type(value), _NUMBER)


def written(value: Json) -> str:
    """A scalar as text. A number that does not end is cut off."""
    if isinstance(value, datetime):
        return value.isoformat().replace("+00:00", "Z")
    if isinstance(value, timedelta):
        return f"{written(value.total_seconds())}s"
    if kind(value) != _NUMBER:
        return value if isinstance(value, str) else {True: "true", False: "false", None: "null"}[value]
    amount = _exact(value)
    digits = f"{Decimal(f'{math.trunc(amount * 10**30)}e-30'):f}"
    return digits.rstrip("0").rstrip(".") if Fraction(digits) == amount else f"{digits[:-24]}…"


def _exact(value: Json) -> int | Fraction:
    return value if type(value) in (int, Fraction) else _fraction(str(value))


@lru_cache(maxsize=1024)
def _fraction(numeral: str) -> Fraction:
    return Fraction(Decimal(numeral))


def _is_numeral(value: Json) -> bool:
    return type(value) is str and bool(_NUMERAL.fullmatch(value))


class Evaluator:
    """Evaluates expressions until its steps are used up."""

    def __init__(self, steps: int, grounded: Callable[[Json], bool]) -> None:
        self.steps, self._grounded = steps, grounded
        #: If it is a list, it collects each field and item that is read, with its key.
        self.reads: list[tuple[str, Json]] | None = None

    def value(self, node: Node, variables: Variables) -> Json:
        self._spend(1)
        name, operands = node.operator, node.operands
        if name == "@field":
            return self._member(node, self.value(operands[0], variables), node.value)
        if name == "@name":
            return variables[node.value]
        if name == "@literal":
            return node.value
        if name in ("_&&_", "_||_"):
            return self._junction(name == "_||_", ((each, variables) for each in operands))
        if name == "_?_:_":
            return self.value(operands[1 if self.holds(operands[0], variables) else 2], variables)
        if name == "!_":
            return not self.holds(operands[0], variables)
        if name == "has":
            holder = self.value(field := operands[0].operands[0], variables)
            return self._typed(field, holder, "a map").get(operands[0].value) is not None
        if name in LOOPS:
            return self._loop(node, variables)
        values = [self.value(each, variables) for each in operands]
        try:
            return self._apply(node, values)
        except (ValueError, TypeError, ArithmeticError):
            found = " and ".join(map(kind, values))
            raise ExpressionError(f"{node} cannot be worked out from the values it got ({found})") from None

    def holds(self, node: Node, variables: Variables) -> bool:
        return bool(self._typed(node, self.value(node, variables), "true or false"))

    def rounds(self, loop: Node, variables: Variables) -> Iterator[Variables]:
        """The variables in each round of a loop."""
        items = self.value(loop.operands[0], variables)
        for item in items if isinstance(items, dict) else self._typed(loop.operands[0], items, "a list"):
            if self.reads is not None:
                self.reads.append(("", item))
            yield {**variables, loop.operands[1].value: item}

    def _spend(self, steps: int) -> None:
        self.steps -= steps
        if self.steps < 0:
            raise OverBudget

    def _typed(self, node: Node, value: Json, wanted: str) -> Json:
        if kind(value) != wanted:
            raise ExpressionError(f"{node} is {kind(value)}, and has to be {wanted}")
        return value

    def _number(self, node: Node, value: Json) -> int | Fraction:
        """Tools often return amounts as text. An argument has to be a number, as it has for a limit."""
        if _is_numeral(value) and "args" not in node.variables:
            return _exact(value)
        return _exact(self._typed(node, value, _NUMBER))

    def _member(self, node: Node, holder: Json, key: Json) -> Json:
        if type(holder) is dict:
            is_there = (key := key if type(key) is str else written(key)) in holder
        elif type(holder) is list and kind(key) == _NUMBER:
            is_there = key == int(key) and 0 <= (key := int(key)) < len(holder)
        else:
            raise ExpressionError(f"{node} is absent, since {node.operands[0]} is {kind(holder)}")
        if not is_there:
            raise ExpressionError(f"{node} is absent")
        if self.reads is not None:
            self.reads.append((str(key), holder[key]))
        return holder[key]

    def _junction(self, decisive: bool, parts: Iterable[tuple[Node, Variables]]) -> bool:
        """As in CEL, one decisive part settles it, even if another is an error."""
        failure = None
        for node, variables in parts:
            try:
                if self.holds(node, variables) is decisive:
                    return decisive
            except ExpressionError as error:
                self._spend(_STEPS_PER_CALL)
                failure = failure or error
        if failure:
            raise failure
        return not decisive

    def _loop(self, node: Node, variables: Variables) -> Json:
        name, (items, item, first, *rest) = node.operator, node.operands
        rounds = self.rounds(node, variables)
        try:
            if name in ("all", "exists"):
                return self._junction(name == "exists", ((first, each) for each in rounds))
            if name == "map" and not rest:
                return [self.value(first, each) for each in rounds]
            kept = [self.value([*rest, item][0], each) for each in rounds if self.holds(first, each)]
        except ExpressionError as error:
            if re.match(rf"{item}\b", str(error)):
                raise ExpressionError(f"{error} ({item} is an item of {items})") from None
            raise
        return len(kept) == 1 if name == "exists_one" else kept

    def _apply(self, node: Node, values: list[Json]) -> Json:
        name = node.operator
        if name in ORDER:
            return ORDER[name](*self._alike(node, *values))
        if name in _ARITHMETIC:
            return self._calculate(node, *values)
        match name, *values:
            case "_==_" | "_!=_", left, right:
                if (equal := self._equal(left, right)) is None:
                    raise TypeError
                return equal is (name == "_==_")
            case "@in", item, dict(holder):
                return written(item) in holder
            case "@in", item, holder:
                found = {self._equal(item, each) for each in self._typed(node.operands[1], holder, "a list")}
                if found == {None}:
                    raise TypeError
                return True in found
            case "_[_]", holder, key:
                return self._member(node, holder, key)
            case "-_", value:
                return -(value if isinstance(value, timedelta) else self._number(node.operands[0], value))
            case "@list", *_:
                return values
            case "@map", *_:
                return dict(zip(map(written, values[::2]), values[1::2], strict=True))
            case "size", value:
                return len(value)
        return self._function(node, values)

    def _function(self, node: Node, values: list[Json]) -> Json:
        # Searching one text for another can take the product of their lengths.
        lengths = (1 + len(each) // _CHARACTERS_PER_STEP for each in values if type(each) is str)
        self._spend(_STEPS_PER_CALL + math.prod(lengths))
        match node.operator, *values:
            case "sum", items:
                total: int | Fraction = 0
                for amount in self._amounts(node, items, "add up"):
                    total = self._bounded(total + amount)
                return total
            case "date", value:
                try:
                    return moment(value).astimezone(UTC)
                except ValueError as error:
                    raise ExpressionError(f"{node.operands[0]} {error}") from None
            case "duration", str(text):
                with suppress(ValueError):  # A policy's durations have days and weeks; CEL's have a sign.
                    return timedelta(seconds=seconds(text))
            case "grounded", value:
                for _, leaf in leaves(value):
                    self._spend(_STEPS_PER_CALL + len(written(leaf)))
                return self._grounded(as_json(value))
            case "int" | "double", value if kind(value) == _NUMBER or _is_numeral(value):
                return math.trunc(_exact(value)) if node.operator == "int" else _exact(value)
            case "double", _:
                raise ValueError
            case "string", value:
                return written(value)
            case name, value if name in _OF_ONE_NUMBER:
                return _OF_ONE_NUMBER[name](self._number(node.operands[0], value))
            case name, list(items) if name in _OF_NUMBERS:
                self._spend(len(items))
                return _OF_NUMBERS[name](self._amounts(node, items, "compare"))
            case name, *_ if name in _OF_NUMBERS:
                return _OF_NUMBERS[name](map(self._number, node.operands, values))
            case "replace", str(text), str(old), str(new), *_:
                self._spend(text.count(old) * (1 + len(new)) // _CHARACTERS_PER_STEP)
            case "split", str(text), *_:
                self._spend(len(text) // 4)
        return cel.call(node.operator, node.is_method, [as_json(each) for each in values])

    def _amounts(self, call: Node, items: Json, verb: str) -> Iterator[int | Fraction]:
        for item in self._typed(call.operands[0], items, "a list"):
            if kind(item) != _NUMBER and not _is_numeral(item):
                raise ExpressionError(f"{call} cannot {verb} an item that is {kind(item)}")
            yield self._number(call.operands[0], item)

    def _alike(self, node: Node, left: Json, right: Json) -> tuple[Json, Json]:
        """Two operands, as numbers if one of them is a number."""
        if _NUMBER in (kind(left), kind(right)) or _is_numeral(left) or _is_numeral(right):
            return self._number(node.operands[0], left), self._number(node.operands[1], right)
        if not all(isinstance(each, str | datetime | timedelta) for each in (left, right)):
            raise TypeError
        self._spend(len(left) // _CHARACTERS_PER_STEP if type(left) is str else 0)
        return left, right

    def _calculate(self, node: Node, left: Json, right: Json) -> Json:
        is_sum = node.operator == "_+_"
        joins = is_sum and type(left) is type(right) and type(left) in (str, list)
        if joins and not (_is_numeral(left) and _is_numeral(right)):
            self._spend((len(left) + len(right)) // (_CHARACTERS_PER_STEP if type(left) is str else 1))
            return left + right
        if (is_sum or node.operator == "_-_") and isinstance(left, datetime | timedelta):
            return _ARITHMETIC[node.operator](left, right)
        numbers = self._number(node.operands[0], left), self._number(node.operands[1], right)
        return self._bounded(_ARITHMETIC[node.operator](*numbers))

    def _bounded(self, number: int | Fraction) -> int | Fraction:
        if (bits := number.numerator.bit_length() + number.denominator.bit_length()) > _MOST_BITS:
            raise OverflowError
        self._spend(2 + bits // 32)
        return number

    def _equal(self, left: Json, right: Json) -> bool | None:
        """None if the two cannot be compared: a list in place of a text must not pass for "different"."""
        self._spend(1 + (len(left) // _CHARACTERS_PER_STEP if type(left) is str else 0))
        kinds = {kind(left), kind(right)}
        if _NUMBER in kinds and kinds <= {_NUMBER, "text"}:  # 7, 7.0 and "7" are one identifier.
            is_text = any(type(each) is str and not _is_numeral(each) for each in (left, right))
            return not is_text and _exact(left) == _exact(right)
        if len(kinds) > 1:
            return False if "null" in kinds else None
        if type(left) is dict:
            return len(left) == len(right) and all(
                k in right and self._equal(left[k], right[k]) for k in left
            )
        if type(left) is list:
            return len(left) == len(right) and all(map(self._equal, left, right))
        return bool(left == right)


def as_json(value: Json) -> Json:
    if isinstance(value, list):
        return [as_json(item) for item in value]
    if isinstance(value, Fraction):
        return int(value) if value.denominator == 1 else float(value)
    return value


def in_order(lookups: Mapping[str | None, Evidence]) -> list[str | None]:
    """The names of a rule's lookups, each after those that its `same` reads. Raises `graphlib.CycleError`."""
    return _in_order(*[(name, tuple(each.expressions.values())) for name, each in lookups.items()])


@lru_cache(maxsize=4096)
def _in_order(*named: tuple[str | None, tuple[str, ...]]) -> list[str | None]:
    names = {name for name, _ in named}
    reads = {
        name: [v for each in sources for v in sorted(cel.parse(each).variables) if v in names]
        for name, sources in named
    }
    return list(TopologicalSorter[str | None](reads).static_order())


def fault(source: str, names: Collection[str], *, is_condition: bool) -> str | None:
    """Why an expression cannot be used, and where; None if it can."""
    try:
        tree = cel.parse(source)
        _validate(tree, names)
        is_value = tree.operator in (
            *_ARITHMETIC,
            *MATH,
            "@list",
            "@map",
            "@literal",
            "size",
            "sum",
            "map",
            "filter",
        )
        if is_condition and is_value and not isinstance(tree.value, bool):
            raise ExpressionError("it has to be true or false; compare it with something", tree.offset)
    except ExpressionError as error:
        lines, rest = source[: error.offset].split("\n"), source[error.offset :]
        place = f"{f'line {len(lines)}, ' * (len(lines) > 1)}column {len(lines[-1]) + 1}"
        slip = re.match(r"(and|or|not)\b|=(?!=)", rest)
        meant = slip and {"and": "&&", "or": "||", "not": "!", "=": "=="}[slip[0]]
        advice = f"; did you mean '{meant}'?" if meant and "unknown" not in str(error) else ""
        near = f", at '{rest.splitlines()[0][:24]}'" if rest.strip() else ""
        return f"in {place} of the expression{near}: {error}{advice}"
    return None


def _validate(node: Node, names: Collection[str]) -> None:
    name, operands = node.operator, node.operands
    if name == "@name" and node.value not in names:
        close = suggestion(node.value, names)
        if "did you mean" not in close and "args" in names:
            close += f" (an argument is args.{node.value})"
        raise ExpressionError(f"unknown name '{node.value}'{close}", node.offset)
    if is_call := name.isidentifier() or name in MATH:
        _validate_call(node)
    for index, operand in enumerate(operands):
        _validate(operand, [*names, operands[1].value] if name in LOOPS and index else names)
    if is_call and name != "grounded":
        _try_literals(node)


def _validate_call(node: Node) -> None:
    name, operands, offset = node.operator, node.operands, max(0, node.offset - len(node.operator))
    if name in LOOPS:
        fits = node.is_method and len(operands) in LOOPS[name] and operands[1].operator == "@name"
        usage = f"write LIST.{name}(x, …)"
    elif name in _OF_ONE_VALUE:
        fits = len(operands) == 1 and (name != "has" or operands[0].operator == "@field")
        usage = f"write {name}({'args.FIELD' if name == 'has' else 'VALUE'})"
    elif name in _OF_NUMBERS:
        fits, usage = bool(operands), f"write {name}(NUMBER, …)"
    elif name in _LIBRARY:
        fits = cel.declares(name, node.is_method, len(operands))
        usage = f"CEL has no such form of it; most are written VALUE.{name}(…)"
    else:
        meant = {"min": "math.least", "max": "math.greatest"}.get(name, f"math.{name}")
        known = suggestion(meant if meant in MATH else name, (*_OF_ONE_VALUE, *MATH, *LOOPS, *_LIBRARY))
        raise ExpressionError(f"unknown function '{name}'{known}", offset)
    if not fits:
        raise ExpressionError(f"'{name}' is used wrongly; {usage}", offset)


def _try_literals(call: Node) -> None:
    """Refuse a regex, a time zone, a date or a duration that would fail on every event."""
    *receiver, last = call.operands
    if last.operator != "@literal":
        return
    try:
        if not receiver:
            Evaluator(10_000, bool).value(call, {})
        elif call.operator == "matches" or call.operator.startswith("get"):
            sample = "" if call.operator == "matches" else datetime.now(UTC)
            cel.call(call.operator, call.is_method, [sample, last.value])
    except (ValueError, ExpressionError, OverBudget):
        raise ExpressionError(f"{call.operator} cannot read {last}", last.offset) from None
