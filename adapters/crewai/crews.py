"""A kickoff: the user's request on its way in, and the final answer on its way out."""

import threading
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar
from uuid import uuid4

from crewai import Agent, Crew, CrewOutput, Process, Task
from crewai.state.checkpoint_config import apply_checkpoint
from crewai.tasks.llm_guardrail import LLMGuardrail
from crewai.utilities.i18n import get_i18n
from crewai.utilities.planning_handler import CrewPlanner
from crewai.utilities.task_output_storage_handler import TaskOutputStorageHandler

from govern import Actor, Governor, InputError

from ..kit.mixins import mix_in
from ..kit.modes import SYNC, Mode, completed, resolved
from ..kit.turns import Narrow, Roster, User
from .agents import govern_agent
from .bus import filter_events
from .memory import default_memory, govern_memory
from .mixins import CrewMixin, TaskMixin
from .models import governed_llm
from .steps import CURRENT, Aborted, Attempt, Kickoff, Paused

C = TypeVar("C", bound=Crew)

#: The input that names a kickoff and its run. CrewAI saves inputs with task outputs and checkpoints.
BOOKMARK = "govern_bookmark"


@dataclass
class _Setup:
    """What govern keeps about one crew."""

    roster: Roster
    #: By id, each role and task as it was written: CrewAI fills inputs into them in place.
    names: dict[object, str] = field(default_factory=dict)
    templates: dict[object, tuple[str, str]] = field(default_factory=dict)
    #: What `_texts` gave before the first kickoff.
    written: list[str] | None = None
    #: The inputs of the checkpoint that the crew was restored from, until it is kicked off.
    restored: dict[str, Any] = field(default_factory=dict)
    busy: threading.Lock = field(default_factory=threading.Lock)


# Beside the crews, since CrewAI copies and saves whatever is on one.
_setups: dict[int, _Setup] = {}


def govern_crew(gov: Governor, crew: C, *, narrow: Narrow | None = None, user: User = None) -> C:
    """Govern this crew from now on, with its agents, tasks and memory, and give it back.

    An agent's name in the policy is its role. `narrow` maps a name to the `tools`, `args`, `budget` and
    `ttl` of each grant that the agent is handed. `user` is on whose behalf its kickoffs act.
    """
    return _governed(Roster(gov, narrow or {}, user), crew)


def _governed(roster: Roster, crew: C) -> C:
    if id(crew) in _setups:
        raise InputError("this crew is governed already")
    setup = _Setup(roster, restored=dict(crew.checkpoint_inputs or {}))
    _govern_members(setup, crew)
    _setups[id(crew)] = setup
    weakref.finalize(crew, _setups.pop, id(crew))
    filter_events(GovernedCrew)
    return mix_in(GovernedCrew, crew)


def _govern_members(setup: _Setup, crew: Crew) -> None:
    if crew.process == Process.hierarchical and crew.manager_agent is None:
        words = partial(get_i18n(prompt_file=crew.prompt_file).retrieve, "hierarchical_manager_agent")
        crew.manager_agent = Agent(
            role=words("role"),
            goal=words("goal"),
            backstory=words("backstory"),
            llm=crew.manager_llm,
            verbose=crew.verbose,
        )
    for agent in filter(None, [crew.manager_agent, *crew.agents, *(task.agent for task in crew.tasks)]):
        govern_agent(setup.roster.gov, agent)
        setup.names.setdefault(agent.id, agent.role.strip())
    for task in crew.tasks:
        _govern_task(task)
        setup.templates.setdefault(task.id, (task.description, task.expected_output))
    if crew.planning:
        crew.planning_llm = governed_llm(CrewPlanner([], crew.planning_llm).planning_agent_llm)
    if crew.memory is True:
        crew.memory = default_memory(crew)
        crew.create_crew_memory()  # type: ignore[operator]
    govern_memory(setup.roster.gov, crew.memory)


def _govern_task(task: Task) -> None:
    mix_in(GovernedTask, task)
    listed = task.guardrails if isinstance(task.guardrails, list | tuple) else [task.guardrails]
    guardrails = [task.guardrail, *listed]
    for guardrail in guardrails:
        if isinstance(guardrail, LLMGuardrail):
            guardrail.llm = governed_llm(guardrail.llm)
    if any(isinstance(guardrail, str) for guardrail in guardrails):  # Built on the agent's earlier model.
        task.ensure_guardrail_is_callable()  # type: ignore[operator]
        task.ensure_guardrails_is_list_of_callables()  # type: ignore[operator]


def _texts(crew: Crew) -> list[str]:
    """What a kickoff fills in and masks, in place."""
    agents = filter(None, [crew.manager_agent, *crew.agents])
    return [
        *(text for agent in agents for text in (agent.role, agent.goal, agent.backstory)),
        *(text for task in crew.tasks for text in (task.description, task.expected_output)),
    ]


class GovernedTask(TaskMixin):
    """Mixed into a task, so that its texts hold placeholders."""

    def interpolate_inputs_and_add_conversation_history(self, inputs: dict[str, Any]) -> None:
        super().interpolate_inputs_and_add_conversation_history(inputs)
        if attempt := CURRENT.get():
            for name in "description", "expected_output":
                setattr(self, name, attempt.actor.mask(getattr(self, name)))


class GovernedCrew(CrewMixin):
    """Mixed into a crew, so that each kickoff is a run."""

    def kickoff(self, inputs: Any = None, input_files: Any = None, from_checkpoint: Any = None) -> Any:
        if restored := self._restored(from_checkpoint):
            return restored.kickoff(inputs, input_files)
        if self.stream:  # CrewAI comes back here on a thread, with `stream` off.
            return super().kickoff(inputs, input_files)
        return completed(self._run(SYNC, inputs, partial(super().kickoff, input_files=input_files)))

    async def akickoff(self, inputs: Any = None, input_files: Any = None, from_checkpoint: Any = None) -> Any:
        if restored := self._restored(from_checkpoint):
            return await restored.akickoff(inputs, input_files)
        if self.stream:
            return await super().akickoff(inputs, input_files)
        mode = Mode(_setups[id(self)].roster.gov)
        return await self._run(mode, inputs, partial(super().akickoff, input_files=input_files))

    async def kickoff_async(
        self, inputs: Any = None, input_files: Any = None, from_checkpoint: Any = None
    ) -> Any:
        if restored := self._restored(from_checkpoint):
            return await restored.kickoff_async(inputs, input_files)
        return await super().kickoff_async(inputs, input_files)

    def replay(self, task_id: str, inputs: dict[str, Any] | None = None) -> CrewOutput:
        rows = TaskOutputStorageHandler().load() or []
        saved: dict[str, Any] = next((row["inputs"] for row in rows if row["task_id"] == str(task_id)), {})
        if BOOKMARK not in saved:
            raise InputError("no governed kickoff has saved this task")
        inputs = saved if inputs is None else inputs | {BOOKMARK: saved[BOOKMARK]}
        return completed(self._run(SYNC, inputs, partial(super().replay, task_id)))

    def copy(self) -> Crew:  # type: ignore[override]
        setup = _setups[id(self)]
        if setup.busy.locked() or setup.written not in (None, _texts(self)):
            raise InputError("a copy would keep the last kickoff's inputs: copy a crew that has not run")
        return _governed(setup.roster, super().copy())

    @classmethod
    def from_checkpoint(cls, config: Any) -> Crew:
        """An ungoverned crew, as CrewAI saved it. It would look in vain for one of this class."""
        base: Any = cls.__bases__[-1]
        return base.from_checkpoint(config)

    def _restored(self, checkpoint: Any) -> Crew | None:
        setup, restored = _setups[id(self)], apply_checkpoint(self, checkpoint)
        return None if restored is None else _governed(setup.roster, restored)

    async def _run(self, mode: Mode, inputs: Mapping[str, Any] | None, start: Any) -> Any:
        """One kickoff, from the request to the answer. The application gets govern's own exceptions back."""
        with self._alone(inputs) as given:
            attempt, kept = await mode.take(self._enter, given)
            try:
                with attempt.acting():
                    output = await resolved(start(kept))
                    return await attempt.take_in(mode, _answered, attempt.actor, output)
            except Exception as error:
                if held := attempt.kickoff.held:
                    paused = Paused(held.decision, held.run)
                    paused.inputs = kept
                    raise paused from None
                await mode.take(attempt.actor.close)  # Inside another agent, the crew holds a grant.
                if isinstance(error, Aborted):
                    raise error.error from None
                raise

    @contextmanager
    def _alone(self, inputs: Mapping[str, Any] | None) -> Iterator[dict[str, Any]]:
        """Gives the request. The `before_kickoff` callbacks make part of it, so they run ahead of CrewAI."""
        setup = _setups[id(self)]
        if not setup.busy.acquire(blocking=False):
            raise InputError("a crew takes one kickoff at a time: give each a copy of one that has not run")
        callbacks = self.before_kickoff_callbacks
        try:
            given, setup.restored = setup.restored | dict(inputs or {}), {}
            if BOOKMARK not in given:
                for callback in callbacks:
                    given = dict(callback(given) or {})
            setup.written = setup.written or _texts(self)
            self.before_kickoff_callbacks = []
            yield given
        finally:
            self.before_kickoff_callbacks = callbacks
            setup.busy.release()

    def _enter(self, given: dict[str, Any]) -> tuple[Attempt, dict[str, Any]]:
        """The leading agent takes the request. CrewAI gets the inputs masked."""
        setup = _setups[id(self)]
        _govern_members(setup, self)  # Members may have been added since.
        leader = self.manager_agent if self.process == Process.hierarchical else self.tasks[0].agent
        if leader is None:
            raise InputError("the crew's first task needs an agent")
        name, bookmark = setup.names[leader.id], str(given.pop(BOOKMARK, ""))
        own, _, run = (bookmark or uuid4().hex).partition(":")
        tasks = [text for task in self.tasks for text in setup.templates[task.id]]
        request = "" if bookmark else {"inputs": given, "tasks": tasks}
        actor = setup.roster.enter(name, request, run=f"crew-{own}", user=setup.roster.user)
        if bookmark and actor.run != run:
            raise InputError("this kickoff began in another run: resume it inside `with gov.run(id=…)`")
        places: dict[object, int] = {task.id: place for place, task in enumerate(self.tasks)}
        attempt = Attempt(Kickoff(setup.roster, setup.names, places), actor, own)
        return attempt, actor.mask(given) | {BOOKMARK: f"{own}:{actor.run}"}


def _answered(actor: Actor, output: Any) -> Any:
    """A copy: CrewAI keeps the original."""
    if not isinstance(output, CrewOutput):  # What an `after_kickoff` callback made of it.
        return None if output is None else actor.answer(output)
    if output.pydantic is None and output.json_dict is None:
        return output.model_copy(update={"raw": actor.answer(output.raw)})
    told = actor.answer({"raw": output.raw, "pydantic": output.pydantic, "json_dict": output.json_dict})
    return output.model_copy(update=told)
