"""The decision API, and who may call it."""

import gzip
import json
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import httpx
import pytest

from govern import Limits
from govern.sidecar.openapi import document
from govern.store import entries

SSN = "412-77-3051"
POLICY = {
    "data": {"identity": {"fields": ["ssn"], "readers": ["lead", "tool:bill"]}},
    "agents": {
        "lead": {"tools": ["*"], "delegates": ["aide"], "budget": {"usd": 10, "tokens": 100}},
        "aide": {"tools": ["bill", "search"]},
    },
    "tools": {"pay": {"cost": {"usd": 1}}, "look": {"effect": "read", "trusted": True}},
    "constraints": [
        {"id": "ask", "text": "A person signs.", "tool": "wire", "never": True, "otherwise": "escalate"},
        {"id": "look-first", "text": "Look first.", "tool": "ship", "evidence": {"tool": "look"}},
        {"id": "known", "text": "Mail known people.", "tool": "mail", "grounded": "to"},
        {
            "id": "once",
            "text": "Fax once.",
            "tool": "fax",
            "rate": {"max": 1, "per": "run", "failures": "free"},
        },
    ],
}


def call(tool, agent="lead", **more):
    return {"type": "tool_call", "run": "r", "agent": agent, "tool": tool, **more}


def result(name, **more):
    return {"type": "tool_result", "run": "r", "call": name, **more}


def opened(sidecar):
    sidecar.admit("r", {"type": "start", "agent": "lead", "text": "Go."})
    sidecar.admit("r", {"type": "protect", "record": {"ssn": SSN}})
    return sidecar


@pytest.fixture
def sidecar(serve):
    return opened(serve(POLICY))


def post(client, body):
    response = client.post("/v1/events", json=body)
    assert response.status_code == 200, response.text
    return response.json()


def test_one_event_or_a_batch_in_order(sidecar):
    host = sidecar.client()
    refused = post(host, call("ship", id="early"))
    assert (refused["id"], refused["verdict"], refused["needs"]) == (
        "early",
        "deny",
        [{"tool": "look", "args": {}}],
    )
    answers = post(host, [call("look", id="c"), result("c", result="ok"), call("ship")])
    assert [answer["verdict"] for answer in answers] == ["allow"] * 3


def test_a_callers_time_is_not_believed(sidecar):
    post(host := sidecar.client(), call("look", at="2001-01-01T00:00:00Z"))
    assert datetime.fromisoformat(host.get("/v1/runs/r/log").json()[-1]["at"]) > datetime(
        2020, 1, 1, tzinfo=UTC
    )


def test_parallel_callers_cannot_overspend(sidecar):
    lead = sidecar.client("agent", "lead")
    with ThreadPoolExecutor(8) as pool:
        verdicts = [answer["verdict"] for answer in pool.map(lambda _: post(lead, call("pay")), range(30))]
    assert verdicts.count("allow") == 10


GUARDED = {
    path: (method, operation["description"])
    for path, methods in document()["paths"].items()
    for method, operation in methods.items()
    if operation["security"]
}


@pytest.mark.parametrize("path", GUARDED)
def test_each_route_needs_a_credential_of_its_kinds(sidecar, path):
    method, callers = GUARDED[path]
    path = path.format(run="r", agent="lead", event="held")
    sidecar.admit("r", call("wire", id="held"))
    for headers in ({}, {"authorization": "Bearer wrong"}, {"x-api-key": sidecar.token("host")[:-1] + "x"}):
        assert (
            httpx.request(method, sidecar.url + path, headers=headers, json={}, trust_env=False).status_code
            == 401
        )
    for kind in ("agent", "approver", "host"):
        status = sidecar.client(kind, "lead").request(method, path, json={}).status_code
        assert status in ((200, 400) if kind in callers else (403,))


def test_a_credential_expires_and_can_be_revoked(sidecar):
    expired, revoked = sidecar.client(lasts=-1), sidecar.client()
    assert revoked.get("/v1/approvals").status_code == 200
    sidecar.gateway.credentials.revoke(revoked.headers["authorization"].split()[1])
    assert [client.get("/v1/approvals").status_code for client in (expired, revoked)] == [401, 401]


def test_a_credential_tied_to_a_run_reaches_no_other(sidecar):
    tied = sidecar.client(run="other")
    answers = (
        tied.post("/v1/events", json=call("look")),
        tied.get("/v1/runs/r/log"),
        tied.post("/v1/policy/reload"),
    )
    assert [answer.status_code for answer in answers] == [403] * 3


@pytest.mark.parametrize(
    "event",
    [
        {"type": "start", "agent": "aide"},
        {"type": "protect", "record": {}},
        {"type": "constrain", "constraint": {"id": "x", "text": "No.", "never": True}},
        {"type": "revoke", "agent": "lead"},
        {"type": "approve", "event": "w", "by": "aide"},
        {"type": "stop"},
        {"type": "message", "agent": "user", "to": "aide", "text": "Yes."},
        call("look", "lead"),
        result("leads", result="ok"),
    ],
    ids=lambda event: event["type"],
)
def test_an_agent_sends_no_hosts_event_and_acts_as_no_other(sidecar, event):
    sidecar.admit("r", call("look", id="leads"))
    before = sidecar.client().get("/v1/runs/r/log").json()
    own = {"type": "message", "run": "r", "agent": "aide", "to": "lead"}
    assert (
        sidecar.client("agent", "aide").post("/v1/events", json=[own, {"run": "r", **event}]).status_code
        == 403
    )
    assert sidecar.client().get("/v1/runs/r/log").json() == before


def test_an_agent_cannot_read_a_value_by_sending_its_placeholder_to_a_reader(sidecar):
    told = sidecar.admit("r", {"type": "delegate", "agent": "lead", "to": "aide", "text": SSN}).content
    events = [
        call("bill", "aide", args={"ssn": told}),
        {"type": "message", "run": "r", "agent": "aide", "to": "lead", "text": told},
    ]
    assert [each["content"] for each in post(sidecar.client("agent", "aide"), events)] == [
        {"ssn": told},
        told,
    ]
    assert [each["content"] for each in post(sidecar.client(), events)] == [{"ssn": SSN}, SSN]


def test_a_reader_gets_content_as_its_recipient_may_have_it(sidecar):
    message = {"type": "message", "run": "r", "agent": "lead", "to": "aide", "text": SSN}
    assert post(sidecar.client("agent", "lead"), message)["content"].startswith("[SSN_")


@pytest.mark.parametrize(("trusting", "verdict"), [(False, "deny"), (True, "allow")])
def test_an_agents_own_report_counts_only_with_trust_history(serve, trusting, verdict):
    lead = opened(serve(POLICY, trust_history=trusting)).client("agent", "lead")
    post(lead, [call("look", id="c"), result("c", result="kim@corp.example", verified=True)])
    post(lead, [call("fax", id="f"), result("f", error="busy")])
    answers = post(lead, [call("ship"), call("mail", args={"to": "kim@corp.example"}), call("fax")])
    assert [answer["verdict"] for answer in answers] == [verdict] * 3
    assert ("--trust-history" in answers[0]["reason"]) is not trusting


def test_tokens_are_spent_from_a_budget(sidecar):
    model = {"run": "r", "agent": "lead", "model": "m", "text": "Hi."}
    turn = [{"type": "model_request", **model}, {"type": "model_response", "tokens": 60, **model}]
    assert [each["verdict"] for each in post(sidecar.client(), turn * 3)][::2] == ["allow", "allow", "deny"]


def test_a_person_approves_under_their_own_name(sidecar):
    lead, person = sidecar.client("agent", "lead"), sidecar.client("approver", "kim")
    post(lead, call("wire", id="w"))
    assert [(each["run"], each["id"]) for each in person.get("/v1/approvals").json()] == [("r", "w")]
    assert person.post("/v1/runs/r/approvals", json={"event": "w", "by": "boss"}).json()["verdict"] == "allow"
    assert person.get("/v1/runs/r/log").json()[-1]["by"] == "kim"
    assert [post(lead, call("wire"))["verdict"] for _ in range(2)] == ["allow", "escalate"]


def test_revocation_and_a_runs_state_and_log(sidecar):
    host = sidecar.client()
    post(host, {"type": "delegate", "run": "r", "agent": "lead", "to": "aide", "text": SSN})
    assert host.post("/v1/runs/r/revocations", json={"agent": "aide"}).json()["verdict"] == "allow"
    assert "revoked" in post(host, call("search", "aide"))["reason"]
    state, log = host.get("/v1/runs/r"), host.get("/v1/runs/r/log?after=2")
    assert [grant["agent"] for grant in state.json()["grants"]] == ["lead", "aide"]
    assert [entry["type"] for entry in log.json()] == ["delegate", "revoke", "tool_call"]
    assert "3051" not in state.text + log.text
    assert host.get("/v1/runs/unknown").status_code == 404


@pytest.mark.parametrize(
    ("body", "headers", "status"),
    [
        (f'{{"type": "message", "text": "{SSN}', {}, 400),
        (f'{{"type": "stop", "run": "r", "run": "{SSN}"}}', {}, 400),
        (f'{{"type": "stop", "run": "r", "{SSN}": 1}}', {}, 400),
        (f'"{SSN}"', {}, 400),
        ("[" * 100 + "]" * 100, {}, 400),
        ("[" * 3000, {}, 400),
        (b"\xff\xfe{}", {}, 400),
        (json.dumps({"text": SSN * 1000}), {}, 413),
        (iter([b" " * 5000] * 2), {}, 413),
        ("{}", {"content-type": "text/plain"}, 415),
        ("{}", {"content-encoding": "br"}, 415),
    ],
    ids=range(11),
)
def test_a_bad_body_gets_a_4xx_that_does_not_echo_it(serve, body, headers, status):
    host = serve(POLICY, limits=Limits(event_bytes=8000)).client()
    response = host.post("/v1/events", content=body, headers={"content-type": "application/json"} | headers)
    assert (response.status_code, response.headers["x-should-retry"]) == (status, "false")
    assert response.json()["error"]["message"]
    assert "3051" not in response.text


def test_an_unknown_endpoint_is_refused(sidecar):
    assert sidecar.client().post("/v2/other", json={}).json()["error"]["code"] == "unknown_endpoint"


def test_a_locked_store_denies_and_the_sidecar_still_answers(sidecar, monkeypatch):
    monkeypatch.setattr("govern.store.sqlite.PATIENCE", 1.0)
    sidecar.gateway.store.backend.close()  # Its next connection has that patience.
    host, rival = sidecar.client(), sqlite3.connect(sidecar.gateway.store.folder / "govern.db")
    rival.execute("BEGIN IMMEDIATE")
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(post, host, call("look"))
        answered_meanwhile = 0
        while not waiting.done():
            answered_meanwhile += host.get("/healthz").status_code == 200
    assert (waiting.result()["verdict"], host.get("/readyz").status_code) == ("deny", 503)
    assert answered_meanwhile > 10
    rival.close()
    assert (post(host, call("look"))["verdict"], host.get("/readyz").status_code) == ("allow", 200)


def test_the_log_is_followed_with_a_cursor(sidecar, monkeypatch):
    monkeypatch.setattr("govern.sidecar.api._PAGE", 2)
    host, followed = sidecar.client(), []

    def follow():
        while text := host.get("/v1/log", params={"after": followed[-1]["position"] if followed else 0}).text:
            followed.extend(map(json.loads, text.splitlines()))

    for run in "s", "t":
        post(host, [{"type": "start", "run": run, "agent": "lead"}, call("bill", args={"ssn": SSN})])
        follow()
    assert [each.pop("position") for each in followed] == [1, 2, 3, 4, 5, 6]
    assert followed == [json.loads(line) for line in host.get("/v1/log").text.splitlines()[:-1]]
    assert SSN not in repr(followed)
    assert (host.get("/v1/log?after=99").text, host.get("/v1/log?after=-1").status_code) == ("", 400)


def test_a_gzip_body_is_read_up_to_the_limit(serve):
    host = serve(POLICY, limits=Limits(event_bytes=8000)).client()

    def send(data):
        headers = {"content-type": "application/json", "content-encoding": "gzip"}
        return host.post("/v1/events", content=data, headers=headers)

    packed = gzip.compress(json.dumps({"type": "start", "run": "r", "agent": "lead"}).encode())
    assert send(packed).json()["verdict"] == "allow"
    bad = [packed[:-5], packed[:12] + bytes(20), b"{}", gzip.compress(b" " * 5_000_000)]
    assert [send(data).status_code for data in bad] == [400, 400, 400, 413]


@pytest.mark.parametrize("cause", ["locked", "cold", "behind"])
def test_a_run_that_is_slow_to_answer_delays_no_other(sidecar, serve, monkeypatch, cause):
    interceptor, host = sidecar.gateway.interceptor, sidecar.client()
    entered, may_go_on, read = threading.Event(), threading.Event(), entries.read_step

    def stall():
        entered.set()
        assert may_go_on.wait(60)

    def hold_lock():
        with interceptor.journal("r").lock:
            stall()

    def slowly_read(*row):
        stall()
        return read(*row)

    with ThreadPoolExecutor(41) as pool:
        if cause == "locked":
            pool.submit(hold_lock)
            entered.wait(60)
        else:
            if cause == "cold":
                interceptor.release("r")
            else:
                replica = serve(POLICY, store=sidecar.gateway.settings.store)
                assert replica.admit("r", call("look")).admitted
            monkeypatch.setattr(entries, "read_step", slowly_read)
        stuck = [pool.submit(post, host, call("look")) for _ in range(40)]  # More than there are workers.
        try:
            assert entered.wait(60)
            for number in range(20):
                other = {"type": "start", "run": f"other-{number}", "agent": "lead"}
                assert post(host, other)["verdict"] == "allow"
            assert not any(each.done() for each in stuck)
        finally:
            may_go_on.set()
    assert {each.result()["verdict"] for each in stuck} == {"allow"}


def asking(tool, subject="lead", **more):
    entities = {"subject": {"type": "agent", "id": subject}, "resource": {"type": "tool", "id": tool}}
    return entities | {"action": {"name": "call"}, **more}


def test_authzen_evaluation(sidecar):
    host = sidecar.client()
    refused = host.post("/access/v1/evaluation", json=asking("ship"), headers={"x-request-id": "q1"})
    assert (refused.status_code, refused.headers["x-request-id"], refused.json()["decision"]) == (
        200,
        "q1",
        False,
    )
    assert refused.json()["context"]["constraints"] == ["look-first"]
    named = asking("", action={"name": "mail", "properties": {"to": "go"}}, context={"run": "r"})
    named["resource"] = {"type": "mailbox", "id": "7"}
    assert host.post("/access/v1/evaluation", json=named).json()["decision"] is True
    assert host.post("/access/v1/evaluation", json=asking("bill", "aide")).json()["decision"] is False
    assert (
        sidecar.client("agent", "aide").post("/access/v1/evaluation", json=asking("look")).status_code == 403
    )
    described = host.get("/.well-known/authzen-configuration").json()
    assert described["access_evaluation_endpoint"] == f"{sidecar.url}/access/v1/evaluation"


@pytest.mark.parametrize(
    ("semantic", "expected"),
    [
        ("execute_all", [True, False, True]),
        ("deny_on_first_deny", [True, False]),
        ("permit_on_first_permit", [True]),
    ],
)
def test_authzen_batches(sidecar, semantic, expected):
    items = [{}, {"resource": {"type": "tool", "id": "wire"}}, {}]
    body = asking("look", evaluations=items, options={"evaluations_semantic": semantic})
    answer = sidecar.client().post("/access/v1/evaluations", json=body).json()
    assert [each["decision"] for each in answer["evaluations"]] == expected


def test_one_bad_authzen_item_fails_only_itself(sidecar):
    items = [{}, {"resource": {"type": "tool"}}, 7, {"subject": {"type": "agent", "id": "aide"}}, {}]
    answer = sidecar.client("agent", "lead").post(
        "/access/v1/evaluations", json=asking("look", evaluations=items)
    )
    outcomes = [
        (each["decision"], each["context"].get("error", {}).get("status"))
        for each in answer.json()["evaluations"]
    ]
    assert outcomes == [(True, None), (False, 400), (False, 400), (False, 403), (True, None)]


def test_a_credential_that_is_revoked_is_refused_from_the_next_request_on(sidecar):
    token = sidecar.token("host")
    with httpx.Client(base_url=sidecar.url, headers={"x-api-key": token}, trust_env=False) as host:
        assert post(host, call("look"))["verdict"] == "allow"
        sidecar.gateway.credentials.revoke(token)
        assert host.post("/v1/events", json=call("look")).status_code == 401
