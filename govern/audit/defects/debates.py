"""Agents that take positions: whether they move, and whether their agreement rests on anything."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from govern._util.values import canonical, prose
from govern.audit.findings import Debate, Defect
from govern.audit.trace import Trace
from govern.core.history import Result
from govern.events import Message, Return

_VOTE = re.compile(
    r"(?i)\b(?:vote|verdict|stance|final answer)\**:\W{0,4}(\w[\w -]{0,39}?)[ *]*(?:[.,;!\n]|$)"
)
_RESTATEMENTS = 3


class Position(NamedTuple):
    """A stance that an agent took, and the step at which it did."""

    step: int
    stance: str


def _positions(trace: Trace) -> dict[str, list[Position]]:
    """Each agent's positions in order, if at least two agents took one."""
    statements = [
        (place, event) for place, event in trace.statements() if isinstance(event, Message | Return)
    ]
    if len({event.agent for _, event in statements}) < 2:
        return {}
    stances = {
        place: event.stance for place, event in statements if isinstance(event, Message) and event.stance
    }
    if not stances:  # Most logs have no field for it.
        for place, event in statements:
            if votes := _VOTE.findall(trace.masker.hide(prose(event.content))):
                stances[place] = votes[-1]
    positions = defaultdict(list)
    for place, event in statements:
        if place in stances:
            stance = trace.masker.hide(stances[place])
            positions[event.agent].append(
                Position(place, " ".join(stance.replace("_", " ").casefold().split()))
            )
    return positions if len(positions) > 1 else {}


def debate_of(trace: Trace) -> Debate | None:
    if not (positions := _positions(trace)):
        return None
    changes = sum(old.stance != new.stance for taken in positions.values() for old, new in pairwise(taken))
    final = Counter(taken[-1].stance for taken in positions.values())
    return Debate(changes, len(final) == 1, dict(final.most_common()))


def anchoring(trace: Trace) -> Iterator[Defect]:
    """They end in disagreement, and at least half of them only ever restated where they began."""
    positions = _positions(trace)
    anchored = [
        taken
        for taken in positions.values()
        if len(taken) >= _RESTATEMENTS and len({p.stance for p in taken}) == 1
    ]
    if len({taken[-1].stance for taken in positions.values()}) > 1 and 2 * len(anchored) >= len(positions):
        share = f"{len(anchored)} of {len(positions)} agents"
        reason = f"{share} only restated their first position, and the debate ended in disagreement."
        last = max(taken[-1].step for taken in anchored)
        yield Defect("anchoring", last, reason, sorted(taken[0].step for taken in anchored))


def false_consensus(trace: Trace) -> Iterator[Defect]:
    """They agree, but no two of them rest on different results."""
    final = {agent: taken[-1] for agent, taken in _positions(trace).items()}
    if len({position.stance for position in final.values()}) != 1:
        return
    grounds = {
        (agent, _source(result)) for agent, result in _consulted(trace, final) if trace.state.stands(result)
    }
    sources = {source for _, source in grounds}
    if len(sources) < 2 or len({agent for agent, _ in grounds}) < 2:
        basis = "what a single agent or source gave" if sources else "no tool result"
        *earlier, last = sorted(position.step for position in final.values())
        yield Defect("false_consensus", last, f"{len(final)} agents agreed, resting on {basis}.", earlier)


def _consulted(trace: Trace, final: dict[str, Position]) -> Iterator[tuple[str, Result]]:
    """The results that each agent got or cited before its last word."""
    for place, result in trace.results.items():
        if (agent := result.call.action.agent) in final and place < final[agent].step:
            yield agent, result
    for place, event in trace.statements():
        if event.agent not in final or place > final[event.agent].step:
            continue
        for cited in event.cites:
            if found := trace.results.get(trace.index.get(cited, -1)):
                yield event.agent, found


def _source(result: Result) -> bytes:
    return canonical([result.call.action.tool, result.call.action.args])
