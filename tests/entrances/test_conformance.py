"""The adapters' suite at every other entrance, and one generated conversation through all of them."""

import re
from contextlib import suppress
from functools import partial
from unittest.mock import Mock

import pytest
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

from govern import Governor
from govern.conversation.tools import ToolCall
from govern.testing import Log, assert_no_leak
from govern.testing.conformance import Conformance, Reply, Team
from govern.testing.team import CHART, POLICY
from tests.adapters.by_hand import ByHand
from tests.entrances.harnesses import Audited, Decorators, Hooks, Mcp, Proxied, Wrapped

READ = Reply(calls=[("read_chart", {"patient": 17})])
ENTRANCES = {"decorators": Decorators, "mcp": Mcp, "hooks": Hooks, "audit": Audited} | {
    f"{name}-{api}-{'streamed' if streams else 'whole'}": partial(kind, api=api, streams=streams)
    for name, kind in {"wrap": Wrapped, "proxy": Proxied}.items()
    for api in ("chat", "responses", "messages")
    for streams in (False, True)
    if name == "wrap" or streams == (api == "messages")  # The proxy shares all but its HTTP with `wrap`.
}


class TestEntrance(Conformance):
    @pytest.fixture(params=ENTRANCES)
    def harness(self, request, team, services):
        return ENTRANCES[request.param](team, services)

    @pytest.mark.parametrize("step", ["judge", "report"])
    def test_a_hook_that_throws_lets_nothing_by(self, harness, team, monkeypatch, step):
        if isinstance(harness, Audited):
            pytest.skip("a log is read after the fact")
        monkeypatch.setattr(ToolCall, step, broken := Mock(side_effect=RuntimeError))
        team.script(coordinator=[READ])
        with suppress(Exception):
            harness.run("Read the chart.")
        assert broken.called
        assert step == "report" or not team.ran
        assert_no_leak(team.prompts, CHART)


texts = st.lists(st.sampled_from([*CHART.values(), "536 90 4399", "the fee", "17"]), min_size=1, max_size=3)
words = texts.map(" and ".join)
calls = st.one_of(
    st.just(READ.calls[0]),
    st.builds(lambda account, fee: ("charge", {"account": account, "fee": fee}), words, st.integers(0, 70)),
    st.builds(lambda body: ("send_email", {"body": body}), words),
    st.builds(
        lambda n, amount: ("refund", {"patient": n, "amount": amount}),
        st.integers(17, 18),
        st.integers(1, 50),
    ),
    st.just(("wire", {"amount": 5})),
)


def steady(value):
    return re.sub(r"_[a-z]{6,}\]", "]", str(value))


def played(make, coordinator, biller, answer):
    """What was decided, and what each reader got."""
    team = Team(Governor(POLICY, ":memory:"))
    log, harness = Log(team.gov), make(team)
    turns = [READ, *(Reply(calls=[call]) for call in coordinator)]
    if biller is not None:
        turns.append(Reply(f"See to {answer}.", to="biller"))
    team.script(
        coordinator=[*turns, Reply(f"It is {answer}.")], biller=[Reply(calls=[call]) for call in biller or ()]
    )
    told = harness.run("Settle the bill.").answer
    entries = [entry for entry in log.entries(type="tool_call", repeat=False) if entry["tool"] != "Task"]
    for entry in entries:  # A call is rewritten only where its value travelled as a placeholder.
        entry |= {"verdict": "allow", "reason": ""} if entry["verdict"] == "rewrite" else {}
    seen = {
        "verdicts": [(each["agent"], each["tool"], each["verdict"], each["reason"]) for each in entries],
        "tools": team.ran,
    }
    for agent, prompts in team.prompts.items():
        seen[agent] = re.findall(r"Charged [^.]*\.|Sent\.|Refunded\.", prompts[-1])
    seen["task"] = re.findall(r"See to [^.]*\.", "".join(team.prompts["biller"][:1]))
    return {name: steady(value) for name, value in (seen | {"answer": told}).items()}, harness.blind


@settings(max_examples=7, derandomize=True, deadline=None, phases=[Phase.generate])
@given(st.lists(calls, max_size=4), st.none() | st.lists(calls, max_size=2), words)
@example([], [("charge", {"account": CHART["insurer"], "fee": 5})], "the fee")
def test_one_conversation_gets_the_same_verdicts_and_texts_everywhere(services, coordinator, biller, answer):
    expected, _ = played(ByHand, coordinator, biller, answer)
    for name, entrance in ENTRANCES.items():
        if biller is not None and name == "audit":
            continue
        found, blind = played(partial(entrance, services=services), coordinator, biller, answer)
        assert found | ({"answer": expected["answer"]} if "answer" in blind else {}) == expected, name
