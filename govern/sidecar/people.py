"""The host's routes for runs and people: `runs`, `apply`, `explain`, `who` and `forget --subject`."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Router

from govern._util.values import Json
from govern.conversation.driver import valid_id
from govern.engine import runs
from govern.engine.operations import Local
from govern.engine.reporting import report_notice
from govern.errors import InputError
from govern.sidecar.bodies import read_object
from govern.sidecar.gateway import Gateway, check_run
from govern.sidecar.policies import DEFAULT
from govern.sidecar.rejections import json_response
from govern.wire.rejections import Rejection


def apply_policies(gateway: Gateway, run: str | None = None) -> Json:
    """Move open runs to the policy as it was last loaded; with several, each to that of its own name."""
    interceptors = gateway.policies.confined or {DEFAULT: gateway.interceptor}

    def is_under(name: str, first: str) -> bool:
        names = gateway.store.note("policy names", first) or [DEFAULT]
        # Two names can have had the same text. A run must not then be pulled back and forth between them.
        return name == next((each for each in interceptors if each in names), None) or len(interceptors) == 1

    results = [runs.apply(each, run, partial(is_under, name)) for name, each in interceptors.items()]
    moved = runs.Moved(
        policy=results[0].policy,
        moved=[name for each in results for name in each.moved],
        left={name: cause for each in results for name, cause in each.left.items()},
        warnings=[sentence for each in results for sentence in each.warnings],
    )
    report_notice("policy_applied", moved=len(moved.moved), left=moved.left, warnings=moved.warnings)
    return asdict(moved)


class _People:
    """The handlers of those routes."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway, self._local = gateway, Local(gateway.interceptor)

    async def _fields(self, request: Request, *names: str) -> dict[str, Json]:
        """The body of a request from a host whose credential reaches the whole store."""
        credential = await self._gateway.caller(request, "host")
        if credential.run is not None or credential.policy is not None:
            raise Rejection(403, "This needs a credential that is tied to no run or policy.", "forbidden")
        return await self._body(request, *names) if names else {}

    async def _body(self, request: Request, *names: str) -> dict[str, Json]:
        fields = await read_object(request, self._gateway.settings.limits)
        if not fields.keys() <= set(names):  # A misspelt `dry_run` must not erase anything.
            raise InputError(f"the body can have only {' and '.join(map(repr, names))}")
        return fields

    async def _answer(self, work: Callable[[], Json]) -> Response:
        return json_response(await self._gateway.work(work), headers={"cache-control": "no-store"})

    async def runs(self, request: Request) -> Response:
        await self._fields(request)
        return await self._answer(lambda: list(map(asdict, self._local.runs())))

    async def apply(self, request: Request) -> Response:
        run = (await self._fields(request, "run")).get("run")
        if run is not None and (run := valid_id(run)) is None:
            raise InputError("'run' has to be a run's id")
        gateway = self._gateway
        return await self._answer(lambda: apply_policies(gateway, run and gateway.known(run)))

    async def explain(self, request: Request) -> Response:
        credential = await self._gateway.caller(request, "host")
        run = check_run(credential, request.path_params["run"])
        if (event := valid_id((await self._body(request, "event")).get("event"))) is None:
            raise InputError("'event' has to be an event's id")

        def explained() -> Json:
            interceptor = self._gateway.interceptor_for(credential)
            interceptor.journal(self._gateway.known(run))  # It may refuse the run.
            try:
                return asdict(self._local.explain(run, event))
            except InputError as error:
                raise Rejection(404, f"{error.cause.capitalize()}.", "unknown_event") from None

        return await self._answer(explained)

    async def who(self, request: Request) -> Response:
        subject = (await self._fields(request, "subject")).get("subject")
        return await self._answer(lambda: list(map(asdict, self._local.who(subject))))

    async def forget(self, request: Request) -> Response:
        fields = await self._fields(request, "subject", "dry_run")
        if not isinstance(dry_run := fields.get("dry_run", False), bool):
            raise InputError("'dry_run' has to be true or false")
        return await self._answer(lambda: asdict(self._local.forget(fields.get("subject"), dry_run)))


def install(app: Router, gateway: Gateway) -> None:
    routes = _People(gateway)
    app.add_route("/v1/runs", routes.runs, ["GET"])
    app.add_route("/v1/policy/apply", routes.apply, ["POST"])
    app.add_route("/v1/runs/{run:path}/explanations", routes.explain, ["POST"])
    # In a body, since a person's id in a path would end up in the logs of proxies.
    app.add_route("/v1/subjects/disclosures", routes.who, ["POST"])
    app.add_route("/v1/subjects/erasure", routes.forget, ["POST"])
