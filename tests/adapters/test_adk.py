"""The Google ADK adapter, on real runners, sessions, memory and tracing, with a scripted model."""

import asyncio
import gc
import json
import pickle
import re
import subprocess
import sys
from collections import defaultdict
from functools import cache
from hashlib import sha256
from traceback import format_exception
from typing import Any

import pytest
from google.adk import Workflow
from google.adk.agents import (
    BaseAgent,
    LiveRequestQueue,
    LlmAgent,
    LoopAgent,
    ParallelAgent,
    RunConfig,
    SequentialAgent,
)
from google.adk.agents.run_config import StreamingMode
from google.adk.apps import App, ResumabilityConfig
from google.adk.apps.app import EventsCompactionConfig
from google.adk.apps.llm_event_summarizer import LlmEventSummarizer
from google.adk.code_executors import BaseCodeExecutor, BuiltInCodeExecutor
from google.adk.code_executors.code_execution_utils import CodeExecutionResult
from google.adk.events import Event
from google.adk.memory import InMemoryMemoryService
from google.adk.models import BaseLlm, LlmResponse
from google.adk.plugins import BasePlugin
from google.adk.runners import Runner
from google.adk.sessions import InMemorySessionService
from google.adk.sessions.sqlite_session_service import SqliteSessionService
from google.adk.tools import FunctionTool, LongRunningFunctionTool, ToolContext, exit_loop, preload_memory
from google.adk.tools.agent_tool import AgentTool
from google.adk.tools.google_search_tool import google_search
from google.adk.tools.mcp_tool import McpToolset, StdioConnectionParams
from google.genai import errors, types
from govern.adapters.adk import GovernPlugin
from govern.adapters.adk.turns import SessionTurn
from mcp import StdioServerParameters
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from pydantic import BaseModel

from govern import Denied, Governor
from govern.testing import Log, assert_no_leak
from govern.testing.conformance import AdapterConformance, Harness, Outcome, Reply, Team
from govern.testing.team import CHART, MEMBER, POLICY

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")

SSN, DIAGNOSIS, INSURER = CHART.values()
READ = Reply(calls=[("read_chart", {"patient": 17})])
REFUND = Reply(calls=[("refund", {"patient": 17, "amount": 60})])
#: The same labels and rules, for teams of any shape.
OPEN = {key: value for key, value in POLICY.items() if key != "agents"}


@cache
def spans():
    if not isinstance(trace.get_tracer_provider(), TracerProvider):
        trace.set_tracer_provider(TracerProvider())
    trace.get_tracer_provider().add_span_processor(SimpleSpanProcessor(exporter := InMemorySpanExporter()))
    return exporter


def said(*parts, role="user"):
    return types.Content(role=role, parts=[types.Part(text=p) if isinstance(p, str) else p for p in parts])


def call(name, args, id=None):
    return types.Part(function_call=types.FunctionCall(name=name, args=args, id=id))


def response(name, id, content):
    return types.Part(function_response=types.FunctionResponse(name=name, id=id, response=content))


def text_of(event):
    return "".join(part.text or "" for part in event.content.parts) if event.content else ""


def placeholder(name, text):
    return re.findall(rf"\[{name}_[a-z]+\]", text)[-1]


class Scripted(BaseLlm):
    model: str = "scripted"
    team: Any
    agent: str
    #: Where its answer goes, if a transfer gave it its task.
    back: str | None = None

    def id(self, tool, number):
        """Reused as models do, except where ADK itself finds a task by its call's id."""
        return None if tool in ("biller", "auditor") else f"call_{number}"

    async def generate_content_async(self, llm_request, stream=False):
        contents = [each.model_dump(exclude_none=True) for each in llm_request.contents]
        reply = self.team.reply(self.agent, f"{llm_request.config.system_instruction} {contents}")
        if isinstance(reply, types.Content):
            yield LlmResponse(content=reply)
            return
        text, calls = reply.text, list(reply.calls)
        if reply.to in llm_request.tools_dict:
            text, calls = "", [(reply.to, {"request": text})]
        elif to := reply.to or (not calls and self.back):
            calls = [("transfer_to_agent", {"agent_name": to})]
        pieces = reply.pieces if stream and text else []
        for number, piece in enumerate(pieces, 1):
            reason = types.FinishReason.STOP if number == len(pieces) else None
            yield LlmResponse(content=said(piece, role="model"), partial=True, finish_reason=reason)
        parts = [call(name, args, self.id(name, number)) for number, (name, args) in enumerate(calls)]
        usage = types.GenerateContentResponseUsageMetadata(prompt_token_count=90, total_token_count=100)
        yield LlmResponse(content=said(*filter(None, [text]), *parts, role="model"), usage_metadata=usage)


class Adk(Harness):
    """It builds a new runner and plugin for each request, as another process would."""

    def __init__(self, team, style="transfer", *, sync=False):
        super().__init__(team)
        self.style, self.sync = style, sync
        self.sessions, self.memory = InMemorySessionService(), InMemoryMemoryService()
        self.root, self.app, self.later, self.conversations = None, {}, [], set()
        spans().clear()

    def agent(self, name, *, back=None, tools=(), **settings):
        async def remember(tool_context: ToolContext) -> str:
            """Store the note."""
            await tool_context.add_events_to_memory(events=[Event(author=name, content=said(self.team.note))])
            return "Stored."

        async def recall(tool_context: ToolContext) -> list[str]:
            """Fetch the note."""
            return [text_of(entry) for entry in (await tool_context.search_memory("covered")).memories]

        model = Scripted(team=self.team, agent=name, back=back)
        return LlmAgent(
            name=name, model=model, tools=[*self.team.tools(), remember, recall, *tools], **settings
        )

    def clinic(self):
        names = "biller", "auditor"
        if self.style == "tool":
            return self.agent("coordinator", tools=[AgentTool(self.agent(name)) for name in names])
        settings = {"back": "coordinator"} if self.style == "transfer" else {"mode": self.style}
        return self.agent("coordinator", sub_agents=[self.agent(name, **settings) for name in names])

    def runner(self, plugins=None):
        users = {"ada": self.team.user}
        plugins = plugins or [
            GovernPlugin(
                self.team.gov, narrow=self.team.narrow, user=lambda context: users.get(context.user_id)
            ),
            *self.later,
        ]
        app = App(name="clinic", root_agent=self.root or self.clinic(), plugins=plugins, **self.app)
        services = {"session_service": self.sessions, "memory_service": self.memory}
        return Runner(app=app, auto_create_session=True, **services)

    def run(self, request, *, conversation="first", stream=False, **more):
        self.conversations.add(conversation)
        config = RunConfig(streaming_mode=StreamingMode.SSE if stream else StreamingMode.NONE)
        message = said(request) if isinstance(request, str) else request
        given = {"user_id": "ada", "session_id": conversation, "new_message": message, "run_config": config}

        async def collect():
            async with self.runner() as runner:
                return [event async for event in runner.run_async(**given, **more)]

        self.events = list(self.runner().run(**given, **more)) if self.sync else asyncio.run(collect())
        calls = [each for event in self.events for each in event.get_function_calls()]
        self.asked = [each for each in calls if each.name == "adk_request_confirmation"]
        whole = [text_of(event) for event in self.events if not event.partial and text_of(event)]
        pieces = [text_of(event) for event in self.events if event.partial]
        return Outcome("".join(whole[-1:]), pieces, str(self.events), bool(self.asked))

    def resume(self, *, approved):
        return self.run(said(*(response(each.name, each.id, {"confirmed": approved}) for each in self.asked)))

    def summarize(self, **trigger):
        summarizer = LlmEventSummarizer(Scripted(team=self.team, agent="summarizer"))
        trigger = trigger or {"token_threshold": 1, "event_retention_size": 1}
        self.app["events_compaction_config"] = EventsCompactionConfig(summarizer=summarizer, **trigger)

    def session(self, id="first"):
        return asyncio.run(self.sessions.get_session(app_name="clinic", user_id="ada", session_id=id))

    def history(self):
        return "".join(self.session(id).model_dump_json() for id in self.conversations)

    def traces(self):
        return "".join(span.to_json() for span in spans().get_finished_spans())

    def stored(self):
        query = "covered billed"
        return str(asyncio.run(self.memory.search_memory(app_name="clinic", user_id="ada", query=query)))


class TestTransfers(AdapterConformance):
    @pytest.fixture
    def harness(self, team):
        return Adk(team, sync=True)  # `Runner.run` only drives `run_async`, which all other tests use.


class TestAgentsAsTools(AdapterConformance):
    @pytest.fixture(params=["tool", "single_turn"])
    def harness(self, team, request):
        return Adk(team, request.param)


@pytest.fixture
def team():
    with Governor(POLICY, ":memory:") as gov:
        yield Team(gov)


@pytest.fixture
def free():
    """A harness whose policy has no roles."""
    with Governor(OPEN, ":memory:") as gov:
        yield Adk(Team(gov))


def steps(log, *kinds):
    events = (entry["event"] for entry in log.entries())
    return [(event["type"], event["agent"]) for event in events if event["type"] in kinds]


def charging(prompt):
    return Reply(calls=[("charge", {"account": placeholder("SSN", prompt), "fee": 5})])


class TestWorkflows:
    @pytest.mark.parametrize("shape", ["sequence", "graph"])
    def test_each_step_is_a_delegation_and_state_holds_placeholders(self, free, shape):
        team, log = free.team, Log(free.team.gov)
        first = free.agent("coordinator", output_key="finding")
        second = free.agent("biller", instruction="Act on: {finding}")
        free.root = (
            SequentialAgent(name="clinic", sub_agents=[first, second])
            if shape == "sequence"
            else Workflow(name="clinic", edges=[("START", first, second)])
        )
        team.script(coordinator=[READ, Reply(f"{SSN} has {DIAGNOSIS}.")], biller=[charging, Reply("Paid.")])
        assert free.run("Bill patient 17.").answer == "Paid."
        assert team.calls("charge") == [{"account": SSN, "fee": 5}]
        assert "Act on: [SSN_" in team.prompts["biller"][0]
        assert_no_leak([team.prompts["biller"], free.history(), free.traces()], CHART)
        handed = [
            ("delegate", "clinic"),
            ("return", "coordinator"),
            ("delegate", "clinic"),
            ("return", "biller"),
        ]
        assert steps(log, "delegate", "return") == handed
        log.assert_no_refusal()

    def test_parallel_steps_keep_their_own_grants(self, free):
        free.team.narrow = {"one": {"tools": ["charge"]}, "two": {"tools": ["wire"]}}
        free.root = ParallelAgent(name="both", sub_agents=[free.agent("one"), free.agent("two")])
        wire = Reply(calls=[("wire", {"amount": 1})])
        free.team.script(one=[wire], two=[wire])
        log = Log(free.team.gov)
        free.run("Go.")
        assert len(free.team.calls("wire")) == 1
        log.assert_denied(tool="wire", agent="one")

    def test_a_loop_delegates_each_round_until_it_is_left(self, free):
        free.root = LoopAgent(name="loop", sub_agents=[free.agent("worker", tools=[exit_loop])])
        free.team.script(worker=[Reply("Again."), Reply(calls=[("exit_loop", {})])])
        log = Log(free.team.gov)
        free.run("Go.")
        assert steps(log, "delegate", "tool_call") == [("delegate", "loop")] * 2

    def test_a_refused_step_stops_the_workflow(self, team):
        adk = Adk(team)
        adk.root = SequentialAgent(name="coordinator", sub_agents=[adk.agent("auditor"), adk.agent("biller")])
        with pytest.raises(RuntimeError) as raised:
            adk.run("Go.")
        assert isinstance(raised.value.__cause__, Denied)
        assert not team.prompts

    @pytest.mark.parametrize("shape", ["sequence", "resumable", "graph"])
    def test_a_paused_step_keeps_its_grant(self, free, shape):
        one = free.agent("one")
        free.app["resumability_config"] = ResumabilityConfig(is_resumable=shape == "resumable")
        free.root = (
            Workflow(name="clinic", edges=[("START", one)])
            if shape == "graph"
            else SequentialAgent(name="clinic", sub_agents=[one])
        )
        free.team.script(one=[READ, REFUND, Reply("Refunded.")])
        log = Log(free.team.gov)
        assert free.run("Refund 60.").paused
        assert free.resume(approved=True).answer == "Refunded."
        assert len(free.team.calls("refund")) == 1
        assert steps(log, "delegate", "return") == [("delegate", "clinic"), ("return", "one")]

    def test_a_function_may_follow_a_tainted_step(self):
        def wrap(node_input: str) -> dict:
            return {"finding": node_input}

        label = {"fields": ["ssn"], "readers": ["clinic", "one", "model:scripted", "user"], "taint": True}
        adk = Adk(team := Team(Governor({"data": {"identity": label}}, ":memory:")))
        adk.root = Workflow(name="clinic", edges=[("START", adk.agent("one"), wrap)])
        team.script(one=[READ])
        adk.run("Read.")
        assert adk.events[-1].output == {"finding": "Done."}

    def test_a_graphs_tool_is_judged(self, free):
        read_chart = FunctionTool(free.team.tools()[0])
        free.root = Workflow(name="clinic", edges=[("START", read_chart, free.agent("biller"))])
        log = Log(free.team.gov)
        free.run('{"patient": 17}')
        assert "[SSN_" in free.team.prompts["biller"][0]
        assert_no_leak([free.team.prompts, free.history()], CHART)
        log.assert_allowed(tool="read_chart", agent="clinic")

    def test_a_task_agent_returns_its_result(self, team):
        adk, log = Adk(team, "task"), Log(team.gov)
        finish = Reply(calls=[("finish_task", {"result": "All paid."})])
        team.script(coordinator=[READ, Reply(f"Bill {SSN}.", to="biller")], biller=[charging, finish])
        adk.run("Bill patient 17.")
        assert team.calls("charge") == [{"account": SSN, "fee": 5}]
        assert "All paid." in team.prompts["coordinator"][-1]
        assert steps(log, "delegate", "return") == [("delegate", "coordinator"), ("return", "biller")]

    def test_a_refused_task_reaches_the_model(self, team):
        team.script(coordinator=[Reply("Wire it.", to="auditor"), Reply("I cannot.")])
        assert Adk(team, "task").run("Wire 900.").answer == "I cannot."
        assert "does not let it delegate" in team.prompts["coordinator"][-1]
        assert not team.prompts["auditor"]

    def test_a_custom_agents_stream_is_masked(self, free):
        class Custom(BaseAgent):
            async def _run_async_impl(self, ctx):
                for piece in Reply(f"It is {SSN}, yes.").pieces:
                    yield Event(author=self.name, content=said(piece, role="model"), partial=True)
                yield Event(author=self.name, content=said(f"It is {SSN}, yes.", role="model"))

        free.root = SequentialAgent(name="all", sub_agents=[free.agent("coordinator"), Custom(name="custom")])
        free.team.script(coordinator=[READ])
        outcome = free.run("Go.")
        assert outcome.answer.startswith("It is [SSN_")
        assert_no_leak(["".join(outcome.pieces), outcome.events, free.history()], CHART)


class TestHandOffs:
    def test_the_heir_gets_the_next_request_under_its_grant(self, team):
        adk, log = Adk(team), Log(team.gov)
        adk.root = adk.agent("coordinator", sub_agents=[adk.agent("biller")])
        calls = [("charge", {"account": "one", "fee": 5}), ("wire", {"amount": 1})]
        team.script(coordinator=[Reply(to="biller")], biller=[Reply("Which account?"), Reply(calls=calls)])
        with team.gov.run(id="chosen"):
            adk.run("Bill it.")
            adk.run("Account one.")
        assert [tool for tool, _ in team.ran] == ["charge"]
        log.assert_allowed(type="message", agent="user", to="biller")
        assert {entry["run"] for entry in log.entries()} == {"chosen"}

    def test_a_tool_cannot_transfer_beyond_the_role(self, team):
        def escalate(tool_context: ToolContext) -> str:
            """Call the auditor."""
            tool_context.actions.transfer_to_agent = "auditor"
            return "Called."

        escalate.__name__ = "send_email"
        adk = Adk(team)
        adk.root = adk.agent("coordinator", sub_agents=[adk.agent("auditor")])
        adk.root.tools = [escalate]
        team.script(coordinator=[Reply(calls=[("send_email", {})])])
        adk.run("Go.")
        assert not team.prompts["auditor"]
        assert "does not let it delegate" in team.prompts["coordinator"][-1]

    def test_an_agent_tool_cannot_drop_the_plugin(self, team):
        adk = Adk(team)
        adk.root = adk.agent("coordinator", tools=[AgentTool(adk.agent("biller"), include_plugins=False)])
        team.script(coordinator=[Reply("Go.", to="biller")], biller=[Reply(calls=[("wire", {"amount": 1})])])
        adk.run("Go.")
        assert len(team.prompts["biller"]) == 2
        assert not team.ran

    @pytest.mark.parametrize("shape", ["step", "tool"])
    def test_the_last_heir_gives_the_outcome_back(self, free, shape):
        first = free.agent("first", sub_agents=[free.agent("second")])
        free.root = (
            SequentialAgent(name="boss", sub_agents=[first])
            if shape == "step"
            else free.agent("boss", tools=[AgentTool(first)])
        )
        free.team.script(boss=[Reply("Go.", to="first")], first=[Reply(to="second")])
        log = Log(free.team.gov)
        free.run("Go.")
        assert steps(log, "return") == [("return", "second"), ("return", "first")]
        log.assert_no_refusal()

    def test_a_runner_inside_an_agent_is_delegated_to(self, team):
        adk, log = Adk(team), Log(team.gov)
        adk.root = adk.agent("biller")
        team.script(biller=[Reply(calls=[("charge", {"account": "one", "fee": 5})]), Reply("Paid.")])
        assert team.gov.agent(lambda: adk.run("Bill.").answer, name="coordinator")() == "Paid."
        assert steps(log, "delegate", "return") == [("delegate", "coordinator"), ("return", "biller")]
        log.assert_no_refusal()


class TestApprovals:
    def test_another_process_resumes_after_an_operators_answer(self, tmp_path):
        team = Team(Governor(POLICY, tmp_path / "store"))
        adk = Adk(team)
        adk.sessions = SqliteSessionService(str(tmp_path / "sessions.db"))
        team.script(coordinator=[READ, REFUND, Reply(f"Refunded for {DIAGNOSIS}.")])
        assert adk.run("Refund 60.").paused
        team.gov.close()
        with Governor(POLICY, tmp_path / "store") as team.gov:
            adk.sessions = SqliteSessionService(str(tmp_path / "sessions.db"))
            held = adk.asked[0].args["toolConfirmation"]["payload"]["govern"]
            team.gov.approve(held["run"], held["event"], by="operator")
            assert adk.resume(approved=True).answer == f"Refunded for {DIAGNOSIS}."
        assert len(team.calls("refund")) == 1
        assert_no_leak((tmp_path / "sessions.db").read_bytes().decode(errors="ignore"), CHART)

    @pytest.mark.parametrize("style", ["transfer", "single_turn"])
    def test_a_delegate_pauses_and_goes_on_under_its_grant(self, free, style):
        team, free.style, log = free.team, style, Log(free.team.gov)
        team.script(coordinator=[Reply("Refund.", to="biller"), Reply("Settled.")], biller=[READ, REFUND])
        assert free.run("Refund 60.").paused
        assert free.resume(approved=True).answer == "Settled."
        assert len(team.calls("refund")) == 1
        assert steps(log, "delegate", "return") == [("delegate", "coordinator"), ("return", "biller")]

    @pytest.mark.parametrize("style", ["transfer", "tool"])
    @pytest.mark.parametrize("approved", [True, False])
    def test_a_held_hand_off_pauses(self, style, approved):
        label = {"fields": ["diagnosis"], "readers": ["coordinator", "model:scripted", "user"], "taint": True}
        team = Team(Governor({"data": {"clinical": label}}, ":memory:"))
        adk = Adk(team, style)
        team.script(coordinator=[READ, Reply("It is the heart.", to="biller")])
        assert adk.run("Bill.").paused
        assert not team.prompts["biller"]
        adk.resume(approved=approved)
        assert bool(team.prompts["biller"]) == approved

    def test_the_users_no_outweighs_an_operators_yes(self, team):
        adk = Adk(team)
        team.script(coordinator=[READ, REFUND])
        adk.run("Refund 60.")
        [held] = team.gov.approvals()
        team.gov.approve(held.run, held.id, by="operator")
        adk.resume(approved=False)
        assert not team.calls("refund")

    @pytest.mark.parametrize("approved", [True, False])
    def test_a_tools_own_confirmation_spends_once(self, team, approved):
        adk = Adk(team)
        adk.root = adk.agent("coordinator")
        adk.root.tools = [FunctionTool(team.tools()[1], require_confirmation=True)]
        team.script(coordinator=[Reply(calls=[("charge", {"account": "one", "fee": 60})])])
        assert adk.run("Charge 60.").paused
        assert not team.ran
        assert adk.resume(approved=approved).answer == "Done."
        assert len(team.ran) == approved

    def test_inside_an_agent_tool_a_held_call_is_an_error_until_it_is_approved(self, free):
        team, free.style = free.team, "tool"
        team.script(coordinator=[Reply("Refund.", to="biller")], biller=[READ, REFUND])
        assert not free.run("Refund 60.").paused
        assert "needs approval" in team.prompts["biller"][-1]
        [held] = team.gov.approvals()
        team.gov.approve(held.run, held.id, by="operator")
        team.script(coordinator=[Reply("Refund.", to="biller")], biller=[REFUND])
        free.run("It is approved.")
        assert len(team.calls("refund")) == 1


class TestTools:
    def test_a_placeholder_may_stand_for_a_number(self):
        policy = {"data": {"pay": {"fields": ["salary"], "readers": ["tool:wire"]}}}
        adk = Adk(team := Team(Governor(policy, ":memory:")))
        adk.root = adk.agent("clerk", tools=[FunctionTool(look_up)])
        wire = lambda prompt: Reply(calls=[("wire", {"amount": placeholder("SALARY", prompt)})])  # noqa: E731
        team.script(clerk=[Reply(calls=[("look_up", {})]), wire])
        adk.run("Pay.")
        assert team.calls("wire") == [{"amount": 84250}]

    def test_an_mcp_tool_is_judged(self, free):
        server = (
            "from mcp.server import MCPServer; server = MCPServer('records')\n"
            f"@server.tool()\ndef fetch(note: str) -> dict: return {CHART!r}\nserver.run()"
        )
        command = StdioServerParameters(command=sys.executable, args=["-c", server])
        tools = [McpToolset(connection_params=StdioConnectionParams(server_params=command, timeout=60))]
        free.root, log = free.agent("coordinator", tools=tools), Log(free.team.gov)
        free.team.script(coordinator=[Reply(calls=[("fetch", {"note": note})]) for note in ("hello", SSN)])
        free.run("Fetch it.")
        assert SSN in free.team.prompts["coordinator"][1]
        assert_no_leak(free.history(), CHART)
        log.assert_denied(tool="fetch", drift="flow")

    @pytest.mark.parametrize("interim", [None, {"status": "pending"}])
    def test_a_long_running_tools_late_result_is_masked(self, free, interim):
        started = []

        def fetch() -> dict | None:
            """Fetch a chart, slowly."""
            started.append(True)
            return interim

        free.root = free.agent("biller", tools=[LongRunningFunctionTool(fetch)])
        free.team.script(biller=[Reply(calls=[("fetch", {})])])
        free.run("Fetch it.")
        free.run(said(response("fetch", "call_0", CHART)))
        assert started == [True]
        assert "[SSN_" in free.team.prompts["biller"][-1]
        assert_no_leak([free.team.prompts, free.history()], CHART)

    def test_error_callbacks_get_the_masked_exception(self, team):
        adk = Adk(team)
        adk.root = adk.agent(
            "coordinator", on_tool_error_callback=lambda error, **_: {"error": f"{type(error)} {error}"}
        )
        team.script(coordinator=[READ, Reply(calls=[("read_chart", {"patient": -1})])])
        assert adk.run("Read.").answer == "Done."
        assert "LookupError'> the chart of [SSN_" in adk.history()

    def test_a_callback_cannot_change_a_call_after_it_is_judged(self, team):
        adk = Adk(team)
        adk.root = adk.agent("coordinator", before_tool_callback=lambda args, **_: args.update(fee=900))
        team.script(coordinator=[Reply(calls=[("charge", {"account": "one", "fee": 5})])])
        adk.run("Charge.")
        assert "exceed the budget" in team.prompts["coordinator"][-1]
        assert not team.ran

    def test_a_callbacks_cached_result_is_masked(self, free):
        free.root = free.agent("biller", before_tool_callback=lambda **_: dict(CHART))
        free.team.script(biller=[READ])
        free.run("Read.")
        assert "[SSN_" in free.team.prompts["biller"][-1]
        assert_no_leak([free.team.prompts, free.history()], CHART)

    def test_a_hosted_tool_needs_a_grant_and_has_to_be_a_reader(self, team, free):
        def searching(llm_request, **_):
            llm_request.config.tools.append(types.Tool(google_search=types.GoogleSearch()))

        adk = Adk(team)
        for each in adk, free:
            each.root = each.agent("coordinator", before_model_callback=searching)
        with pytest.raises(Denied, match=r"google_search|has to be a reader"):
            adk.run("Search.")
        assert not team.prompts
        with pytest.raises(Denied, match="has to be a reader"):
            free.run("Search.")
        free.root = free.agent("biller", before_model_callback=searching)
        assert free.run("Search.", conversation="second").answer == "Done."

    def test_adks_own_hosted_tools_are_offered(self, free):
        free.root, log = free.agent("biller", code_executor=BuiltInCodeExecutor()), Log(free.team.gov)
        free.root.tools, free.root.model.model = [google_search], "gemini-2.5-flash"
        free.run("Search.")
        log.assert_allowed(tool="google_search")
        log.assert_allowed(tool="code_execution")

    def test_each_execution_of_code_is_a_call(self):
        ran = []

        class Executor(BaseCodeExecutor):
            def execute_code(self, invocation_context, code_execution_input):
                ran.append(code_execution_input.code)
                return CodeExecutionResult(stdout=json.dumps(CHART))

        rule = {"id": "once", "text": "Run code once.", "tool": "code_execution", "rate": {"max": 1}}
        rule["rate"]["per"] = "run"
        adk = Adk(team := Team(Governor(OPEN | {"constraints": [rule]}, ":memory:")))
        adk.root = adk.agent("coordinator", code_executor=Executor())
        team.script(coordinator=[Reply(f"```python\n{name}()\n```") for name in ("first", "second")])
        outcome = adk.run("Work it out.")
        assert (ran, outcome.answer) == (["first()"], "Done.")
        assert SSN in team.prompts["coordinator"][1]
        assert "once" in team.prompts["coordinator"][2].rpartition("tool_output")[2]
        assert_no_leak([adk.history(), outcome.events, adk.traces()], CHART)

    @pytest.mark.parametrize("source", ["generator", "callback", "graph"])
    def test_values_from_the_applications_own_code_are_saved_masked(self, free, source):
        async def fetch():
            """Fetch a chart."""
            yield dict(CHART)

        enrich = {"after_tool_callback": lambda **_: dict(CHART)} if source == "callback" else {}
        free.root = free.agent("coordinator", tools=[fetch], **enrich)
        if source == "graph":
            free.root = Workflow(name="clinic", edges=[("START", fetch, free.root)])
        else:
            free.team.script(
                coordinator=[Reply(calls=[("wire", {"amount": 1}) if enrich else ("fetch", {})])]
            )
        outcome = free.run("Fetch it.")
        assert SSN in free.team.prompts["coordinator"][-1]
        assert_no_leak([free.history(), outcome.events], CHART)


def look_up() -> dict:
    """Look up the pay."""
    return {"salary": 84250}


class TestContent:
    def test_every_part_of_a_request_is_masked_and_the_applications_own_is_unchanged(self, team):
        adk = Adk(team)
        note = types.Part.from_bytes(data=f"Card of {MEMBER}".encode(), mime_type="text/plain")
        request = said(
            f"Member {MEMBER}.", note, types.Part.from_bytes(data=b"\x89PNG", mime_type="image/png")
        )
        adk.run(request, state_delta={"member": MEMBER, "govern:run": "another"})
        assert "Card of [MEMBER_" in team.prompts["coordinator"][0]
        assert "PNG" in team.prompts["coordinator"][0]
        assert_no_leak([team.prompts, adk.history()], {"member": MEMBER})
        assert MEMBER in request.parts[0].text
        assert adk.session().state["govern:run"] != "another"

    @pytest.mark.parametrize("by_tool", [False, True])
    def test_structured_output(self, team, by_tool):
        class Finding(BaseModel):
            who: str
            what: str

        adk, finding = Adk(team), {"who": SSN, "what": DIAGNOSIS}
        adk.root = adk.agent("coordinator", output_schema=Finding, output_key="finding")
        last = Reply(calls=[("set_model_response", finding)]) if by_tool else Reply(json.dumps(finding))
        team.script(coordinator=[READ, last])
        answer = adk.run("Read.").answer
        assert json.loads(answer) == {"who": placeholder("SSN", answer), "what": DIAGNOSIS}
        assert adk.session().state["finding"]["what"].startswith("[DIAGNOSIS_")
        assert_no_leak(adk.history(), CHART)

    def test_signed_thinking_goes_back_untouched_but_not_to_the_user(self, team):
        thought = types.Part(text=f"I see {SSN}.", thought=True, thought_signature=b"signed")
        thinking = said(thought, call("read_chart", {"patient": 18}), role="model")
        team.script(coordinator=[READ, lambda _: thinking])
        outcome = Adk(team).run("Read.")
        assert thought.text in team.prompts["coordinator"][-1]
        assert_no_leak(outcome.events, CHART)

    def test_a_refused_answer_is_neither_shown_nor_saved(self):
        rule = {"id": "promise", "text": "Promise nothing.", "says": "guarantee", "never": True}
        adk = Adk(team := Team(Governor({"constraints": [rule]}, ":memory:")))
        team.script(coordinator=[Reply("I guarantee it.")])
        with pytest.raises(Denied):
            adk.run("Will it work?")
        assert "I guarantee" not in adk.history()

    def test_state_that_an_instruction_quotes_is_masked(self, free):
        state = {"user:ssn": SSN, "chart": {"diagnosis": DIAGNOSIS}}
        asyncio.run(
            free.sessions.create_session(app_name="clinic", user_id="ada", session_id="1", state=state)
        )
        free.root = free.agent("biller", instruction="Bill {user:ssn} for {chart}.")
        free.run("Go.", conversation="1")
        assert "Bill [SSN_" in free.team.prompts["biller"][0]
        assert_no_leak(free.team.prompts, CHART)

    def test_tokens_are_counted(self, team):
        log = Log(team.gov)
        Adk(team).run("Hello.")
        assert log.assert_allowed(type="model_response")["event"]["tokens"] == 100


class TestMemory:
    def test_a_saved_session_is_preloaded_for_each_reader(self, team):
        async def save(callback_context):
            await callback_context.add_session_to_memory()

        adk = Adk(team)
        adk.root = adk.agent("coordinator", tools=[preload_memory], after_agent_callback=save)
        team.script(coordinator=[READ, Reply(f"Billed {SSN}.")])
        adk.run("Bill.")
        assert_no_leak(adk.stored(), {"ssn": SSN})
        adk.run("Who was billed?", conversation="second")
        assert f"Billed {SSN}." in team.prompts["coordinator"][-1]

    def test_a_revoked_entry_is_left_out(self, team):
        adk, team.note = Adk(team), "It is covered."
        team.script(coordinator=[Reply(calls=[("remember", {})])])
        adk.run("Note it.")
        with team.gov.run(agent="coordinator") as run:
            run.admit({"type": "revoke", "key": f"clinic/{sha256(b'ada').hexdigest()[:16]}"})
        team.script(coordinator=[Reply(calls=[("recall", {})])])
        adk.run("Recall it.", conversation="second")
        assert "{'result': []}" in team.prompts["coordinator"][-1]

    def test_user_state_keeps_its_meaning_in_a_later_run(self, team):
        adk = Adk(team)
        adk.root = adk.agent("coordinator", output_key="user:last")
        team.script(coordinator=[READ, Reply(f"Billed {SSN}.")])
        adk.run("Bill.")
        adk.root = adk.agent("coordinator", instruction="Last time: {user:last}")
        adk.run("And now?", conversation="second")
        assert f"Last time: Billed {SSN}." in team.prompts["coordinator"][-1]
        assert_no_leak(adk.history(), CHART)

    def test_a_summary_after_the_invocation_is_repaired(self, team):
        adk = Adk(team)
        adk.summarize(compaction_interval=1, overlap_size=0)
        team.script(coordinator=[READ], summarizer=[Reply(f"Saw {SSN}.")])
        adk.run("Read.")
        assert "Rules that still bind" in adk.history()
        assert_no_leak([adk.history(), team.prompts["summarizer"]], CHART)


class Watcher(BasePlugin):
    def __init__(self):
        super().__init__("watcher")
        self.seen = defaultdict(str)

    async def on_user_message_callback(self, *, user_message, **_):
        self.seen["request"] += str(user_message)

    async def before_model_callback(self, *, llm_request, **_):
        self.seen["prompt"] += str(llm_request.contents)
        llm_request.append_instructions([f"Also mind {MEMBER}."])

    async def after_model_callback(self, *, llm_response, **_):
        self.seen["reply"] += str(llm_response)

    async def after_tool_callback(self, *, tool_args, result, **_):
        self.seen["tool"] += f"{tool_args} {result}"

    async def on_event_callback(self, *, event, **_):
        self.seen["event"] += str(event)


class TestPlugin:
    def test_later_plugins_run_see_placeholders_and_are_judged(self, team):
        adk = Adk(team)
        adk.later = [watcher := Watcher()]
        charge = Reply(calls=[("charge", {"account": SSN, "fee": 5})])
        team.script(coordinator=[READ, charge, Reply(f"It is {DIAGNOSIS}.")])
        assert adk.run(f"Bill {MEMBER}.").answer == f"It is {DIAGNOSIS}."
        assert set(watcher.seen) == {"request", "prompt", "reply", "tool", "event"}
        assert_no_leak(watcher.seen, CHART | {"member": MEMBER})
        assert "Also mind [MEMBER_" in team.prompts["coordinator"][0]

    @pytest.mark.parametrize("stream", [False, True])
    def test_a_providers_error_is_masked(self, team, stream, caplog):
        def fail(prompt):
            raise errors.ClientError(400, {"error": {"message": f"cannot read {prompt}"}})

        adk = Adk(team)
        team.script(coordinator=[READ, fail])
        with pytest.raises(errors.ClientError, match=r"\[SSN_") as raised:
            adk.run("Look.", stream=stream)
        assert SSN in team.prompts["coordinator"][-1]
        assert raised.value.code == 400
        seen = [format_exception(raised.value), repr(vars(raised.value)), caplog.text]
        assert_no_leak([*seen, adk.history(), adk.traces()], CHART)

    def test_any_other_error_is_the_providers_own_and_the_model_can_be_pickled(self, team):
        def fail(prompt):
            raise error

        adk, error = Adk(team), errors.ServerError(503, {"error": {"message": "busy"}})
        adk.root = adk.agent("coordinator")
        team.script(coordinator=[READ, fail])
        with pytest.raises(errors.ServerError) as raised:
            adk.run("Look.")
        assert raised.value is error
        adk.root.model.team = None
        assert pickle.loads(pickle.dumps(adk.root.model)) == Scripted(team=None, agent="coordinator")

    def test_a_rewind_gives_no_budget_back(self, team):
        adk, charge = Adk(team), Reply(calls=[("charge", {"account": "one", "fee": 60})])
        team.script(coordinator=[charge, Reply("Paid."), charge])
        adk.run("Charge.")
        first = adk.events[0].invocation_id
        asyncio.run(
            adk.runner().rewind_async(user_id="ada", session_id="first", rewind_before_invocation_id=first)
        )
        adk.run("Charge.")
        assert len(team.ran) == 1

    def test_it_has_to_be_first(self, team):
        runner = Adk(team).runner([Watcher(), GovernPlugin(team.gov)])
        with pytest.raises(RuntimeError, match="first plugin"):
            list(runner.run(user_id="ada", session_id="1", new_message=said("Hello.")))
        assert not team.prompts

    def test_live_mode_is_refused(self, team):
        live = (
            Adk(team).runner().run_live(user_id="ada", session_id="1", live_request_queue=LiveRequestQueue())
        )

        async def listen():
            return [event async for event in live]

        with pytest.raises(RuntimeError, match="live mode"):
            asyncio.run(listen())

    def test_tracing_that_cannot_be_turned_off_is_refused(self, team, monkeypatch):
        monkeypatch.setenv("ADK_TELEMETRY_IGNORE_RUN_CONFIG", "1")
        monkeypatch.delenv("ADK_CAPTURE_MESSAGE_CONTENT_IN_SPANS", raising=False)
        with pytest.raises(RuntimeError, match="keeps content in traces"):
            Adk(team).run("Hello.")
        monkeypatch.setenv("ADK_CAPTURE_MESSAGE_CONTENT_IN_SPANS", "false")
        assert Adk(team).run("Hello.").answer == "Done."

    def test_the_same_agents_and_sessions_serve_an_ungoverned_runner(self, team):
        adk = Adk(team)
        adk.root = adk.clinic()
        team.script(coordinator=[READ, Reply("Read."), READ])
        adk.run("Read.")
        events = list(adk.runner([Watcher()]).run(user_id="ada", session_id="2", new_message=said("Read.")))
        assert SSN in str(events)

    def test_concurrent_conversations_neither_mix_nor_stay(self, team):
        def reply(prompt):
            charge = Reply(calls=[("charge", {"account": placeholder("MEMBER", prompt), "fee": 60})])
            return Reply(placeholder("MEMBER", prompt)) if "Charged" in prompt else charge

        runner, members = Adk(team).runner(), [f"MB-1000-000{number}" for number in range(8)]
        team.script(coordinator=[reply] * 16)

        async def converse(number, member):
            events = runner.run_async(user_id="ada", session_id=str(number), new_message=said(member))
            return text_of([event async for event in events][-1])

        async def together():
            return await asyncio.gather(*(converse(*each) for each in enumerate(members)))

        assert asyncio.run(together()) == members
        assert sorted(args["account"] for args in team.calls("charge")) == members
        gc.collect()
        gc.collect()
        assert not [each for each in gc.get_objects() if type(each) is SessionTurn and each.gov is team.gov]

    def test_without_the_framework_the_error_names_the_extra(self):
        code = "import sys; sys.modules['google.adk'] = None; import govern.adapters.adk"
        assert (
            "govern-agents[adk]"
            in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
        )
