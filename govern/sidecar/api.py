"""The decision API under `/v1`."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from itertools import islice

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Router

from govern._util.values import Json, dumps
from govern.conversation.driver import valid_id
from govern.decisions import Decision
from govern.engine.queries.runs import CallerOf
from govern.engine.summary import summary
from govern.errors import GovernError, InputError
from govern.events import Event
from govern.sidecar.bodies import as_object, read_body, read_object
from govern.sidecar.credentials import Credential
from govern.sidecar.decisions import decide_for
from govern.sidecar.gateway import Gateway, Visit, check_run
from govern.sidecar.questions import answer_for
from govern.sidecar.rejections import json_response
from govern.store.export import run_entries
from govern.wire.rejections import Rejection

LONGEST_BATCH = _PAGE = 1000
_EXPORT_PAGE = 100
_LONGEST_REASON = 1000
_LINES = "application/jsonl"


def decision_fields(decision: Decision) -> dict[str, Json]:
    return decision.__dict__ | {"needs": [need.__dict__ for need in decision.needs]}


def _run_of(body: Json) -> str | None:
    """The run of an event that is yet to be parsed, or of a batch's first."""
    match body:
        case {"run": run} | [{"run": run}, *_]:
            return valid_id(run)
    return None


def _after(request: Request, what: str) -> int:
    if not (after := request.query_params.get("after", "0")).isdecimal() or len(after) > 18:
        raise InputError(f"'after' is the {what} of an entry")
    return int(after)


class _DecisionApi:
    """The routes for events, runs, held events and the log."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway, self._limits = gateway, gateway.settings.limits

    async def events(self, request: Request) -> Response:
        credential = await self._gateway.caller(request, "agent", "host", "approver", "developer")
        body, is_small = await read_body(request, self._limits)
        if is_small and not isinstance(body, list):
            event = self._parse(body)
            decide = partial(decide_for, self._gateway, credential, [event])
            [decision] = await self._gateway.work(decide, quick=True, run=event.run)
            await asyncio.sleep(0)  # Requests that came together are answered together, which is quicker.
            return json_response(decision_fields(decision))
        if isinstance(body, list) and len(body) > LONGEST_BATCH:
            raise Rejection(413, f"A batch holds at most {LONGEST_BATCH} events.", "too_large")

        def judge() -> Json:
            if not isinstance(body, list):
                return self._one(credential, body)
            events = [self._parse(fields, f"event {number}: ") for number, fields in enumerate(body, 1)]
            return [decision_fields(each) for each in decide_for(self._gateway, credential, events)]

        return json_response(await self._gateway.work(judge, run=_run_of(body)))

    def _parse(self, fields: Json, place: str = "") -> Event:
        try:
            return self._gateway.interceptor.parse(fields)
        except InputError as error:
            raise InputError(place + error.cause) from None

    def _one(self, credential: Credential, fields: Json) -> Json:
        return decision_fields(decide_for(self._gateway, credential, [self._parse(fields)])[0])

    async def _known_run(self, request: Request, credential: Credential) -> str:
        run = check_run(credential, request.path_params["run"])
        return await self._gateway.work(partial(self._gateway.known, run))

    async def state(self, request: Request) -> Response:
        run = await self._known_run(request, await self._gateway.caller(request, "host", "approver"))
        return json_response(
            await self._gateway.work(lambda: summary(self._gateway.interceptor, run), run=run)
        )

    async def log(self, request: Request) -> Response:
        run = await self._known_run(request, await self._gateway.caller(request, "host", "approver"))
        entries = run_entries(self._gateway.store, run, _after(request, "seq"))
        return json_response(await self._gateway.work(lambda: list(islice(entries, _PAGE))))

    async def export(self, request: Request) -> Response:
        await self._gateway.check_host(request)
        if "after" in request.query_params:
            entries = self._entries_after(_after(request, "position"))
            return Response(await self._gateway.work(partial(b"".join, entries)), media_type=_LINES)
        lines = self._gateway.interceptor.export()

        def page() -> str:
            return "".join(f"{line}\n" for line in islice(lines, _EXPORT_PAGE))

        async def pages(text: str) -> AsyncIterator[str]:
            with suppress(GovernError):  # The status is sent. A log without its checkpoint does not verify.
                while text:
                    yield text
                    text = await self._gateway.work(page)

        return StreamingResponse(pages(await self._gateway.work(page)), media_type=_LINES)

    def _entries_after(self, after: int) -> Iterator[bytes]:
        """A page of the whole log. Each line has its `position`, from which a reader can go on."""
        store, runs = self._gateway.store, dict[str, Iterator[dict[str, Json]]]()
        for position, row in enumerate(store.backend.log(after)[:_PAGE], after + 1):
            entries = runs.setdefault(row.run, run_entries(store, row.run, row.seq - 1))
            yield dumps({"position": position} | next(entries)) + b"\n"

    async def forget(self, request: Request) -> Response:
        run = await self._known_run(request, await self._gateway.caller(request, "host"))
        await self._gateway.work(lambda: self._gateway.interceptor.forget(run))
        return json_response({"forgotten": run})

    async def question(self, request: Request) -> Response:
        credential = await self._gateway.caller(request, "agent", "host", "developer")
        run = check_run(credential, request.path_params["run"])
        body, is_small = await read_body(request, self._limits)
        answer = partial(answer_for, self._gateway, credential, run, as_object(body))
        return json_response({"answer": await self._gateway.work(answer, quick=is_small, run=run)})

    async def failure(self, request: Request) -> Response:
        credential = await self._gateway.caller(request, "agent", "host", "developer")
        run = check_run(credential, request.path_params["run"])
        fields = await read_object(request, self._limits)
        name, reason = valid_id(fields.get("id")), fields.get("reason")
        if name is None or not isinstance(reason, str):
            raise InputError("a failure has an 'id' and a 'reason'")
        if len(reason) > _LONGEST_REASON:  # Not cut short: part of a value would not be masked.
            reason = "This could not be judged."
        if credential.kind != "host":  # Its words must not pass for govern's own.
            reason = f"{credential.name} reports: {reason}"
        refuse = partial(self._gateway.interceptor_for(credential).refuse, run, name, reason)
        return json_response(decision_fields(await self._gateway.work(refuse, run=run)))

    async def claim(self, request: Request, *, drops: bool = False) -> Response:
        credential = await self._gateway.caller(request, "agent", "host")
        run = check_run(credential, request.path_params["run"])
        fields = await read_object(request, self._limits)
        call, worker = valid_id(fields.get("call")), valid_id(fields.get("worker"))
        interceptor = self._gateway.interceptor_for(credential)
        if call is None or not (worker or (drops and fields.get("worker") is None)):
            raise InputError("a claim names a 'call' and a 'worker'")

        def step() -> bool:
            if credential.kind == "agent" and not (
                worker and interceptor.ask(run, CallerOf(call), current=True) == credential.name
            ):
                raise Rejection(403, "An agent's credential is good only for its own claims.", "forbidden")
            return (
                interceptor.unclaim(run, call, worker) if drops else interceptor.claim(run, call, str(worker))
            )

        return json_response({"done": await self._gateway.work(step, run=run)})

    async def waiting(self, request: Request) -> Response:
        credential = await self._gateway.caller(request, "host", "approver")
        named = request.query_params.get("run")
        run = credential.run if named is None else check_run(credential, named)
        waiting = await self._gateway.work(lambda: self._gateway.waiting(credential, run), run=run)
        return json_response([asdict(approval) for approval in waiting])

    async def hold(self, request: Request, visit: Visit) -> Response:
        if (run := visit.run) is None:
            raise InputError("a held event is asked for by its run")

        def find() -> Json:
            visit.driver(run).terms()  # It refuses another user's run.
            if (hold := visit.interceptor.hold(run, request.path_params["event"], visit.agent)) is None:
                raise Rejection(404, "This agent has no such held event in this run.", "unknown_event")
            return asdict(hold)

        return json_response(await self._gateway.work(find, run=run), headers={"cache-control": "no-store"})

    async def approve(self, request: Request) -> Response:
        credential = await self._gateway.caller(request, "host", "approver")
        return await self._amend(request, credential, {"by": credential.name}, "approve")

    async def revoke(self, request: Request) -> Response:
        return await self._amend(request, await self._gateway.caller(request, "host"), {}, "revoke")

    async def _amend(self, request: Request, credential: Credential, defaults: Json, kind: str) -> Response:
        run = await self._known_run(request, credential)
        fields = defaults | await read_object(request, self._limits) | {"type": kind, "run": run}
        return json_response(await self._gateway.work(lambda: self._one(credential, fields), run=run))


def install(app: Router, gateway: Gateway) -> None:
    api = _DecisionApi(gateway)
    app.add_route("/v1/events", api.events, ["POST"])
    app.add_route("/v1/approvals", api.waiting, ["GET"])
    gateway.agent_route(app, "/approvals/{event:path}", ["GET"], api.hold)
    app.add_route("/v1/runs/{run}", api.state, ["GET"])
    app.add_route("/v1/runs/{run}/log", api.log, ["GET"])
    app.add_route("/v1/log", api.export, ["GET"])
    # A run's id may have a slash in it.
    app.add_route("/v1/runs/{run:path}/approvals", api.approve, ["POST"])
    app.add_route("/v1/runs/{run:path}/revocations", api.revoke, ["POST"])
    app.add_route("/v1/runs/{run:path}/questions", api.question, ["POST"])
    app.add_route("/v1/runs/{run:path}/failures", api.failure, ["POST"])
    app.add_route("/v1/runs/{run:path}/claims", api.claim, ["POST"])
    app.add_route("/v1/runs/{run:path}/releases", partial(api.claim, drops=True), ["POST"])
    app.add_route("/v1/runs/{run:path}/erasure", api.forget, ["POST"])
