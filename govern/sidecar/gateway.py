"""What every route shares: the interceptor, the credentials, and the way to upstreams."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass
from functools import partial

import aiohttp
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Router

from govern._util.documents import parse_json
from govern._util.offload import offload
from govern._util.values import Json
from govern.conversation.approvals import Approval, Approvals
from govern.conversation.driver import Driver, run_id, user_of
from govern.engine.interceptor import Interceptor
from govern.engine.reporting import report_notice
from govern.errors import InputError
from govern.events import User
from govern.sidecar.credentials import Credential, Credentials, Kind, unauthorized
from govern.sidecar.oidc import Issuer
from govern.sidecar.policies import DEFAULT, Policies
from govern.sidecar.scheduler import Scheduler
from govern.sidecar.settings import Settings, secure
from govern.sidecar.telemetry import Metrics
from govern.sidecar.upstream import body_of, upstream_failure
from govern.store.store import Store
from govern.wire.rejections import Rejection

RUN_HEADER, USER_HEADER = "x-govern-run", "x-govern-user"

#: Where the providers' SDKs put their key, if not in `authorization`.
_KEY_HEADERS = ("x-api-key", "api-key", "x-goog-api-key")
_CONNECT_SECONDS = 10


@dataclass(frozen=True)
class Visit:
    """A request under `/[runs/RUN/]agents/NAME`, from someone who may act as that agent."""

    agent: str
    run: str | None
    credential: Credential
    #: Whether what this caller reports of the user's words and of tools' results can be believed.
    verified: bool
    #: It has the policy that the credential chooses.
    interceptor: Interceptor
    user: User | None

    def driver(self, run: str) -> Driver:
        return Driver(self.interceptor, run, self.user)


Handler = Callable[[Request, Visit], Awaitable[Response]]


class Gateway:
    """The parts of one sidecar, and the way on and off its event loop."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.store = Store(settings.store)
        #: It reaches every run. What a caller sends goes to `interceptor_for` its credential.
        self.interceptor = Interceptor(settings.policy, self.store, settings.limits, {})
        self.policies = Policies(settings, self.interceptor)
        self.work = Scheduler(self.interceptor, is_shared=bool(self.policies.confined)).work
        self.approvals = Approvals(self.interceptor)
        self.credentials = Credentials(self.store)
        self.metrics = Metrics()
        self.interceptor.listeners.append(self.metrics.count)
        #: Each is entered when the server starts, and left when it has finished its last request.
        self.services: list[Callable[[], AbstractAsyncContextManager[object]]] = [self._connections]
        self._issuer = settings.oidc and Issuer(settings.oidc, self._fetch)
        self._found: dict[str, Credential] = {}
        self._session: aiohttp.ClientSession | None = None

    def interceptor_for(self, credential: Credential) -> Interceptor:
        if credential.policy is None and credential.kind in ("host", "approver"):
            return self.interceptor
        return self.policies.confined.get(credential.policy or DEFAULT, self.interceptor)

    def driver(self, run: str) -> Driver:
        return Driver(self.interceptor, run)

    def waiting(self, credential: Credential, run: str | None) -> list[Approval]:
        """The held events, of one run or of all. An approver gets only those that they may answer."""
        approver = (credential.name, credential.roles) if credential.kind == "approver" else None
        return self.interceptor.waiting(run, approver=approver)

    async def caller(self, request: Request, *kinds: Kind) -> Credential:
        """The request's credential, which has to be of one of some kinds."""
        token, credential = _token(request), None
        try:
            if self._issuer and token.count(".") == 2:
                credential = await self._issuer.credential(token, kinds)
            else:
                credential = self._found.get(token) or await self._find(token)
            return self._admitted(credential, kinds)
        except Rejection as refusal:
            address, id = request.client and request.client.host, credential and credential.id
            report_notice("sign_in_failed", reason=refusal.message, address=address, credential=id)
            raise

    async def _find(self, token: str) -> Credential | None:
        """Requests that have arrived by now share this reading. A later one sees a later revocation."""
        if not self.store.backend.is_free(writing=False):
            return await offload(partial(self.credentials.of, token))
        if credential := self.credentials.of(token):
            self._found[token] = credential
            asyncio.get_running_loop().call_soon(self._found.clear)
        return credential

    def _admitted(self, credential: Credential | None, kinds: Collection[Kind]) -> Credential:
        if credential is None:
            raise unauthorized("This needs a credential; `govern token` makes one.")
        if not credential.holds(self.interceptor.clock()):
            raise unauthorized("This credential has expired or was revoked.")
        if credential.kind not in kinds:
            raise Rejection(403, f"This needs the credential of: {' or '.join(kinds)}.", "forbidden")
        if credential.policy is not None and credential.policy not in self.settings.policies:
            raise Rejection(403, f"The sidecar has no policy named '{credential.policy}'.", "forbidden")
        return credential

    def believes(self, credential: Credential) -> bool:
        if credential.trust_history is not None:
            return credential.trust_history
        return credential.kind in ("host", "developer") or self.settings.trust_history

    def agent_route(
        self, app: Router, path: str, methods: list[str], handler: Handler, *, checks_run: bool = False
    ) -> None:
        """Serve a path under both `/agents/NAME` and `/runs/RUN/agents/NAME`.

        A handler that `checks_run` calls `require_run` itself, once it knows that the request would open one.
        """

        async def endpoint(request: Request) -> Response:
            credential = await self.caller(request, "agent", "host", "user")
            if not credential.may_act_as(agent := request.path_params["agent"]):
                raise Rejection(403, "This credential is another agent's.", "forbidden")
            run, user = named_run(request, credential), named_user(request, credential)
            if request.method == "POST" and not checks_run:
                self.require_run(run)
            interceptor = self.interceptor_for(credential)
            return await handler(
                request, Visit(agent, run, credential, self.believes(credential), interceptor, user)
            )

        for prefix in ("/agents/{agent}", "/runs/{run}/agents/{agent}"):
            app.add_route(prefix + path, endpoint, methods)

    def known(self, run: str) -> str:
        """Refuse a run that the store does not have. It reads the store."""
        if self.store.backend.run(run) is None:
            raise Rejection(404, "The store has no such run.", "unknown_run")
        return run

    async def check_host(self, request: Request) -> None:
        """Refuse any caller but a host whose credential is good for every run."""
        if (await self.caller(request, "host")).run is not None:
            raise Rejection(403, "This credential is for one run only.", "forbidden")

    def require_run(self, run: object) -> None:
        if run is None and self.settings.require_run:
            message = f"Name the run, in the header {RUN_HEADER} or with /runs/RUN before /agents."
            raise Rejection(400, message, "run_required")

    async def _fetch(self, url: str) -> Json:
        async with asyncio.timeout(_CONNECT_SECONDS), await self.send("GET", secure(url), {}) as response:
            return parse_json((await body_of(response, self.settings.limits.event_bytes)).decode())

    @asynccontextmanager
    async def _connections(self) -> AsyncIterator[None]:
        timeout = aiohttp.ClientTimeout(
            sock_connect=_CONNECT_SECONDS, sock_read=self.settings.upstream_timeout
        )
        # No cookies: one caller's must not reach an upstream with another's request.
        async with aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0), timeout=timeout, cookie_jar=aiohttp.DummyCookieJar()
        ) as self._session:
            yield

    async def send(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes | None = None
    ) -> aiohttp.ClientResponse:
        """An upstream's response, once its headers are in. The caller has to close it."""
        assert self._session
        try:
            response = await self._session.request(
                method, url, headers=headers, data=body, allow_redirects=False
            )
        except (TimeoutError, aiohttp.ClientError) as error:
            raise upstream_failure(error) from None
        if 300 <= response.status < 400:
            response.close()
            raise Rejection(
                502, "The upstream answered with a redirect, which is not followed.", "upstream_error"
            )
        return response


def _token(request: Request) -> str:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return token.strip()
    return next(filter(None, map(request.headers.get, _KEY_HEADERS)), "")


def _header(request: Request, name: str) -> str | None:
    """A header's text. One that comes twice is refused: a proxy in front may have added the second."""
    values = {value.encode("latin-1") for value in request.headers.getlist(name)}
    if len(values) > 1:
        raise InputError(f"the header {name} is there twice")
    try:
        return values.pop().decode() if values else None
    except UnicodeDecodeError:
        raise InputError(f"the header {name} has to be UTF-8") from None


def named_run(request: Request, credential: Credential) -> str | None:
    """The run that a request's path, header or credential names."""
    named = {request.path_params.get("run"), _header(request, RUN_HEADER)} - {None}
    if len(named) > 1:
        raise Rejection(400, f"The path and the header {RUN_HEADER} name different runs.", "invalid_run")
    return check_run(credential, named.pop()) if named else credential.run


def named_user(request: Request, credential: Credential) -> User | None:
    """On whose behalf a request acts: the credential's own user, or the one that a host names."""
    if (named := _header(request, USER_HEADER)) is None:
        return credential.user
    if credential.kind != "host":
        raise Rejection(403, f"Only a host's credential can send the header {USER_HEADER}.", "forbidden")
    return user_of(parse_json(named) if named.startswith("{") else named)


def check_run(credential: Credential, run: object) -> str:
    try:
        name = run_id(run)
    except InputError as error:
        raise Rejection(400, f"{error.cause.capitalize()}.", "invalid_run") from None
    if credential.run not in (None, name) or not name.startswith(credential.prefix):
        raise Rejection(403, "This credential is for another run.", "forbidden")
    return name
