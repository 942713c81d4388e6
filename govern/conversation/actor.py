"""One agent of a framework, for whoever writes an adapter."""

import json
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any, Concatenate, ParamSpec, TypeVar

from govern._util.numbers import read_decimal
from govern._util.values import Json, dumps, plain
from govern.conversation.briefings import Instructions
from govern.conversation.context import Frame
from govern.conversation.driver import Driver, Fields, carrying, listed
from govern.conversation.entrance import enter
from govern.conversation.host import Host
from govern.conversation.memory import passed
from govern.conversation.rebuild import rebuild
from govern.conversation.renderings import Heard, LastWritten, Written, render
from govern.conversation.tools import ToolCall
from govern.conversation.uses import Speech, ToolUse
from govern.decisions import Decision
from govern.engine.queries.content import Itemise
from govern.engine.queries.runs import Citations, EarlierCall, Escalation, IsHeld
from govern.errors import Refused
from govern.events import USER
from govern.wire.shapes import placeholders

P = ParamSpec("P")
T = TypeVar("T")

_HISTORY = "Carry on from the conversation so far."


def _off_the_loop(
    step: Callable[Concatenate["Actor", P], T],
) -> Callable[Concatenate["Actor", P], Coroutine[Any, Any, T]]:
    """The async form of one of an actor's steps."""

    async def take(self: "Actor", /, *args: P.args, **kwargs: P.kwargs) -> T:
        method: Callable[P, T] = getattr(self, step.__name__)
        return await self._host.approvals.settled_async(partial(method, *args, **kwargs))

    take.__doc__ = f"`{step.__name__}`, without blocking the event loop."
    return take


class Actor:
    """An agent under one grant. Get one from `Governor.enter`.

    A framework saves, traces and shares whatever it holds. So what an actor gives back for the framework
    to keep is masked for everyone, and values are restored at the edges: for a model, a tool or the user.
    Each method raises `Denied` or `NeedsApproval` when its step may not happen. In a coroutine, use
    the one whose name ends in `_async`.
    """

    def __init__(self, host: Host, frame: Frame, request: Any = None, origin: str | None = None) -> None:
        self.run: str = frame.driver.run
        self.name: str = frame.sender()["agent"]
        self.grant: str | None = frame.grant
        #: Its task, masked.
        self.request: Any = request
        #: The grant that its answer ends; None if that is for the user.
        self.origin: str | None = origin
        self._host, self._frame, self._driver = host, frame, frame.driver
        self._owns_run = False

    def __repr__(self) -> str:
        return f"<Actor {self.name} in {self.run}>"

    @property
    def saved(self) -> dict[str, Any]:
        """The names to keep with a history. `gov.actor(**saved)` finds this agent again, in any process."""
        return {"run": self.run, "agent": self.name, "grant": self.grant, "origin": self.origin}

    def acting(self) -> AbstractContextManager[None]:
        """In this block, decorated functions, memory and nested agents act on this agent's behalf."""
        return self._host.frames.using(self._frame)

    def mask(self, content: T) -> T:
        """A copy with each value that the run knows as a placeholder, for a trace or a saved history."""
        return self._take(partial(_masked, self._driver, content))

    def briefing(self) -> str:
        """For its instructions: what placeholders are, and the rules that bind it now. It may be empty."""
        return self._take(partial(self._driver.ask, Instructions(self.name), current=self._driver.is_named))

    def ask(self, model: str, parts: Iterable[T]) -> list[T]:
        """Each text or record of a model's input, as that model may read it. Known parts cost nothing."""
        given, driver = list(parts), self._driver

        def itemise(texts: list[str]) -> list[Json]:
            return [item for items in driver.ask(Itemise(texts)) for item in items] if texts else []

        def step() -> list[T]:
            texts = list(map(_as_text, given))
            written = driver.ask(Written(self.name, texts), current=driver.is_named)
            event = {"type": "model_request", **self._frame.sender(), "model": model}
            sent = render(driver, event, filter(None, written), itemise)
            return list(map(_as_part, given, texts, (sent.get(text, text) for text in written)))

        return self._take(step)

    def hear(self, model: str, parts: Iterable[T], *, tokens: int = 0) -> list[T]:
        """Each text, and each call's arguments, that a model wrote, masked."""
        given = list(parts)

        def step() -> list[T]:
            texts = list(map(_as_text, given))
            self._for_agent(model, texts, tokens)
            return list(map(_as_part, given, texts, self._driver.hide(texts)))

        return self._take(step)

    def reveal(self, content: T) -> T:
        """What the framework kept of a model's words, with the values that this agent may read."""
        return self._take(partial(self._revealed, content))

    def call(
        self,
        tool: str,
        args: Mapping[str, Any],
        *,
        id: str | None = None,
        reason: str | None = None,
        cites: Sequence[str] = (),
    ) -> ToolUse:
        """Judge a call. Give it an `id` that is its own, and the same when the framework repeats the step.

        `cites` names earlier events by their ids, or a tool's newest result by the tool's name.
        """
        driver = self._driver

        def step() -> ToolUse:
            call, given, more = ToolCall(driver, id), plain(args), dict[str, Json]()
            if id and (
                earlier := driver.ask(EarlierCall(id, self.name, tool, given), current=driver.is_named)
            ):
                if earlier.outcome is not None:
                    return ToolUse(self._host, self._frame, call, tool, {}, earlier.outcome)
                given, more["grant"] = earlier.args, earlier.grant
            else:
                given = self._as_written(given)
            if reason is not None or cites:
                more |= {"reason": reason, "cites": driver.ask(Citations(self.name, listed(cites)))}
            decision = call.admit(self._frame.sender(), tool, given, **more)
            return ToolUse(self._host, self._frame, call, tool, decision.content)

        return self._take(step)

    def offer(self, model: str, tool: str) -> None:
        """Judge a tool that the model's provider runs unseen. Offering it counts as a call."""
        self._take(partial(self._send, "tool_call", tool=tool, model=model))

    def held(self, id: str) -> Decision | None:
        """The decision that held an event, answered since or not; None if it was not held last time."""
        return self._take(partial(self._driver.ask, Escalation(id), current=True))

    def review(self, id: str, *, approved: bool, by: str) -> None:
        """Pass on a person's answer from the framework's own pause, if that event still waits."""
        if self._take(partial(self._driver.ask, IsHeld(id), current=True)):
            self._take(partial(self._host.approvals.answer, self.run, id, by, approved, verified=False))

    def delegate(
        self, to: str, task: object = "", *, id: str | None = None, narrow: Mapping[str, Any] | None = None
    ) -> "Actor":
        """Give another agent a task. Its `answer` comes back to this one."""
        return entered(self._host, self._driver, replace(self._frame, hosted=False), to, task, id, narrow)

    def hand_off(
        self, to: str, task: object = "", *, id: str | None = None, narrow: Mapping[str, Any] | None = None
    ) -> "Actor":
        """Let another agent carry on in this one's place. To an agent above it, that is a return."""
        task = task or _HISTORY  # Empty content would not carry this agent's taint along.
        links = self._take(partial(self._driver.chain, self.name, self.grant))
        reach = next((at for at, link in enumerate(links) if link.grant == self.origin), len(links))
        if (above := next((link for link in links[: reach + 1] if link.agent == to), None)) is None:
            heir = self.delegate(to, task, id=id, narrow=narrow)
        else:
            ending = [link.grant for link in links[: links.index(above)]]
            request = self._take(partial(self._give_back, task, ending[-1])) if ending else self.mask(task)
            heir = resumed(self._host, self._driver, to, above.grant)
            heir.request = request
        heir.origin, heir._owns_run = self.origin, self._owns_run
        return heir

    def answer(self, value: T) -> T:
        """Its outcome: masked for the framework if it was delegated to, else as the user may read it."""

        def step() -> T:
            if self.origin:
                return self._give_back(value, self.origin)
            content = self._revealed(plain(value))
            told = self._send("message", to=USER, **carrying(content))
            return value if told == plain(value) or value is None else rebuild(value, told)

        return self._take(step)

    def speak(self) -> Speech:
        """For text that reaches the user in pieces."""
        return Speech(self._host, self._frame)

    def compact(self, summary: str) -> str:
        """A summary that replaces its context, masked, with the rules that it lost."""
        return self.mask(self._take(partial(self._send, "compact", text=summary)))  # type: ignore[no-any-return]

    def write(self, key: object, value: T, *, ttl: str | float | timedelta | None = None) -> T:
        """A value as the memory may store it."""
        return self._take(partial(passed, self._frame, {"type": "memory_write", "ttl": ttl}, key, value))

    def read(self, key: object, value: T) -> T:
        """A value that the memory gave, as this agent may read it."""
        return self._take(partial(passed, self._frame, {"type": "memory_read"}, key, value))

    def close(self) -> None:
        """End its grant if it has not answered, or its run if that has no name and nothing in it waits."""
        with suppress(Refused):
            if self.origin:
                self._give_back(None, self.origin)
        if self._owns_run:
            self._driver.finish()

    mask_async = _off_the_loop(mask)
    briefing_async = _off_the_loop(briefing)
    ask_async = _off_the_loop(ask)
    hear_async = _off_the_loop(hear)
    reveal_async = _off_the_loop(reveal)
    call_async = _off_the_loop(call)
    offer_async = _off_the_loop(offer)
    held_async = _off_the_loop(held)
    review_async = _off_the_loop(review)
    delegate_async = _off_the_loop(delegate)
    hand_off_async = _off_the_loop(hand_off)
    answer_async = _off_the_loop(answer)
    compact_async = _off_the_loop(compact)
    write_async = _off_the_loop(write)
    read_async = _off_the_loop(read)
    close_async = _off_the_loop(close)

    def _take(self, step: Callable[[], T]) -> T:
        return self._host.take(self._driver, step)

    def _send(self, kind: str, **fields: Any) -> Json:
        return self._driver.require({"type": kind, **self._frame.sender(), **fields}).content

    def _for_agent(self, model: str, texts: list[str], tokens: int = 0) -> list[str]:
        # As `text`: the fields of a model's `data` would be learned, and a model may put anything in one.
        events: list[dict[str, Json]] = [{"text": text} for text in texts or [""]]
        events[-1]["tokens"] = tokens
        return [self._send("model_response", model=model, **each) for each in events][: len(texts)]

    def _revealed(self, content: T) -> T:
        if not placeholders(text := _as_text(content)):
            return content
        read, model = self._driver.ask(Heard(self.name, text))
        return _as_part(content, text, read or self._for_agent(model, [text])[0])

    def _as_written(self, args: dict[str, Json]) -> dict[str, Json]:
        """A call's arguments as the model wrote them, which is how every entrance judges them."""
        if not placeholders(args):
            return args
        # A shell's command, for one, is heard as a text and called as an argument.
        parts: list[Json] = [args, *args.values()]
        texts = list(map(_as_text, parts))
        found = self._driver.ask(LastWritten(self.name, texts))
        if found[0]:
            return _as_part(args, texts[0], found[0])
        # In a list, or the next such call would take what this logs for the model's own words.
        [revealed] = self._revealed([args])
        return {
            name: _as_part(part, text, written) if written else value
            for (name, value), part, text, written in zip(
                revealed.items(), parts[1:], texts[1:], found[1:], strict=True
            )
        }

    def _give_back(self, value: T, last: str) -> T:
        """Return through each grant up to `last`. Taken again after an approval, it goes on where it was."""
        for link in self._driver.chain(self.name, self.grant):
            if not link.returned:
                content = carrying(self._revealed(value) if link.grant == self.grant else value)
                self._driver.require({"type": "return", "agent": link.agent, "grant": link.grant, **content})
            if link.grant == last:
                break
        return _masked(self._driver, value)


def entered(
    host: Host,
    driver: Driver,
    caller: Frame | None,
    agent: str,
    request: object,
    id: str | None,
    narrow: Fields | None,
) -> Actor:
    def step() -> Actor:
        is_agents = caller is not None and caller.agent is not None and not caller.hosted
        task = Actor(host, caller)._revealed(request) if caller and is_agents else request
        # In a later turn the user speaks to whoever was handed the conversation, under its grant.
        is_heir = caller and caller.hosted and any(not link.returned for link in driver.chain(agent)[:1])
        frame, _, recipient = enter(
            driver, None if is_heir else caller, agent, carrying(task), narrow or {}, id
        )
        if recipient == USER:
            frame = replace(frame, grant=_newest_grant(driver, agent))
        actor = Actor(host, frame, _masked(driver, request), None if recipient == USER else frame.grant)
        actor._owns_run = caller is None and not driver.is_named
        return actor

    return host.take(driver, step)


def resumed(host: Host, driver: Driver, agent: str, grant: str | None, origin: str | None = None) -> Actor:
    grant = grant or _newest_grant(driver, agent)
    return Actor(host, Frame(driver, agent, grant, driver.briefing(agent)), origin=origin)


def _newest_grant(driver: Driver, agent: str) -> str | None:
    return next((link.grant for link in driver.chain(agent)), None)


def _masked(driver: Driver, value: T) -> T:
    content = plain(value)
    hidden = driver.hide(content)
    return value if hidden == content else rebuild(value, hidden)


def _as_text(part: object) -> str:
    return part if isinstance(part, str) else "" if part is None else dumps(plain(part)).decode()


def _as_part(part: T, text: str, changed: str) -> T:
    if changed == text:
        return part
    if isinstance(part, str):
        return changed  # type: ignore[return-value]
    try:
        content = json.loads(changed, parse_float=read_decimal)
    except ValueError:  # A bare number or date that is now a placeholder.
        content = changed
    return rebuild(part, content)  # type: ignore[no-any-return]
