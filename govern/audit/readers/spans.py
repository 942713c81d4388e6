"""A span, whichever tracer wrote it, and the traces that wait for more of theirs."""

from collections import OrderedDict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import chain, count
from typing import Literal

from govern._util.documents import structure
from govern._util.values import Json
from govern.wire import messages, parts
from govern.wire.items import Call, Gap, Item, Result, call, is_elided
from govern.wire.shapes import as_text, decoded, first, listed, mapping, name

#: `step` is any other part of an AI application; `other` has nothing to do with one.
Kind = Literal["model", "tool", "agent", "step", "other"]

#: Beyond either, the trace that has been silent longest is taken to be whole.
MOST_SPANS, MOST_CHARACTERS = 20_000, 64 << 20
#: How decorators record the call of a Python function.
_PYTHON_CALL = {"args", "kwargs", "sanitize_inputs_outputs"}


@dataclass(eq=False)
class Span:
    """One traced operation, in the form that all tracers are read into."""

    kind: Kind
    name: str
    parent: str | None
    start: float | None
    end: float | None
    agent: str | None = None
    #: For a model: the subagent that asked it, if no span shows one.
    subagent: str | None = None
    model: str | None = None
    #: What a model or an agent got and gave. None if the log leaves it out.
    request: list[Item] | None = None
    response: list[Item] | None = None
    #: Whether the provider keeps the history, so that the request holds only what is new.
    is_increment: bool = False
    call: Call | Gap | None = None
    result: Result | None = None
    failed: bool = False
    #: Whether it marks a moment, whatever end it names.
    is_instant: bool = False
    id: str = ""
    place: tuple[str, int] = ("", 1)

    def set_content(self, given: Json, got: Json) -> None:
        """Read the input and output of a model, an agent or a step, where they are not known yet."""
        given, got = decoded(given), decoded(got)
        self.is_increment |= bool(first(given, "previous_response_id") or first(got, "previous_response_id"))
        if self.kind == "model":
            if self.request is None and given:
                self.request = messages.request_items(given) or None
            if self.response is None and got is not None and got != {}:
                found = messages.response_items(got)
                is_data = (
                    not found
                    and isinstance(got, dict)
                    and not messages.is_message(got)
                    and not {"choices", "generations", "output"} & got.keys()
                )
                self.response = messages.response_items(as_text(got)) if is_data else found
        else:
            self.request = self.request or _ends(
                given, messages.request_items, ("input", "question", "query")
            )
            self.response = self.response or _ends(
                got, messages.response_items, ("output", "answer", "result")
            )

    def set_tool(
        self, id: Json, tool: Json, given: Json, got: Json, error: Json, parameters: Json = None
    ) -> None:
        arguments = decoded(given)
        if "kwargs" in mapping(arguments) and arguments.keys() <= _PYTHON_CALL:
            names = chain(
                mapping(first(parameters, "properties") or parameters), map("arg{}".format, count())
            )
            arguments = dict(zip(names, listed(arguments.get("args")), strict=False)) | mapping(
                arguments["kwargs"]
            )
        if isinstance(arguments, str) and arguments.startswith("{"):
            arguments = structure(arguments) or arguments  # LangChain prints a Python dict.
        if first(arguments, "type") == "tool_call":
            id, arguments = id or arguments.get("id"), arguments.get("args")
        is_plain = not isinstance(arguments, dict | None) and not is_elided(arguments)
        if is_plain and not (isinstance(arguments, str) and arguments.lstrip()[:1] in ("{", "")):
            arguments = {"input": arguments}
        message, failed = messages.unwrapped(decoded(got)), self.failed
        if message.get("role") == "tool":
            id, failed = id or message.get("tool_call_id"), failed or message.get("status") == "error"
            got = parts.outcome(message.get("content"))
        elif "isError" in message and "content" in message:  # MCP's result.
            failed = failed or message["isError"] is True
            got = got if message.get("structuredContent") else parts.outcome(message["content"])
        self.call = call(id, tool, arguments)
        if failed:
            self.result = Result(name(id), error or got, failed=True)
        elif got is not None and not is_elided(got):
            self.result = Result(name(id), got)


def _ends(value: Json, read: Callable[[Json], list[Item]], keys: tuple[str, ...]) -> list[Item] | None:
    """A step's input or output is any value at all; it counts only if it is text or messages."""
    value = first(value, "messages", *keys) or value
    is_readable = isinstance(value, str) or all(map(messages.is_message, listed(value)))
    return (read(value) or None) if value and is_readable else None


@dataclass
class Piece:
    """What one record says of one span. Logs, and a run's start and end, may come apart."""

    trace: str
    id: str
    fields: dict[str, Json]
    read: Callable[[dict[str, Json]], Span]
    events: list[Json] = field(default_factory=list)
    place: tuple[str, int] = ("", 1)


@dataclass
class PendingTrace:
    """The pieces of one trace that have been read so far."""

    id: str
    pieces: dict[str, Piece] = field(default_factory=dict)
    size: int = 0


class OpenTraces:
    """The traces that may still get more spans."""

    def __init__(self) -> None:
        self._traces: OrderedDict[str, PendingTrace] = OrderedDict()
        self._spans = self._size = 0
        #: For pieces that name only their span.
        self._trace_of: dict[str, str] = {}

    def add(self, piece: Piece, size: int) -> None:
        piece.trace = self._trace_of[piece.id] = piece.trace or self._trace_of.get(piece.id, piece.id)
        trace = self._traces.setdefault(piece.trace, PendingTrace(piece.trace))
        self._traces.move_to_end(piece.trace)
        trace.size += size
        self._size += size
        if (known := trace.pieces.setdefault(piece.id, piece)) is piece:
            self._spans += 1
        else:
            known.fields = known.fields | {
                key: value for key, value in mapping(piece.fields).items() if value not in (None, {})
            }
            known.events += piece.events

    def overdue(self) -> Iterator[PendingTrace]:
        while len(self._traces) > 1 and (self._spans > MOST_SPANS or self._size > MOST_CHARACTERS):
            trace = self._traces.popitem(last=False)[1]
            self._spans -= len(trace.pieces)
            self._size -= trace.size
            for id in trace.pieces:
                self._trace_of.pop(id, None)
            yield trace

    def rest(self) -> list[PendingTrace]:
        traces = list(self._traces.values())
        self._traces.clear()
        self._trace_of.clear()
        self._spans = self._size = 0
        return traces
