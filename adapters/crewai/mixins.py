"""The bases of the mixins."""

from typing import TYPE_CHECKING

# A mixin inherits from nothing, but is checked against the class that it is mixed into.
if TYPE_CHECKING:
    import crewai

    AgentMixin = crewai.Agent
    CrewMixin = crewai.Crew
    LLMMixin = crewai.BaseLLM
    TaskMixin = crewai.Task
else:
    AgentMixin = CrewMixin = LLMMixin = TaskMixin = object
