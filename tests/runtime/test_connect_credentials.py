"""What an agent's and an approver's credential can do through a connected Governor, and what not."""

import json

import httpx
import jsonschema
import pytest

from govern import Denied, NeedsApproval, StoreError
from govern.engine.queries import QUERIES

SSN, DIAGNOSIS = "412-77-3051", "Gout of the knee"
FOR_MCP = "offered", "show", "for_log", "unecho"
#: The fields of each question, as `worker` would ask it.
ASKED = {
    "opening": {},
    "is_narrowed": {"narrowing": {"budget": {"usd": 5}}},
    "has_rule": {"constraint": {"id": "own", "text": "No.", "tool": ["note"], "never": True}},
    "is_over": {},
    "briefing": {"agent": "worker"},
    "chain": {"agent": "worker"},
    "is_held": {"event": "held"},
    "escalation": {"event": "held"},
    "held_event": {"event": "held"},
    "earlier_call": {"id": "billed", "agent": "worker", "tool": "bill", "args": {"ssn": SSN}},
    "is_user": {"id": "u1"},
    "citations": {"agent": "worker", "cites": ["lookup"]},
    "rendered": {"agent": "worker", "model": "m", "texts": ["Hello."]},
    "written": {"agent": "worker", "texts": ["Hello."]},
    "heard": {"agent": "worker", "text": "Hello."},
    "last_written": {"agent": "worker", "texts": ["Hello."]},
    "instructions": {"agent": "worker"},
    "offered": {"agent": "worker", "tools": ["bill"]},
    "show": {"reader": "worker", "content": "Hello."},
    "for_log": {"text": "Hello."},
    "unecho": {"reader": "worker", "given": {}, "content": "Hello."},
    "is_protected": {"field": "ssn"},
    "itemise": {"texts": ["Hello."]},
    "hide": {"content": SSN},
    "tell": {"reader": "lead", "content": SSN},
    "mask_each": {"reader": "lead", "texts": [SSN]},
    "stream": {"reader": "lead", "text": SSN, "finished": True},
}


@pytest.fixture
def host(sidecars, protect):
    """It has started the run `chat`, in which `lead` has a held call and has delegated to `worker`."""
    gov = sidecars.connect()
    protect(run := gov.run("chat", agent="lead"), ssn=SSN, diagnosis=DIAGNOSIS)
    for event in (
        {"type": "delegate", "agent": "lead", "to": "worker", "text": "Bill."},
        {"type": "tool_call", "id": "held", "agent": "lead", "tool": "wire"},
        {"type": "tool_call", "id": "billed", "agent": "worker", "tool": "bill", "args": {"ssn": SSN}},
    ):
        assert run.admit(event).verdict != "deny"
    return gov


@pytest.fixture
def placeholder(host):
    return host.actor("chat", "lead").mask(SSN)


@pytest.fixture
def worker(sidecars, host):
    return sidecars.connect("agent", "worker", on_approval=lambda _: True)


@pytest.fixture
def ask(sidecars, host):
    def post(kind, name, run="chat", tied=None, **fields):
        headers = {"authorization": f"Bearer {sidecars.token(kind, 'worker', tied)}"}
        body = {"type": name, **ASKED.get(name, {}), **fields}
        url = f"{sidecars.urls[-1]}/v1/runs/{run}/questions"
        return httpx.post(url, json=body, headers=headers, trust_env=False)

    return post


def test_an_agent_joins_a_run_as_itself(worker, host, log):
    with worker.run("chat"):
        assert worker.tool(lambda: SSN, name="lookup")().startswith("[SSN_")
        assert (worker.current.agent, "Never wipe." in worker.current.briefing) == ("worker", True)
        (notes := worker.memory({}))["note"] = "text"
        assert notes["note"] == "text"
    assert log(host, "tool_call")[-1]["agent"] == "worker"


def test_an_agent_works_as_an_actor(worker, placeholder):
    actor = worker.actor("chat", "worker")
    assert actor.ask("model", [f"Bill {SSN}."]) == [f"Bill {placeholder}."]
    assert actor.hear("model", [SSN]) == [placeholder]
    assert actor.call("lookup", {}, id="one").finish(SSN) == placeholder
    assert actor.call("lookup", {}, id="one").result == placeholder


@pytest.mark.parametrize(
    "step",
    [
        lambda gov: gov.enter("worker", "Start a run."),
        lambda gov: gov.run("chat", agent="worker", text="The user says so.").request,
        lambda gov: gov.actor("chat", "lead"),
        lambda gov: gov.actor("chat", "lead", "any"),
        lambda gov: list(gov.run("chat").stream(["Hello."], agent="lead")),
        lambda gov: gov.approvals(),
        lambda gov: list(gov.export()),
        lambda gov: gov.forget("chat"),
    ],
)
def test_an_agent_does_nothing_of_the_hosts_or_anothers(worker, step):
    with pytest.raises((Denied, StoreError), match="does not let this credential"):
        step(worker)


def test_an_agent_cannot_approve_and_an_approver_can(sidecars, worker, host, log):
    wire, ana = worker.tool(lambda: "sent", name="wire"), sidecars.connect("approver", "ana")
    with worker.run("chat"):
        with pytest.raises(NeedsApproval) as raised:
            wire()
        held = raised.value.decision.id
        assert not worker.approve("chat", held, by="worker").admitted
        assert ([each.id for each in ana.approvals()], ana.approvals("other")) == (["held", held], [])
        assert ana.approve("chat", held, by="someone else").admitted
        assert wire() == "sent"
    assert [entry["event"]["by"] for entry in log(host, "approve")] == ["ana"]
    with pytest.raises(Denied, match="does not let this credential"):
        ana.actor("chat", "lead")


@pytest.mark.parametrize("trusted", [False, True])
def test_a_value_is_restored_only_for_a_trusted_client(sidecars, placeholder, trusted):
    gov = sidecars.connect("agent", "worker", url=sidecars.start(trust_history=trusted))
    got, expected = [], SSN if trusted else placeholder
    with gov.run("chat") as run:
        gov.tool(lambda ssn: got.append(ssn), name="bill")(placeholder)
        assert list(run.stream(["It is ", placeholder, " for ", "now."], to="lead")) == [
            f"It is {expected} for now."
        ]
    assert got == [expected]


def test_a_value_is_masked_wherever_an_agents_tool_splits_it(worker):
    items = ["word " * 2000, "412-", "77-", "3051", " today."]
    with worker.run("chat"):
        text = "".join(worker.tool(lambda: iter(items), name="lookup")())
    assert text.startswith(items[0] + "[SSN_")
    assert text.endswith("] today.")


@pytest.mark.parametrize("name", QUERIES)
def test_no_question_gives_an_agent_a_value(ask, placeholder, name):
    response = ask("agent", name, **json.loads(json.dumps(ASKED[name]).replace(SSN, placeholder)))
    assert response.status_code == (
        403 if name in ("is_narrowed", "has_rule", "is_over", "held_event", "is_user", *FOR_MCP) else 200
    )
    assert SSN not in response.text
    assert ask("approver", name).status_code == ask("host", name, tied="other").status_code == 403


@pytest.mark.parametrize("guess", [SSN, "523-41-8876"])
@pytest.mark.parametrize("name", [name for name, fields in ASKED.items() if SSN in str(fields)])
def test_each_guess_of_an_agent_is_logged(ask, host, log, name, guess):
    fields = json.loads(json.dumps(ASKED[name]).replace(SSN, guess))
    assert ask("host", name, **fields).status_code == ask("agent", name, **fields).status_code == 200
    [entry] = log(host, "model_response")
    assert (entry["agent"], entry["event"]["model"]) == ("worker", "govern.mask")
    assert ("[SSN_" if guess == SSN else guess) in entry["event"]["text"]


def test_a_guess_that_cannot_be_logged_gets_no_answer(ask, host):
    host.forget("chat")
    assert ask("agent", "hide").status_code == 403


def test_an_agent_is_not_told_where_a_stream_is_held(ask):
    part = {"text": "It is 412 77 ", "finished": False}
    carry = ask("host", "stream", **part).json()["answer"]["carry"]
    assert ask("agent", "stream", **part).json() == {"answer": None}
    assert ask("agent", "stream", carry=carry).status_code == 403


def test_an_agent_learns_nothing_of_other_agents(ask):
    for name in ("briefing", "chain", "earlier_call", "stream"):
        assert ask("agent", name, agent="lead").status_code == 403
    assert [ask(kind, "is_held").json()["answer"] for kind in ("host", "agent")] == [True, False]
    assert ask("agent", "earlier_call", id="held", tool="wire", args={}).json() == {"answer": None}
    assert ask("agent", "opening").json()["answer"]["roots"] == []


def test_only_the_host_and_its_sender_see_why_an_event_was_held(host, worker):
    assert host.actor("chat", "lead").held("held").constraints == ["ask"]
    actor = worker.actor("chat", "worker")
    assert actor.held("held") is None
    with pytest.raises(NeedsApproval) as raised:
        actor.call("wire", {}, id="own")
    assert actor.held("own") == raised.value.decision


def test_a_failure_names_the_agent_that_reported_it(worker, host, log):
    assert not worker.run("chat").admit({"type": "mesage"}).admitted
    assert "worker" in log(host, "invalid")[0]["reason"]


def test_a_credential_for_one_run_reaches_no_other(sidecars, host):
    gov = sidecars.connect(run="other")
    for step in (lambda: list(gov.export()), lambda: gov.forget("chat"), lambda: gov.approvals("chat")):
        with pytest.raises(StoreError, match="does not let this credential"):
            step()


def test_a_carry_fits_only_its_run_and_reader(ask):
    carry = ask("host", "stream", text="It is ", finished=False).json()["answer"]["carry"]
    assert ask("host", "stream", carry=carry).status_code == 200
    for other in ({"run": "other"}, {"reader": "user"}, {"carry": carry[4:]}, {"carry": "é"}, {"carry": [1]}):
        assert ask("host", "stream", **{"carry": carry} | other).status_code == 400


@pytest.mark.parametrize(
    ("name", "fields"),
    [(SSN, {}), ("hide", {SSN: 1}), ("briefing", {"agent": [SSN]}), ("hide", {"type": []})],
)
def test_a_malformed_question_is_not_repeated(ask, name, fields):
    response = ask("host", name, **fields)
    assert (response.status_code, SSN in response.text) == (400, False)


def test_the_openapi_document_describes_each_question(sidecars, ask):
    headers = {"authorization": f"Bearer {sidecars.token()}"}
    document = httpx.get(f"{sidecars.urls[-1]}/openapi.json", headers=headers, trust_env=False).json()
    schemas, parts = document["components"]["schemas"], {"components": document["components"]}
    answers = {each["title"]: each for each in schemas["Answer"]["anyOf"]}
    assert answers.keys() == ASKED.keys()
    for name, fields in ASKED.items():
        jsonschema.Draft202012Validator(schemas["Question"] | parts).validate({"type": name, **fields})
        jsonschema.Draft202012Validator(answers[name] | parts).validate(ask("host", name).json()["answer"])
