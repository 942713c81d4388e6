"""One hook as the events of its conversation's run, and their decisions as its answer."""

import shlex
from functools import cached_property

from govern import Decision, InputError
from govern._util.values import Json
from govern.conversation.approvals import Approvals
from govern.conversation.driver import Driver
from govern.conversation.tools import ToolCall
from govern.engine.queries.content import Show
from govern.engine.queries.runs import NeedsVerified
from govern.events import USER, new_id
from govern.hooks import answers, outputs
from govern.hooks.answers import SKILL_COMMAND, Answer
from govern.hooks.disk import Disk
from govern.hooks.notes import Notebook, Question, digest
from govern.hooks.options import CLAUDE_CODE, Options
from govern.hooks.team import Sender, Senders
from govern.policy.exempting import exempting_lines
from govern.policy.shell.footprint import OVERWRITES
from govern.store import location
from govern.wire.coding import SUBAGENT, placed, prompt_items, task_of
from govern.wire.items import UNKNOWN_MODEL, Text, agent_name
from govern.wire.refusals import refusal_text
from govern.wire.shapes import as_text, first, listed, name, placeholders

EVENTS = (
    "SessionStart",
    "UserPromptSubmit",
    "PreToolUse",
    "PostToolUse",
    "SubagentStart",
    "SubagentStop",
    "Stop",
)
CLAUDE_CODE_EVENTS = (*EVENTS, "PostToolUseFailure", "PostToolBatch", SKILL_COMMAND)
#: The sources of a prompt that a person wrote. Others are timers, peers and the host's own notices.
_TYPED = (None, "user", "sdk")
_EDIT_AROUND = (
    "An edit cannot find a placeholder, since the file has the real value in its place. "
    "Leave that value as it is, and change only the text around it, with no placeholder in old_string."
)


def required(hook: dict[str, Json], field: str) -> str:
    if (value := name(hook.get(field))) is None:
        raise InputError(f"the hook's input needs '{field}' as text")
    return value


class Conversation:
    """Answers one hook."""

    def __init__(
        self, run: Driver, notebook: Notebook, options: Options, hook: dict[str, Json], disk: Disk
    ) -> None:
        self._run, self._notebook, self._options, self._hook = run, notebook, options, hook
        self._event, self._subagent = required(hook, "hook_event_name"), name(hook.get("agent_id"))
        self._cwd, self._disk = name(hook.get("cwd")), disk
        self._start = run.greet(options.agent, {"text": ""}, cwd=self._cwd, root=disk.root)
        if self._start:
            with notebook.editing() as notes:
                notes.folder = digest(self._cwd)
        terms = run.terms()  # The role is the one that it began with, as the policy is.
        self._senders = Senders(run, notebook, {"agent": terms.agent, "grant": terms.start})
        self._notes = notebook.read()

    def answer(self) -> Answer:
        match self._event:
            case "SessionStart" if self._hook.get("source") == "compact":
                return self._compacted()
            case "SessionStart" if self._start is None:
                return {}  # It is resumed, with the rules in its context.
            case "SessionStart" | "SubagentStart":
                return self._briefing()
            case "UserPromptSubmit":
                return self._prompt()
            case "PreToolUse" | "PreSkillShellCommand":
                return self._call()
            case "PostToolUse" | "PostToolUseFailure":
                return self._result()
            case "PostToolBatch":
                return self._halt() or self._missed_edit()
        return self._final_answer()

    @cached_property
    def _sender(self) -> Sender:
        return self._senders.sender(
            self._subagent, agent_name(name(self._hook.get("agent_type")) or SUBAGENT)
        )

    def _briefing(self) -> Answer:
        rules = dict.fromkeys(self._run.briefing(self._sender["agent"]) if self._run.is_enforced() else ())
        lines = ["Rules that bind you:", *(f"- {rule}" for rule in rules)] if rules else []
        return answers.context(self._event, "\n".join(lines))

    def _compacted(self) -> Answer:
        """The host shows no hook the summary in time, so every rule counts as lost."""
        decision = self._run.admit({"type": "compact", **self._sender})
        if not decision.admitted:
            return self._refuse(decision)
        return answers.context(self._event, decision.content.strip())

    def _prompt(self) -> Answer:
        if not isinstance(prompt := self._hook.get("prompt"), str):
            raise InputError("the hook's input needs 'prompt' as text")
        sender = self._sender
        if self._subagent:
            decisions = [self._senders.prompt(self._subagent, prompt)]
        else:
            said = {"type": "message", "agent": USER, "to": sender["agent"]}
            shown = {
                "type": "model_request",
                **sender,
                "model": name(self._hook.get("model")) or UNKNOWN_MODEL,
            }
            decisions = [
                self._run.admit((said if item.role == "user" else shown) | {"text": item.text})
                for item in prompt_items(prompt, typed=self._hook.get("source") in _TYPED)
                if isinstance(item, Text)
            ]
        for decision in filter(None, decisions):
            if not decision.admitted:
                return self._refuse(decision)
            if _is_masked(decision):
                return self._refusal(f"A hook cannot mask a prompt. {_unmaskable(decision, prompt)}")
        return {}

    def _call(self) -> Answer:
        call = name(self._hook.get("tool_use_id")) or new_id()
        is_moved = self._options.host == CLAUDE_CODE and digest(self._cwd) != self._notes.folder
        folder = self._cwd if is_moved else None
        (tool, args), use = self._call_of(folder, self._disk.overwrites), ToolCall(self._run, call)
        task, judged = task_of(tool, args), args
        if task and task.argument in args:
            # Its reader is the subagent, so the tool needs none of its values.
            judged = args | {task.argument: self._run.ask(Show(None, task.text))}
        decisions = [called := use.judge(self._sender, tool, judged)]
        if task and (called.admitted or called.verdict == "escalate"):
            decisions.append(self._senders.delegate(call, self._subagent, task))
        if refused := [each for each in decisions if not each.admitted]:
            # A held call has no content, so a yes at the host's prompt would run it with its placeholders.
            is_final = not (task or placeholders(args))
            if called.verdict == "escalate" and is_final and self._may_ask(called):
                with self._notebook.editing() as notes:
                    notes.asked[call] = Question(
                        args=digest(args), folder=folder, overwrites=self._disk.overwrites
                    )
                return answers.question(refusal_text(called)) | self._exemption(called, tool, args)
            answer = self._refuse(*refused) | self._exemption(called, tool, args)
        else:
            new = called.content
            if task and task.argument in new:
                new = new | {task.argument: decisions[1].content}
            if new == args:
                return {}
            if self._is_flexible:
                if self._disk.overwrites:
                    new.pop(OVERWRITES, None)
                return answers.new_input(placed(tool, new, None))
            answer = self._refusal(
                "Here, values and their placeholders cannot be exchanged in a call; leave them out."
            )
        if task:
            self._senders.end_task(call)
        if called.admitted:
            use.report("The call was not run.", failed=True)
        return answer

    @property
    def _is_flexible(self) -> bool:
        """Whether the host can change this call, or ask its user about it."""
        return self._options.host == CLAUDE_CODE and self._event != SKILL_COMMAND

    def _may_ask(self, held: Decision) -> bool:
        """Nobody has verified who answers the host's prompt, and a sidecar takes no yes from it."""
        return self._is_flexible and not (self._options.sidecar or self._run.ask(NeedsVerified(held.id)))

    def _exemption(self, decision: Decision, tool: str, args: Json) -> Answer:
        """Show the person, and not the model, the lines that would let a held call pass."""
        held_by = decision.constraints if decision.verdict == "escalate" else []
        lines = exempting_lines(held_by, tool, args, self._cwd, self._disk.root)
        whose = "the sidecar's" if self._options.sidecar else "your"
        heading = f"To allow this from now on, add under `exempt:` in {whose} policy:"
        return answers.notice("\n".join([heading, *lines])) if lines else {}

    def _call_of(self, folder: str | None, overwrites: list[str]) -> tuple[str, dict[str, Json]]:
        tool, args = required(self._hook, "tool_name"), self._hook.get("tool_input")
        if isinstance(args, str) and self._options.host != CLAUDE_CODE:  # One of Codex's free-form tools.
            args = {"input": args}
        if not isinstance(args, dict):
            raise InputError("the hook's input needs 'tool_input' as an object")
        return tool, placed(tool, args, folder) | ({OVERWRITES: overwrites} if overwrites else {})

    def _result(self) -> Answer:
        call, tool = required(self._hook, "tool_use_id"), required(self._hook, "tool_name")
        failed, output = self._event == "PostToolUseFailure", self._hook.get("tool_response")
        approved = self._approved(call) if call in self._notes.asked else None
        call = approved.id if approved else call
        if task_of(tool, {}) and (failed or first(output, "status") == "completed"):
            self._senders.end_task(call)
        shown = self._hook.get("error") or "failed" if failed else outputs.shown(output)
        decision = ToolCall(self._run, call).report(shown, failed=failed, id=f"{call}:result")
        if failed:
            if _is_masked(decision) or not decision.admitted:
                with self._notebook.editing() as notes:
                    notes.halts[self._subagent or ""] = (
                        f"holds {_labels(decision)} data."
                        if decision.admitted
                        else f"is refused. {decision.reason}"
                    )
            return {}
        if not decision.admitted:
            cause = approved if approved and not approved.admitted else decision
            return self._refusal(f"The call ran, but its output is refused. {cause.reason}")
        if decision.content == shown:
            return {}
        typed = self._options.host == CLAUDE_CODE and not tool.startswith("mcp__")
        return answers.new_output(self._options.host, outputs.replaced(output, decision.content, typed=typed))

    def _halt(self) -> Answer:
        """Claude Code lets no hook change a failed call's output, and only this one stop it on its way."""
        if (agent := self._subagent or "") not in self._notes.halts:
            return {}
        with self._notebook.editing() as notes:
            cause = notes.halts.pop(agent, self._notes.halts[agent])
        advice = "A hook cannot mask it, and your next prompt would send it to the model; /rewind drops it."
        return self._refusal(f"The output of a failed call {cause} {advice}")

    def _missed_edit(self) -> Answer:
        """Claude Code looks for an edit's old text before any hook runs, and gives no advice."""
        is_missed = any(
            placeholders(first(first(call, "tool_input"), "old_string"))
            and "not found" in as_text(first(call, "tool_response"))
            for call in listed(self._hook.get("tool_calls"))
        )
        return answers.context(self._event, _EDIT_AROUND if is_missed else "")

    def _approved(self, call: str) -> Decision:
        """The call ran, so the user said yes. Only now does it count, and can it give evidence."""
        question = self._notes.asked[call]
        tool, args = self._call_of(question.folder, question.overwrites)
        is_edited = digest(args) != question.args  # Then the yes is for another call.
        use = ToolCall(self._run, f"{call}:edited" if is_edited else call)
        decision = use.judge(self._sender, tool, args) if is_edited else None
        if decision is None or decision.verdict == "escalate":
            Approvals(self._run.engine).answer(
                self._run.run, use.id, self._options.host, True, verified=False
            )
            decision = use.judge(self._sender, tool, args)
        with self._notebook.editing() as notes:
            notes.asked.pop(call, None)
        return decision

    def _final_answer(self) -> Answer:
        text = as_text(self._hook.get("last_assistant_message"))
        if self._event == "SubagentStop":
            if not (
                required(self._hook, "agent_id") in self._notes.subagents or self._hook.get("agent_type")
            ):
                return {}  # The host's own work, such as writing a summary.
            decision = self._senders.give_back(self._sender, text)
            if not decision.admitted and self._hook.get("stop_hook_active"):
                self._senders.give_back(self._sender)
        elif text.strip():
            decision = self._run.admit({"type": "message", **self._sender, "to": USER, "text": text})
        else:
            return {}
        if not decision.admitted:
            return self._refuse(decision)
        if not _is_masked(decision):
            return {}
        if self._subagent:
            return self._refusal(f"A hook cannot mask an answer. {_unmaskable(decision, text)}")
        return answers.notice(f"This answer holds {_labels(decision)} data that {USER} may not read.")

    def _refuse(self, *refused: Decision) -> Answer:
        if denial := next((each for each in refused if each.verdict == "deny"), None):
            return self._refusal(refusal_text(denial))
        if self._options.sidecar:
            held = f"{' and '.join(each.id for each in refused)} of run {self._run.run}"
            console = f"{self._options.sidecar.rstrip('/')}/console"
            advice = f"Ask the user to have {held} approved at {console}, then try again unchanged."
        else:
            approve = ["govern", "approve", "--store", location.shown(self._options.store), "--"]
            commands = " && ".join(shlex.join([*approve, self._run.run, each.id]) for each in refused)
            advice = (
                f"Ask the user to run this in a terminal of their own, then try again unchanged: {commands}"
            )
        return self._refusal(f"{refusal_text(refused[0])} {advice}")

    def _refusal(self, reason: str) -> Answer:
        return answers.refusal(self._options.host, self._hook, reason)


def _is_masked(decision: Decision) -> bool:
    return decision.enforced and decision.verdict == "rewrite" and "flow" in decision.drift


def _labels(decision: Decision) -> str:
    return " and ".join(decision.constraints)


def _unmaskable(decision: Decision, text: str) -> str:
    new = [each for each in dict.fromkeys(placeholders(decision.content)) if each not in text]
    return f"Send it again without its {_labels(decision)} data, or with these in its place: {', '.join(new)}"
