"""How often, and for how much, the calls in a scope were admitted."""

from collections import OrderedDict, defaultdict
from decimal import Decimal
from functools import reduce
from itertools import chain, takewhile

from govern._util.values import Json, canonical, exact, lookup, number
from govern.constraints import Constraint, Rate
from govern.core import reasons
from govern.core.changes import SlotName
from govern.core.evaluation import Breach, Evaluation, Write
from govern.core.history import Act, Action, Call, HistoryView, Result
from govern.policy import counters
from govern.scopes import Limit

_BUCKETS = 256  # A shared counter keeps about this many sums for its window, however many calls it counts.
_OLD_BUCKETS = 16  # A sum from before the window spans at most this fraction of its age.


def amount(rate: Rate, action: Action) -> Decimal | None:
    """What a call adds to a rate; None if its `sum` is absent, negative or no number."""
    found = Decimal(1) if rate.sum is None else number(lookup(action.args, rate.sum))
    return found if found is not None and found >= 0 else None


def _window(rate: Rate) -> float:
    return float("inf") if rate.per == "run" else float(rate.per)


class _Tally:
    def __init__(self) -> None:
        self.calls: OrderedDict[Call, Decimal] = OrderedDict()
        self.total = Decimal()

    def add(self, call: Call, added: Decimal) -> None:
        self.calls[call] = added
        self.total = exact.add(self.total, added)

    def remove(self, call: Call) -> None:
        self.total = exact.subtract(self.total, self.calls.pop(call, 0))

    def within(self, window: float, now: float, stored: float) -> Decimal:
        """Only the stored clock drops calls for good: this decision may be lost, and `now` with it."""
        while self.calls and (oldest := next(iter(self.calls))).at <= stored - window:
            self.remove(oldest)
        aged = takewhile(lambda call: call.at <= now - window, self.calls)
        return reduce(exact.subtract, (self.calls[call] for call in aged), self.total)


class _Tallies(HistoryView):
    def __init__(self, constraint: Constraint, rate: Rate) -> None:
        self.scope, self.rate = constraint, rate
        self.by: defaultdict[tuple[str | None, ...], _Tally] = defaultdict(_Tally)

    def add(self, act: Act) -> None:
        if isinstance(act, Call) and act.action.within(self.scope):
            self.by[act.action.values(self.rate.by)].add(act, amount(self.rate, act.action) or Decimal())
        elif isinstance(act, Result) and _is_failure(act) and self.rate.failures == "free":
            self.by.get(act.call.action.values(self.rate.by), _Tally()).remove(act.call)


def _is_failure(result: Result) -> bool:
    """A tool that has already yielded a part has had its effect."""
    return result.failed and not result.partial and result.call.results[0] is result


def breach(evaluation: Evaluation, constraint: Constraint, rate: Rate, action: Action) -> Breach | None:
    if (added := amount(rate, action)) is None:
        detail = reasons.outside(
            evaluation, rate.sum or "", Limit(min=0), lookup(action.args, rate.sum or "")
        )
        return Breach(f"has no '{rate.sum}' that can be added up for", detail, undecided=True)
    if rate.across == "runs":
        before = _count_shared(evaluation, constraint.id, rate, action, added)
    else:
        tallies = evaluation.state.history.view(("rate", constraint.id), lambda: _Tallies(constraint, rate))
        tally = tallies.by.get(action.values(rate.by))
        before = tally.within(_window(rate), evaluation.now, evaluation.state.clock) if tally else Decimal()
    if exact.add(before, added) <= Decimal(str(rate.max)):
        return None
    span = "in this run" if rate.across == "run" else "in all runs"
    if rate.per != "run":
        span += f" in the last {reasons.duration(rate.per)}"
    counted = f"{span}{' with this ' * bool(rate.by)}{' and '.join(rate.by)}"
    most = reasons.shown(evaluation, rate.max)
    if rate.sum is None:
        return Breach("would exceed", f"Calls {counted}: {before}. The most allowed is {most}.")
    earlier = [(rate.sum, lookup(call.action.args, rate.sum)) for call in evaluation.state.calls.values()]
    this, total = (
        reasons.shown(evaluation, added, [(rate.sum, None)]),
        reasons.shown(evaluation, before, earlier),
    )
    return Breach(
        "would exceed", f"{rate.sum} is {this}, on top of {total} {counted}; the most allowed is {most}."
    )


def slot(rule: str, rate: Rate, action: Action) -> SlotName:
    # `max` is left out, so that a policy with a new cap goes on with the same count.
    return "rate", rule, canonical([rate.per, rate.sum, rate.by, action.values(rate.by)]).decode()


def _count_shared(evaluation: Evaluation, rule: str, rate: Rate, action: Action, added: Decimal) -> Decimal:
    """The total so far. Each bucket is `[first, last, sum]`, and counts until its last call is too old."""
    shared, now, window = evaluation.shared, evaluation.shared_now, _window(rate)
    buckets = list(shared.get(name := slot(rule, rate, action)) or ())
    others = counters.versions(evaluation.policy, shared.policies()).get(rule, ())
    everything = chain(buckets, *(shared.get(slot(*other, action)) or () for other in others))
    total = reduce(exact.add, (Decimal(each[2]) for each in everything if each[1] > now - window), Decimal())
    bucket = [now, now, str(added)]
    if buckets and now - buckets[-1][0] < window / _BUCKETS:
        bucket = _merged(buckets.pop(), bucket)
    else:
        buckets = _thinned(buckets, now, window)
    evaluation.writes.append(Write(name, [*buckets, bucket]))
    return total


def _merged(one: Json, other: Json) -> Json:
    total = exact.add(Decimal(one[2]), Decimal(other[2]))
    return [min(one[0], other[0]), max(one[1], other[1]), str(total)]


def _thinned(buckets: list[Json], now: float, window: float) -> list[Json]:
    """Buckets past the window are kept for a rule that gets a longer one, ever more coarsely as they age."""
    kept: list[Json] = []
    for bucket in buckets:
        age = now - bucket[1]
        if kept and age >= window and bucket[1] - kept[-1][0] < age / _OLD_BUCKETS:
            bucket = _merged(kept.pop(), bucket)
        kept.append(bucket)
    return kept


def refund(evaluation: Evaluation, call: Call) -> None:
    """Give a failed call back to the shared counters that let failures go free."""
    if not call.results:
        for name, added in call.admitted.refunds:
            buckets = [list(bucket) for bucket in evaluation.shared.get(name) or ()]
            for bucket in buckets:  # If clocks differ, several fit; the oldest gives back for the least time.
                if bucket[0] <= call.at <= bucket[1]:
                    bucket[2] = str(max(Decimal(), exact.subtract(Decimal(bucket[2]), added)))
                    evaluation.writes.append(Write(name, buckets))
                    break
