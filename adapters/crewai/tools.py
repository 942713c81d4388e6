"""A stand-in for each tool, which judges the call before CrewAI validates it, and then the outcome."""

import asyncio
from typing import Any

from crewai.tools import BaseTool
from crewai.tools.structured_tool import CrewStructuredTool
from crewai.tools.tool_failure import ToolFailure
from crewai.utilities.string_utils import sanitize_tool_name
from pydantic import Field

from ..kit.modes import completed
from ..kit.tools import FOR_MODEL, ToolError, error_text, run_tool
from .steps import Aborted, Asking, current

_SETTINGS = ("name", "description", "args_schema", "result_as_answer", "tool_failure_policy")


class GovernedTool(BaseTool):
    """Stands in for a tool, and judges each call and its outcome."""

    tool: Any = Field(default=None, exclude=True)

    @classmethod
    def around(cls, tool: BaseTool) -> "GovernedTool":
        return cls(tool=tool, max_usage_count=tool.max_usage_count, **_settings(tool))

    def run(self, /, *_: Any, **args: Any) -> Any:
        # It returns every failure: with text tool calls, CrewAI runs a tool that raises up to six times.
        failure = ToolFailure(message="")

        async def invoke(restored: dict[str, Any]) -> Any:
            nonlocal failure
            try:
                result = self.tool.run(**restored)
            except Exception as error:
                raise ToolError(f"Error executing tool: {error}") from error
            if isinstance(result, ToolFailure):  # As an error, so that it is evidence of nothing.
                failure = result
                raise ToolError(result.message)
            return result

        try:
            attempt, name = current(), sanitize_tool_name(self.name)
            use = attempt.take(attempt.actor.call, name, args, id=attempt.id_of(name, args))
            try:  # The outcome is recorded even if a call beside it has paused the kickoff.
                result = completed(run_tool(Asking(attempt=attempt), invoke, use))
            except FOR_MODEL as error:
                return attempt.actor.mask(failure).model_copy(update={"message": error_text(error)})
            # An object's text may show more than its fields did.
            return attempt.actor.mask(self.tool.format_output_for_agent(result))
        except Aborted as stopped:
            return ToolFailure(message=stopped.reason)
        except Exception as error:  # noqa: BLE001 - Its text has not been judged.
            return ToolFailure(message=f"Denied because a check failed with {type(error).__name__}.")

    _run = run

    def to_structured_tool(self) -> CrewStructuredTool:
        return _Unvalidated(func=self.run, **_settings(self))


class _Unvalidated(CrewStructuredTool):
    """For text tool calls. A placeholder may stand for a number, so the real tool validates, later."""

    def invoke(self, input: Any, config: object = None, **_: Any) -> Any:
        return self.func(**input)

    async def ainvoke(self, input: Any, config: object = None, **_: Any) -> Any:
        return await asyncio.to_thread(self.invoke, input)


def _settings(tool: BaseTool) -> dict[str, Any]:
    return {name: getattr(tool, name) for name in _SETTINGS}
