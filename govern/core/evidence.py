"""Results that have to exist before an action, and the calls that would bring them about."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from govern._util.values import Json, canonical, leaves, lookup, plain, prose, spelled
from govern.constraints import Constraint, Evidence
from govern.core import envelopes, flow, reasons
from govern.core.checks import Expressions
from govern.core.evaluation import Breach, Evaluation
from govern.core.history import Act, Action, Call, HistoryView, Result
from govern.decisions import Need
from govern.policy import calls
from govern.policy.cel import ExpressionError, parse
from govern.policy.expressions import OverBudget, as_json, in_order
from govern.policy.limits import within
from govern.sensitive.masking import restore

Same = tuple[str | None, ...]

_BOOLEANS = {"true": True, "True": True, "false": False, "False": False}
_COLOUR = re.compile(r"\x1b\[[\d;]*+m")


class _Results(HistoryView):
    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        #: For each value of `same`, the newest result of each distinct call, oldest first.
        self.newest: defaultdict[Same, dict[bytes, Result]] = defaultdict(dict)
        #: The invalidating calls, oldest first. None in a key stands for every value.
        self.changed: defaultdict[Same, list[Call]] = defaultdict(list)
        self.shapes: set[tuple[bool, ...]] = set()

    def add(self, act: Act) -> None:
        evidence = self.evidence
        if (
            isinstance(act, Call)
            and evidence.invalidated_by
            and act.action.may_be_within(evidence.invalidated_by)
        ):
            same = act.action.values(evidence.same)
            self.changed[same].append(act)
            self.shapes.add(tuple(value is not None for value in same))
        elif (
            isinstance(act, Result)
            and not act.partial
            and (action := act.call.action).within(evidence, surely=True)
        ):
            results, args = self.newest[action.values(evidence.same)], canonical(action.args)
            results.pop(args, None)
            results[args] = act

    def changed_at(self, same: Same) -> int:
        keys = (
            tuple(v if given else None for v, given in zip(same, shape, strict=True)) for shape in self.shapes
        )
        return max((self._last_change(self.changed.get(key, [])) for key in keys), default=-1)

    def _last_change(self, changes: list[Call]) -> int:
        free = self.evidence.failures == "free"
        while free and changes and changes[-1].answered and changes[-1].results[-1].failed:
            changes.pop()
        return changes[-1].position if changes else -1


class Missing(NamedTuple):
    """A lookup that has no fitting result."""

    name: str | None
    evidence: Evidence
    #: The arguments that the lookup has to have.
    args: dict[str, Json]
    #: Why the newest result does not do, if there is one.
    flaw: str


class Lookups:
    """The results that one rule rests on, for one action."""

    def __init__(self, evaluation: Evaluation, constraint: Constraint, action: Action) -> None:
        self.evaluation, self.constraint, self.action = evaluation, constraint, action
        self.missing: list[Missing] = []
        #: The lookups whose arguments cannot be worked out.
        self.undecided: dict[str | None, Breach] = {}
        self.found: dict[str | None, list[Result]] = {}
        lookups = constraint.lookups
        for name in in_order(lookups) if constraint.given else lookups:
            self._look_up(name, lookups[name])

    @cached_property
    def expressions(self) -> Expressions:
        return Expressions(self.evaluation, self.action)

    @property
    def are_given(self) -> bool:
        return all(name in self.found for name in self.constraint.given or ())

    def _look_up(self, name: str | None, evidence: Evidence) -> None:
        args = {each: lookup(self.action.args, each) for each in evidence.same}
        for argument, source in evidence.expressions.items():
            if not parse(source).variables <= self.expressions.variables.keys():
                return  # It waits for an earlier lookup.
            try:
                args[argument] = plain(as_json(self.expressions.value(source)))
            except (ExpressionError, OverBudget) as error:
                args[argument], self.undecided[name] = None, self.expressions.undecided(error)
        wanted = {field: lookup(self.action.args, each) for field, each in (evidence.contains or {}).items()}
        absent = [each for each, value in args.items() if value is None]
        absent += [each for field, each in (evidence.contains or {}).items() if not _values(wanted[field])]
        results: list[Result] = []
        if absent:
            flaw = f"{evidence.expressions.get(absent[0], absent[0])} is absent."
        else:
            results, flaw = self._support(name, evidence, tuple(map(spelled, args.values())), wanted)
        if not results:
            self.missing.append(Missing(name, evidence, args, flaw))
            return
        self.found[name] = results
        if name:
            outcomes = [_outcome(result) for result in results]
            self.expressions.variables[name] = outcomes if evidence.count > 1 else outcomes[0]

    def _view(self, name: str | None, evidence: Evidence) -> _Results:
        return self.evaluation.state.history.view(
            ("evidence", self.constraint.id, name), lambda: _Results(evidence)
        )

    def _support(
        self, name: str | None, evidence: Evidence, same: Same, wanted: dict[str, Json]
    ) -> tuple[list[Result], str]:
        """Enough fitting results, newest first; or none, and why."""
        view, fitting, flaw = self._view(name, evidence), [], ""
        changed = view.changed_at(same)
        for result in reversed(view.newest.get(same, {}).values()):
            if not (flaw := _flaw(self.evaluation, evidence, result, changed, wanted)):
                fitting.append(result)
            if len(fitting) == evidence.count:
                return fitting, ""
            if evidence.count == 1:
                return [], flaw
        counted = f"It needs {evidence.count} results of different calls, and has {len(fitting)}."
        return [], counted if evidence.count > 1 else ""

    def needs(self, seen: set[str]) -> Iterator[Need]:
        """The calls that would supply what is missing, each after those that its own rules ask for."""
        evaluation, agent = self.evaluation, self.action.agent
        for missing in self.missing:
            tool = _source(evaluation, missing.evidence)
            told = {
                name: shown
                for name, value in missing.args.items()
                if value is not None and (shown := self._told(missing.evidence, name, value)) is not None
            }
            call = evaluation.state.action(agent, tool, {name: missing.args[name] for name in told})
            for rule in evaluation.state.in_force(evaluation.policy.tool(tool).rules, evaluation.now):
                inner = rule.constraint
                if inner.lookups and not inner.says and inner.id not in seen and call.within(inner):
                    seen.add(inner.id)
                    earlier = Lookups(evaluation, inner, call)
                    earlier.missing = [each for each in earlier.missing if not earlier._may_be_met(each)]
                    yield from earlier.needs(seen)
            yield Need(tool=tool, args=told)

    def _may_be_met(self, missing: Missing) -> bool:
        """An argument that the agent has yet to choose may take any value that has evidence."""
        name, evidence, args, _ = missing
        keys = (
            self._view(name, evidence).newest
            if None in args.values()
            else [tuple(map(spelled, args.values()))]
        )
        return any(self._support(name, evidence, key, {})[0] for key in keys)

    def _told(self, evidence: Evidence, name: str, value: Json) -> Json:
        """A lookup's argument as the agent may see it; None if it is protected and cannot be masked."""
        evaluation, vault = self.evaluation, self.evaluation.masker.vault
        source = evidence.expressions.get(name)
        # As the agent wrote it: once restored, a short value could not be found again to mask it.
        written, own = evaluation.event.content, source.removeprefix("args.") if source else name
        if lookup(restore(vault, written), own) == value:
            value = lookup(written, own)
        elif evaluation.masker.hide(value) == value:
            reads = self.expressions.reads(source) if source else []
            if reasons.is_protected(evaluation, [(name, value), *reads]):
                return None
        return flow.told(evaluation.policy, vault, self.action.agent, {name: value})[name]

    def advice(self, missing: Missing) -> str:
        """What is wrong with the results so far, or which one is lacking."""
        if missing.flaw:
            return missing.flaw
        tool, evidence = _source(self.evaluation, missing.evidence), missing.evidence
        if evidence.footprint_keys:
            return f"No call of {tool} has done that yet."
        values = [
            f"{name} set to {evidence.expressions[name]}" if evidence.expressions else f"the same {name}"
            for name in evidence.same
        ]
        return f"There is no result of {tool}{' with ' * bool(values)}{' and '.join(values)} yet."


def _values(value: Json) -> set[str]:
    return {spelled(leaf) for _, leaf in leaves(value)}


def _flaw(
    evaluation: Evaluation, evidence: Evidence, result: Result, changed: int, wanted: dict[str, Json]
) -> str:
    """Why a result is no evidence; empty if it is."""
    call, state = result.call, evaluation.state
    newest = f"The newest result of {call.action.tool}"
    if not all(map(state.stands, call.results)):
        is_failure = any(part.failed for part in call.results)
        return f"{newest} {'is a failure' if is_failure else 'is revoked or unverified'}."
    if call.position < changed or (call.position == changed and _outdates_itself(evidence, call.action)):
        return f"{newest} is from before a change; get a new one."
    if evidence.within is not None and evaluation.now - result.at >= evidence.within:
        return f"{newest} is older than {reasons.duration(evidence.within)}; get a new one."
    if evidence.output and not within(evidence.output, _text(result), state.cwd, is_argument=False):
        return f"{newest} does not say what the rule asks for."
    for field, value in wanted.items():
        if lacking := _values(value) - _values(lookup(_outcome(result), field)):
            argument = (evidence.contains or {})[field]
            item = reasons.shown(evaluation, min(lacking), [(argument, None), (field, None)])
            return f"{newest} does not have {item} under {field}."
    for field, limit in (evidence.result or {}).items():
        value = lookup(_outcome(result), field)
        if not within(limit, value, state.cwd, is_argument=False) or (value == [] and not limit.optional):
            return f"In t{newest[1:]}, {reasons.outside(evaluation, field, limit, value, is_argument=False)}"
    return ""


def _outdates_itself(evidence: Evidence, action: Action) -> bool:
    """As `pytest && sed -i …` does, and `sed -i … && pytest` does not."""
    if not (evidence.runs and (scope := evidence.invalidated_by) and scope.footprint_keys):
        return False
    return calls.in_scope(scope, calls.after(evidence.runs, action.footprint), action.cwd, surely=False)


def _text(result: Result) -> str:
    """Without colours, and with a line for each numeric field, since `1` alone is no exit status."""
    parts = [part.content for part in result.call.results]
    numbers = (
        f"\n{path[-1]}: {leaf}" for part in parts for path, leaf in leaves(part) if path and type(leaf) is int
    )
    return _COLOUR.sub("", "".join([*map(prose, parts), *numbers]))


def _outcome(result: Result) -> Json:
    parts, tool = result.call.results, result.call.action.settings
    whole = result.parsed if len(parts) == 1 else [part.parsed for part in parts if part.content is not None]
    whole = envelopes.opened(whole)
    if isinstance(whole, str):  # Chat logs and proxies carry every result as text.
        return _BOOLEANS.get(whole, whole)
    return _named(whole, tool.columns) if tool and tool.columns else whole


def _named(rows: Json, columns: list[str]) -> Json:
    """Bare rows as objects."""
    if not isinstance(rows, list) or any(isinstance(row, dict) for row in rows[:1]):
        return rows
    if all(isinstance(row, list) for row in rows):
        return [_named(row, columns) for row in rows]
    return dict(zip(columns, rows, strict=True)) if len(rows) == len(columns) else rows


def _source(evaluation: Evaluation, evidence: Evidence) -> str:
    """One tool that can supply the evidence, by its full name if the policy gives one."""
    names = [name for name in (*(evidence.tool or ()), *evaluation.policy.file.tools) if "*" not in name]
    scope = evidence.model_copy(update={"agent": None, "when": None})
    fitting = (name for name in names if evaluation.state.action("", name, {}).addressed_by(scope))
    if evidence.footprint_keys:  # A pack names the shells of several products; the agent has one of them.
        used = (call.action for call in islice(reversed(evaluation.state.calls.values()), 100))
        fitting = (name for name in (*(each.tool for each in used if each.addressed_by(scope)), *fitting))
    return next(fitting, (evidence.tool or ["*"])[0])
