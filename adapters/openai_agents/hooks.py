"""The runner's lifecycle hooks."""

from typing import Any

from agents import Agent, RunHooks, Tool

from .tools import guard, guard_servers
from .turn import RunnerTurn


class Hooks(RunHooks[Any]):
    """Keeps a turn in step with the runner, and then calls the application's hooks."""

    def __init__(self, turn: RunnerTurn, own: RunHooks[Any] | None) -> None:
        self._turn, self._own = turn, own or RunHooks()
        for name in "on_agent_end", "on_llm_end", "on_tool_end":
            setattr(self, name, getattr(self._own, name))

    async def on_agent_start(self, context: Any, agent: Agent[Any]) -> None:
        await self._turn.follow(agent)
        await self._own.on_agent_start(context, agent)

    async def on_handoff(self, context: Any, from_agent: Agent[Any], to_agent: Agent[Any]) -> None:
        await self._turn.follow(to_agent)
        await self._own.on_handoff(context, from_agent, to_agent)

    async def on_llm_start(
        self, context: Any, agent: Agent[Any], system_prompt: str | None, input_items: list[Any]
    ) -> None:
        await self._turn.pass_answers_on(context)
        await self._turn.follow(agent)
        await self._own.on_llm_start(context, agent, system_prompt, input_items)

    async def on_tool_start(self, context: Any, agent: Agent[Any], tool: Tool) -> None:
        guard(tool)  # On a resume it may be a new object, which no model has been offered.
        guard_servers(agent)
        await self._turn.pass_answers_on(context)
        await self._turn.follow(agent)
        await self._own.on_tool_start(context, agent, tool)
