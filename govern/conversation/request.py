"""A request on its way to the model: find its run, and admit what its user and its tools have said."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, islice
from operator import attrgetter, itemgetter

from govern._util.values import Json, canonical, leaves, spelled
from govern.conversation import sealed, threads
from govern.conversation.driver import Driver, valid_id
from govern.conversation.resent import Resent, read
from govern.conversation.tools import ToolCall
from govern.core import recipients
from govern.core.state import State
from govern.core.views import View
from govern.engine.interceptor import Interceptor
from govern.engine.marks import Marks
from govern.events import USER, Start, User, new_id
from govern.sensitive.masking import restore
from govern.wire.codec import Part
from govern.wire.endpoints import Endpoint
from govern.wire.items import UNKNOWN_MODEL
from govern.wire.rejections import Rejection, invalid
from govern.wire.schemas import typed
from govern.wire.shapes import Object, as_text, decoded, first

_LONGEST_ID = 256
#: How far back a call without an id is looked for.
_NEWEST_CALLS = 256
REPAIRS = 2


@dataclass(frozen=True)
class Caller:
    """Who sends a request to a model, and how far it is believed."""

    agent: str
    #: None if the request's history has to tell.
    run: str | None = None
    grant: str | None = None
    user: User | None = None
    #: Tells its conversations from those of others who act as the same agent.
    credential: str = ""
    #: Whether what it reports of the user's words and of tools' results can be believed.
    verified: bool = False
    #: Whether its messages with the role `user` are the user's words.
    relays_user: bool = True
    #: Whether images, audio and files pass, unread.
    attachments: bool = False
    #: Whether it may go on to run an admitted call through the MCP proxy.
    offers_calls: bool = False
    #: How often the model is told of a refusal, and asked again, within one request.
    repairs: int = REPAIRS
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    #: The `reason` and `cites` that `Governor.because` gives to its events.
    grounds: Mapping[str, Json] = field(default_factory=dict, repr=False)

    @property
    def principal(self) -> str:
        """The agent, and the user for whom it acts."""
        return self.agent if self.user is None else f"{self.agent}\n{self.user.id}"

    @property
    def sender(self) -> dict[str, Json]:
        return {"agent": self.agent, "grant": self.grant, **self.grounds}


class ModelInput:
    """One request. Making it finds its run; both that and `admit` touch the store."""

    def __init__(self, interceptor: Interceptor, caller: Caller, endpoint: Endpoint, body: Object) -> None:
        self.caller, self.codec, self.body, self.converses = caller, endpoint.codec, body, endpoint.converses
        self._agent, self._store, self.clock = caller.agent, interceptor.store, interceptor.clock
        codec, named = self.codec, endpoint.model or body.get("model")
        #: The model that it asks for, and then each other that may get to read it.
        self.models = [*filter(None, [named]), *(each or UNKNOWN_MODEL for each in codec.models(body))]
        if not self.models or not all(isinstance(each, str) and valid_id(each) for each in self.models):
            raise invalid("'model' has to name a model.")
        self._hosted = codec.check(body)
        person = self._person()
        self._threads = threads.Threads(self._store, self._agent, person, caller.credential)
        reading = read(codec, codec.history(body), self._threads.owner, self._threads.recall)
        self.history = Resent(self._agent, codec.instructions(body), reading)
        self.previous = self._stored()
        request = [self.history.prefix.digest(), self.models[0], person, caller.credential, caller.run]
        #: Names this very request, of this caller.
        self.name = hashlib.sha256(canonical(request)).hexdigest()
        hold = sealed.find(self._store, ("held", self.name)) if self.converses else None
        #: The response that it got before, if that waits for a person.
        self.held: Json = hold and hold[1]
        self.run: str = caller.run or (hold[0] if hold else self._continued()) or new_id()
        self.driver, self.journal = Driver(interceptor, self.run, caller.user), interceptor.journal(self.run)
        self.marks = Marks(self._store, self.run)
        #: The JSON Schema of each tool by its name, and of the answer under None.
        self.schemas = {name: holder.get(key) for name, holder, key in codec.schemas(body)}
        self.schemas |= reading.schemas
        self.format_tool = codec.format_tool(body)
        if self.format_tool:
            self.schemas[None] = self.schemas.get(self.format_tool)

    @cached_property
    def model(self) -> str:
        """The model for which the request is masked: one that may read no more than any of its models."""
        if len(self.models) == 1:
            return str(self.models[0])
        with self.journal.lock:
            common = View.of(self.state, *(f"model:{name}" for name in self.models)).readable
            fitting = (
                name for name in self.models if View.of(self.state, f"model:{name}").readable == common
            )
            return next(fitting, UNKNOWN_MODEL)

    def _person(self) -> Json:
        """Whose conversation this is: the run's user, and whom the request itself names."""
        named = first(self.body, "safety_identifier", "user") or first(self.body.get("metadata"), "user_id")
        return [self.caller.user and self.caller.user.id, named] if self.caller.user or named else None

    @property
    def state(self) -> State:
        return self.journal.state()

    def _stored(self) -> threads.Stored | None:
        if (response := self.codec.previous(self.body)) is None:
            return None
        stored = self._threads.kept(response)
        if stored is None or self.caller.run not in (None, stored.run):
            message = "The response that this request continues is none that this agent got in this run."
            raise Rejection(403, message, "unknown_response")
        self.history.prefix.add([Part("system", response)])
        return stored

    def _continued(self) -> str | None:
        if self.previous:
            return self.previous.run
        if not self.history.is_answered:
            return None
        history, is_retry = self.history, self.caller.headers.get("x-stainless-retry-count", "0") != "0"
        earlier = history.parts[: len(history.parts) - len(history.new)]
        return self._threads.find(
            history.earlier, earlier, self.name, takes=self.converses, is_retry=is_retry
        )

    def admit(self) -> None:
        """Admit the user's new words, the tools' new results, and the offer of the provider's own tools."""
        with self.journal.lock:
            if (start := self.journal.state(current=True).start) is None:
                self._start()
            else:
                self.check_user()
                if self.converses and self.caller.relays_user:
                    self._hear(start, self.history.new)
            if not self.converses:
                return
            self._take_results()
            for tool in dict.fromkeys([*self._hosted, *self.history.reading.hosted]):
                # The provider runs it unseen, so offering it counts as a call with unknown arguments.
                ToolCall(self.driver).admit(self.caller.sender, tool, {}, model=self.model)

    def check_user(self) -> None:
        """Refuse a run that is another user's."""
        if self.caller.user:
            self.driver.terms()

    def answered(self, response: Object, own_id: Json, refused: list[tuple[str, str]]) -> None:
        """Note how the conversation can go on from the response that the client gets."""
        codec = self.codec
        if codec.stores(self.body) and isinstance(response.get("id"), str):
            self._threads.keep(response["id"], threads.Stored(self.run, self.model, refused, own_id))
            self._threads.remember(self.run, codec.referable(response))
        if self.caller.run is not None:
            return
        parts = [part for item in codec.items(response) for part in codec.parts(item)]
        for part in parts:
            if part.kind == "said" and part.call:
                self._threads.reserve(self.run, part.call)
        if not self.previous:
            self._threads.offer(self.run, self.history, parts)

    def call_id(self, given: Json) -> str:
        """The id for a call: the provider's, unless that is in use. Some servers repeat their ids."""
        steps = self.state.steps
        is_usable = isinstance(given, str) and valid_id(given) == given and len(given) <= _LONGEST_ID
        call: str = given
        if not is_usable or given in steps or self.marks.of(f"proposed-{given}") in steps:
            call = f"call_{new_id()[2:]}"
        while self.caller.run is None and not self._threads.reserve(self.run, call):
            call = f"call_{new_id()[2:]}"
        return call

    def typed_answer(self, written: str, restored: str) -> str:
        """Give the restored values of a structured answer the types that its schema declares."""
        if written == restored or not (schema := self.schemas.get(None)):
            return restored
        fitting = typed(schema, decoded(written), value := decoded(restored))
        return restored if canonical(fitting) == canonical(value) else as_text(fitting)

    @cached_property
    def is_personal(self) -> bool:
        """Whether the answer is for the user, who may read less of some labels than the agent."""
        return bool(self.state.policy.personal) and self.listener() == USER

    @cached_property
    def may_refuse_words(self) -> bool:
        """Whether no text may go out before it is judged. A stream is masked only for the agent."""
        with self.journal.lock:
            state = self.state
            return state.policy.enforced and bool(
                self.is_personal or state.message_rules(self._agent, self.clock())
            )

    @property
    def is_bound(self) -> bool:
        """Whether the provider's signatures cover the history, so that it must not change."""
        return self.codec.binds(self.body, self.caller.headers.get("anthropic-beta", ""))

    def _start(self) -> None:
        kinds = ("user", "system") if self.caller.verified else ("user",)
        said = [part.text for part in self.history.parts if part.kind in kinds and part.text]
        # A start that is not verified would not name its user either.
        is_apart = self.caller.user and not self.caller.verified
        words = {} if is_apart else self._words(said if self.converses else [])
        decision = self.driver.begin(words | {"agent": self._agent})
        if (start := self.state.start) is None:  # Another process may have started it.
            self.driver.raising(decision)
        self.check_user()
        if start and is_apart and self.converses:
            self._hear(start, self.history.parts)

    def _hear(self, start: Start, parts: list[Part]) -> None:
        """Admit what the user has said in some parts. A delegate's `user` is no user."""
        said = [part.text for part in parts if part.kind == "user" and part.text]
        if not said or self._agent not in start.agent or self.listener() != USER:
            return
        event, last = self._words(said), self.state.last_words
        if last and last.id.startswith(event["id"]):
            return  # A retry.
        is_hosts = last and (
            not self.history.is_answered or (last.answers_agent and not last.id.startswith("words-"))
        )
        if last and is_hosts and last.content == restore(self.state.vault, event["text"]):
            return  # The host has reported it already. Said again, a "yes" would answer no question.
        if event["id"] in self.state.steps:  # A "no" that comes again must undo the "yes" in between.
            event["id"] += f"-{len(self.state.steps)}"
        self.driver.require(event | {"type": "message", "agent": USER, "to": self._agent})

    def _words(self, said: list[str]) -> Object:
        name = f"words-{self.marks.of(f'{self.converses} {self.history.prefix.digest()}')[-20:]}"
        return {"id": name, "text": "\n\n".join(said), "verified": self.caller.verified}

    def listener(self) -> str:
        """Whom this agent answers."""
        with self.journal.lock:
            return recipients.listener(self.state, self._agent, self.clock())

    def _take_results(self) -> None:
        """Any other result is only rendered, which teaches its protected fields too."""
        calls = self.state.calls
        for part in chain(filter(attrgetter("call"), self.history.parts), self._matched_results()):
            call = None if part.is_models else calls.get(part.call)
            if call and call.action.agent == self._agent and not call.answered:
                answer = ToolCall(self.driver, call.id).answer
                answer(part.text, failed=part.kind == "error", verified=self.caller.verified)
                calls = self.state.calls

    def _matched_results(self) -> Iterator[Part]:
        """The new results that have no id, each with that of its call. A tool answers in order."""
        if not any(part.tool for part in self.history.new):
            return
        asked = [part for part in self.history.last_turn() if part.tool]
        for result in filter(attrgetter("tool"), self.history.new):
            if call := next((each for each in asked if each.tool == result.tool), None):
                asked.remove(call)
                if not (result.call or call.call):
                    waiting = (each for each in self.calls_like(call) if not self.state.calls[each].answered)
                    yield result._replace(call=next(waiting, ""))

    def calls_like(self, part: Part) -> Iterator[str]:
        """The ids of the agent's calls that a call without an id could be, the newest first."""
        state = self.state

        def meaning(args: Json) -> list[tuple[Json, str]]:
            values = sorted(leaves(restore(state.vault, args or {})), key=itemgetter(0))
            return [(path, spelled(value)) for path, value in values]

        given = meaning(decoded(part.text))
        for call in islice(reversed(state.calls.values()), _NEWEST_CALLS):
            action = call.action
            if (action.agent, action.tool) == (self._agent, part.tool) and meaning(action.args) == given:
                yield call.id
