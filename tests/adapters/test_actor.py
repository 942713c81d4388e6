"""What `Actor` promises beyond the conformance suite."""

import asyncio
import threading
from dataclasses import dataclass

import pytest

from govern import Denied, Governor, NeedsApproval
from govern.testing import Log

POLICY = {
    "data": {
        "identity": {"fields": ["born", "pin"], "readers": ["lead", "model:local", "tool:book", "user"]},
        "clinical": {"fields": ["diagnosis"], "readers": ["lead", "nurse", "model:local"], "taint": True},
    },
    "agents": {
        "lead": {"tools": ["*"], "delegates": ["nurse", "clerk"], "budget": {"calls": 3}},
        "nurse": {"tools": ["*"], "delegates": ["clerk"]},
        "clerk": {"tools": ["*"]},
    },
    "constraints": [
        {"id": "ask", "text": "Ask first.", "tool": "pay", "never": True, "otherwise": "escalate"}
    ],
}


@pytest.fixture
def gov():
    return Governor(POLICY, ":memory:")


def looked_up(actor, record):
    return actor.call("lookup", {}).finish(record)


def test_a_tool_gets_the_spelling_that_the_model_wrote(gov):
    lead = gov.enter("lead", "Book it.")
    looked_up(lead, {"born": "1980-03-04"})
    (args,) = lead.hear("local", [{"when": "March 4, 1980", "a": 1}])
    assert args["when"].startswith("[BORN_")
    assert lead.call("book", args).args == {"when": "March 4, 1980", "a": 1}
    assert lead.ask("local", [args]) == [{"when": "March 4, 1980", "a": 1}]
    assert lead.ask("remote", [args]) == [args]


def test_a_value_that_the_model_wrote_as_a_text_is_denied_as_an_argument(gov):
    lead = gov.enter("lead", "Go.")
    looked_up(lead, {"born": "1980-03-04"})
    clerk = lead.delegate("clerk", "Go.")
    (command,) = clerk.hear("remote", ["echo 1980-03-04"])
    with pytest.raises(Denied, match="may not receive identity"):
        clerk.call("shell", {"command": command, "timeout": 5})


def test_a_placeholder_stays_one_only_if_the_model_wrote_it(gov):
    lead = gov.enter("lead", "Go.")
    args = {"text": looked_up(lead, {"born": "1980-03-04"})["born"]}
    for _ in range(2):
        with pytest.raises(Denied, match="may not receive identity"):
            lead.call("mail", args)
    assert lead.call("mail", *lead.hear("remote", [args])).args == args


def test_a_briefing_explains_placeholders_only_where_there_can_be_some(gov):
    assert "placeholder" in gov.enter("lead", "Go.").briefing()
    plain = Governor({"constraints": POLICY["constraints"]}, ":memory:").enter("lead", "Go.").briefing()
    assert plain == "These rules are enforced on what you do:\n* Ask first."


def test_a_number_and_a_type_come_back(gov):
    @dataclass
    class Card:
        pin: int

    lead = gov.enter("lead", "Book it.")
    kept = looked_up(lead, Card(73519))
    assert kept.pin.startswith("[PIN_")
    assert lead.ask("local", [kept]) == [Card(73519)]
    assert lead.call("book", {"code": kept.pin}).args == {"code": 73519}
    assert lead.answer(kept) == Card(73519)


def test_a_history_is_judged_once(gov):
    lead, log = gov.enter("lead", "Hello."), Log(gov)
    lead.ask("local", ["one"])
    lead.ask("local", ["one", "two"])
    assert [entry["event"]["data"] for entry in log.entries()] == [["one"], ["two"]]


def test_instructions_teach_a_record_but_not_a_description(gov):
    lead = gov.enter("lead", "Hello.")
    described, record = lead.ask("remote", ["born: the date of birth", "Patient\nborn: 1980-03-04"])
    assert described == "born: the date of birth"
    assert "1980" not in record


def test_a_repeated_call_runs_once_in_any_process(tmp_path):
    first, second = (Governor(POLICY, tmp_path) for _ in range(2))
    lead = first.enter("lead", "Go.", run="chat")
    use, twin = (lead.call("lookup", {"n": 1}, id="step") for _ in range(2))
    with use, pytest.raises(Denied, match="begun already"), twin:
        pass
    kept = use.finish({"born": "1980-03-04"})
    again = second.actor("chat", "lead").call("lookup", {"n": 1}, id="step")
    assert (again.has_run, again.result) == (True, kept)
    with pytest.raises(Denied, match="other content"):
        lead.call("lookup", {"n": 2}, id="step")
    assert [lead.call("lookup", {}).has_run for _ in range(2)] == [False, False]


def test_a_hand_off_to_an_ancestor_ends_every_grant_between(gov):
    lead, log = gov.enter("lead", "Go."), Log(gov)
    clerk = lead.hand_off("nurse").hand_off("clerk")
    back = clerk.hand_off("lead", "Done.")
    assert (back.name, back.grant, back.request) == ("lead", lead.grant, "Done.")
    assert [entry["agent"] for entry in log.entries(type="return")] == ["clerk", "nurse"]
    with pytest.raises(Denied, match="ended with its task"):
        clerk.call("lookup", {})


def test_an_heir_answers_whoever_waits(gov):
    lead, log = gov.enter("lead", "Go."), Log(gov)
    lead.delegate("nurse", "Go.").hand_off("clerk").answer("Done.")
    lead.hand_off("clerk").answer("Done.")
    answers = [(entry["type"], entry["agent"]) for entry in log.entries() if entry["type"] != "delegate"]
    assert answers == [("return", "clerk"), ("return", "nurse"), ("message", "clerk")]


def test_taint_follows_a_shared_history(gov):
    lead = gov.enter("lead", "Go.")
    nurse = lead.delegate("nurse", "Go.")
    nurse.ask("local", [looked_up(lead, {"diagnosis": "pericarditis"})])
    with pytest.raises(NeedsApproval, match="paraphrase"):
        nurse.hand_off("clerk")


def test_an_agent_inside_a_tool_is_a_delegate(gov):
    lead, log = gov.enter("lead", "Go."), Log(gov)
    with lead.call("consult", {}):
        clerk = gov.enter("clerk", "Go.", run="ignored")
    clerk.close()
    lead.close()
    assert [entry["type"] for entry in log.entries(run=lead.run)] == [
        "tool_call",
        "delegate",
        "return",
        "stop",
    ]


def test_an_approval_callback_runs_on_the_callers_loop():
    threads = []

    async def approve(_):
        threads.append(threading.current_thread())
        return True

    gov = Governor(POLICY, ":memory:", on_approval=approve)
    use = asyncio.run(gov.offload(gov.enter("lead", "Pay.").call, "pay", {"n": 1}))
    assert (use.args, threads) == ({"n": 1}, [threading.current_thread()])


def test_observing_changes_nothing():
    lead = Governor(POLICY | {"mode": "observe"}, ":memory:").enter("lead", "Go.")
    record = {"born": "1980-03-04"}
    assert [looked_up(lead, record), *lead.ask("remote", [record]), lead.briefing()] == [record, record, ""]


def test_a_hosted_tool_has_to_read_what_its_model_reads(gov):
    lead = gov.enter("lead", "Go.")
    lead.offer("remote", "web_search")
    with pytest.raises(Denied, match="provider runs"):
        lead.offer("local", "web_search")


def test_a_held_call_and_its_delegate_are_found_again(gov):
    nurse = gov.enter("lead", "Go.").delegate("nurse", "Pay.")
    with pytest.raises(NeedsApproval):
        nurse.call("pay", {}, id="step")
    again, log = gov.actor(nurse.run, nurse.name, nurse.grant, origin=nurse.origin), Log(gov)
    again.review("step", approved=True, by="lead")
    assert again.held("step").verdict == "escalate"
    again.call("pay", {}, id="step")
    assert again.held("step") is None
    again.answer("Paid.")
    log.assert_allowed(type="return", agent="nurse")


def test_the_next_turn_goes_to_the_heir(gov):
    heir = gov.enter("lead", "Go.", run="chat").hand_off("nurse")
    with gov.run(id="chat"):
        nurse, clerk = gov.enter("nurse", "And now?"), gov.enter("clerk", "File it.")
    assert (nurse.grant, nurse.origin) == (heir.grant, None)
    assert clerk.origin is not None


def test_a_block_entered_before_the_start_delegates_from_the_first_agent(gov):
    with gov.run(id="chat"):
        log = Log(gov)
        gov.enter("lead", "Go.")
        gov.enter("clerk", "File it.")
    log.assert_allowed(type="delegate", agent="lead", to="clerk")
