"""Who may call the sidecar. A credential is a random secret, of which the store keeps only a digest."""

import hashlib
import hmac
import re
import secrets
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from govern._util.patterns import fits_any
from govern._util.values import Json
from govern.errors import InputError
from govern.events import User
from govern.store.store import Store
from govern.wire.rejections import Rejection

Kind = Literal["agent", "host", "approver", "user", "developer"]

_TOKEN = re.compile(r"govern_([0-9a-f]{12})_[0-9a-f]{48}")


@dataclass(frozen=True)
class Credential:
    """Who a caller is, and what they may do until when."""

    id: str
    kind: Kind
    name: str
    expires: float
    digest: str = ""
    #: The one run that it is good for, if it is tied to one.
    run: str | None = None
    revoked: bool = False
    #: An approver's or a user's.
    roles: Sequence[str] = ()
    #: The agents that a user's requests may go to, and what else the issuer says of that user.
    agents: Sequence[str] = ()
    claims: Mapping[str, Json] | None = field(default=None, repr=False)
    #: The name of its runs' policy, if the sidecar has several.
    policy: str | None = None
    #: None leaves it to the sidecar's setting.
    trust_history: bool | None = None

    @property
    def prefix(self) -> str:
        """What the id of each run that it is good for begins with."""
        return f"dev:{self.name}:" if self.kind == "developer" else ""

    def holds(self, now: float) -> bool:
        return not self.revoked and now < self.expires

    def may_act_as(self, agent: str) -> bool:
        if self.kind == "user":
            return fits_any(agent, self.agents)
        return self.kind == "host" or (self.kind == "agent" and self.name == agent)

    @property
    def user(self) -> User | None:
        if self.kind not in ("user", "developer"):
            return None
        return User.model_validate({**(self.claims or {}), "id": self.name, "roles": list(self.roles)})


def unauthorized(message: str) -> Rejection:
    return Rejection(401, message, "invalid_credential")


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


class Credentials:
    """The credentials that a store has issued."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def issue(self, kind: Kind, name: str, expires: float, run: str | None = None, **more: Any) -> str:
        """Make a credential, and give its secret. `more` has further fields of `Credential`."""
        if kind == "developer" and (run or ":" in name):  # The runs of `a:b` would be those of `a` too.
            raise InputError("a developer's credential has no colon in its name, and is tied to no run")
        token = f"govern_{(id := secrets.token_hex(6))}_{secrets.token_hex(24)}"
        with self._store.editing("credentials"):
            self._put(Credential(id, kind, name, expires, _digest(token), run, **more))
            count = self.count()
            self._store.put_note("credentials", str(count), value=id, until=expires)
            self._store.put_note("credentials", value=count + 1)
        return token

    def _put(self, credential: Credential) -> None:
        # Without what is unset, so that replicas of an earlier release can read a plain credential.
        fields = {name: value for name, value in vars(credential).items() if value not in (None, (), [])}
        self._store.put_note("credential", credential.id, value=fields, until=credential.expires)

    def get(self, id: str) -> Credential | None:
        fields = self._store.note("credential", id)
        return Credential(**fields) if fields else None

    def of(self, token: str) -> Credential | None:
        """The record of a token, whether or not it still holds."""
        found = self.get(match[1]) if (match := _TOKEN.fullmatch(token)) else None
        return found if found and hmac.compare_digest(found.digest, _digest(token)) else None

    def count(self) -> int:
        """How many were ever issued."""
        return self._store.note("credentials") or 0

    def newest_first(self, first: int = 0, end: int | None = None) -> Iterator[Credential]:
        for number in reversed(range(first, self.count() if end is None else end)):
            if (id := self._store.note("credentials", str(number))) and (found := self.get(id)):
                yield found

    def all(self) -> list[Credential]:
        return [*self.newest_first()][::-1]

    def revoke(self, id_or_token: str) -> Credential:
        if (found := self.of(id_or_token) or self.get(id_or_token)) is None:
            raise InputError("the store has no such credential; govern token --list shows their ids")
        self._put(replace(found, revoked=True))
        return found
