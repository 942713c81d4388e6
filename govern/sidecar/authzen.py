"""AuthZEN 1.0: a gateway asks whether an agent may call a tool, and that call is admitted or refused."""

from collections.abc import Iterator

from pydantic import BaseModel, ValidationError
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Router

from govern._util.faults import explain
from govern._util.values import Json
from govern.conversation.driver import Driver
from govern.errors import Denied, InputError
from govern.events import Event, User, new_id
from govern.sidecar.api import LONGEST_BATCH, decision_fields
from govern.sidecar.bodies import read_object
from govern.sidecar.credentials import Credential
from govern.sidecar.decisions import decide_for
from govern.sidecar.gateway import Gateway, check_run, named_run, named_user
from govern.sidecar.rejections import json_response
from govern.wire.rejections import Rejection, rejection_for

_ONE, _MANY = "/access/v1/evaluation", "/access/v1/evaluations"
#: For each semantic of a batch, the decision after which it stops.
_STOPS_AT = {"execute_all": None, "deny_on_first_deny": False, "permit_on_first_permit": True}


class Entity(BaseModel):
    """A subject or a resource."""

    type: str
    id: str
    properties: dict[str, Json] = {}


class Action(BaseModel):
    """What the subject wants to do."""

    name: str
    properties: dict[str, Json] = {}


class Evaluation(BaseModel):
    """One question: may this subject take this action on this resource?"""

    subject: Entity
    action: Action
    resource: Entity
    context: dict[str, Json] = {}


class _AccessEvaluator:
    """Answers one caller's evaluations, each as a tool call."""

    def __init__(self, gateway: Gateway, credential: Credential, run: str | None, user: User | None) -> None:
        self._gateway, self._credential, self._run, self._user = gateway, credential, run, user

    def call_in(self, fields: Json) -> Event:
        try:
            asked = Evaluation.model_validate(fields)
        except ValidationError as error:
            raise InputError(explain(error, Evaluation)[1]) from None
        if not self._credential.may_act_as(asked.subject.id):
            raise Rejection(403, "An agent's credential cannot act as another agent.", "forbidden")
        resource, args = asked.resource, asked.action.properties
        if resource.type == "tool":
            tool, args = resource.id, resource.properties | args
        else:
            tool, args = (
                asked.action.name,
                args | {"resource": resource.properties | {"type": resource.type, "id": resource.id}},
            )
        self._gateway.require_run(named := asked.context.get("run") or self._run)
        run = check_run(self._credential, named or new_id())
        call = {name: asked.context.get(name) for name in ("id", "reason", "cites", "revision", "grant")}
        return self._gateway.interceptor.parse(
            call | {"type": "tool_call", "run": run, "agent": asked.subject.id, "tool": tool, "args": args}
        )

    def answer(self, call: Event) -> Json:
        try:
            driver = Driver(self._gateway.interceptor_for(self._credential), call.run, self._user)
            driver.greet(vars(call)["agent"], {})
            (decision,) = decide_for(self._gateway, self._credential, [call])
        except Denied as refusal:
            decision = refusal.decision
        return {"decision": decision.admitted, "context": decision_fields(decision) | {"run": call.run}}

    def one(self, body: Json) -> Json:
        return self.answer(self.call_in(body))

    def many(self, body: Json) -> Json:
        if not (items := body.get("evaluations")):
            return self.one(body)
        options = body.get("options") or {}
        semantic = options.get("evaluations_semantic", "execute_all") if isinstance(options, dict) else None
        if not isinstance(semantic, str) or semantic not in _STOPS_AT:
            raise InputError(f"evaluations_semantic is one of {', '.join(_STOPS_AT)}")
        if not isinstance(items, list) or len(items) > LONGEST_BATCH:
            raise InputError(f"'evaluations' is a list of at most {LONGEST_BATCH} objects")
        return {"evaluations": list(self._until(body, items, _STOPS_AT[semantic]))}

    def _until(self, defaults: Json, items: list[Json], last: bool | None) -> Iterator[Json]:
        for item in items:
            try:
                answer = self.one(defaults | item if isinstance(item, dict) else item)
            except (InputError, Rejection) as error:  # As the standard says, it fails only its own item.
                fault = rejection_for(error)
                answer = {
                    "decision": False,
                    "context": {"error": {"status": fault.status, "message": fault.message}},
                }
            yield answer
            if answer["decision"] is last:
                return


def install(app: Router, gateway: Gateway) -> None:
    async def evaluate(request: Request) -> Response:
        caller = await gateway.caller(request, "agent", "host")
        evaluator = _AccessEvaluator(gateway, caller, named_run(request, caller), named_user(request, caller))
        body = await read_object(request, gateway.settings.limits)
        answer = evaluator.many if request.scope["path"].endswith(_MANY) else evaluator.one
        return json_response(await gateway.work(lambda: answer(body)))

    async def describe(request: Request) -> Response:
        await gateway.caller(request, "agent", "host")
        base = str(request.base_url).rstrip("/")
        endpoints = {"access_evaluation_endpoint": base + _ONE, "access_evaluations_endpoint": base + _MANY}
        return json_response({"policy_decision_point": base, **endpoints})

    app.add_route(_ONE, evaluate, ["POST"])
    app.add_route(_MANY, evaluate, ["POST"])
    app.add_route("/.well-known/authzen-configuration", describe, ["GET"])
