"""The OpenAPI description of the sidecar's own routes. The proxies speak their providers' APIs."""

import re
from functools import cache
from importlib.metadata import version
from inspect import getdoc
from typing import Any

from pydantic import TypeAdapter

from govern._util.values import Json
from govern.decisions import Decision
from govern.engine.queries import QUERIES
from govern.events import EVENT_TYPES
from govern.sidecar.authzen import Evaluation


def _ref(name: str) -> Json:
    return {"$ref": f"#/components/schemas/{name}"}


def _list(items: Json) -> Json:
    return {"type": "array", "items": items}


def _object(*required: str, **properties: Json) -> Json:
    typed = {name: {"type": kind} if isinstance(kind, str) else kind for name, kind in properties.items()}
    return {"type": "object", "required": list(required), "properties": typed}


_EVENT, _DECISION, _ANY = _ref("Event"), _ref("Decision"), _object()
_TEXT, _LINES = {"type": "string"}, {"type": "string"}
_VERDICT = _object("decision", decision="boolean", context=_DECISION)
_DONE, _STATUS = _object("done", done="boolean"), _object(status="string")
_HOOK = _object(
    *("host", "agent", "sidecar", "input"),
    **dict.fromkeys(("host", "agent", "sidecar", "root"), "string"),
    overwrites=_list(_TEXT),
    input=_ANY,
)


def _operation(summary: str, callers: str, answer: Json, body: Json = None) -> Json:
    def content(schema: Json) -> Json:
        media = "application/jsonl" if schema is _LINES else "application/json"
        return {"content": {media: {"schema": schema}}}

    operation = {
        "summary": summary,
        "description": f"Needs the credential of: {callers}." if callers else "Needs no credential.",
        "security": [{"credential": []}] if callers else [],
        "responses": {
            "200": {"description": "The answer, which may be a refusal.", **content(answer)},
            "default": {"description": "The request was not judged.", **content(_ref("Error"))},
        },
    }
    return operation | ({"requestBody": {"required": True, **content(body)}} if body else {})


def _get(summary: str, callers: str, answer: Json) -> Json:
    return {"get": _operation(summary, callers, answer)}


def _post(summary: str, callers: str, body: Json, answer: Json) -> Json:
    return {"post": _operation(summary, callers, answer, body)}


_PATHS = {
    "/v1/events": _post(
        "Judge an event, or a batch in order.",
        "agent, host, approver or developer",
        {"oneOf": [_EVENT, _list(_EVENT)]},
        {"oneOf": [_DECISION, _list(_DECISION)]},
    ),
    "/v1/runs/{run}": _get("A run's grants, budgets and rules.", "host or approver", _ANY),
    "/v1/runs/{run}/log": _get(
        "Up to 1000 masked entries past `?after=SEQ`.", "host or approver", _list(_ANY)
    ),
    "/v1/log": _get(
        "The log and its checkpoint as JSON Lines, or a page past `?after=POSITION`.", "host", _LINES
    ),
    "/runs/{run}/agents/{agent}/approvals/{event}": _get(
        "How an agent's own held event stands.",
        "agent, host or user",
        _object("status", "needed", status="string", needed=_list(_TEXT)),
    ),
    "/v1/approvals": _get(
        "The events that wait for a person; `?run=RUN` names one run.", "host or approver", _list(_ANY)
    ),
    "/v1/runs/{run}/questions": _post(
        "Ask what a client needs to know of a run.",
        "agent, host or developer",
        _ref("Question"),
        _object("answer", answer=_ref("Answer")),
    ),
    "/v1/runs/{run}/failures": _post(
        "Log the denial of what a client could not make into an event.",
        "agent, host or developer",
        _object("id", "reason", id="string", reason="string"),
        _DECISION,
    ),
    "/v1/runs/{run}/claims": _post(
        "Make a worker the only one that runs a call.",
        "agent or host",
        _object("call", "worker", call="string", worker="string"),
        _DONE,
    ),
    "/v1/runs/{run}/releases": _post(
        "Drop a claim. Only the host may leave out its worker.",
        "agent or host",
        _object("call", call="string", worker="string"),
        _DONE,
    ),
    "/v1/runs/{run}/erasure": _post(
        "Destroy a run's key, and with it all of its content.",
        "host",
        None,
        _object("forgotten", forgotten="string"),
    ),
    "/v1/runs/{run}/approvals": _post(
        "Answer a held event.",
        "host or approver",
        _object("event", event="string", approved="boolean", note="string"),
        _DECISION,
    ),
    "/v1/runs/{run}/revocations": _post(
        "Revoke an agent, an event or a memory key.",
        "host",
        _object(agent="string", event="string", key="string"),
        _DECISION,
    ),
    "/v1/runs": _get("Every run, with its state, policy and user.", "host", _list(_ANY)),
    "/v1/runs/{run}/explanations": _post(
        "Why an event was decided as it was.", "host", _object("event", event="string"), _ANY
    ),
    "/v1/subjects/disclosures": _post(
        "Who received a person's values, and when.", "host", _object("subject", subject="string"), _list(_ANY)
    ),
    "/v1/subjects/erasure": _post(
        "Forget every run that names a person.",
        "host",
        _object("subject", subject="string", dry_run="boolean"),
        _ANY,
    ),
    "/v1/policy/apply": _post(
        "Move the open runs, or one, to the policy as last loaded.", "host", _object(run="string"), _ANY
    ),
    "/v1/policy/reload": _post(
        "Read the policy again, for new runs.", "host", None, _object(policy="string", policies="object")
    ),
    "/access/v1/evaluation": _post("AuthZEN: admit a call.", "agent or host", _ref("Evaluation"), _VERDICT),
    "/access/v1/evaluations": _post(
        "AuthZEN: admit several.",
        "agent or host",
        _object(evaluations=_list(_ANY)),
        _object(evaluations=_list(_VERDICT)),
    ),
    "/v1/hooks": _post(
        "Judge one hook of a coding agent.", "developer", _HOOK, _object("output", output=_ANY)
    ),
    "/v1/developer": _get("Whose credential this is; `?agent=NAME` tries a role.", "developer", _ANY),
    "/healthz": _get("Whether the process is up.", "", _STATUS),
    "/readyz": _get("Whether the store can be used.", "", _STATUS),
}


def _with_parameters(path: str, methods: Json) -> Json:
    names = re.findall(r"{(\w+)}", path)
    parameters = [{"name": name, "in": "path", "required": True, "schema": _TEXT} for name in names]
    return {method: each | {"parameters": parameters} if names else each for method, each in methods.items()}


@cache
def document() -> Json:
    answers = [query.answer_type for query in QUERIES.values()]
    kinds: list[Any] = [*EVENT_TYPES.values(), Decision, Evaluation, *QUERIES.values(), *answers]
    schema_of, found = TypeAdapter.json_schemas(
        [(kind, "validation", TypeAdapter(kind)) for kind in kinds], ref_template=_ref("{model}")["$ref"]
    )
    for name, query in QUERIES.items():
        schema = found["$defs"][query.__name__]
        schema["description"] = getdoc(query)
        schema["properties"]["type"] = {"const": name}
        schema["required"] = ["type", *schema.get("required", ())]
    schemas = found["$defs"] | {
        "Question": {"oneOf": [_ref(query.__name__) for query in QUERIES.values()]},
        "Answer": {
            "anyOf": [schema_of[q.answer_type, "validation"] | {"title": name} for name, q in QUERIES.items()]
        },
        "Event": {"oneOf": [_ref(kind.__name__) for kind in EVENT_TYPES.values()]},
        "Error": _object("error", error=_object("message", type="string", message="string", code="string")),
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "govern", "version": version("govern-agents")},
        "paths": {path: _with_parameters(path, methods) for path, methods in _PATHS.items()},
        "components": {
            "schemas": schemas,
            "securitySchemes": {"credential": {"type": "http", "scheme": "bearer"}},
        },
    }
