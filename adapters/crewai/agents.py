"""An agent's work on a task: the leader's own, or else a delegation and its return."""

from typing import Any, NoReturn, Self

from crewai import Agent, Task
from crewai.agents.tools_handler import ToolsHandler
from crewai.tools import BaseTool
from crewai.tools.agent_tools.ask_question_tool import AskQuestionTool
from crewai.tools.agent_tools.delegate_work_tool import DelegateWorkTool
from crewai.tools.memory_tools import RecallMemoryTool, RememberTool
from crewai.utilities.agent_utils import parse_tools

from govern import Governor, InputError

from ..kit.mixins import mix_in
from ..kit.modes import SYNC, Mode, completed, resolved
from .memory import govern_memory
from .mixins import AgentMixin
from .models import GovernedLLM, governed_llm
from .steps import CURRENT, Attempt, async_mode, current
from .tools import GovernedTool


def govern_agent(gov: Governor, agent: object) -> None:
    if not isinstance(agent, Agent) or agent.a2a:
        raise InputError("only a crewai.Agent without a2a can be governed")
    mix_in(GovernedAgent, agent)
    govern_memory(gov, agent.memory)
    agent.llm = governed_llm(agent.llm)
    if repairer := vars(agent).get("function_calling_llm"):  # Read as an attribute, it warns.
        agent.function_calling_llm = governed_llm(repairer)
    if (planning := agent.planning_config) and planning.llm:
        agent.planning_config = planning.model_copy(update={"llm": governed_llm(planning.llm)})


class GovernedAgent(AgentMixin):
    """Mixed into an agent, so that each task that it works on is judged."""

    def execute_task(self, task: Task, context: str | None = None, tools: Any = None) -> Any:
        return completed(self._execute(SYNC, super().execute_task, task, context, tools))

    async def aexecute_task(self, task: Task, context: str | None = None, tools: Any = None) -> Any:
        return await self._execute(async_mode(), super().aexecute_task, task, context, tools)

    async def _execute(self, mode: Mode, execute: Any, task: Task, context: str | None, tools: Any) -> Any:
        above = current()
        attempt = await above.take_in(mode, self._begin, above, task, context, self._path(above, task))
        actor, is_delegated = attempt.actor, attempt.actor is not above.actor
        try:
            with attempt.acting():
                result = await resolved(execute(task, context, tools))
            return await attempt.take_in(mode, actor.answer if is_delegated else actor.mask, result)
        finally:
            if is_delegated and not attempt.kickoff.held:  # A held call is sent again under its grant.
                await mode.take(actor.close)

    def interpolate_inputs(self, inputs: dict[str, Any]) -> None:
        declared = self.llm
        super().interpolate_inputs(inputs)
        if self.llm is not declared:  # By `llm_overlay`, which knows its model by identity.
            mix_in(GovernedLLM, self.llm)
        if attempt := CURRENT.get():
            self.goal, self.backstory = attempt.actor.mask([self.goal, self.backstory])

    def create_agent_executor(self, tools: Any = None, task: Task | None = None) -> None:
        govern_agent(current().kickoff.roster.gov, self)  # The crew or a callback may have handed it a model.
        super().create_agent_executor(tools, task)
        executor: Any = self.agent_executor
        executor.original_tools = [_governed_tool(tool) for tool in executor.original_tools]
        executor.tools = parse_tools(executor.original_tools)
        # Without a cache: a cached result would be unjudged, and hold another run's placeholders.
        executor.tools_handler = ToolsHandler()

    def copy(self) -> Self:  # type: ignore[override]
        copied = super().copy()
        copied.memory = self.memory  # CrewAI's own copy of it has a dump in place of its model.
        return copied

    def kickoff(self, *_: Any, **__: Any) -> NoReturn:
        raise InputError("an agent of a governed crew works only on tasks")

    async def kickoff_async(self, *_: Any, **__: Any) -> NoReturn:
        self.kickoff()

    def _name(self, above: Attempt) -> str:
        return above.kickoff.names.get(self.id) or self.role.strip()

    def _path(self, above: Attempt, task: Task) -> str:
        if above.task is task:  # CrewAI retries by calling again from inside.
            return above.path
        place = above.kickoff.places.get(task.id)
        return above.id_of(self._name(above)) if place is None else f"{above.path}/{place}"

    def _begin(self, above: Attempt, task: Task, context: str | None, path: str) -> Attempt:
        actor, name = above.actor, self._name(above)
        if name != actor.name:
            words = "\n\n".join(filter(None, [task.description, context]))
            actor = above.kickoff.roster.delegate(actor, name, words)
        return Attempt(above.kickoff, actor, path, task)


def _governed_tool(tool: Any) -> BaseTool:
    """Delegation and memory are judged as what they are, further in."""
    gov = current().kickoff.roster.gov
    if type(tool) in (DelegateWorkTool, AskQuestionTool):
        for coworker in tool.agents:
            govern_agent(gov, coworker)
    elif type(tool) in (RecallMemoryTool, RememberTool):
        govern_memory(gov, tool.memory)
    elif not isinstance(tool, GovernedTool):
        return GovernedTool.around(tool)
    return tool  # type: ignore[no-any-return]
