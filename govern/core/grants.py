"""The tree of grants in a run, and what was spent under it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import NamedTuple

from govern._util.values import exact
from govern.core.changes import Ending, Grant, GrantKey
from govern.policy.compiled import Policy


class Budget(NamedTuple):
    """One cap on an agent's spending, and how much of it is used."""

    agent: str
    unit: str
    cap: Decimal
    spent: Decimal


class Grants:
    """The tree of a run's grants, and what was spent under each."""

    def __init__(self) -> None:
        self.all: dict[GrantKey, Grant] = {}
        self.ended: dict[GrantKey, Ending] = {}
        #: For each agent, its grants that have not ended, oldest first; and the newest that it ever had.
        self.open: defaultdict[str, dict[GrantKey, Grant]] = defaultdict(dict)
        self._newest: dict[str, Grant] = {}
        self._children: defaultdict[GrantKey | None, list[GrantKey]] = defaultdict(list)
        #: For each grant, the grants and roles that its spending counts against.
        self._accounts: dict[GrantKey, frozenset[GrantKey | str]] = {}
        #: By unit, for each grant and for each agent's role.
        self._spent: defaultdict[tuple[GrantKey | str, str], Decimal] = defaultdict(Decimal)
        #: For each grant that was open when the run's policy changed, the earlier ones, which still bind it.
        self.earlier: dict[GrantKey, tuple[Policy, ...]] = {}

    def bind(self, policy: Policy) -> None:
        """Keep every open grant within a policy that the run is leaving."""
        for key in (key for held in self.open.values() for key in held):
            self.earlier[key] = tuple(
                {each.digest: each for each in (*self.earlier.get(key, ()), policy)}.values()
            )

    def policies(self, policy: Policy, grant: Grant | None) -> tuple[Policy, ...]:
        """Those whose roles bind a grant, the run's present one first."""
        return (policy, *self.earlier.get(grant.key, ())) if self.earlier and grant else (policy,)

    def add(self, grant: Grant) -> None:
        self.all[grant.key] = self.open[grant.agent][grant.key] = self._newest[grant.agent] = grant
        self._children[grant.parent].append(grant.key)
        above = self._accounts[grant.parent] if grant.parent else frozenset()
        self._accounts[grant.key] = above | {grant.key, grant.agent}

    def end(self, key: GrantKey, how: Ending) -> None:
        below = [key]
        while below:
            if (key := below.pop()) not in self.ended:
                self.ended[key] = how
                del self.open[key[1]][key]
                below += self._children.pop(key, ())

    def spend(self, key: GrantKey | None, costs: Mapping[str, Decimal]) -> None:
        if key:
            for account in self._accounts[key]:
                for unit, amount in costs.items():
                    self._spent[account, unit] = exact.add(self._spent[account, unit], amount)

    def chain(self, grant: Grant) -> list[Grant]:
        """A grant and all above it, up to the one that `start` gave."""
        chain = [grant]
        while parent := chain[-1].parent:
            chain.append(self.all[parent])
        return chain

    def lapse(self, grant: Grant, now: float) -> str | None:
        """Why a grant no longer holds, if it does not."""
        expired = grant.expires is not None and now >= grant.expires
        return self.ended.get(grant.key) or ("expired" if expired else None)

    def default(self, agent: str, now: float) -> Grant | None:
        """An agent's newest grant that holds; failing that its newest, which says why it has none."""
        holding = (
            grant for grant in reversed(self.open.get(agent, {}).values()) if not self.lapse(grant, now)
        )
        return next(holding, self._newest.get(agent))

    def budgets(self, policy: Policy, grant: Grant) -> Iterator[Budget]:
        """Every budget that spending under a grant counts against."""
        for link in self.chain(grant):
            for unit, cap in link.budget.items():
                yield Budget(link.agent, unit, cap, self._spent.get((link.key, unit), Decimal()))
            for each in self.policies(policy, link):
                for unit, most in each.role(link.agent).budget.items():
                    spent = self._spent.get((link.agent, unit), Decimal())
                    yield Budget(link.agent, unit, Decimal(str(most)), spent)
