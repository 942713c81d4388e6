"""How a guard takes hold of a tool, and judges and runs its calls.

A guard goes onto the very object that the runner holds, because a `RunState` finds agents and tools by
identity. It keeps no state of a run, and does nothing outside a governed one.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

from agents.tool_context import ToolContext

from govern import Denied, NeedsApproval

from ..kit.modes import Mode, resolved
from ..kit.tools import run_tool
from ..kit.turns import holding
from .turn import RunnerTurn, current, entrance

#: The arguments of each event in one call of the SDK's, by its id.
EventArgs = dict[str, dict[str, Any]]


class Hook:
    """What a guard puts in place of one of its target's attributes."""

    def __init__(self, guard: "Guard", original: Any, governed: Any) -> None:
        self.guard, self.original, self.governed = guard, original, governed

    async def __call__(self, *args: Any) -> Any:
        if turn := current.get():
            return await self.governed(turn, *args)
        return await outcome(self.original, *args)


class Invoker(Hook):
    """The hook for a function tool's `on_invoke_tool`."""

    async def __call__(self, context: ToolContext[Any], arguments: str) -> Any:
        # The SDK reads this annotation to choose the context that it passes.
        return await super().__call__(context, arguments)


class Guard:
    """Puts hooks in place of an object's attributes, and keeps the originals."""

    def __init__(self, target: Any) -> None:
        self.target = target
        self.originals: dict[str, Any] = {}

    def covers(self, target: Any) -> bool:
        """False for a copy of the target, and once the application has replaced a hook."""
        hooks = (getattr(target, name) for name in self.originals)
        return target is self.target and all(getattr(hook, "guard", None) is self for hook in hooks)

    def hook(self, name: str, governed: Any, kind: type[Hook] = Hook) -> None:
        original = getattr(self.target, name)
        self.originals[name] = original = original.original if isinstance(original, Hook) else original
        setattr(self.target, name, kind(self, original, governed))


class ToolGuard(Guard, ABC):
    """Judges and runs the calls of one tool. Each kind of tool has a subclass."""

    #: The attribute through which the SDK runs this kind of tool, and the hook that takes its place.
    runs: ClassVar[tuple[str, type[Hook]]] = "executor", Hook

    def __init__(self, target: Any) -> None:
        super().__init__(target)
        self.hook(self.runs[0], self.invoke, self.runs[1])
        if hasattr(target, "needs_approval"):
            self.hook("needs_approval", self.needs_approval)
        if getattr(target, "on_approval", None):
            self.hook("on_approval", self.on_approval)

    @property
    def name(self) -> str:
        return str(self.target.name)

    @abstractmethod
    def calls(self, turn: RunnerTurn, call: str, request: Any) -> EventArgs:
        """`request` is what the SDK gives this kind of tool's `needs_approval`."""

    @abstractmethod
    async def invoke(self, turn: RunnerTurn, /, *args: Any, **kwargs: Any) -> Any:
        """Run the tool, given what the SDK gives the attribute that `runs` it."""

    def judge(self, turn: RunnerTurn, id: str, args: dict[str, Any]) -> Any:
        return turn.actor.call(self.name, args, id=id)

    async def needs_approval(self, turn: RunnerTurn, context: Any, request: Any, call: str) -> bool:
        own = await self.asks_anyway(context, request, call)
        is_held = is_denied = False
        for id, args in self.calls(turn, call, request).items():
            try:
                use = turn.judged.get(id) or await turn.gov.offload(self.judge, turn, id, args)
            except NeedsApproval:
                is_held = True
                continue
            except Denied as denial:
                use = denial
            is_denied = is_denied or isinstance(use, Denied)
            if is_denied or not own:  # After a wait for a person, it is judged again.
                turn.judged[id] = use
        return (own or is_held) and not is_denied

    async def asks_anyway(self, context: Any, request: Any, call: str) -> bool:
        return bool(await outcome(self.originals["needs_approval"], context, request, call))

    async def on_approval(self, turn: RunnerTurn, context: Any, item: Any) -> Any:
        answer = await outcome(self.originals["on_approval"], context, item)
        if isinstance(answer, dict) and isinstance(answer.get("approve"), bool):
            await turn.review(item.call_id, approved=answer["approve"])
        return answer

    async def run(self, turn: RunnerTurn, call: str, request: Any, tool: Callable[..., Any]) -> Any:
        """Run the tool on the arguments of each event in a call. What it returns or raises is masked."""
        calls = self.calls(turn, call, request).items()
        uses = [await turn.gov.offload(self.admitted, turn, id, args) for id, args in calls]
        with holding(entrance, turn.roster.enter):
            return await run_tool(Mode(turn.gov), partial(outcome, tool), *uses)

    def admitted(self, turn: RunnerTurn, id: str, args: dict[str, Any]) -> Any:
        if isinstance(verdict := turn.judged.pop(id, None), Denied):
            raise verdict
        return verdict or self.judge(turn, id, args)


async def outcome(setting: Callable[..., Any] | bool, *args: Any) -> Any:
    return await resolved(setting(*args) if callable(setting) else setting)
