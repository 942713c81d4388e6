"""A code executor whose every execution is a tool call."""

from dataclasses import replace
from typing import Any

from google.adk.agents import BaseAgent, InvocationContext, LlmAgent
from google.adk.code_executors import BaseCodeExecutor, BuiltInCodeExecutor
from google.adk.code_executors.code_execution_utils import CodeExecutionInput, CodeExecutionResult

from ..kit.modes import SYNC, completed
from ..kit.tools import FOR_MODEL, error_text, run_tool
from .turns import calling, find_turn


def guard(agent: BaseAgent) -> None:
    """No callback runs around an execution. The built-in executor is the provider's, and only offered."""
    if not isinstance(agent, LlmAgent) or (inner := agent.code_executor) is None:
        return
    if not isinstance(inner, BuiltInCodeExecutor | GovernedExecutor):
        settings = {name: getattr(inner, name) for name in BaseCodeExecutor.model_fields}
        agent.code_executor = GovernedExecutor(inner=inner, **settings)


class GovernedExecutor(BaseCodeExecutor):
    """Stands before a code executor, and judges each execution as a tool call."""

    inner: BaseCodeExecutor

    def execute_code(
        self, invocation_context: InvocationContext, code_execution_input: CodeExecutionInput
    ) -> CodeExecutionResult:
        context, given = invocation_context, code_execution_input
        turn = find_turn(context.session)
        running = turn.agent_run(context.agent.name, context.branch) if turn and context.agent else None
        if running is None or running is calling.get():  # A tool that borrows it has been judged itself.
            return self.inner.execute_code(context, given)
        result = CodeExecutionResult()

        async def execute(args: dict[str, Any]) -> dict[str, str]:
            nonlocal result
            result = self.inner.execute_code(context, replace(given, code=args["code"]))
            return {"stdout": result.stdout, "stderr": result.stderr}

        try:
            use = running.actor.call("code_execution", {"code": given.code})
            kept = completed(run_tool(SYNC, execute, use))
        except FOR_MODEL as error:
            return CodeExecutionResult(stderr=error_text(error))
        return replace(result, **kept)
