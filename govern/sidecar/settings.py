"""What an operator sets. Upstreams come from here alone, never from a request."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, model_validator

from govern._util.patterns import fits_any
from govern._util.validation import Model, Name, Several, Some
from govern.conversation.request import REPAIRS
from govern.errors import InputError
from govern.limits import Limits
from govern.policy.loader import PolicySource
from govern.store.store import DEFAULT

Api = Literal["openai", "anthropic", "gemini"]

LOOPBACK = ("localhost", "127.0.0.1", "::1")


def _plain(url: str) -> str:
    try:
        parts = urlsplit(url)
        is_plain = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_plain = False
    if not is_plain or parts.username is not None or parts.fragment:
        raise ValueError("an upstream is an http:// or https:// URL, with its key in the environment")
    return url


def secure(url: str) -> str:
    """Whoever could change an issuer's keys on their way could sign in as anyone."""
    if not (url.startswith("https://") or urlsplit(url).hostname in LOOPBACK):
        raise ValueError("has to be an https:// URL")
    return url


Url = Annotated[str, AfterValidator(_plain)]
_SecureUrl = Annotated[str, AfterValidator(secure), AfterValidator(_plain)]


@dataclass(frozen=True)
class Upstream:
    """A server to which the sidecar passes requests on."""

    url: str
    #: Sent in place of the caller's credential, so that an agent cannot go around the sidecar.
    key: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        try:
            _plain(self.url)
        except ValueError as error:
            raise InputError(str(error)) from None


@dataclass(frozen=True)
class Route:
    """The provider of some models, which are names or patterns."""

    api: Api
    models: Sequence[str]
    upstream: Upstream


class Tokens(Model):
    """Which of an issuer's tokens are accepted: those for this audience, with any one of these roles."""

    audience: Some[Name]
    roles: Several[Name] = []


class UserTokens(Tokens):
    """The tokens that stand for a run's user, and what they may do."""

    agents: Some[Name]
    policy: Name | None = None
    trust_history: bool | None = None
    #: The claims that become further fields of the run's user.
    claims: Several[Name] = []


class Oidc(Model):
    """An OpenID Connect issuer, and which of its tokens count."""

    issuer: _SecureUrl
    #: The URL of its keys, if it has no discovery document.
    keys: _SecureUrl | None = None
    name_claim: Name = "sub"
    roles_claim: Name = "roles"
    users: UserTokens | None = None
    approvers: Tokens | None = None

    @model_validator(mode="after")
    def _has_a_use(self) -> Self:
        if not (self.users or self.approvers):
            raise ValueError("has neither 'users' nor 'approvers', so no token would be accepted")
        return self


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Everything that one sidecar is started with."""

    policy: PolicySource
    #: Further ones, by the name with which a credential chooses them.
    policies: Mapping[str, PolicySource] = field(default_factory=dict)
    #: A URL may hold a password.
    store: str = field(default=DEFAULT, repr=False)
    host: str = "127.0.0.1"
    port: int = 8700

    openai: Upstream | None = None
    anthropic: Upstream | None = None
    gemini: Upstream | None = None
    #: The first that fits a request's model comes before those three.
    routes: Sequence[Route] = ()
    mcp: Mapping[str, Upstream] = field(default_factory=dict)
    a2a: Mapping[str, Upstream] = field(default_factory=dict)
    #: Its key signs each announcement.
    webhook: Upstream | None = field(default=None, repr=False)
    webhook_format: Literal["standard", "slack", "teams"] = "standard"
    #: Where people reach this sidecar. Links in announcements start with it.
    public_url: str | None = None
    #: The public keys of the sidecars whose grants this one accepts.
    trusted_keys: tuple[Path, ...] = ()
    oidc: Oidc | None = None

    #: Whether the client's code is out of the model's reach, so that what it reports can be believed.
    trust_history: bool = False
    #: Whether a request to a proxy is refused unless it names its run.
    require_run: bool = False
    #: Whether a reload also moves the open runs to the new policy.
    apply_on_reload: bool = False
    #: Images, audio and files cannot be read for protected values.
    attachments: Literal["refuse", "pass"] = "refuse"
    #: How often a model is told of a refusal, and asked again, within one request.
    repairs: int = REPAIRS
    #: For how many seconds a request waits for a person's answer. At 0 it returns at once.
    approval_wait: float = 0
    #: The longest that an upstream may stay silent, in seconds.
    upstream_timeout: float = 600
    #: The seconds after its last event at which a run is forgotten.
    retention: float | None = None
    limits: Limits = field(default_factory=Limits)

    def upstream(self, api: str, model: str | None) -> Upstream | None:
        """The provider for a model, or with None the one that lists models."""
        own = {"openai": self.openai, "anthropic": self.anthropic, "gemini": self.gemini}[api]
        routes = [route for route in self.routes if route.api == api]
        if model is None:
            return own or (routes[-1].upstream if routes else None)
        return next((route.upstream for route in routes if fits_any(model, route.models)), own)
