"""The same action again, with no change between; and what counts as new information."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from hashlib import sha256
from itertools import pairwise

from govern._util.values import canonical, leaves, prose, spelled
from govern.core.history import Act, Action, Call, HistoryView, Words

_TOKEN = re.compile(r"\w+|\S")
_SHORT, _LONGEST_CIRCLE = 200, 8
_NEARLY_ALL = 0.95
#: The names of fields that differ in every answer, whether or not anything happened.
_STAMP = re.compile(
    r"(?:^|[_-])(?:at|ts|ms|now|date|time|timestamp|elapsed|duration|latency|took|nonce)$"
    r"|(?:^|[_-])(?:request|trace|span|correlation)[_-]?id$"
)
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")

Identity = tuple[object, ...]


@dataclass(frozen=True)
class Repeat:
    """How a call matches an earlier one."""

    earlier: Call
    #: 1 for one call made again; more for a circle of that many calls, which this one closes again.
    period: int
    #: False if a long argument, such as a patch, differs by a few words.
    exact: bool = True
    #: True if it only keeps up a circle that was closed before.
    goes_on: bool = False


@dataclass
class _Agent:
    #: Its newest calls since the user last spoke, and for each period how many in a row have repeated.
    recent: list[tuple[Identity, Call]] = field(default_factory=list)
    streaks: dict[int, int] = field(default_factory=dict)

    def streaks_with(self, identity: Identity) -> dict[int, int]:
        earlier = enumerate(reversed(self.recent), 1)
        return {n: self.streaks.get(n, 0) + 1 for n, (other, _) in earlier if other == identity}


class Loops(HistoryView):
    """A change is new words from the user, or any other call that does more than read. A circle undoes its
    own changes, so it counts too. A call whose result is news, as in polling, is no repeat.

    A call that is no repeat brings new information if the run has not had its result before, or if it is
    the first to make its change: a hundred mails that each give "sent" are progress.
    """

    def __init__(self) -> None:
        self._matches: dict[Call, Repeat] = {}
        self._since_change: dict[Identity, Call] = {}
        self._agents: defaultdict[str, _Agent] = defaultdict(_Agent)
        #: What each call does, whoever makes it; and the first call that did that without failing.
        self._work: dict[Call, Identity] = {}
        self._done: dict[Identity, Call] = {}
        #: The agents that have had each result, and the calls that gave one what only colleagues had.
        self._results: defaultdict[bytes, set[str]] = defaultdict(set)
        self._catching_up: set[Call] = set()
        #: For each call that has its whole result, whether that was new information.
        self._informs: dict[Call, bool] = {}

    def repeats(self) -> list[tuple[Call, Repeat]]:
        """A circle is listed once, however long it goes on."""
        found = ((call, self.repeated_by(call)) for call, match in self._matches.items() if not match.goes_on)
        return [(call, repeat) for call, repeat in found if repeat]

    def repeated_by(self, call: Call) -> Repeat | None:
        """Until both calls have their results, a match counts as a repeat."""
        match = self._matches.get(call)
        is_answered = match and call in self._informs and match.earlier in self._informs
        return None if match and is_answered and _is_news(match.earlier, call) else match

    def would_repeat(self, action: Action) -> bool:
        return self._match(identity_of(action), action) is not None

    def informs(self, call: Call) -> bool:
        return self._informs.get(call, False)

    def catches_up(self, call: Call) -> bool:
        """Whether its result is old to the run, but new to its agent."""
        return call in self._catching_up

    def duplicated_by(self, call: Call) -> Call | None:
        """The call that this one repeats, or another agent's whose work it did again for nothing new."""
        if self.informs(call):
            return None
        if repeat := self.repeated_by(call):
            return repeat.earlier
        first = self._done.get(self._work[call], call)
        return first if first.action.agent != call.action.agent and call in self._informs else None

    def add(self, act: Act) -> None:
        if isinstance(act, Words):
            self._since_change.clear()
            self._agents.clear()
        elif isinstance(act, Call):
            self._add_call(act)
        elif not act.partial:
            self._add_result(act.call, act.failed)

    def _add_call(self, call: Call) -> None:
        identity, agent = identity_of(call.action), self._agents[call.action.agent]
        if match := self._match(identity, call.action):
            self._matches[call] = match
        agent.streaks = agent.streaks_with(identity)
        agent.recent = [*agent.recent, (identity, call)][-_LONGEST_CIRCLE:]
        if call.action.effect != "read":
            self._since_change.clear()
        self._since_change[identity], self._work[call] = call, identity[1:]

    def _add_result(self, call: Call, failed: bool) -> None:
        digest = sha256(canonical([result.content for result in call.results])).digest()
        is_first = not failed and self._done.setdefault(self._work[call], call) is call
        had_it = self._results[digest]
        is_new = not had_it or (is_first and call.action.effect != "read")
        if not is_new and call.action.agent not in had_it:
            self._catching_up.add(call)
        had_it.add(call.action.agent)
        self._informs[call] = is_new
        if is_new and (repeat := self.repeated_by(call)) and repeat.earlier in self._informs:
            self._informs[call] = False

    def _match(self, identity: Identity, action: Action) -> Repeat | None:
        if earlier := self._since_change.get(identity):
            return Repeat(earlier, 1)
        if not (agent := self._agents.get(action.agent)) or not agent.recent:
            return None
        streaks = agent.streaks_with(identity)
        period = next((n for n, streak in streaks.items() if streak >= n), 1)
        if period > 1 and streaks[period] == period:
            return Repeat(agent.recent[-period][1], period)
        last_identity, last = agent.recent[-1]
        if last_identity in self._since_change and _is_reworded(last.action, action):
            return Repeat(last, 1, exact=False)
        return Repeat(agent.recent[-period][1], period, goes_on=True) if period > 1 else None


def identity_of(action: Action) -> Identity:
    """Key order, spacing, empty values, and a number written as text make no other action."""
    args = ((path, tuple(_TOKEN.findall(spelled(leaf)))) for path, leaf in leaves(action.args))
    return action.agent, action.tool, *sorted((arg for arg in args if arg[1]), key=lambda arg: arg[0])


def _is_reworded(old: Action, new: Action) -> bool:
    """The short arguments, which name its target, are the same; the long ones are nearly so."""
    return _target(old) == _target(new) and _shared(prose(old.args), prose(new.args)) >= _NEARLY_ALL


def _target(action: Action) -> tuple[str, dict[str, str]]:
    return action.tool, {
        name: spelled(value) for name, value in action.args.items() if len(prose(value)) < _SHORT
    }


def _is_news(earlier: Call, call: Call) -> bool:
    """Any difference in a short result or field. Long texts differ in times and ids, so they have to grow
    at the end, as a log does, or be mostly new.
    """
    old, new = (prose([result.content for result in each.results]) for each in (earlier, call))
    if old == new:
        return False
    if max(len(old), len(new)) <= _SHORT or new.startswith(old) or _shared(old, new) < 0.5:
        return True
    before, after = _fields(earlier), _fields(call)
    if not (before and after):
        return False
    return [path for path, _ in before] != [path for path, _ in after] or any(
        now != was and (len(now) <= _SHORT or now.startswith(was))
        for (_, was), (_, now) in zip(before, after, strict=True)
    )


def _fields(call: Call) -> list[tuple[object, str]]:
    """What a result in JSON says, without its stamps. Much plain text would pass for YAML."""
    parts = [
        result.parsed
        for result in call.results
        if not isinstance(result.content, str) or result.content.lstrip().startswith(("{", "["))
    ]
    return [
        (path, spelled(leaf))
        for path, leaf in leaves([part for part in parts if isinstance(part, dict | list)])
        if not (path and _STAMP.search(_HUMP.sub("_", str(path[-1])).lower()))
    ]


def _shared(one: str, other: str) -> float:
    """The share of neighbouring word pairs that two texts have in common."""
    first, second = (Counter(pairwise(_TOKEN.findall(text))) for text in (one, other))
    return 2 * (first & second).total() / max(1, first.total() + second.total())
