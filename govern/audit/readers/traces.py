"""A whole trace as a run: which agent did what, with all that is traced twice counted once."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile

from govern._util.values import prose
from govern.audit.readers import dialects
from govern.audit.readers.authors import first_speaker
from govern.audit.readers.runs import Conversations, LoggedRun, Output, stamp
from govern.audit.readers.spans import OpenTraces, PendingTrace, Piece, Span
from govern.audit.readers.tree import Moment, SpanNode, timeline
from govern.audit.records import Record
from govern.conversation.history import is_reply
from govern.conversation.transcript import HAND_OFF, Participant, PendingCall
from govern.errors import InputError
from govern.wire import items, parts
from govern.wire.coding import Task, task_of
from govern.wire.items import Call, Gap, Item, Text
from govern.wire.shapes import as_text, decoded, first


class Traces:
    """Collects spans, and reads each whole trace into a run."""

    def __init__(self, out: Output, conversations: Conversations) -> None:
        self._out, self._conversations, self._waiting = out, conversations, OpenTraces()
        #: For each file with spans, its first line with one, until one turns out to be of an agent.
        self._idle: dict[str, int | None] = {}

    def add(self, pieces: list[Piece | InputError], size: int) -> None:
        out = self._out
        self._idle.setdefault(out.file, out.line)
        for piece in pieces:
            if isinstance(piece, InputError):
                out.fault(piece.cause)
            else:
                piece.place = out.file, out.line
                self._waiting.add(piece, size // len(pieces))
        for trace in self._waiting.overdue():
            self._tell(trace.id, self._timeline(trace))

    def end_all(self) -> Iterator[Record]:
        # Exports list the newest first, and a later trace may continue an earlier one.
        whole = [(trace.id, self._timeline(trace)) for trace in self._waiting.rest()]
        for id, moments in sorted(whole, key=lambda each: each[1][0].time if each[1] else 0):
            self._tell(id, moments)
            yield from self._out.take()
        if all(self._idle.values()):
            for file, line in self._idle.items():
                yield InputError("no span here is one of a model, a tool or an agent", file, line)

    def _timeline(self, trace: PendingTrace) -> list[Moment]:
        spans = []
        for piece in trace.pieces.values():
            with self._out.reading(*piece.place):
                span = piece.read(piece.fields | {"events": piece.events})
                span.id, span.place = piece.id, piece.place
                dialects.mend(span)
                spans.append(span)
        return timeline(spans)

    def _tell(self, id: str, moments: list[Moment]) -> None:
        if not moments:
            return
        nodes = [moment.node for moment in moments if moment.opens]
        self._idle[nodes[0].span.place[0]] = None
        with self._out.reading(*nodes[0].span.place):
            lead = next((node for node in nodes if node.is_speaker and node.span.kind == "agent"), None)
            models = [
                node.span for node in nodes if node.span.kind == "model" and node.speaker in (None, lead)
            ]
            opening = next((span.request for span in models if span.request), None) or []
            opening = opening or (lead and lead.span.request) or nodes[0].span.request or []
            run = self._conversations.find(("id", id)) or self._conversations.continued_by(opening)
            agent = first_speaker(opening) or (
                lead.span.agent if lead else next((span.agent for span in models), None)
            )
            run = run or self._conversations.open(id, opening, agent)
            calls = (node.span.call for node in nodes)
            run.transcript.traced = frozenset(
                each.tool.casefold() for each in calls if isinstance(each, Call)
            )
            reader = _TraceReader(run, nodes[0], is_bare=not models and lead is None)
            reader.begin(opening, models[0].model if models else None)
            for moment in moments:
                with self._out.reading(*moment.node.span.place):
                    reader.tell(moment)
            reader.end()
            if not run.has_calls and any(dialects.mentions_tool(node.span) for node in nodes):
                run.transcript.add([Gap(cause="a span is named for a tool, but no call could be read")])
            self._conversations.keep(run, *reader.last_exchange)


class _TraceReader:
    def __init__(self, run: LoggedRun, top: SpanNode, is_bare: bool) -> None:
        self._transcript, self._top = run.transcript, top
        #: With neither model nor agent, the outermost span is all that shows the conversation.
        self._is_bare = is_bare
        self._participants: dict[SpanNode, Participant] = {}
        self._calls: dict[SpanNode, PendingCall] = {}
        self._claimed: set[PendingCall] = set()
        self._running: dict[SpanNode, None] = {}
        self._has_content = False
        #: The subagent that is at work, if only its prompt shows that it is one.
        self._managed: Participant | None = None
        self.last_exchange: tuple[list[Item], list[Item]] = [], []
        asked = top.span.request if top.span.kind != "model" else None
        self._question = asked[0] if asked and len(asked) == 1 and isinstance(asked[0], Text) else None

    def begin(self, opening: list[Item], model: str | None) -> None:
        """The user's request comes first, even if a tool ran before a model was asked."""
        transcript = self._transcript
        transcript.at = stamp(self._top.start)
        transcript.current.model = model or transcript.current.model
        head = takewhile(
            lambda item: isinstance(item, Text) and item.role in ("system", "user"), self._untangled(opening)
        )
        if not transcript.is_started:
            transcript.add(transcript.root.history.fresh(list(head)))

    def _untangled(self, request: list[Item]) -> list[Item]:
        """A template may wrap the user's question in retrieved text, which is not the user's words."""
        question, found = self._question, list[Item]()
        for item in request:
            is_wrapped = (
                question is not None
                and isinstance(item, Text)
                and item.role == "user"
                and question.text.strip() in item.text
                and question.text.strip() != item.text.strip()
            )
            if is_wrapped and question and isinstance(item, Text) and not any(map(is_reply, request)):
                found += [question] * (question not in found) + [replace(item, role="context")]
            else:
                found.append(item)
        return found

    def tell(self, moment: Moment) -> None:
        node, span = moment.node, moment.node.span
        self._transcript.at = stamp(moment.time)
        if moment.opens:
            if span.kind == "tool":
                self._call(node)
            elif span.kind == "model":
                self._request(self._participant(node), span)
            if node.is_speaker:
                self._participants[node] = self._enter(node)
                self._assign(node)
        if span.kind == "model" and moment.opens != node.has_steps:
            self._transcript.at = stamp(span.end) or self._transcript.at
            self._response(self._participant(node), span)
        if (node.is_speaker and not node.has_model) or (self._is_bare and node is self._top):
            self._own_content(node, moment.opens)
        if moment.opens and (node.is_speaker or span.kind == "tool"):
            self._running[node] = None
        elif not moment.opens:
            self._running.pop(node, None)
            if (participant := self._participants.get(node)) and not participant.faces_user:
                self._finish(node, participant)
            if (asked := self._calls.get(node)) and span.result and self._transcript.is_waiting(asked):
                self._transcript.answer(asked, span.result.content, span.result.failed)

    def _assign(self, node: SpanNode) -> None:
        """Where a subagent's span has no input, the call that started it holds its task."""
        if not (node.span.request or node.has_model) and (task := self._task(node)):
            self._transcript.add(items.text("user", task.text), self._participants[node])

    def _finish(self, node: SpanNode, participant: Participant) -> None:
        """Likewise, that call's result holds its answer."""
        tool = self._starter(node) if participant.draft is None and self._task(node) else None
        if tool and tool.span.result:
            content = decoded(tool.span.result.content)
            answer = as_text(parts.outcome(first(content, "content") or content))
            self._transcript.add(items.text("assistant", answer), participant)
        self._transcript.finish(participant)

    def _task(self, node: SpanNode) -> Task | None:
        tool = self._starter(node) if node.span.kind == "agent" else None
        return task_of(self._calls[tool].call.tool, self._calls[tool].call.args) if tool else None

    def _own_content(self, node: SpanNode, opens: bool) -> None:
        """Where no model is traced, the span's own input and output show what was said."""
        span = node.span
        if (span.request if opens else span.response) or (span.kind == "agent" and not node.has_tool):
            (self._request if opens else self._response)(
                self._participants.get(node) or self._participant(node), span
            )

    def end(self) -> None:
        is_lost = any(map(self._transcript.is_waiting, self._calls.values()))
        if is_lost or not self._has_content:
            self._transcript.add([Gap()])

    def _participant(self, node: SpanNode) -> Participant:
        if (speaker := node.speaker) and (participant := self._participants.get(speaker)):
            return participant
        if self._managed and node.span.kind == "model" and self._managed.agent != node.span.subagent:
            self._transcript.finish(self._managed)
            self._managed = None
        if node.span.subagent:
            self._managed = self._managed or self._transcript.subagent(
                self._transcript.current, node.span.subagent
            )
            return self._managed
        if node.span.agent and node.span.kind == "model":
            return self._transcript.hand_to(node.span.agent)
        return self._transcript.current

    def _enter(self, node: SpanNode) -> Participant:
        """An agent that a tool or a running agent started is a subagent. Any other has taken over."""
        transcript, span = self._transcript, node.span
        if span.kind == "tool":
            return transcript.subagent(
                self._participant(node), span.call.tool if isinstance(span.call, Call) else span.name
            )
        agent = span.agent or transcript.current.agent
        if tool := self._starter(node):
            if (task := self._task(node)) and span.agent in (None, self._calls[tool].call.tool):
                agent = task.agent
            return transcript.subagent(self._calls[tool].participant, agent)
        around = (
            each
            for each in reversed(self._running)
            if each in self._participants and each.end >= node.end > node.start
        )
        above = node.speaker or next(around, None)
        caller = self._participants.get(above) if above else None
        if caller is None or (caller.faces_user and caller.last_tool.startswith(HAND_OFF)):
            return transcript.hand_to(agent)
        return transcript.subagent(caller, agent)

    def _starter(self, node: SpanNode) -> SpanNode | None:
        """The tool that runs this agent. Some tracers show that only by its time."""
        scope = node.scope
        while scope and scope.span.kind != "tool" and not scope.is_speaker:
            scope = scope.scope
        if scope:
            return scope if scope in self._calls else None
        tools = [
            each
            for each in self._running
            if each in self._calls and each.end >= node.end and each.end > node.start
        ]
        named = [
            each
            for each in tools
            if (node.span.agent or "") in each.span.name + prose(self._calls[each].call.args)
        ]
        return next(reversed(named or tools), None)

    def _request(self, participant: Participant, span: Span) -> None:
        participant.model = span.model or participant.model
        if span.request is None:
            self._transcript.add([Gap()])
            return
        self._has_content = True
        request = self._untangled(span.request) if participant.faces_user else span.request
        if span.is_increment and self.last_exchange[1]:
            prompt = [item for item in request if isinstance(item, Text) and item.role == "system"]
            fresh = participant.history.fresh(list(prompt)) + participant.history.note(
                [item for item in request if item not in prompt]
            )
        else:
            fresh = participant.history.fresh(request)
        self._add(fresh, participant)

    def _add(self, found: list[Item], participant: Participant) -> None:
        """A call without its arguments is left to its tool's span."""
        traced = self._transcript.traced
        kept = [
            each
            for each in found
            if not (isinstance(each, Call) and each.args is None and each.tool.casefold() in traced)
        ]
        self._transcript.add(kept, participant, resent=True)

    def _response(self, participant: Participant, span: Span) -> None:
        response = span.response or []
        if span.response is None and not span.failed:
            self._transcript.add([Gap()])
        # An agent's output may hold the whole conversation; a model's is always new.
        fresh = (
            participant.history.note(response)
            if span.kind == "model"
            else participant.history.fresh(response)
        )
        self._add(fresh, participant)
        if participant.faces_user:
            self.last_exchange = span.request or [], response

    def _call(self, node: SpanNode) -> None:
        call, transcript, participant = node.span.call, self._transcript, self._participant(node)
        if not isinstance(call, Call):
            transcript.add([call or Gap()])
            return
        open_calls = [each for each in transcript.waiting() if each not in self._claimed]
        alike = [
            each for each in open_calls if each.call.tool == call.tool and each.participant is participant
        ]
        fitting = (
            [each for each in open_calls if call.id and each.call.id == call.id]
            or [each for each in alike if each.call.args == call.args]
            or [each for each in alike if not (call.id and each.call.id)]
        )
        if not fitting or (fitting[0].event is None and call.args is not None):
            participant.history.note([call])
            fitting = [transcript.call(participant, replace(call, id=call.id or node.span.id))]
        self._has_content |= call.args is not None
        self._calls[node] = fitting[0]
        self._claimed.add(fitting[0])
