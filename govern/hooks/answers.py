"""What each host understands as an answer. The client imports this, so it uses only the standard library.

No answer says `allow`, which would skip the host's own permission prompts. Codex takes an answer with a field
that it does not know for a failed hook.
"""

import json
from typing import Any, NamedTuple

from govern.hooks import outputs
from govern.hooks.options import CLAUDE_CODE

Answer = dict[str, Any]

#: The event before a shell command that a skill runs as it loads. No hook follows it.
SKILL_COMMAND = "PreSkillShellCommand"
_BLOCKING = 2


class Exit(NamedTuple):
    """How the hook's process ends."""

    status: int
    out: str
    err: str


def reply(answer: Answer) -> Exit:
    return Exit(0, json.dumps(answer) + "\n", "")


def failure(host: str, data: bytes, cause: str) -> Exit:
    """For an input that could not be judged. What it guards is blocked."""
    reason = f"This could not be judged: {cause.removesuffix('.')}."
    try:
        hook = json.loads(data)
        event = hook["hook_event_name"]
        if isinstance(event, str) and event.strip() not in ("", "PreToolUse", SKILL_COMMAND):
            return reply(refusal(host, hook, reason))
    except (ValueError, LookupError, TypeError, RecursionError):
        pass
    return Exit(_BLOCKING, "", _signed(reason) + "\n")


def refusal(host: str, hook: dict[str, Any], reason: str) -> Answer:
    """The strongest no that the host takes at this event."""
    block = {"decision": "block", "reason": _signed(reason)}
    match event := hook["hook_event_name"]:
        case "PreToolUse":
            return _specific(event, permissionDecision="deny", permissionDecisionReason=_signed(reason))
        case "PreSkillShellCommand":  # The reason becomes text of the skill, where `@name` attaches a file.
            reason = _signed(reason.replace("@", "\\@"))
            return _specific(event, permissionDecision="deny", permissionDecisionReason=reason)
        case "PostToolUse" if host == CLAUDE_CODE:  # Here a block only adds its reason to the output.
            return block | _specific(event, updatedToolOutput=outputs.emptied(hook.get("tool_response")))
        case "PostToolUse":
            return block
        case "PostToolBatch":
            return {"continue": False, "stopReason": _signed(reason)}
        case "UserPromptSubmit":
            return block | (_specific(event, suppressOriginalPrompt=True) if host == CLAUDE_CODE else {})
        case "Stop" | "SubagentStop" if not hook.get("stop_hook_active"):
            return block
        case "Stop" | "SubagentStop":  # Blocking again could loop for ever.
            return notice(f"Do not rely on this answer. {reason}")
    return notice(reason)


def question(reason: str) -> Answer:
    return _specific("PreToolUse", permissionDecision="ask", permissionDecisionReason=_signed(reason))


def new_input(args: dict[str, Any]) -> Answer:
    return _specific("PreToolUse", updatedInput=args)


def new_output(host: str, output: Any) -> Answer:
    if host == CLAUDE_CODE:
        return _specific("PostToolUse", updatedToolOutput=output)
    # Codex shows the model a block's reason in place of the output.
    text = output if isinstance(output, str) else json.dumps(output, ensure_ascii=False)
    return {"decision": "block", "reason": text}


def context(event: str, text: str) -> Answer:
    """Words for the model."""
    return _specific(event, additionalContext=text) if text else {}


def notice(text: str) -> Answer:
    """Words for the user."""
    return {"systemMessage": _signed(text)}


def _specific(event: str, **fields: Any) -> Answer:
    return {"hookSpecificOutput": {"hookEventName": event, **fields}}


def _signed(text: str) -> str:
    return f"govern: {text}"
