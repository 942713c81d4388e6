"""The object that a program makes once: a policy, a store, and the decorators."""

import functools
import os
from collections.abc import Callable, Collection, Iterator, Mapping, MutableMapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Literal, ParamSpec, Self, TypeVar, cast, overload

from govern.conversation.actor import Actor, entered, resumed
from govern.conversation.approvals import Approval, ApprovalCallback, Approvals
from govern.conversation.driver import Driver, listed, run_id, user_of
from govern.conversation.host import Host
from govern.decisions import Decision
from govern.engine.interceptor import Interceptor
from govern.engine.protocol import Engine
from govern.engine.queries.runs import Citations
from govern.errors import InputError, PolicyError
from govern.limits import Limits
from govern.policy.compiled import Policy
from govern.runtime.calls import AgentInvocation, Invocation, tool_invocation
from govern.runtime.memory import Memory
from govern.runtime.run import Run
from govern.runtime.signatures import Positional, Signature
from govern.runtime.wrapping import Begin, Wrapper
from govern.store.store import DEFAULT, Store

if TYPE_CHECKING:
    from govern.engine.explanation import Explanation
    from govern.engine.operations import Connected, Local
    from govern.engine.people import Disclosure, Erasure
    from govern.engine.runs import Moved, RunInfo
    from govern.engine.transport import Transport

F = TypeVar("F", bound=Callable[..., Any])
P = ParamSpec("P")
K = TypeVar("K")
V = TypeVar("V")
Duration = str | float | timedelta


@dataclass(frozen=True, kw_only=True)
class Current:
    """Where the calling code stands."""

    run: Run
    #: None in a run that has no agent yet, or several.
    agent: str | None
    #: The event that gave this call of the agent its grant.
    grant: str | None
    #: The text of each constraint that bound the agent when it was called, for its prompt.
    briefing: list[str] = field(repr=False)


class Governor:
    """Enforces one policy, and logs to one store. It is safe across threads, tasks and processes."""

    _transport: "Transport"

    def __init__(
        self,
        policy: str | os.PathLike[str] | Mapping[str, Any],
        store: str | os.PathLike[str] = DEFAULT,
        *,
        on_approval: ApprovalCallback | None = None,
        recognizers: Mapping[str, object] | None = None,
        limits: Limits | None = None,
        fsync: bool = False,
    ) -> None:
        """`policy` is a path, a pack or a mapping; `store` a folder, a PostgreSQL URL or `":memory:"`.

        `on_approval` answers what the decorators escalate. `recognizers` maps an entity under `detect` to
        a function from text to spans, or to a Presidio recognizer. With `fsync`, the log survives a loss
        of power as well as a crash.
        """
        limits = limits or Limits.from_environment()
        interceptor = Interceptor(policy, Store(store, fsync=fsync), limits, recognizers or {})
        if interceptor.policy is None:
            raise PolicyError("a Governor needs a policy: a path, a pack or a mapping")
        self._set_up(interceptor, interceptor.policy, on_approval)

    @classmethod
    def connect(
        cls, url: str, token: str, *, on_approval: ApprovalCallback | None = None, timeout: float = 30
    ) -> Self:
        """A Governor whose policy, keys, state and log are those of the sidecar at `url`.

        Nothing is sent before the first step. One that gets no decision within `timeout` seconds is denied.
        """
        from govern.engine.remote import Remote  # Other programs are spared the import of HTTP and TLS.
        from govern.engine.transport import Transport

        gov = cls.__new__(cls)
        gov._transport = Transport(url, token, timeout)
        gov._set_up(Remote(gov._transport, Limits.from_environment()), None, on_approval)
        return gov

    def _set_up(self, engine: Engine, policy: Policy | None, on_approval: ApprovalCallback | None) -> None:
        self._engine, self._policy = engine, policy
        self._host = Host(Approvals(engine, on_approval))
        self._approvals, self._frames = self._host.approvals, self._host.frames

    def run(
        self,
        id: str | None = None,
        *,
        agent: str | Sequence[str] | None = None,
        text: str = "",
        constraints: Sequence[Mapping[str, Any]] = (),
        cwd: str | os.PathLike[str] | None = None,
        user: str | Mapping[str, Any] | None = None,
    ) -> Run:
        """Open a run. One with an `id` is resumed if it exists, and stays open after its `with` block.

        With `agent`, `text` starts the run, or is the user's next message in one that has started.
        `user` is on whose behalf it acts: an id, or `{"id": …, "roles": […]}` with any other fields.
        """
        driver = Driver(self._engine, id, user_of(user))
        if agent is None:
            if text or constraints or cwd:
                raise InputError("text, constraints and cwd need the agent that they are for")
            return Run(driver, self._host)
        greet = functools.partial(driver.greet, agent, {"text": text}, constraints=constraints, cwd=cwd)
        agents = listed(agent)
        return Run(driver, self._host, agents[0] if len(agents) == 1 else None, greet)

    @property
    def current(self) -> Current:
        """The run and agent of the calling code. Outside a run this raises `Denied`."""
        frame = self._frames.current(reported=False)
        run = Run(frame.driver, self._host, frame.agent, borrowed=True)
        return Current(run=run, agent=frame.agent, grant=frame.grant, briefing=frame.briefing)

    def enter(
        self,
        agent: str,
        request: object = "",
        *,
        run: str | None = None,
        id: str | None = None,
        narrow: Mapping[str, Any] | None = None,
        user: str | Mapping[str, Any] | None = None,
    ) -> Actor:
        """For adapters: an agent begins to act, as if a `@gov.agent` were called.

        Inside another agent that is a delegation, which `narrow` narrows. Elsewhere `request` is the user's,
        in the `run` of that name, or in a new one that `Actor.close` ends.
        """
        caller = self._frames.variable.get()
        driver = caller.driver if caller else Driver(self._engine, run)
        if caller is None or caller.hosted:
            driver.act_for(user_of(user))
        return entered(self._host, driver, caller, agent, request, id, narrow)

    def actor(
        self,
        run: str | None = None,
        agent: str | None = None,
        grant: str | None = None,
        *,
        origin: str | None = None,
        user: str | Mapping[str, Any] | None = None,
    ) -> Actor:
        """For adapters: an agent that acts already, by the names that were saved; else the current one."""
        if run is None and agent is None:
            return Actor(self._host, self._frames.current())
        if run is None or agent is None:
            raise InputError("name both the run and the agent, or neither")
        driver = Driver(self._engine, run)
        driver.act_for(user_of(user))
        return resumed(self._host, driver, agent, grant, origin)

    async def offload(self, step: Callable[P, V], /, *args: P.args, **kwargs: P.kwargs) -> V:
        """For adapters: take an `Actor`'s step without blocking the event loop."""
        return await self._approvals.settled_async(functools.partial(step, *args, **kwargs))

    def wrap(
        self,
        client: V,
        *,
        agent: str | None = None,
        attachments: Literal["refuse", "pass"] = "refuse",
        repairs: int | None = None,
    ) -> V:
        """A copy of an `openai`, `anthropic` or `google-genai` client whose requests and answers are judged.

        It acts as the current agent. Where there is none it acts as `agent`, and outside any run each
        conversation gets a run of its own. Images, audio and files cannot be read for protected values.
        `repairs` is how often the model is told of a refusal, and asked again, within one request.
        """
        from govern.conversation.request import REPAIRS, Caller
        from govern.runtime.clients import wrapped  # Other programs are spared the import of the codecs.

        if not isinstance(self._engine, Interceptor):
            raise InputError(
                "a connected Governor has no store; point the client at the sidecar's model proxy"
            )
        if attachments not in ("refuse", "pass"):
            raise InputError("attachments has to be 'refuse' or 'pass'")
        repairs, passes = REPAIRS if repairs is None else repairs, attachments == "pass"
        caller = Caller(agent or "", verified=True, attachments=passes, repairs=repairs)
        return cast(V, wrapped(client, self._engine, self._host, caller))

    def because(self, reason: str, cites: str | Sequence[str] = ()) -> AbstractContextManager[None]:
        """Give a reason for what the current agent does in this block, as a `justified` rule asks.

        `cites` names earlier events by their ids, or a tool's newest result by the tool's name.
        """
        frame = self._frames.current()
        events = frame.driver.ask(Citations(frame.sender()["agent"], listed(cites)))
        return self._frames.using(replace(frame, grounds={"reason": reason, "cites": events}))

    def bind(self, function: F) -> F:
        """A function that acts as the current agent on whichever thread it is called."""
        return cast(F, self._frames.bind(function))

    @overload
    def tool(self, function: F, /, *, name: str | None = ..., ignore: Collection[str] = ...) -> F: ...

    @overload
    def tool(self, /, *, name: str | None = ..., ignore: Collection[str] = ...) -> Callable[[F], F]: ...

    def tool(self, function: Any = None, /, *, name: str | None = None, ignore: Collection[str] = ()) -> Any:
        """Judge each call before it runs, and its result before the agent gets it.

        `ignore` names parameters that the program supplies, such as a connection. They are not judged.
        """

        def prepare(tool: str, signature: Signature) -> Begin:
            if self._policy:
                signature.check_against(self._policy, tool)

            def begin(args: Positional, kwargs: dict[str, Any]) -> Invocation:
                return tool_invocation(self._host, tool, signature, signature.bind(args, kwargs))

            return begin

        return self._decorator(function, name, ignore, prepare)

    @overload
    def agent(
        self,
        function: F,
        /,
        *,
        name: str | None = ...,
        tools: Sequence[str] | None = ...,
        args: Mapping[str, Mapping[str, Mapping[str, Any]]] | None = ...,
        budget: Mapping[str, Any] | None = ...,
        ttl: Duration | None = ...,
        ignore: Collection[str] = ...,
    ) -> F: ...

    @overload
    def agent(
        self,
        /,
        *,
        name: str | None = ...,
        tools: Sequence[str] | None = ...,
        args: Mapping[str, Mapping[str, Mapping[str, Any]]] | None = ...,
        budget: Mapping[str, Any] | None = ...,
        ttl: Duration | None = ...,
        ignore: Collection[str] = ...,
    ) -> Callable[[F], F]: ...

    def agent(
        self,
        function: Any = None,
        /,
        *,
        name: str | None = None,
        tools: Sequence[str] | None = None,
        args: Mapping[str, Mapping[str, Mapping[str, Any]]] | None = None,
        budget: Mapping[str, Any] | None = None,
        ttl: Duration | None = None,
        ignore: Collection[str] = (),
    ) -> Any:
        """Called from outside, the function starts a run; called by another agent, it is delegated to.

        `tools`, `args`, `budget` and `ttl` narrow the grant of each call.
        """
        given = {"tools": tools, "args": args, "budget": budget, "ttl": ttl}
        narrowing = {key: value for key, value in given.items() if value is not None}

        def prepare(agent: str, signature: Signature) -> Begin:
            self._engine.parse({"type": "delegate", "run": "-", "agent": agent, "to": agent, **narrowing})

            def begin(args: Positional, kwargs: dict[str, Any]) -> Invocation:
                caller, bound = self._frames.variable.get(), signature.bind(args, kwargs)
                return AgentInvocation(self._engine, caller, agent, narrowing, signature, bound)

            return begin

        return self._decorator(function, name, ignore, prepare)

    def _decorator(
        self,
        target: Any,
        name: str | None,
        ignore: Collection[str],
        prepare: Callable[[str, Signature], Begin],
    ) -> Any:
        def decorate(function: Any) -> Any:
            if isinstance(function, classmethod | staticmethod):
                return type(function)(decorate(function.__func__))
            if not callable(function) or not (name or hasattr(function, "__name__")):
                raise TypeError("decorate a function, and give another name for it as name=…")
            begin = prepare(name or function.__name__, Signature(function, ignore))
            return Wrapper(function, begin, self._host).wrapped()

        return decorate if target is None else decorate(target)

    def memory(self, mapping: MutableMapping[K, V], *, ttl: Duration | None = None) -> Memory[K, V]:
        """A view of a mapping in which each read and write is judged. Entries are served for `ttl`."""
        self._engine.parse({"type": "memory_write", "run": "-", "agent": "-", "key": "", "ttl": ttl})
        return Memory(mapping, ttl, self._host)

    def approvals(self, run: str | None = None) -> list[Approval]:
        """The events that wait for a person, oldest first."""
        return self._approvals.waiting(run)

    def approve(
        self,
        run: str,
        event: str,
        *,
        by: str,
        approved: bool = True,
        roles: Sequence[str] = (),
        note: str = "",
    ) -> Decision:
        """Answer a held event. It then passes once, or is denied once, when it is sent again.

        You vouch for who `by` is, and for their `roles`. The agent gets the `note`.
        """
        return self._approvals.answer(run, event, by, approved, roles=roles or None, note=note or None)

    def release(self, run: str, call: str) -> bool:
        """Let a call run again whose worker has died. Check first that its tool did not take effect."""
        return self._engine.unclaim(run_id(run), call, None)

    def export(self) -> Iterator[str]:
        """The lines of the audit log, without newlines, as `govern export` prints them."""
        return self._engine.export()

    def forget(self, run: str) -> None:
        """Destroy a run's key, and with it all of its content. The log still verifies."""
        self._engine.forget(run_id(run))

    def runs(self) -> list["RunInfo"]:
        """The store's runs, open or ended, with their policy and user."""
        return self._operations().runs()

    def apply(self, run: str | None = None) -> "Moved":
        """Move the store's open runs, or one of them, to this Governor's policy.

        What they have spent, counted and learned stays, and their grants can only narrow.
        """
        return self._operations().apply(None if run is None else run_id(run))

    def explain(self, run: str, event: str) -> "Explanation":
        """Why an event was decided as it was. Printed, it is in plain words, with protected values masked."""
        return self._operations().explain(run_id(run), event)

    def who(self, subject: str | int) -> list["Disclosure"]:
        """Each event that gave an agent, model, tool or user some of a person's values."""
        return self._operations().who(subject)

    def forget_subject(self, subject: str | int, *, dry_run: bool = False) -> "Erasure":
        """Forget every run that names a person. Other people's memory entries stay readable."""
        return self._operations().forget(subject, dry_run)

    def _operations(self) -> "Local | Connected":
        from govern.engine.operations import Connected, Local  # Few programs need these.

        return Local(self._engine) if isinstance(self._engine, Interceptor) else Connected(self._transport)

    def close(self) -> None:
        """Sign a checkpoint and release the store, or hang up on the sidecar. A later call reopens it."""
        self._engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
