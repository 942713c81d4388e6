"""`govern test`: play scenario files, and compare each decision with what they expect."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Self

import typer
from pydantic import BeforeValidator, Field, ValidationError, model_validator

from govern._util.documents import Document, Place, parse_yaml, read_text
from govern._util.faults import explain, quoted
from govern._util.times import moment
from govern._util.validation import Duration, Model, Scalar, Several, Some
from govern._util.values import Json, spelled
from govern._util.wording import counted
from govern.cli.terminal import FAILED, policy_option, say
from govern.decisions import Decision, Drift, Verdict
from govern.engine.interceptor import Interceptor
from govern.engine.loading import load
from govern.errors import InputError
from govern.limits import Limits
from govern.policy.loader import PolicySource, packs
from govern.sensitive.vault import PLACEHOLDER
from govern.store.store import IN_MEMORY, Store

_SUFFIX = ".test.yaml"
_REFERENCE = re.compile(r"\{\{([A-Z][A-Z0-9_]*|revision:[^{}]+)\}\}")


class Expectation(Model):
    """What a decision has to be like."""

    verdict: Some[Verdict] = ["allow", "rewrite"]
    drift: Several[Drift] = []
    constraint: Several[str] = []
    hides: Several[Scalar] = []
    shows: Several[Scalar] = []
    equals: Any = None
    briefs: Several[str] = []
    needs: Several[str] | None = None
    explains: Several[Scalar] = []


class ScenarioStep(Model, extra="allow"):
    """An event, with what is expected of it."""

    after: Duration = 1
    run: Scalar = "main"
    expect: Expectation = Expectation()

    @model_validator(mode="after")
    def _no_stray_key(self) -> Self:
        for key in self.model_extra or ():
            if key == "at":
                raise ValueError("a step has no 'at'; let time pass with 'after', such as 10m")
            if close := get_close_matches(key, ("expect", "after"), cutoff=0.8):
                raise ValueError(f"unknown key{quoted(key)}; did you mean '{close[0]}'?")
        return self


class Scenarios(Model):
    """A scenario file."""

    policy: Any = None
    #: A fixed time, so that a rule on the date or the hour gets the same verdict on every day.
    starts: Annotated[datetime, BeforeValidator(moment)] = datetime(2026, 3, 2, 9, tzinfo=UTC)
    secrets: Several[Scalar] = []
    setup: list[ScenarioStep] = []
    cases: dict[str, Annotated[list[ScenarioStep], Field(min_length=1)]] = Field(min_length=1)


def tests_of(policy: Path) -> Path:
    return policy.with_name(policy.stem + _SUFFIX)


def run_scenarios(
    targets: Annotated[
        list[str] | None,
        typer.Argument(help="Scenario files, policies, packs or folders; by default this one."),
    ] = None,
    policy: Annotated[str | None, policy_option("Play them under this policy or pack instead.")] = None,
) -> None:
    """Run scenario files. Those of NAME.yaml are in NAME.test.yaml."""
    limits, held, total = Limits.from_environment(), 0, 0
    for target in targets or ["."]:
        for document in _documents(target, limits):
            suite = _Suite(document, policy, limits)
            for name in suite.scenarios.cases:
                if fault := suite.play(name):
                    say(fault)
                held, total = held + (fault is None), total + 1
    say(f"{held} of {counted(total, 'case holds', 'cases hold')}")
    if held < total:
        raise typer.Exit(FAILED)


def _documents(target: str, limits: Limits) -> Iterator[Document]:
    def read(path: Path) -> Document:
        return parse_yaml(read_text(path, limits.policy_bytes), str(path), limits.nesting)

    path = packs().get(target, Path(target))
    if target in packs():  # A part, such as coding-git, is tested with its whole.
        path = packs()[target.partition("-")[0]]
    if path.is_dir():
        if not (found := sorted(path.glob(f"*{_SUFFIX}"))):
            raise InputError(f"there is no *{_SUFFIX} here; name a file, or start with govern init", target)
        yield from map(read, found)
    else:
        document = read(path)
        is_policy = (
            isinstance(document.value, dict) and not document.value.keys() & Scenarios.model_fields.keys()
        )
        yield read(tests_of(path)) if is_policy and not path.name.endswith(_SUFFIX) else document


class _Suite:
    """A scenario file with its policy, ready to play."""

    def __init__(self, document: Document, policy: str | None, limits: Limits) -> None:
        self._document = document
        try:
            self.scenarios = Scenarios.model_validate(document.value)
        except ValidationError as error:
            raise self._error(*explain(error, Scenarios)) from None
        self._loaded, self._limits = load(policy or self._policy(), limits), limits

    def _error(self, place: Place, cause: str) -> InputError:
        return InputError(cause, self._document.file, self._document.line(place))

    def _policy(self) -> PolicySource:
        named, file = self.scenarios.policy, Path(self._document.file or "")
        if isinstance(named, str):
            return named if named in packs() else file.parent / named
        if named is None:
            beside = (
                file.with_name(file.name.removesuffix(_SUFFIX) + end) for end in (".yaml", ".yml", ".json")
            )
            if found := next(filter(Path.exists, beside), None):
                return found
            raise self._error((), "no policy is named like this file; name one under 'policy'")
        lines = {place[1:]: line for place, line in self._document.lines.items() if place[:1] == ("policy",)}
        return replace(self._document, value=named, lines=lines)

    def play(self, case: str) -> str | None:
        """The first fault of a case, if it has one. Cases share no memory and no counter."""
        interceptor = Interceptor(self._loaded, Store(IN_MEMORY), self._limits, {})
        steps: list[tuple[Place, ScenarioStep]] = [
            (("setup", n), step) for n, step in enumerate(self.scenarios.setup)
        ]
        steps += [(("cases", case, n), step) for n, step in enumerate(self.scenarios.cases[case])]
        now, known = self.scenarios.starts.timestamp(), dict[str, str]()
        for place, step in steps:
            where = f"{self._document.file}:{self._document.line(place)}: {case}"
            text = json.dumps({**(step.model_extra or {}), "run": spelled(step.run)})
            if unknown := next((name for name in _REFERENCE.findall(text) if name not in known), None):
                return f"{where}: no earlier decision gave {unknown}"
            try:
                event = interceptor.parse(json.loads(_filled(text, known)))
            except InputError as error:
                raise self._error(place, error.cause) from None
            decision = interceptor.admit(event, now := now + step.after)
            for fault in _faults(step.expect, decision, self.scenarios.secrets):
                return f"{where}: {fault}"
            known |= {
                each[1:].rpartition("_")[0]: each
                for each in PLACEHOLDER.findall(json.dumps(decision.content))
            }
            known[f"revision:{decision.id}"] = decision.revision
        return None


def _filled(text: str, known: dict[str, str]) -> str:
    return _REFERENCE.sub(lambda reference: known[reference[1]], text)


def _faults(expect: Expectation, decision: Decision, secrets: list[Json]) -> Iterator[str]:
    """They point to the file's own lines, and repeat no content."""
    if decision.verdict not in expect.verdict:
        yield f"expected {' or '.join(expect.verdict)}, got {decision.verdict}. {decision.reason}".strip()
    content = decision.content
    content = content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)
    for key, wanted, got in (
        ("drift", expect.drift, decision.drift),
        ("constraint", expect.constraint, decision.constraints),
    ):
        if not set(wanted) <= set(got):
            yield f"expected the {key} {', '.join(wanted)}, got {', '.join(got) or 'none'}"
    for key, holding in (
        ("hides", [spelled(text).casefold() not in content.casefold() for text in expect.hides]),
        ("shows", [spelled(text) in content for text in expect.shows]),
        ("briefs", [text in "\n".join(decision.briefing) for text in expect.briefs]),
        ("explains", [spelled(text) in decision.reason for text in expect.explains]),
        ("secrets", [spelled(text).casefold() not in decision.reason.casefold() for text in secrets]),
    ):
        yield from (f"item {n} of '{key}' does not hold" for n, holds in enumerate(holding, 1) if not holds)
    if "equals" in expect.model_fields_set and decision.content != expect.equals:
        yield "the content is not what 'equals' gives"
    if expect.needs is not None and (needs := [need.tool for need in decision.needs]) != expect.needs:
        yield f"expected the needs {', '.join(expect.needs) or 'none'}, got {', '.join(needs) or 'none'}"
