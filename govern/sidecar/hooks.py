"""Coding agents on developers' machines. Their hooks are judged here, each in one request."""

from dataclasses import asdict

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Router

from govern._util.values import Json
from govern.conversation.driver import Driver
from govern.errors import InputError
from govern.hooks.conversation import CLAUDE_CODE_EVENTS, required
from govern.hooks.developer import Developer, Fit
from govern.hooks.disk import Disk
from govern.hooks.handler import answer
from govern.hooks.notes import notebook_for
from govern.hooks.options import HOSTS, Options
from govern.sidecar.bodies import read_object
from govern.sidecar.credentials import Credential
from govern.sidecar.gateway import Gateway, check_run
from govern.sidecar.rejections import json_response


def install(app: Router, gateway: Gateway) -> None:
    async def hook(request: Request) -> Response:
        credential = await gateway.caller(request, "developer")
        body = await read_object(request, gateway.settings.limits)
        if body.get("host") not in HOSTS or not isinstance(given := body.get("input"), dict):
            raise InputError(f"a hook has a 'host', which is {' or '.join(HOSTS)}, and an object as 'input'")
        run = check_run(credential, credential.prefix + required(given, "session_id"))
        output = await gateway.work(lambda: _judge(gateway, credential, run, body), run=run)
        return json_response({"output": output})

    async def developer(request: Request) -> Response:
        credential = await gateway.caller(request, "developer")
        policy = gateway.interceptor_for(credential).policy
        assert policy
        fit = Fit.of(policy, request.query_params.get("agent") or Options._field_defaults["agent"])
        return json_response(asdict(Developer(credential.name, credential.expires, credential.prefix, fit)))

    app.add_route("/v1/hooks", hook, ["POST"])
    app.add_route("/v1/developer", developer, ["GET"])


def _judge(gateway: Gateway, credential: Credential, run: str, body: dict[str, Json]) -> Json:
    if required(given := body["input"], "hook_event_name") not in CLAUDE_CODE_EVENTS:
        return {}
    options = Options(body["host"], agent=required(body, "agent"), sidecar=required(body, "sidecar"))
    notebook = notebook_for(gateway.store, run, options, given)
    driver = Driver(gateway.interceptor_for(credential), notebook.run, credential.user)
    return answer(driver, notebook, options, given, Disk.of(body))
