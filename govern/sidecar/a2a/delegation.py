"""The way to a peer: find a request's run, judge it, and give it its grant."""

from collections.abc import Sequence

from govern._util.values import canonical
from govern.conversation.driver import Driver, Fields
from govern.decisions import Decision
from govern.engine.queries.runs import Handover, Lapse
from govern.errors import InputError
from govern.events import new_id
from govern.sidecar.a2a import grants
from govern.sidecar.a2a.calls import BRIEFING, GRANT, NARROW, RUN, PeerRequest
from govern.sidecar.a2a.cards import Peer
from govern.sidecar.a2a.contents import Contents
from govern.sidecar.a2a.rpc import invalid
from govern.sidecar.a2a.tasks import Owner, Register, unknown_task
from govern.sidecar.gateway import Gateway, Visit
from govern.store.keys import PublicKey
from govern.wire.rejections import Rejection


def lapse(driver: Driver, owner: Owner, peer: str) -> str | None:
    """Why the grant of a task no longer holds, where that is enforced."""
    return driver.ask(Lapse(owner.grant, peer), current=True)


class Delegation:
    """One request. `admit` leaves the call's parameters as the peer may see them."""

    def __init__(
        self, gateway: Gateway, trusted: Sequence[PublicKey], visit: Visit, peer: Peer, call: PeerRequest
    ) -> None:
        self._gateway, self._trusted, self._agent = gateway, trusted, visit.agent
        self._visit, self._peer, self._call = visit, peer, call
        self.register = Register(gateway.store, peer.name)
        self.run = visit.run
        self.task: str | None = call.params.get("id") or call.params["message"].get("taskId")
        self.owner: Owner | None = None

    def admit(self) -> Owner:
        message = self._call.params.get("message", {})
        if self.task:
            self.owner = self.register.task(self.task, self._agent, self.run)
            self.run = self.owner.run
        context = message.get("contextId")
        known = self.register.owner("context", context) if context else None
        if known and (known.agent != self._agent or not (self.task or self.run in (None, known.run))):
            raise unknown_task()
        is_granted = self._call.insists or (self._call.grant is not None and self._trusted and not self.run)
        if is_granted:
            self.run = self._accept()
        elif self.run is None:
            self._gateway.require_run(known)
            self.run = known.run if known else new_id()
        for task in message.get("referenceTaskIds", ()):
            self.register.task(task, self._agent, None if is_granted else self.run)
        driver = self._visit.driver(self.run)
        driver.greet(self._agent, {}, verified=driver.user is not None)  # It has no words, only the user.
        owner = self._follow(driver, self.owner) if self.owner else self._delegate(driver)
        if context and not known:
            self.register.claim("context", context, owner)
        if message:
            message.setdefault("metadata", {})[RUN] = self.run
        return owner

    def _accept(self) -> str:
        """Open the run of another sidecar's grant. A run starts once, which is what stops a replay."""
        if self.run:
            raise grants.refused("it opens a run of its own, so it cannot come with a run or a task")
        keys, now = self._gateway.store.newest_keys(), self._gateway.interceptor.clock()
        audiences = [f"{name}/{self._peer.name}" for name in grants.names_of(keys.public)]
        claims = grants.verify(self._call.grant, self._trusted, audiences, now, self._gateway.settings.limits)
        name = keys.naming.digest("a2a run", canonical([claims.issuer, claims.id]))
        driver = self._visit.driver(f"g-{name[:10].hex()}")
        decision = driver.begin(
            {"agent": self._agent, "verified": driver.user is not None, **claims.start(now)}
        )
        if (start := driver.terms().start) is None:
            raise Rejection.of(decision)
        if start != decision.id:
            raise grants.refused("it was used before")
        return driver.run

    def _judge(self, driver: Driver, event: Fields) -> Decision:
        contents = Contents(self._call.params, self._call.method)
        decision = driver.require({**event, "agent": self._agent, "to": self._peer.name, **contents.fields})
        if event["type"] == "delegate":
            self.owner = Owner(self._agent, driver.run, decision.id)
        contents.replace(decision.content)
        return decision

    def _follow(self, driver: Driver, owner: Owner) -> Owner:
        if self._call.narrowing:
            raise invalid(f"{NARROW} goes on the first message of a task")
        if "message" in self._call.params and (cause := lapse(driver, owner, self._peer.name)):
            raise Rejection(403, f"The grant of this task has ended ({cause}).", "policy_denied")
        if "message" in self._call.params or self._call.params.get("metadata"):
            self._judge(driver, {"type": "message"})
        return owner

    def _delegate(self, driver: Driver) -> Owner:
        peer, event = self._peer, {"type": "delegate", **self._call.narrowing}
        try:
            driver.interceptor.parse(event | {"run": driver.run, "agent": self._agent, "to": peer.name})
        except InputError:
            raise invalid(f"{NARROW} holds a tool, limit, budget or ttl that is not valid") from None
        decision = self._judge(driver, event | ({"remote": True} if peer.sidecar else {}))
        now = driver.interceptor.clock()
        authority = driver.ask(Handover(decision.id, peer.name))
        token = grants.issue(self._gateway.store.open(), f"{peer.sidecar}/{peer.name}", authority, now)
        self._call.params["message"].setdefault("metadata", {}).update(
            {GRANT: token, BRIEFING: decision.briefing}
        )
        return Owner(self._agent, driver.run, decision.id)
