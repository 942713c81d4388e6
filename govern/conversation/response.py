"""A model's response on its way to the client: its text for the agent, and each call judged whole.

The agent is who receives an answer, since govern cannot see whom the client shows it to.
"""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Literal

from govern._util.values import Json
from govern.conversation import proposals
from govern.conversation.request import ModelInput
from govern.conversation.tools import ToolCall
from govern.core.views import View
from govern.decisions import Decision
from govern.errors import InputError
from govern.events import USER
from govern.wire.codec import NOTICE, Ruling
from govern.wire.refusals import refusal_text
from govern.wire.schemas import typed
from govern.wire.shapes import Object, as_text, copied, strict_json
from govern.wire.texts import rewritten

_TORN = "A tool call was cut short, or its arguments are no JSON object, so it was not made."


@dataclass
class ProposedCall:
    """A call that a model made, and what has become of it."""

    id: str
    #: The codec's name for this kind of call.
    kind: str
    freeform: bool
    #: `sent` once the client has it; `torn` if it cannot be read.
    state: Literal["new", "admitted", "sent", "held", "denied", "torn"] = "new"
    #: The arguments for the client, or the words for the model.
    text: str = ""


class ModelOutput:
    """Judges one response, part by part, as its codec reads it.

    It can be judged again after a person's answer. What was decided stays; what was held is sent anew.
    """

    def __init__(self, request: ModelInput, body: Object, tokens: int) -> None:
        self._request, self._driver, self._caller = request, request.driver, request.caller
        self.body = body
        #: Spent with the first event, whatever becomes of the rest.
        self._tokens = tokens
        self.calls: list[ProposedCall] = []
        #: For each text of the model's, under its kind: what the agent gets.
        self._texts: dict[str, str] = {}
        self._next = 0
        #: The decision that holds a call.
        self.hold: Decision | None = None

    def saved(self) -> Json:
        return [self.body, self._texts, list(map(asdict, self.calls))]

    @classmethod
    def loaded(cls, request: ModelInput, saved: Json) -> "ModelOutput":
        self = cls(request, saved[0], 0)
        self._texts, self.calls = saved[1], [ProposedCall(**each) for each in saved[2]]
        return self

    def judge(self) -> Object:
        """The response as the client may have it, without the calls that may not run."""
        answer: Object = copied(self.body)
        self._next, self.hold = 0, None
        try:
            self._request.codec.answer(answer, self)
        finally:
            self.pay([])
        return answer

    def having(self, *states: str) -> list[ProposedCall]:
        return [call for call in self.calls if call.state in states]

    def as_history(self) -> list[Object]:
        """The response as the model wrote it, and each call's refusal as its result."""
        codec, calls = self._request.codec, iter(self.calls)
        codec.answer(written := copied(self.body), _AsWritten(lambda: next(calls).id))
        results = [(call.id, NOTICE + call.text, call.kind) for call in self.calls]
        return [*codec.items(written), *codec.results(results)]

    def pay(self, texts: list[str]) -> None:
        """Log and pay for a response that has nothing more to release."""
        for text in texts or [""] * bool(self._tokens):
            self._driver.admit(self._event(text))

    def _event(self, text: str, tag: str | None = None) -> Object:
        marks, tokens, self._tokens = self._request.marks, self._tokens, 0
        event = {"type": "model_response", "id": marks.of(tag) if tag else marks.new("said"), "text": text}
        return event | self._caller.sender | {"model": self._request.model, "tokens": tokens}

    def text(self, text: str) -> str:
        if (key := f"text {text}") not in self._texts:
            if self._request.may_refuse_words:  # An approval is for the words, whatever they cost.
                self.pay([])
            decision = self._driver.require(self._event(text) | {"addressee": self._request.listener()})
            self._texts[key] = self._request.typed_answer(text, decision.content)
        return self._texts[key]

    def thought(self, text: Json) -> None:
        """Log it. It passes untouched, as it is signed; the model saw nothing that its agent may not read."""
        if (text := as_text(text)) and f"thought {text}" not in self._texts:
            self._driver.require(self._event(text))
            self._texts[f"thought {text}"] = ""

    def data(self, value: Json) -> Json:
        texts: dict[str, str] = {}
        rewritten(value, lambda text: texts.setdefault(text, text), attachments=True)
        if new := [text for text in texts if f"data {text}" not in self._texts]:
            event = self._event("") | {"data": new}
            if self._request.is_personal:
                event |= {"addressee": USER, "aside": True}
            given = self._driver.require(event).content
            self._texts |= {f"data {text}": masked for text, masked in zip(new, given, strict=True)}
        return rewritten(value, lambda text: self._texts[f"data {text}"], attachments=True)

    def call(
        self, name: Json, call: Json, arguments: Json, kind: str = "", *, freeform: bool = False
    ) -> Ruling | None:
        if self._next == len(self.calls):
            self.calls.append(ProposedCall(self._request.call_id(call), kind, freeform))
        proposal, written, self._next = self.calls[self._next], as_text(arguments), self._next + 1
        if proposal.state in ("new", "held"):
            args = {"input": written} if freeform else self._parsed(written)
            if arguments is None or args is None or not isinstance(name, str):
                proposal.state, proposal.text = "torn", _TORN
            elif name == self._request.format_tool and not self._is_declared(name):
                proposal.state, proposal.text = "admitted", self.text(written)
            else:
                self._judge(proposal, name, args, written)
        return Ruling(proposal.id, proposal.text) if proposal.state == "admitted" else None

    def _is_declared(self, tool: str) -> bool:
        with self._driver.state() as state:
            return tool in state.policy.file.tools

    def _judge(self, proposal: ProposedCall, tool: str, args: Object, written: str) -> None:
        request, caller = self._request, self._caller
        if proposal.state == "new":
            self._driver.require(self._event(written, f"proposed-{proposal.id}"))
        decision = ToolCall(self._driver, proposal.id).judge(caller.sender, tool, args)
        if decision.admitted and decision.repeat:  # The same request, sent twice at once.
            proposal.state, proposal.text = "torn", f"The call of {tool} was handed out already."
        elif not decision.admitted:
            proposal.state, proposal.text = "denied", " ".join(refusal_text(decision).splitlines())
            if decision.verdict == "escalate":
                proposal.state, self.hold = "held", self.hold or decision
                proposal.text += f" It waits as event {proposal.id} of run {request.run}."
        else:
            given = decision.content
            if not caller.verified:
                with self._driver.state() as state:
                    given = View.of(state, caller.agent, f"tool:{tool}").show(args)
            if given != args:
                given = typed(request.schemas.get(tool), args, given)
            proposal.state = "admitted"
            proposal.text = (
                written if given == args else as_text(given["input"] if proposal.freeform else given)
            )
            if caller.offers_calls:
                store = self._driver.interceptor.store
                proposals.offer(
                    store, caller.principal, tool, given, proposals.Proposal(request.run, proposal.id)
                )

    def _parsed(self, arguments: str) -> Object | None:
        try:
            args = strict_json(arguments.encode(errors="surrogatepass"), self._driver.engine.limits)
        except InputError:
            return None
        return args if isinstance(args, dict) and not arguments.startswith("\ufeff") else None


@dataclass
class _AsWritten:
    """A gate that changes nothing but the calls' ids."""

    next_id: Callable[[], str]

    def text(self, text: str) -> str:
        return text

    def thought(self, text: Json) -> None:
        pass

    def data(self, value: Json) -> Json:
        return value

    def call(
        self, name: Json, call: Json, arguments: Json, kind: str = "", *, freeform: bool = False
    ) -> Ruling:
        return Ruling(self.next_id(), as_text(arguments))
