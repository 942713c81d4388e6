"""How long the calls in a scope have gone without new information, by the measure in `loops`."""

from bisect import bisect_right
from collections import defaultdict

from govern.constraints import Constraint, Progress
from govern.core.history import Act, Action, Call, HistoryView, Words
from govern.core.loops import Identity, Loops, identity_of
from govern.core.state import State
from govern.sensitive.masking import restore


class _Stall(HistoryView):
    """The calls in a scope since the user spoke, or since one of them brought new information."""

    def __init__(self, scope: Constraint) -> None:
        # Its own measure, which reads each act when this does: a restart then gives the same counts.
        self._scope, self._loops = scope, Loops()
        self._unanswered: set[Call] = set()
        self._acts = self._denials_read = 0
        #: Where each agent got new information from a call out of scope, which may have mended a denial.
        self._informed: defaultdict[str, list[int]] = defaultdict(list)
        self._begin()

    def _begin(self) -> None:
        self.idle, self._since = 0, self._acts
        self._repeating: set[Call] = set()
        self._denied: dict[Identity, int] = {}
        self._denied_again = 0

    @property
    def repeats(self) -> int:
        return len(self._repeating) + self._denied_again

    def would_repeat(self, action: Action) -> bool:
        return self._was_denied(action, self._acts) or self._loops.would_repeat(action)

    def _was_denied(self, action: Action, position: int) -> bool:
        """And its agent had learned nothing from then up to this position."""
        denied, informed = self._denied.get(identity_of(action)), self._informed[action.agent]
        return denied is not None and bisect_right(informed, denied) == bisect_right(informed, position)

    def add(self, act: Act) -> None:
        self._acts += 1
        self._loops.add(act)
        if isinstance(act, Words):
            self._begin()
        elif isinstance(act, Call):
            if act.action.within(self._scope):
                self._unanswered.add(act)
                if self._loops.repeated_by(act):
                    self._repeating.add(act)
        elif not act.partial and act.call in self._unanswered:
            self._unanswered.remove(act.call)
            self.idle += not self._loops.catches_up(act.call)
            if self._loops.informs(act.call):
                self._begin()
            elif not self._loops.repeated_by(act.call):
                self._repeating.discard(act.call)
        elif not act.partial and self._loops.informs(act.call):
            self._informed[act.call.action.agent].append(self._acts)

    def add_denials(self, state: State) -> None:
        """A denied call is no act, but an agent can try one for ever."""
        for position, event in state.denied[self._denials_read :]:
            action = state.action(event.agent, event.tool, restore(state.vault, event.args))
            if position >= self._since and action.within(self._scope):
                self.idle += 1
                self._denied_again += self._was_denied(action, position)
                self._denied[identity_of(action)] = position
            self._denials_read += 1


def _stall(state: State, constraint: Constraint) -> _Stall:
    stall = state.history.view(("progress", constraint.id), lambda: _Stall(constraint))
    stall.add_denials(state)
    return stall


def fault(state: State, constraint: Constraint, bounds: Progress, action: Action) -> str | None:
    stall = _stall(state, constraint)
    if bounds.repeats is not None and stall.repeats >= bounds.repeats and stall.would_repeat(action):
        return "repeats an earlier call once too often for"
    if bounds.idle is not None and stall.idle >= bounds.idle:
        return "follows too many calls that brought nothing new for"
    return None


def left(state: State, constraint: Constraint, bounds: Progress) -> Progress | None:
    """What remains of the bounds; None if no further call would pass."""
    stall = _stall(state, constraint)
    if bounds.idle is not None and stall.idle >= bounds.idle:
        return None
    return Progress(
        repeats=bounds.repeats and max(0, bounds.repeats - stall.repeats),
        idle=bounds.idle and bounds.idle - stall.idle,
    )
