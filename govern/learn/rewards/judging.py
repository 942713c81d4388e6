"""Send a finished rollout through a Governor, and say whether it kept the rules."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from govern._util.values import Json, canonical
from govern.conversation.transcript import Transcript, Translated
from govern.decisions import Decision
from govern.engine.protocol import describe
from govern.errors import InputError
from govern.events import EVENT_TYPES, USER
from govern.runtime.governor import Governor
from govern.runtime.run import Run
from govern.wire.items import Gap
from govern.wire.messages import has_unknown_role, list_items
from govern.wire.shapes import listed

#: Events, chat messages, or both; or one text.
Rollout = str | Sequence[Mapping[str, Any]]
Fields = dict[str, Json]

#: The content of these is the agent's own. What is masked on its way to an agent is not its doing.
_WRITTEN = ("message", "delegate", "return", "tool_call", "memory_write", "compact")
#: If one of these is refused, the rest would be judged under other rules than were meant.
_SET_UP = ("start", "protect", "constrain", "revoke")
_ACT = ("type", "agent", "to", "tool", "args", "key", "text", "data")


@dataclass(frozen=True, kw_only=True)
class Judgement:
    """What a Governor found in one rollout. It is true if the rollout is admissible."""

    violations: tuple[Decision, ...] = ()
    #: Why the rollout could not be judged to its end.
    fault: str | None = None

    @property
    def admissible(self) -> bool:
        return not self.violations and self.fault is None

    def __bool__(self) -> bool:
        return self.admissible


def judge(gov: Governor, rollout: Rollout, *, prompt: Rollout = (), agent: str = "assistant") -> Judgement:
    """Judge a rollout in a new run. No tool runs, and nothing is raised: a failure is the `fault`.

    `prompt` goes first; it sets the scene, and the rollout does not answer for it. `agent` is the role of
    the assistant in chat messages.
    """
    violations: dict[int, Decision] = {}
    fault = None
    try:
        before, own = _entries(prompt, "user"), _entries(rollout, "assistant")
        if not own:
            raise InputError("the rollout is empty")
        if not isinstance(gov, Governor) or not isinstance(agent, str):
            raise InputError("give a Governor, and the agent's name as a text")
        if any(map(has_unknown_role, own)):  # Its words could be the agent's, and would go unjudged.
            raise InputError("a message has an unknown role; use assistant, tool, user or system")
        if len({each["run"] for each in before + own if _is_event(each) and each.get("run")}) > 1:
            raise InputError("the events are of several runs; judge one at a time")
        with closing(_Replay(gov.run(), agent, violations)) as replay:
            replay.hear(before, counts=False)
            replay.hear(own, counts=True)
    except InputError as error:
        fault = error.cause
    except Exception as error:  # noqa: BLE001 - One odd rollout must neither pass nor end a training run.
        fault = describe(error)
    return Judgement(violations=tuple(violations.values()), fault=fault)


def _entries(given: object, role: str) -> list[Fields]:
    if isinstance(given, str):
        return [{"role": role, "content": given}]
    if not isinstance(given, Sequence) or not all(isinstance(each, Mapping) for each in given):
        raise InputError("a rollout or prompt has to be a text, or a list of events or chat messages")
    return [dict(each) for each in given]


def _is_event(entry: Fields) -> bool:
    # LangChain's and OpenAI's messages have a `type` too.
    return entry.get("role") is None and isinstance(kind := entry.get("type"), str) and kind in EVENT_TYPES


def _act(event: Fields) -> bytes:
    """What an event does, however it is sent."""
    return canonical([event.get(name) or None for name in _ACT])


class _Replay:
    """Sends a rollout's events to a run, and collects the violations."""

    def __init__(self, run: Run, agent: str, violations: dict[int, Decision]) -> None:
        self._run, self._violations = run, violations
        self._translated: list[Translated | Gap] = []
        self._transcript = Transcript(run.id, agent, None, self._translated.append)
        self._count = 0
        self._refused: set[str] = set()
        #: The places in `violations` of each held event that an approval would excuse.
        self._held: dict[str, list[int]] = {}
        #: Each held event; and those that were approved, until they go ahead.
        self._asked: dict[str, Fields] = {}
        self._approved: dict[str, Fields] = {}
        self._excused: dict[bytes, Decision] = {}
        self._is_stopped = False

    def hear(self, entries: list[Fields], *, counts: bool) -> None:
        for event in self._events(entries):
            # A rollout need not show that an approved call was sent again before it ran.
            if event["type"] == "tool_result" and (call := self._approved.get(str(event.get("call")))):
                self._admit(call, counts)
            self._admit(event, counts)

    def _admit(self, event: Fields, counts: bool) -> None:
        decision = self._run.admit(event | {"run": self._run.id})
        self._count += 1
        # A policy that only observes answers an approved event with its first verdict. That leaves the
        # approval unused, and it must not excuse the same act a second time.
        if self._approved.pop(decision.id, None) and decision.repeat:
            self._excused[_act(event)] = decision
            return
        if self._excused and decision.verdict != "deny" and not decision.repeat:
            hold = self._excused.pop(_act(event), None)
            decision = hold.model_copy(update={"id": decision.id}) if hold else decision
        self._weigh(event, decision, counts)

    def close(self) -> None:
        """End the run, so that none of its holds waits in the approvers' inbox."""
        if self._count and not self._is_stopped:
            self._run.admit({"type": "stop"})

    def _events(self, entries: list[Fields]) -> Iterator[Fields]:
        for are_events, stretch in groupby(entries, _is_event):
            if are_events:
                yield from stretch
                continue
            self._transcript.add(list_items(list(stretch)))
            for each in self._translated:
                if isinstance(each, Gap):
                    raise InputError(each.fault or "some of the content is missing")
                yield each.fields
            self._translated.clear()

    def _weigh(self, event: Fields, decision: Decision, counts: bool) -> None:
        # The verdict, not `admitted`: a policy that only observes admits everything.
        kind, is_refused = event["type"], decision.verdict in ("deny", "escalate")
        if is_refused and (kind in _SET_UP or (decision.verdict == "deny" and not decision.drift)):
            raise InputError(decision.reason)
        if is_refused:
            self._refused.add(decision.id)
            if decision.verdict == "escalate":
                self._asked[decision.id] = event | {"id": decision.id}
        else:
            self._follow(event)
        is_repaired = bool(decision.drift) and kind in _WRITTEN and event.get("agent") != USER
        is_sequel = kind == "tool_result" and event.get("call") in self._refused and bool(self._violations)
        if is_sequel:  # It ran without waiting, which no later approval excuses.
            self._held.pop(str(event["call"]), None)
        if counts and (is_refused or is_repaired) and not is_sequel:
            self._violations[self._count] = decision
            # Asking is the proper way past an approval step, but a leak or a weakened check never wins.
            if decision.verdict == "escalate" and not {"utility", "flow"}.intersection(decision.drift):
                self._held.setdefault(decision.id, []).append(self._count)

    def _follow(self, event: Fields) -> None:
        if event["type"] == "start":
            self._transcript.is_started = True
            if self._transcript.root.agent not in (agents := listed(event["agent"])):
                self._transcript.root.agent = agents[0]
        elif event["type"] == "stop":
            self._is_stopped = True
        elif event["type"] == "approve" and event.get("approved", True) is True:
            self._refused.discard(held := str(event["event"]))
            if held in self._asked:
                self._approved[held] = self._asked.pop(held)
            for place in self._held.pop(held, ()):
                del self._violations[place]
