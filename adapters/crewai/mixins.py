"""Override methods of an object that exists already, whichever subclass it has."""

from functools import cache
from typing import TYPE_CHECKING, TypeVar

# A mixin inherits from nothing, but is checked against the class that it is mixed into.
if TYPE_CHECKING:
    import crewai

    AgentMixin = crewai.Agent
    CrewMixin = crewai.Crew
    LLMMixin = crewai.BaseLLM
    TaskMixin = crewai.Task
else:
    AgentMixin = CrewMixin = LLMMixin = TaskMixin = object

T = TypeVar("T")


def mix_in(mixin: type, target: T) -> T:
    if not isinstance(target, mixin):
        base: type = type(target)
        object.__setattr__(target, "__class__", _subclass(mixin, base))
    return target


@cache
def _subclass(mixin: type, base: type) -> type:
    # Under the base's name, which CrewAI puts in events and checkpoints.
    return type(base.__name__, (mixin, base), {"__module__": base.__module__})
