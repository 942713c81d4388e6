"""One request to a model and its answer, without the I/O. The proxy and `wrap` carry its bytes."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from govern._util.values import Json, dumps
from govern.conversation import sealed
from govern.conversation.prompt import prompt
from govern.conversation.request import Caller, ModelInput
from govern.conversation.response import ModelOutput
from govern.conversation.streams import Screen
from govern.core.views import View
from govern.engine.interceptor import Interceptor
from govern.engine.queries.runs import IsHeld
from govern.errors import NeedsApproval, Refused
from govern.wire import relay as relays
from govern.wire.codec import NOTICE
from govern.wire.endpoints import Endpoint
from govern.wire.rejections import Rejection, broken, invalid
from govern.wire.relay import Relay, Screening, parsed, reading
from govern.wire.shapes import Object, mapping

_BYTES_PER_TOKEN = 4


class AskAgain(NamedTuple):
    """The model is told why its calls were refused. Send this body, and `receive` its answer."""

    body: bytes


class Failure(Exception):
    """A provider's error under a status that means success."""

    def __init__(self, body: bytes) -> None:
        self.body = body


class Exchange:
    """Send what `request` gives, hand the answer to `receive` or piece by piece to `feed`, and `conclude`.

    Call `abandon` in the end, whatever happened. Only `feed` never waits for the store.
    """

    def __init__(self, interceptor: Interceptor, caller: Caller, endpoint: Endpoint, body: Json) -> None:
        if not isinstance(body, dict) or not isinstance(body.get("stream"), bool | None):
            raise invalid("The body has to be an object, and its 'stream' true or false.")
        self._input = ModelInput(interceptor, caller, endpoint, body)
        self._converses, self._codec = endpoint.converses, endpoint.codec
        self._store, self._limits, self._repairs = interceptor.store, interceptor.limits, caller.repairs
        self._streams = body.get("stream") if endpoint.streams is None else endpoint.streams
        self.run, self._hold = self._input.run, ("held", self._input.name)
        #: The model that the request asks for.
        self.model: str = self._input.models[0]
        #: For the client's response, as far as they are known before it begins.
        self.headers = {"x-govern-run": _header(self.run)}
        #: Set by `request` if the client gets a stream.
        self.relay: Relay | None = None
        #: The model's newest response; and the one of which the stream has passed on a part, once judged.
        self._output: ModelOutput | None = None
        self._streamed: Object | None = None
        #: The model's refused turns within this request, and their results. The client never sees them.
        self._repaired: list[Object] = []
        self._whole = b""
        self._sent = 0
        #: Whether the provider has been asked, and its work is still to be logged and paid for.
        self.is_open = self._is_feeding = False

    def request(self) -> bytes | None:
        """Admit what is new in the request, and give the body that the provider gets.

        None if this request was held before. Its answer is there, and `conclude` gives it.
        """
        request, masked = self._input, None
        with request.journal.lock:
            if request.held:
                request.check_user()
                self._output = ModelOutput.loaded(request, request.held)
            else:
                request.admit()
                masked = prompt(request)
            self._state = request.state
        if self._converses and self._streams:
            self.relay = self._codec.relay(request.body, self._screening())
        return None if masked is None else self._sending(masked)

    def _sending(self, masked: Object) -> bytes:
        data = dumps(self._codec.streaming(masked) if self.relay else masked)
        self._sent, self.is_open = len(data), True
        return data

    @property
    def is_slow(self) -> bool:
        """Whether judging takes too long for an event loop, however short the text."""
        return self._state.policy.file.entity_model is not None

    def _screening(self) -> Screening:
        request, driver = self._input, self._input.driver
        # Asked now, since a screen is made in `feed`.
        ask, is_enforced = driver.interceptor.unlocked(self.run), driver.is_enforced()

        def screen() -> relays.Screen:
            if not is_enforced:
                return lambda piece, finished: piece
            masking, written = Screen(driver, request.caller.agent, ask=ask), []

            def push(piece: str, finished: bool) -> str:
                written.append(piece)
                text = masking.push(piece, finished)  # JSON comes out whole, at its end.
                return request.typed_answer("".join(written), text) if finished else text

            return push

        return Screening(screen, self._hide, request.may_refuse_words, self._limits)

    def _hide(self, content: Json) -> Json:
        return View.of(self._state).mask(content)

    def failure(self, data: bytes) -> bytes:
        """Mask a provider's error, which can echo the request."""
        self.is_open = False
        return str(self._hide(data.decode(errors="replace"))).encode(errors="replace")

    def feed(self, piece: bytes) -> Iterator[bytes]:
        """Take the next bytes of the first answer's stream, and give the events that may go out now."""
        assert self.relay
        self._is_feeding = True
        return self.relay.feed(piece)

    @reading()
    def receive(self, data: bytes) -> None:
        """Take a whole answer. If the client gets a stream, that is the answer to `AskAgain`."""
        if self.relay and self._output is None:
            raise broken("is no stream")
        if self.relay:
            silent = self._codec.relay({}, self.relay.screening._replace(whole=True))
            list(silent.feed(data + b"\n\n"))
            self._take(silent.response(), silent.assembly.size)
        elif (body := parsed(data, self._limits)).get("error"):
            self.abandon(mapping(body.get(self._codec.usage)))
            raise Failure(
                self.failure(dumps({k: v for k, v in body.items() if k not in self._codec.outputs}))
            )
        elif self._converses:
            self._take(body, len(data))
        else:
            self._whole, self.is_open = data, False
            ModelOutput(self._input, {}, self._codec.tokens(mapping(body.get(self._codec.usage)))).pay([])

    def _take(self, body: Object, size: int) -> None:
        tokens = self._codec.tokens(mapping(body.get(self._codec.usage))) or self._estimate({}, size)
        self._output, self.is_open = ModelOutput(self._input, body, tokens), False

    def give_up(self) -> None:
        """Note that `AskAgain` got no usable answer, so that the refusal stands."""
        self._repairs, self.is_open = 0, False

    def conclude(self, *, waits: bool = False, raises: bool = False) -> bytes | AskAgain:
        """Judge the answer, and give the client's body or the rest of its stream.

        With `waits`, a call that is held raises `NeedsApproval`, and this can be called again later. With
        `raises`, it does so only if no other call can go out; the client then sends the request again.
        """
        if not self._converses:
            return self._whole
        with reading():
            is_streamed = self._is_feeding and self._streamed is None
            if self._output is None:
                assert self.relay
                self._take(self.relay.response(), self.relay.assembly.size)
            assert self._output
            answer = self._judged(self._output, waits)
            if is_streamed:
                self._streamed = answer
            if raises and self._output.hold and not self._output.having("admitted"):
                raise NeedsApproval(self._output.hold, self.run)
            return self._repair(self._output) or self._deliver(self._output, answer, is_streamed)

    def _judged(self, output: ModelOutput, waits: bool) -> Object:
        try:
            answer = output.judge()
            if output.hold:
                raise NeedsApproval(output.hold, self.run)
        except NeedsApproval:
            sealed.keep(self._store, self._hold, self.run, output.saved())
            if waits or not output.hold:
                raise
        return answer

    def is_waiting(self, held: NeedsApproval) -> bool:
        return self._input.driver.ask(IsHeld(held.decision.id), current=True)

    def _repair(self, output: ModelOutput) -> AskAgain | None:
        """While a call goes to the client, its loop goes on, and the model reads of the others next time."""
        if not (self._repairs > 0 and output.calls and output.calls == output.having("denied")):
            return None
        if self._input.is_bound:  # The client's history would lack a turn that the next signature covers.
            return None
        self._repairs -= 1
        self._repaired += output.as_history()
        with suppress(Refused, Rejection):  # Such as a budget that is used up.
            return AskAgain(self._sending(prompt(self._input, self._repaired)))
        return None

    def _deliver(self, output: ModelOutput, answer: Object, is_streamed: bool) -> bytes:
        request, codec = self._input, self._codec
        if self.relay:
            answer = self.relay.merged(self._streamed, answer, is_same=is_streamed)
        refused, admitted = output.having("held", "denied", "torn"), output.having("admitted")
        if refused:
            notice = "\n\n".join(NOTICE + call.text for call in refused)
            codec.refuse(answer, notice, stands=not admitted, is_parsed=None in request.schemas)
            first = (output.having("held") or refused)[0]
            verdict = "escalate" if output.hold else "deny"
            self.headers |= {"x-govern-verdict": verdict, "x-govern-event": _header(first.id)}
        for call in admitted:
            call.state = "sent"
        if output.hold:
            sealed.keep(self._store, self._hold, self.run, output.saved())
        elif request.held or request.may_refuse_words or request.state.reviews:
            sealed.drop(self._store, self._hold, self.run)
        request.answered(answer, output.body.get("id"), [(call.id, call.kind) for call in refused])
        return self.relay.ending(answer) if self.relay else dumps(answer)

    def abandon(self, usage: Object | None = None) -> None:
        """Log and pay for an answer that broke off, or that the client left."""
        if self.is_open:
            relay, self.is_open = self.relay if self._output is None else None, False
            texts = relay.texts() if relay else []
            tokens = self._estimate(
                mapping(relay.assembly.head.get(self._codec.usage)) if relay else usage or {},
                sum(map(len, texts)),
            )
            ModelOutput(self._input, {}, tokens).pay(texts)

    def _estimate(self, usage: Object, size: int) -> int:
        """Count at least by size, or leaving early would cost nothing."""
        return max(self._codec.tokens(usage), (self._sent + size) // _BYTES_PER_TOKEN)


def _header(value: str) -> str:
    return value.encode("ascii", "backslashreplace").decode().strip()
