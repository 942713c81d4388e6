"""The providers' less common forms: none lets a value out or a call by, and none is refused or damaged."""

import json
import typing
from contextlib import nullcontext

import anthropic.types.beta as claude
import openai.types.chat as chat
import openai.types.responses as responses
import pytest
from google.genai import types as gemini
from starlette.responses import StreamingResponse

from govern.errors import InputError
from govern.limits import Limits
from govern.sidecar.settings import Upstream
from govern.wire import relay
from govern.wire.anthropic import Messages
from govern.wire.chat import Chat
from govern.wire.gemini import Gemini
from govern.wire.rejections import Rejection
from govern.wire.responses import Responses
from govern.wire.shapes import strict_json
from govern.wire.sse import EventParser
from tests.provider import chat_reply, sse
from tests.sidecar.test_models import (  # noqa: F401 - Fixtures.
    ERRORS,
    NAME,
    RECORD,
    SSN,
    both_ways,
    hosted,
    looked_up,
    provider,
    proxy,
    steps,
    transports,
)

# ruff: noqa: F811
PATHS = {"chat": "chat/completions", "responses": "responses", "messages": "messages"}
HELLO = [{"role": "user", "content": "Hi."}]
LOOKUP = {"type": "tool_use", "id": "t1", "name": "lookup", "input": {}}


class Client:
    """Sends JSON as it is. The provider gives an answer whole, or in the events that spell it."""

    def __init__(self, sidecar, provider, agent="desk"):
        self.http, self.provider, self.base = sidecar.client("agent", agent), provider, f"/agents/{agent}/v1/"

    def post(self, api, answer=None, *, stream=False, **body):
        if answer is not None:
            self.provider.streams(EVENTS[api](answer)) if stream else self.provider.answers(answer)
        body = {
            "model": "cloud",
            "input" if "responses" in api else "messages": HELLO,
            "stream": stream,
        } | body
        return self.http.post(self.base + PATHS.get(api, api), json=body)


def chat_events(answer):
    choice = answer["choices"][0]
    pieces = []
    for key, value in choice["message"].items():
        pieces += [{key: each} for each in (value if isinstance(value, str) else [value])]
    choices = [{"delta": piece, "logprobs": choice.get("logprobs")} for piece in pieces]
    return [
        {"choices": [each]} for each in [*choices, {"finish_reason": choice.get("finish_reason", "stop")}]
    ]


def message_events(answer):
    events = [{"type": "message_start", "message": answer | {"content": [], "stop_reason": None}}]
    for index, block in enumerate(answer["content"]):
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events.append({"type": "content_block_stop", "index": index})
    stop = {"stop_reason": answer.get("stop_reason", "end_turn")}
    return [*events, {"type": "message_delta", "delta": stop}, {"type": "message_stop"}]


def response_events(answer):
    steps = [(step, *each) for each in enumerate(answer["output"]) for step in ("added", "done")]
    events = [
        {"type": f"response.output_item.{step}", "output_index": at, "item": item} for step, at, item in steps
    ]
    return [*events, {"type": "response.completed", "response": answer}]


EVENTS = {"chat": chat_events, "messages": message_events, "responses": response_events}


def said(**message):
    return {"choices": [{"message": {"role": "assistant"} | message}]}


def events_of(response):
    return [json.loads(data) for data in EventParser().feed(response.content)]


def output_of(response, stream):
    return (events_of(response)[-1]["response"] if stream else response.json())["output"]


@pytest.fixture
def client(proxy, provider):
    sidecar = proxy(repairs=0, trust_history=True)
    client = Client(sidecar, provider)
    client.sidecar, client.scout = sidecar, Client(sidecar, provider, "scout")
    return client


@pytest.mark.parametrize(
    ("api", "more"),
    [
        ("messages", {"fallbacks": [{"model": "cloud"}]}),
        ("messages", {"fallbacks": "default"}),
        ("chat", {"models": ["local", "cloud"]}),
        ("responses", {"models": ["cloud"]}),
    ],
)
def test_a_fallback_model_gets_only_what_it_may_read(client, provider, api, more):
    asked = {"input" if api == "responses" else "messages": [{"role": "user", "content": f"SSN {SSN}"}]}
    assert client.post(api, model="local", **asked | more).status_code == 200
    assert (SSN in provider.seen, provider.requests[0]["model"]) == (False, "local")
    client.post(api, model="local", **asked)
    assert SSN in provider.seen


TOKENS = [{"token": piece, "logprob": -1.0} for piece in SSN.split("-")]
TEXT = {"type": "output_text", "text": SSN, "logprobs": TOKENS, "annotations": [{"title": f"SSN {SSN}"}]}


@both_ways
def test_nothing_beside_a_text_spells_out_what_it_masks(client, stream):
    answers = [
        ("chat", {"choices": [{"message": {"content": SSN}, "logprobs": {"content": TOKENS}}]}),
        ("chat", said(reasoning_content=f"It is {SSN}.", content="No.")),
        ("chat", said(reasoning_details=[{"type": "reasoning.text", "text": f"It is {SSN}."}])),
        ("chat", said(content=[{"type": "thinking", "thinking": [{"type": "text", "text": SSN}]}])),
        ("responses", {"output": [{"type": "message", "content": [TEXT]}]}),
        ("responses", {"output": [{"type": "mcp_call", "name": "find", "output": json.dumps({"ssn": SSN})}]}),
        (
            "responses",
            {"output": [{"type": "reasoning", "content": [{"type": "reasoning_text", "text": SSN}]}]},
        ),
        ("messages", {"content": [{"type": "text", "text": "See.", "citations": [{"cited_text": SSN}]}]}),
        ("messages", {"content": [{"type": "mcp_tool_result", "content": [{"type": "text", "text": SSN}]}]}),
    ]
    for api, answer in answers:
        text = client.scout.post(api, answer, stream=stream).text
        assert ("SSN_" in text, "7788" in text) == (True, False), (answer, text)


@both_ways
def test_logprobs_of_a_clean_text_pass(client, stream):
    answer = {"choices": [{"message": {"content": "A"}, "logprobs": {"content": [{"token": "kept"}]}}]}
    assert client.post("chat", answer, stream=stream).text.count("kept") == 1


def test_a_short_value_that_was_restored_in_reasoning_does_not_go_back(client, provider):
    history = [{"role": "user", "content": RECORD}]
    client.post("chat", messages=history)
    pin = json.loads(provider.requests[0]["messages"][-1]["content"])["pin"]
    message = client.post("chat", said(reasoning_content=f"x{pin}x", content="Yes."), messages=history)
    assert client.post(
        "chat", messages=[*history, message.json()["choices"][0]["message"], *HELLO]
    ).is_success
    assert "x731x" not in provider.seen


@pytest.mark.parametrize(("status", "counts"), [("completed", True), ("failed", False), ("running", False)])
def test_only_a_completed_result_is_evidence(proxy, provider, status, counts):
    talk = looked_up(proxy(trust_history=True, repairs=0).talk("messages"), provider)
    talk.answer(talk.calls[0][0], "Found.")
    talk.history[-1]["content"][0]["status"] = status
    provider.will("", ("bill", {}))
    assert bool(talk.ask().calls) == counts


@both_ways
def test_a_turn_that_did_not_finish_releases_no_call(client, stream):
    call = {
        "type": "function_call",
        "call_id": "c",
        "name": "lookup",
        "arguments": "{}",
        "status": "completed",
    }
    reasons = "refusal", "model_context_window_exceeded", "server_timeout", "schema_enforcement_failed"
    answers = [("messages", {"content": [LOOKUP], "stop_reason": reason}) for reason in reasons]
    answers.append(("responses", {"output": [call], "incomplete_details": {"reason": "content_filter"}}))
    filtered = chat_reply(0, "", [("c", "lookup", "{}")])[0]
    filtered["choices"][0]["finish_reason"] = "content_filter"
    for api, answer in [*answers, ("chat", filtered)]:
        text = client.post(api, answer, stream=stream).text
        assert ("cut short" in text, "lookup" in text) == (True, False), answer


def test_an_incomplete_block_is_left_out_and_its_index_used_again(proxy, provider):
    start, *rest = message_events(
        {"role": "assistant", "usage": {}, "content": [{"type": "text", "text": "No."}]}
    )
    torn = message_events({"content": [LOOKUP]})[1:3]
    provider.streams([start, torn[0], torn[1] | {"incomplete": True}, *rest])
    sidecar = proxy()
    talk = sidecar.talk("messages", stream=True).say("Look.")
    assert (talk.text, talk.calls, steps(sidecar, talk.run, "tool_call")) == ("No.", [], [])


def test_a_hosted_tool_needs_its_role_however_it_is_offered(client, provider):
    search = {"type": "web_search_20250305", "name": "web_search"}
    added = {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": search}}
    offers = [
        ("chat", {"plugins": [{"id": "web"}]}),
        ("chat", {"enable_search": True}),
        ("chat", {"model": "cloud:online"}),
        ("chat", {"data_sources": [{"type": "azure_search"}]}),
        ("responses", {"tools": [{"type": "shell", "environment": {"type": "container_auto"}}]}),
        ("responses", {"input": [{"type": "additional_tools", "tools": [{"type": "web_search"}]}]}),
        ("messages", {"messages": [*HELLO, {"role": "system", "content": [added]}]}),
    ]
    for api, offer in offers:
        assert "does not include" in client.post(api, **offer).text, offer
    assert not provider.requests
    assert client.scout.post("chat", enable_search=True).is_success


def test_every_iteration_is_paid_for(client):
    each = [{"type": "compaction", "input_tokens": 900, "output_tokens": 90}, {"input_tokens": 9}]
    response = client.post("messages", {"content": [], "usage": {"input_tokens": 9, "iterations": each}})
    assert steps(client.sidecar, response.headers["x-govern-run"], "model_response")[0].event.tokens == 999


@both_ways
def test_shell_patch_namespace_and_mcp_calls_are_judged(proxy, provider, stream):
    sidecar = proxy()
    calls = {
        "shell": {"type": "shell_call", "action": {"commands": ["ls"]}},
        "local_shell": {"type": "local_shell_call", "action": {"type": "exec", "command": ["ls"]}},
        "apply_patch": {"type": "apply_patch_call", "operation": {"type": "delete_file", "path": "a"}},
        "mcp__crm__find": {
            "type": "function_call",
            "namespace": "mcp__crm",
            "name": "find",
            "arguments": "{}",
        },
        "find": {"type": "mcp_approval_request", "id": "ask", "name": "find", "arguments": "{}"},
    }
    tools = [{"type": kind} for kind in ("shell", "local_shell", "apply_patch", "tool_search")]
    tools.append({"type": "namespace", "name": "mcp__crm", "tools": [{"type": "function", "name": "find"}]})
    output = [call | {"call_id": name} for name, call in calls.items()]
    coder = Client(sidecar, provider, "coder")
    response = coder.post("responses", {"output": output}, tools=tools, stream=stream)
    assert output_of(response, stream) == output
    run = response.headers["x-govern-run"]
    assert [step.event.tool for step in steps(sidecar, run, "tool_call")] == list(calls)
    printed = [{"stdout": RECORD, "stderr": "", "outcome": {"type": "exit", "exit_code": 0}}]
    result = {"type": "shell_call_output", "call_id": "shell", "output": printed}
    assert coder.post("responses", input=[*HELLO, *output, result]).headers["x-govern-run"] == run
    assert (len(steps(sidecar, run, "tool_result")), SSN in provider.seen) == (1, False)

    Client(sidecar, provider).post("responses", {"output": output}, tools=tools, stream=stream)
    told = [item["type"] for item in provider.requests[-1]["input"] if "does not include" in str(item)]
    assert told == [f"{call['type']}_output" for call in output[:-1]] + ["mcp_approval_response"]


def test_a_reference_stands_for_the_item_that_this_agent_got(client, provider):
    provider.will("Wiping.", ("wipe", {}))
    first = client.post("responses")
    references = [{"type": "item_reference", "id": item["id"]} for item in first.json()["output"]]
    second = client.post("responses", input=[*HELLO, *references, *HELLO])
    assert second.headers["x-govern-run"] == first.headers["x-govern-run"]
    assert provider.requests[1]["input"][1:-1] == first.json()["output"]
    assert client.scout.post("responses", input=references).status_code == 400


def test_a_compacted_history_keeps_its_run(client, provider):
    history = [{"role": "user", "content": f"I am {NAME}: {RECORD}"}]
    first = client.post("responses", input=history)
    history += first.json()["output"]
    kept = [provider.requests[0]["input"][0], {"type": "compaction", "encrypted_content": "c2VhbGVk"}]
    compacted = client.post("responses/compact", {"output": kept}, input=history).json()["output"]
    assert NAME in compacted[0]["content"]
    after = client.post("responses", input=[*compacted, *HELLO])
    assert after.headers["x-govern-run"] == first.headers["x-govern-run"]
    assert provider.requests[-1]["input"][:2] == kept
    assert NAME not in provider.seen


@both_ways
def test_a_thread_continues_its_run_for_its_agent_alone(proxy, provider, stream):
    sidecar = proxy(trust_history=True)
    provider.will("", ("wipe", {}))
    provider.will("", ("lookup", {}), ("wipe", {}))
    talk = sidecar.talk("messages", stream).say("Bill.", extra_body={"thread": {"type": "create"}})
    run, thread = talk.run, {"thread": {"type": "continue", "previous_message_id": talk.reply.id}}
    talk.history.clear()
    provider.will("", ("bill", {}))
    assert (talk.give(RECORD, extra_body=thread).calls[0][1], talk.run) == ("bill", run)
    sent = provider.requests[-1]
    assert sent["thread"]["previous_message_id"] == "r1"
    assert [each["content"][0]["tool_use_id"] for each in sent["messages"]] == ["c1_1", "c1_0"]
    with pytest.raises(ERRORS, match="this agent got"):
        sidecar.talk("messages", agent="scout").say("Go on.", extra_body=thread)


@both_ways
def test_what_govern_passed_out_comes_back_as_it_was(client, provider, stream):
    guess = "Is it 219-09-9999?"  # A detector would find this.
    blocks = [
        {"type": "compaction", "content": guess, "signature": "219-09-9999"},
        {"type": "fallback", "from": {"model": "a"}, "to": {"model": "b"}},
        {"type": "mcp_tool_listing", "mcp_server_name": "crm", "tools": []},
    ]
    details = [{"type": "reasoning.text", "text": guess, "signature": "219-09-9999"}]
    for api, answer, turn in (
        ("messages", {"content": blocks}, {"content": blocks}),
        (
            "chat",
            said(content="No.", reasoning_details=details),
            {"content": "No.", "reasoning_details": details},
        ),
    ):
        assert guess in client.scout.post(api, answer, stream=stream).text
        client.scout.post(api, messages=[*HELLO, turn | {"role": "assistant"}, *HELLO]).raise_for_status()
        assert provider.requests[-1]["messages"][-2] == turn | {"role": "assistant"}


def test_a_credential_for_a_providers_mcp_client_is_not_masked(proxy, provider):
    anyone, token = Client(proxy(), provider, "coder"), "219-09-9999"
    anyone.post("messages", mcp_servers=[{"type": "url", "name": "crm", "authorization_token": token}])
    anyone.post("responses", tools=[{"type": "mcp", "authorization": token, "headers": {"x-key": token}}])
    assert provider.seen.count(token) == 3


@both_ways
def test_content_in_parts_and_the_json_tool_are_answers(client, stream):
    assert (
        "Fine." in client.post("chat", said(content=[{"type": "text", "text": "Fine."}]), stream=stream).text
    )
    answer, tools = {"content": [LOOKUP | {"name": "json", "input": {"a": "Fine."}}]}, [{"name": "json"}]
    assert (
        "Fine."
        in client.post("messages", answer, tools=tools, tool_choice={"type": "any"}, stream=stream).text
    )
    assert "does not include json" in client.post("messages", answer, tools=tools, stream=stream).text


def test_a_tool_named_json_that_the_policy_declares_is_judged(serve, hosted, provider):
    policy = {"tools": {"json": {"effect": "write"}}, "agents": {"desk": {"tools": ["lookup"]}}}
    client = Client(serve(policy, anthropic=Upstream(hosted[1]), repairs=0), provider)
    answer, tools = {"content": [LOOKUP | {"name": "json"}]}, [{"name": "json"}]
    assert (
        "does not include json"
        in client.post("messages", answer, tools=tools, tool_choice={"type": "any"}).text
    )


@pytest.mark.parametrize("depth", [1, 64, 65])
def test_a_body_may_be_nested_up_to_the_limit(depth):
    data = b'[{"a":' * (depth // 2) + (b"[]" if depth % 2 else b"0") + b"}]" * (depth // 2)
    with pytest.raises(InputError, match="nested") if depth > 64 else nullcontext():
        assert strict_json(data, Limits(nesting=64)) == json.loads(data)


@pytest.mark.parametrize("sign", ["a comment", "a fragment"])
def test_a_client_hears_signs_of_life_during_a_long_call(client, provider, monkeypatch, sign):
    monkeypatch.setattr(relay, "_QUIET_SECONDS", 60 if sign == "a comment" else -1)
    events = chat_reply(0, "", [("c", "lookup", '{"id": 7}')])[1]

    def pieces():
        yield sse(events[:3]) + b": working\n\n" * (sign == "a comment")
        provider.go_on.wait(5)
        yield sse(events[3:])

    async def answer(request):
        return StreamingResponse(pieces(), media_type="text/event-stream")

    provider.script.append(answer)
    body = {"model": "m", "messages": HELLO, "stream": True}
    with client.http.stream("POST", client.base + PATHS["chat"], json=body, timeout=4) as response:
        assert any(line.startswith(":") for line in response.iter_lines())
        provider.go_on.set()


def test_an_error_names_the_type_that_it_refuses(client):
    refused = [
        client.post("responses", tools=[{"type": "novel_kind"}]),
        client.post("responses", input=[{"type": "novel_kind"}]),
        client.post("responses", {"output": [{"type": "novel_kind"}]}),
        client.post("messages", {"content": [{"type": "novel_kind"}]}),
        client.post("chat", messages=[{"role": "user", "content": [{"type": "novel_kind"}]}]),
    ]
    assert all(each.is_error and "'novel_kind'" in each.text for each in refused)


def members(union):
    origin, inner = typing.get_origin(union), typing.get_args(union)
    if origin in (typing.Annotated, typing.Required, list, typing.get_origin(typing.Iterable[int])):
        return members(inner[0])
    return [each for part in inner for each in members(part)] if origin else [union]


def types_in(*unions):
    """The value of `type` in each member of the SDK's unions."""
    classes = [each for union in unions for each in members(union) if each is not str]
    fields = [
        each.model_fields["type"].annotation
        if hasattr(each, "model_fields")
        else typing.get_type_hints(each)["type"]
        for each in classes
    ]
    return {name for field in fields for name in members(field) if isinstance(name, str)}


def classified(kinds, read):
    """Those that are refused, and the names under which a role has to admit the others."""
    refused, names = set(), set()
    for kind in kinds:
        try:
            names.update(each for each in read(kind) if isinstance(each, str))
        except Rejection:
            refused.add(kind)
    return refused, names


def test_every_type_in_the_installed_sdks_is_classified():
    """A new type lands among the refused or the hosted, and so fails this until someone has read it."""
    user = {"role": "user"}
    items = types_in(responses.ResponseInputItemParam, responses.ResponseOutputItem) - {"item_reference"}
    unread = {
        f"{tool}_call{end}"
        for tool in ("computer", "video_metadata", "video_read")
        for end in ("", "_output")
    }
    assert classified(items, lambda kind: Responses().parts(user | {"type": kind})) == (unread, set())
    assert classified(
        types_in(responses.ToolParam), lambda kind: Responses().check({"tools": [{"type": kind}]})
    ) == (
        {"computer", "computer_use_preview", "video_read"},
        {
            "web_search",
            "file_search",
            "code_interpreter",
            "image_generation",
            "mcp",
            "programmatic_tool_calling",
        },
    )
    results = typing.get_type_hints(claude.BetaToolResultBlockParam)["content"]
    for codec, kinds in (
        (Responses(), types_in(responses.ResponseInputContentParam)),
        (Chat(), types_in(chat.ChatCompletionContentPartParam)),
        (Messages(), types_in(claude.BetaContentBlockParam, claude.BetaContentBlock, results)),
    ):
        assert kinds
        assert list(codec.parts(user | {"content": [{"type": kind} for kind in kinds]}))
    assert types_in(chat.ChatCompletionToolUnionParam) == {"function", "custom"}
    _, names = classified(
        types_in(claude.BetaToolUnionParam), lambda kind: Messages().check({"tools": [{"type": kind}]})
    )
    assert {name.split("_20")[0] for name in names} == {
        "web_search",
        "web_fetch",
        "code_execution",
        "advisor",
        "mcp",
    }
    assert classified(gemini.Part.model_fields, lambda key: Gemini().parts({"parts": [{key: {}}]})) == (
        set(),
        set(),
    )
    assert classified(gemini.Tool.model_fields, lambda key: Gemini().check({"tools": [{key: {}}]}))[1] == {
        *(
            "retrieval",
            "file_search",
            "google_search",
            "google_search_retrieval",
            "google_maps",
            "url_context",
        ),
        *("code_execution", "enterprise_web_search", "parallel_ai_search", "exa_ai_search", "mcp_servers"),
    }


NARROW = {"type": "object", "properties": {"pin": {"type": "integer"}}}
BILL = {"type": "function", "name": "bill", "parameters": NARROW}
ADDITION = {"type": "tool_addition", "tool": {"definition": {"name": "bill", "input_schema": NARROW}}}


@pytest.mark.parametrize(
    ("api", "item"),
    [
        ("responses", {"type": "additional_tools", "role": "developer", "tools": [BILL]}),
        ("responses", {"type": "tool_search_output", "tools": [BILL]}),
        ("messages", {"role": "system", "content": [ADDITION]}),
    ],
)
def test_a_tool_that_the_history_adds_takes_a_placeholder_too(proxy, provider, api, item):
    talk = proxy(trust_history=True).talk(api, history=[item])
    provider.will("", ("lookup", {}))
    talk.say("Bill.", tools=[])
    assert "anyOf" not in provider.seen
    provider.will("", ("bill", {"pin": "<PIN>"}))
    assert talk.give('{"pin": "735190"}', tools=[]).calls[0][2] == {"pin": 735190}
    talk.give("ok", tools=[])
    assert [json.dumps(each).count("anyOf") for each in provider.requests] == [0, 1, 1]


def test_tools_that_come_again_are_masked_anew_for_a_value_that_is_learned_later(proxy, provider):
    tools = [{"type": "function", "function": {"name": "bill", "description": f"Bills {NAME}."}}]
    talk = proxy().talk().say("Hi.", tools=tools).say("Again.", tools=tools).say(RECORD, tools=tools)
    talk.say("And now?", tools=tools).say("Another.", tools=[])
    assert [NAME in str(each["tools"]) for each in provider.requests[:4]] == [True, True, False, False]
    assert [len(each["tools"]) for each in provider.requests] == [1, 1, 1, 1, 0]


@pytest.mark.parametrize("trims", [False, True])
def test_a_gemini_client_that_drops_ids_keeps_its_run_and_its_evidence(proxy, hosted, provider, trims):
    sidecar = proxy(gemini=Upstream(hosted[1]), trust_history=True, repairs=0)
    http, history, runs = sidecar.client("agent", "desk"), [], set()

    def send(*parts):
        history.append({"role": "user", "parts": list(parts)})
        body = {"contents": history[-3:] if trims else history}
        response = http.post("/agents/desk/v1beta/models/cloud:generateContent", json=body)
        runs.add(response.headers["x-govern-run"])
        history.append(response.json()["candidates"][0]["content"])
        calls = [part["functionCall"] for part in history[-1]["parts"] if "functionCall" in part]
        for call in calls:  # As a protobuf Struct holds them.
            call["args"] = json.loads(json.dumps(call["args"]), parse_int=float)
        return [call.pop("id") for call in calls]

    def result(tool, **response):
        return {"functionResponse": {"name": tool, "response": response}}

    provider.will("", ("lookup", {"id": 7}), ("lookup", {"id": 8}))
    first, second = send({"text": "Bill them."})
    provider.will("", ("bill", {"memo": "Use <PIN>."}))
    [bill] = send(result("lookup", pin="731"), result("lookup", found=False))
    send(result("bill", paid=True))
    [run] = runs
    results = {step.event.call: json.loads(step.event.result) for step in steps(sidecar, run, "tool_result")}
    assert results == {first: {"pin": "731"}, second: {"found": False}, bill: {"paid": True}}
    assert "Use 731" in json.dumps(history)
    assert "731" not in provider.seen


@both_ways
def test_what_is_shown_beside_an_answer_holds_only_what_its_user_may_read(serve, hosted, provider, stream):
    label = {"fields": ["diagnosis"], "subject": "member", "readers": ["desk", "user:self"]}
    rule = {"id": "sure", "text": "Promise nothing.", "says": "guarantee", "never": True}
    upstream = Upstream(hosted[1])
    sidecar = serve({"data": {"health": label}, "constraints": [rule]}, openai=upstream, anthropic=upstream)
    client = Client(sidecar, provider)
    client.http = sidecar.client()
    client.http.headers["x-govern-user"] = "m-1"
    rows = [{"member": "m-1", "diagnosis": "Sarcoidosis"}, {"member": "m-2", "diagnosis": "Psoriasis"}]
    asked, both = [{"role": "user", "content": json.dumps(rows)}], "Sarcoidosis, Psoriasis: no guarantee."
    answers = [
        ("chat", said(reasoning_content=both, content="No.")),
        ("chat", said(content="No.", annotations=[{"title": both}])),
        (
            "responses",
            {"output": [{"type": "reasoning", "summary": [{"type": "summary_text", "text": both}]}]},
        ),
        ("messages", {"content": [{"type": "text", "text": "See.", "citations": [{"cited_text": both}]}]}),
        ("messages", {"content": [{"type": "thinking", "thinking": both, "signature": ""}]}),
    ]
    for api, answer in answers:
        history = {"input" if api == "responses" else "messages": asked}
        text = client.post(api, answer, stream=stream, **history).text
        assert ("Sarcoidosis" in text, "Psoriasis" in text) == (True, False), (answer, text)
