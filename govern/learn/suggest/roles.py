"""Who starts runs, who delegates to whom, and which tools each agent used."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from govern._util.values import Json
from govern._util.wording import counted
from govern.events import USER, AgentEvent, Delegate, Message, Start
from govern.learn.suggest.document import DraftEntry
from govern.learn.suggest.runs import GoodRun
from govern.learn.suggest.tools import SeenTool
from govern.policy.cedar import literal


@dataclass
class _SeenRole:
    """What one agent did in the good runs."""

    runs: int = 0
    starts: int = 0
    tools: Counter[str] = field(default_factory=Counter)
    #: What its delegates used, at any depth.
    passed_on: set[str] = field(default_factory=set)
    delegates: set[str] = field(default_factory=set)


def only_tools(names: Iterable[str]) -> dict[str, Json]:
    """The requirement that escalates a call of any other tool."""
    listed = ",\n".join(f"  {literal(name)}" for name in sorted(names))
    requirement = {"cedar": f"[\n{listed}\n].contains(context.target)"} if listed else {"never": True}
    return {**requirement, "otherwise": "escalate"}


class Roles:
    """The roles that the good runs show."""

    def __init__(self, runs: list[GoodRun], tools: list[SeenTool], is_public: Callable[[str], bool]) -> None:
        roles = defaultdict[str, _SeenRole](_SeenRole)
        for run in runs:
            acted = {event.agent for event in run.events if isinstance(event, AgentEvent)}
            present = acted | {event.to for event in run.events if isinstance(event, Message)}
            for event in run.events:
                if isinstance(event, Start):
                    present.update(event.agent)
                    for agent in event.agent:
                        roles[agent].starts += 1
                elif isinstance(event, Delegate) and event.to in acted:  # Or it may have been refused.
                    roles[event.agent].delegates.add(event.to)
            for agent in present - {USER}:
                roles[agent].runs += 1
        for tool in tools:
            for use in tool.uses if tool.only_looks else tool.successes:
                roles[use.event.agent].tools[tool.name] += 1
        self.roles = {name: role for name, role in sorted(roles.items()) if is_public(name)}
        self.unnamed = len(roles) - len(self.roles)
        for role in self.roles.values():
            role.delegates.intersection_update(self.roles)
        for role in self.roles.values():
            below, queue = set(role.delegates), list(role.delegates)
            for name in queue:
                role.passed_on.update(self.roles[name].tools)
                queue += self.roles[name].delegates - below
                below |= self.roles[name].delegates

    @property
    def is_one_agent(self) -> bool:
        return len(self.roles) == 1

    def gaps(self) -> Iterator[str]:
        if self.unnamed:
            yield f"{counted(self.unnamed, 'agent')} with a name that a policy cannot or must not hold."
        delegates = {name for role in self.roles.values() for name in role.delegates}
        for name, role in self.roles.items():
            if role.tools and not role.starts and name not in delegates:
                yield (
                    f"Authority for {name}: it called tools, but no run started with it or delegated to it. "
                    "Log the hand-over as a delegation, or list it among the agents of `start`."
                )

    def entries(self) -> Iterator[DraftEntry]:
        delegates = {name for role in self.roles.values() for name in role.delegates}
        for name, role in self.roles.items():
            settings: dict[str, Json] = {"tools": ["*"] if role.starts else sorted(role.tools)}
            if not role.starts and (grants := role.passed_on - role.tools.keys()):
                settings["grants"] = sorted(grants)
            if role.delegates:
                settings["delegates"] = sorted(role.delegates)
            if bool(role.starts) == (name in delegates):
                settings["root"] = bool(role.starts)
            support = (
                f"In {counted(role.runs, 'run')}, with {counted(role.tools.total(), 'call')} of "
                f"{counted(len(role.tools), 'tool')}."
            )
            yield DraftEntry(
                name, settings, [support + " A rule below holds its other tools." * bool(role.starts)]
            )

    def unseen_tools(self) -> Iterator[DraftEntry]:
        """A role can only deny, so the agents that start runs get a rule that asks a person instead."""
        for name, role in self.roles.items():
            if not role.starts:
                continue
            settings: dict[str, Json] = {"text": "Ask before using a tool that no good run used."}
            if self.is_one_agent:
                settings = {"text": "Ask before making a kind of change that no good run made."}
                settings["effect"] = ["write", "external"]
            else:
                settings["agent"] = name
            support = f"{counted(role.tools.total(), 'call')} used only these. Add a tool here to allow it."
            rule = "unseen-tools" if self.is_one_agent else f"unseen-tools-{name}"
            yield DraftEntry(rule, settings | only_tools(role.tools), [support])
