"""What the page asks of the sidecar. Programs use `/v1`; these routes change with the page."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable
from functools import lru_cache
from itertools import islice

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Router

from govern._util.values import Json, canonical
from govern.audit.timeline import NoTimeline, for_page, timeline_for
from govern.engine.explanation import explain
from govern.engine.held import Inbox, Person, event_of
from govern.engine.interceptor import Interceptor
from govern.engine.summary import summary
from govern.errors import GovernError
from govern.events import new_id
from govern.sidecar.bodies import read_json
from govern.sidecar.console.page import HEADERS
from govern.sidecar.console.recent import MOST_RUNS, STOPPED, Recent
from govern.sidecar.console.search import Search, facts_of
from govern.sidecar.credentials import Credential
from govern.sidecar.decisions import decide_for
from govern.sidecar.gateway import Gateway, check_run
from govern.sidecar.rejections import error_response, json_response
from govern.wire.rejections import Rejection

MOST_LISTED = 500

#: Takes a request's query or body, on a worker thread.
Handler = Callable[[Credential, Json], Json]


class ConsoleApi:
    """The routes under `/console/api`."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway, self._interceptor = gateway, gateway.interceptor
        self._recent, self._inbox = Recent(gateway.store), Inbox(gateway.interceptor)
        self._is_under = lru_cache(MOST_RUNS)(_is_under)

    def install(self, app: Router) -> None:
        for method, name, handler in (
            ("GET", "overview", self._overview),
            ("GET", "run", self._run),
            ("GET", "explain", self._explain),
            ("POST", "answer", self._answer),
            ("POST", "stop", self._stop),
            ("POST", "revoke", self._revoke),
        ):
            app.add_route(f"/console/api/{name}", self._guarded(handler), [method])

    def _guarded(self, handler: Handler) -> Callable[[Request], Awaitable[Response]]:
        # However many consoles are open, they leave the worker threads to decisions.
        turn = asyncio.Semaphore(2)

        async def endpoint(request: Request) -> Response:
            try:
                _check_origin(request)
                credential = await self._gateway.caller(request, "host", "approver")
                given: Json = request.query_params
                if request.method == "POST":
                    given = await read_json(request, self._gateway.settings.limits)
                async with turn:
                    response = json_response(await self._gateway.work(lambda: handler(credential, given)))
            except NoTimeline as error:
                response = json_response({"note": str(error)})
            except (Rejection, GovernError) as error:
                response = error_response(request, error)
            response.headers.update(HEADERS)
            return response

        return endpoint

    def _overview(self, credential: Credential, query: Json) -> Json:
        """The lists, and a stamp that changes whenever the open run does."""
        person, search, recent = _person(credential), Search(query.get("search", "")), self._recent

        def reaches(run: str) -> bool:
            is_confined = credential.policy and not self._is_under(
                self._gateway.interceptor_for(credential), run
            )
            return credential.run in (None, run) and not is_confined

        waiting = [each for each in self._inbox.waiting(person) if reaches(each.run)]
        marks = Counter(each.run for each in waiting)
        held: list[Json] = [
            each.fields | {"run": each.run, "at": each.at, "key": each.key} for each in waiting
        ]
        with recent.lock:
            recent.catch_up()
            if search:
                held = [
                    e
                    for e in held
                    if search.fits(recent.facts(e["run"]) + facts_of(e | {"verdict": "escalate"}))
                ]
            runs = (
                run | {"waiting": marks[run["run"]]} for run in recent.runs(search) if reaches(run["run"])
            )
            answers = (
                each
                for each in recent.answers(search)
                if reaches(each["run"]) and (person.is_host or each["by"] == person.name)
            )
            lists = {"held": iter(held), "runs": runs if person.is_host else iter(()), "answers": answers}
            listed = {name: list(islice(rows, MOST_LISTED)) for name, rows in lists.items()}
            more = {name: next(rows, None) is not None for name, rows in lists.items()}
        run = query.get("run") or ""
        last = self._gateway.store.backend.last(run)
        standing = canonical([run, last and last.seq, [each.needed for each in waiting if each.run == run]])
        return {
            "name": credential.name,
            "kind": credential.kind,
            "roles": credential.roles,
            "only": credential.run,
            "waiting": len(waiting),
            "lists": listed,
            "more": more,
            "stamp": self._gateway.store.open().naming.digest("stamp", standing).hex(),
        }

    def _run(self, credential: Credential, query: Json) -> Json:
        run = self._reached(credential, query.get("run"))
        page = for_page(self._interceptor, run, query.get("event"), _person(credential))
        return page | {"summary": summary(self._interceptor, run)}

    def _explain(self, credential: Credential, query: Json) -> Json:
        run = self._reached(credential, query.get("run"))
        if credential.kind != "host":
            timeline_for(self._interceptor, run, _person(credential))  # Refuses a run that is not theirs.
        return {"text": str(explain(self._gateway.store, run, query.get("event", "")))}

    def _reached(self, credential: Credential, run: object) -> str:
        """Refuses a run that is not the credential's, or is under another policy."""
        return self._gateway.interceptor_for(credential).journal(check_run(credential, run)).run

    def _answer(self, credential: Credential, body: Json) -> Json:
        match body:
            case {"run": str(run), "ticket": str(ticket), "approved": bool(approved)}:
                if (event := event_of(self._interceptor, check_run(credential, run), ticket)) is None:
                    raise Rejection(
                        409, "This is no longer waiting: it was answered, or has changed.", "not_waiting"
                    )
                answer = {"event": event, "by": credential.name, "roles": list(credential.roles)}
                return self._send(
                    credential, "approve", run, **answer, approved=approved, note=body.get("note")
                )
        raise Rejection(400, "An answer has a run, a ticket, and approved: true or false.", "invalid_body")

    def _stop(self, credential: Credential, body: Json) -> Json:
        match body:
            case {"run": str(run)}:
                return self._send(credential, "stop", run, id=f"{STOPPED} {new_id()} {credential.name}")
        raise Rejection(400, "Name the run to stop.", "invalid_body")

    def _revoke(self, credential: Credential, body: Json) -> Json:
        match body:
            case {"run": str(run)}:
                return self._send(credential, "revoke", run, event=body.get("event"), agent=body.get("agent"))
        raise Rejection(400, "A revocation names a run, and an event or an agent.", "invalid_body")

    def _send(self, credential: Credential, kind: str, run: str, **fields: Json) -> Json:
        self._gateway.known(check_run(credential, run))
        event = self._interceptor.parse(fields | {"type": kind, "run": run})
        [decision] = decide_for(self._gateway, credential, [event])
        if not decision.admitted:
            raise Rejection(409, decision.reason, "denied")
        return {}


def _is_under(interceptor: Interceptor, run: str) -> bool:
    """Whether a run is under the policy that a credential is confined to."""
    try:
        interceptor.journal(run)
    except Rejection:
        return False
    return True


def _person(credential: Credential) -> Person:
    return Person(credential.name, tuple(credential.roles), credential.kind == "host")


def _check_origin(request: Request) -> None:
    """No cookie carries the credential, so a forged request has none. This is the second line."""
    headers = request.headers
    if site := headers.get("sec-fetch-site"):  # It stays right behind a proxy that rewrites Host.
        is_own = site == "same-origin"
    else:
        is_own = "origin" not in headers or headers["origin"].partition("://")[2] == headers.get("host")
    if not is_own:
        raise Rejection(403, "The console answers only its own page.", "forbidden")
