"""Cedar's answer on a call.

Cedar cannot loop over a list, parse a URL or look at history. So a request carries each tested argument
reduced to what Cedar can compare, and as `context.met` the requirements that were settled outside it.
"""

import re
from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property, lru_cache
from typing import Literal, NamedTuple

import cedarpy

from govern._util.numbers import Precise
from govern._util.values import Json, dumps, lookup, number
from govern.policy.cedar import (
    ARITHMETIC,
    LARGEST,
    RESOURCES,
    STEP,
    Clause,
    is_decimal,
    is_selected,
    texts_of,
)
from govern.policy.limits import listed

RoleAction = Literal["call", "grant", "delegate"]
_SURROGATE = re.compile("[\ud800-\udfff]")  # Cedar cannot read text that holds one.
_LARGEST, _NUMBERS = int(LARGEST), (int, float, Precise)
_NO_ENTITIES = cedarpy.Entities.from_json_str("[]")
_WANTED = {
    "string": "text",
    "bool": "true or false",
    "long": "a whole number of at most 18 digits",
    "decimal": "a number with at most 14 digits before the point and 4 after it",
}
_PERMIT_ALL = "permit (principal, action, resource);"


@lru_cache(maxsize=1024)
def _policy_set(*sources: str) -> cedarpy.PolicySet:
    return cedarpy.PolicySet.from_str("\n".join(sources))


def _ask(
    policies: cedarpy.PolicySet, agent: str, action: str, target: str, **context: Json
) -> cedarpy.AuthzResult:
    request = {
        "principal": {"type": "Agent", "id": agent},
        "action": {"type": "Action", "id": action},
        "resource": {"type": RESOURCES[action.partition(" ")[0]], "id": target},
        "context": dumps({"agent": agent, "target": target, **context}).decode(),
    }
    return cedarpy.is_authorized(request, policies, _NO_ENTITIES)


@lru_cache(maxsize=16384)
def permits(role: str, agent: str, action: RoleAction, target: str) -> bool:
    """Whether the Cedar source of a role lets an agent call or pass on a tool, or delegate to an agent."""
    answer = _ask(_policy_set(role), agent, action, target)
    return answer.allowed and not answer.diagnostics.errors


class Request(NamedTuple):
    """One action, as Cedar is asked about it."""

    agent: str
    action: str
    target: str
    effect: str
    args: Mapping[str, Json]
    params: Mapping[str, Json]
    met: list[str]
    #: The id and the roles of the run's user.
    user: Json = None


class Clauses:
    """Those that apply to one kind of call, with all that can be prepared before it comes."""

    def __init__(self, clauses: Sequence[Clause]) -> None:
        self.all = clauses
        #: The user's own conditions, and the clauses that govern wrote.
        self.conditions = tuple(clause for clause in clauses if clause.requirement == "cedar")
        self.limits = tuple(clause for clause in clauses if clause.requirement != "cedar")
        self.tests = _tests(clauses)


def broken(clauses: Clauses, request: Request) -> list[tuple[Clause, str | None]]:
    """The clauses that forbid a request. One that could not be evaluated comes with the cause."""
    subject = request.agent, request.action, request.target, request.effect
    compared = [test.reduced(lookup(request.args, test.argument)) for test in clauses.tests]
    found = _forbidding_limits(clauses, subject, tuple(request.met), *compared)
    if conditions := clauses.conditions:
        typed = _typed(request.args, request.params)
        if wrong := [name for name, value in typed.items() if value is None]:
            found = found | dict.fromkeys(
                conditions, f"{wrong[0]} has to be {_wanted(request.params[wrong[0]])}"
            )
        else:
            user = {"user": request.user} if request.user else {}
            found = found | _forbidding(conditions, *subject, args=typed, **user)
        undeclared = f"the policy declares no params for {request.target}"
        found |= {rule: undeclared for rule in conditions if request.action not in rule.actions}
    return [(rule, found[rule]) for rule in clauses.all if rule in found] if found else []


#: An argument as Cedar compares it: its name, whether an item is absent, its lowest and highest number,
#: and its texts. Each of the last two is None if some item is not of that type.
_Reduced = tuple[str, bool, tuple[float, float] | None, frozenset[str] | None]


@dataclass
class _Tests:
    """All that some clauses compare one argument with."""

    argument: str
    lows: list[float] = field(default_factory=lambda: [-_LARGEST])
    highs: list[float] = field(default_factory=lambda: [_LARGEST])
    choices: set[str] = field(default_factory=set)

    def reduced(self, value: Json) -> _Reduced:
        """Numbers move outward to the next bound, and all texts that no clause names become one.

        That changes no answer, and leaves so few distinct requests that Cedar's answers can be kept.
        """
        if isinstance(value, str) and "[" not in value:
            return self._texts.get(value) or self._texts[self._other]
        if type(value) in _NUMBERS:
            return self.argument, False, self._span(value, value), None
        given = list(_flat(value))
        present = [item for item in given if item is not None]
        amounts = [item for item in present if type(item) in _NUMBERS]
        span = texts = None
        if len(amounts) == len(present):
            span = self._span(min(amounts, default=_LARGEST), max(amounts, default=-_LARGEST))
        if all(isinstance(item, str) for item in present):
            texts = frozenset(item if item in self.choices else self._other for item in present)
        return self.argument, len(present) < len(given), span, texts

    def _span(self, lowest: float, highest: float) -> tuple[float, float]:
        low = bisect_right(self.lows, lowest, 1) - 1
        return self.lows[low], self.highs[bisect_left(self.highs, highest, 0, len(self.highs) - 1)]

    @cached_property
    def _texts(self) -> dict[str, _Reduced]:
        texts = *self.choices, self._other
        return {text: (self.argument, False, None, frozenset([text])) for text in texts}

    @cached_property
    def _other(self) -> str:
        return "?" * (1 + max(map(len, self.choices), default=0))


def _flat(value: Json) -> Iterator[Json]:
    if isinstance(value, list):
        for item in value:
            yield from _flat(item)
    else:
        yield value
        if isinstance(value, str):
            yield from listed(value)


def _tests(rules: Sequence[Clause]) -> list[_Tests]:
    tests: dict[str, _Tests] = {}
    for rule in rules:
        if rule.compares and rule.argument and rule.constraint.args:
            limit, test = (
                rule.constraint.args[rule.argument],
                tests.setdefault(rule.argument, _Tests(rule.argument)),
            )
            for bounds, bound in ((test.lows, limit.min), (test.highs, limit.max)):
                if bound is not None:
                    insort(bounds, bound)
            if rule.compares == "texts":
                test.choices.update(texts_of(limit))
    return list(tests.values())


@lru_cache(maxsize=4096)
def _forbidding_limits(
    clauses: Clauses, subject: tuple[str, str, str, str], met: tuple[str, ...], *args: _Reduced
) -> dict[Clause, str | None]:
    spans = {name: span for name, _, span, _ in args if span}
    return _forbidding(
        clauses.limits,
        *subject,
        met=met,
        absent=[name for name, has_absent, *_ in args if has_absent],
        numbers={
            name: {"lowest": _decimal(low), "highest": _decimal(high)} for name, (low, high) in spans.items()
        },
        texts={name: sorted(texts) for name, *_, texts in args if texts is not None},
    )


def _forbidding(
    rules: tuple[Clause, ...], agent: str, action: str, target: str, effect: str, **context: Json
) -> dict[Clause, str | None]:
    if not rules:
        return {}
    selected = [rule.constraint.id for rule in rules if is_selected(rule.constraint)]
    policies = _policy_set(_PERMIT_ALL, *(rule.source for rule in rules))
    answer = _ask(policies, agent, action, target, effect=effect, selected=selected, **context)
    errors, reasons = answer.diagnostics.errors, answer.diagnostics.reasons
    if answer.allowed and not errors:
        return {}
    # Cedar skips a `forbid` that it cannot evaluate, so every error has to be turned into a refusal.
    failed = [re.match(r"error while evaluating policy `(\w+)`", error) for error in errors]
    if None in failed or not reasons:
        raise RuntimeError("Cedar gave no decision")
    erred = {match[1]: _cause(match.string) for match in failed if match}
    named = {f"policy{index}": rule for index, rule in enumerate(rules, 1)}
    return {rule: erred.get(name) for name, rule in named.items() if name in erred or name in reasons}


def _cause(error: str) -> str:
    """Cedar's error in a person's words. Its own text can quote a value."""
    if absent := re.search(r"does not have the attribute `(.*?)`", error):
        return "this run has no user" if absent[1] == "user" else f"{absent[1]} is absent"
    return "a number in its arithmetic is too large" if "overflow" in error else "Cedar cannot evaluate it"


def _wanted(kind: Json) -> str:
    if isinstance(kind, list):
        return f"a list, and each item {_wanted(kind[0])}"
    return _WANTED[kind]


def _decimal(value: Decimal | float) -> Json:
    return {"__extn": {"fn": "decimal", "arg": f"{Decimal(str(value)).quantize(STEP, context=ARITHMETIC):f}"}}


def _typed(args: Mapping[str, Json], params: Mapping[str, Json]) -> dict[str, Json]:
    """The declared arguments as Cedar values, with None for one that is not of its declared type."""
    return {
        name: _as(kind, value) for name, kind in params.items() if (value := lookup(args, name)) is not None
    }


def _as(kind: Json, value: Json) -> Json:
    if isinstance(kind, list):
        converted = [_as(kind[0], item) for item in value] if isinstance(value, list) else [None]
        return None if None in converted else converted
    amount = number(value)
    if kind == "decimal":
        return _decimal(amount) if amount is not None and is_decimal(amount) else None
    if kind == "long":
        return (
            int(amount)
            if amount is not None and -(2**63) <= amount < 2**63 and amount == int(amount)
            else None
        )
    return value if (_is_text(value) if kind == "string" else type(value) is bool) else None


def _is_text(value: Json) -> bool:
    return isinstance(value, str) and not _SURROGATE.search(value)
