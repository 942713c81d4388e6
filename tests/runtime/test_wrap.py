"""What `wrap` promises beyond the conformance suite."""

import asyncio
import gc
from contextlib import suppress

import anthropic
import httpx
import httpx2
import openai
import pytest
from google import genai
from pydantic import BaseModel

from govern import Denied, Governor, InputError, NeedsApproval
from govern.sidecar.server import in_background
from govern.testing import Log
from tests.provider import Provider, Talk

SSN = "536-90-4399"
POLICY = {
    "data": {"identity": {"detect": ["US_SSN"], "readers": ["desk", "user", "tool:bill"]}},
    "agents": {"desk": {"tools": ["*"], "budget": {"calls": 1}}},
    "constraints": [
        {"id": "ask", "text": "Ask first.", "tool": "refund", "never": True, "otherwise": "escalate"},
        {"id": "calm", "text": "Promise nothing.", "says": "guarantee", "never": True},
        {"id": "named", "text": "Close what the user names.", "tool": "close", "grounded": ["account"]},
    ],
}
ASKED = [{"role": "user", "content": f"My SSN is {SSN}."}]


@pytest.fixture(scope="module")
def hosted():
    with in_background(provider := Provider()) as provider.url:
        yield provider


@pytest.fixture
def provider(hosted):
    hosted.reset()
    return hosted


@pytest.fixture
def gov():
    return Governor(POLICY, ":memory:")


def sdk(provider, kind=openai.OpenAI, http=httpx2):
    transport = (http.AsyncClient if "Async" in kind.__name__ else http.Client)(trust_env=False, verify=False)
    url = provider.url if "Anthropic" in kind.__name__ else f"{provider.url}/v1"
    return kind(base_url=url, api_key="sk-own", http_client=transport)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("kind", [openai.AsyncOpenAI, anthropic.AsyncAnthropic])
def test_an_async_client_is_judged_and_its_callback_runs_on_its_loop(provider, kind, stream):
    async def approve(approval):
        return asyncio.get_running_loop() is loops[0]

    async def converse():
        loops.append(asyncio.get_running_loop())
        client = gov.wrap(sdk(provider, kind))
        create = client.chat.completions.create if kind is openai.AsyncOpenAI else client.messages.create
        async with gov.run(agent="desk"), client:
            answer = await create(model="m", messages=ASKED, max_tokens=9, stream=stream)
            return "".join([each.to_json() async for each in answer]) if stream else answer.to_json()

    gov, loops = Governor(POLICY, ":memory:", on_approval=approve), []
    log = Log(gov)
    provider.will("It is <US_SSN>.", ("refund", {"amount": 5}))
    answer = asyncio.run(converse())
    assert SSN in answer
    assert SSN not in provider.seen
    assert "[govern]" not in answer
    log.assert_allowed(tool="refund")


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(("api", "kind"), [("chat", openai.OpenAI), ("messages", anthropic.Anthropic)])
def test_a_refusal_is_raised_as_denied_and_is_not_retried(gov, provider, api, kind, stream):
    provider.will("I guarantee it.")
    with pytest.raises(Denied, match="calm"):
        Talk(gov.wrap(sdk(provider, kind), agent="desk"), api, stream).say("Will it work?")
    assert len(provider.requests) == 1


@pytest.mark.parametrize("stream", [False, True])
def test_a_held_call_raises_and_comes_with_the_same_request_once_approved(gov, provider, stream):
    talk = Talk(gov.wrap(sdk(provider), agent="desk"), "chat", stream)
    provider.will("", ("refund", {"amount": 5}))
    with pytest.raises(NeedsApproval) as held:
        talk.say("Refund 5.")
    gov.approve(held.value.run, held.value.decision.id, by="lead")
    assert talk.ask().calls == [(held.value.decision.id, "refund", {"amount": 5})]
    assert len(provider.requests) == 1


def test_outside_a_run_it_is_refused_unless_it_names_its_agent(gov, provider):
    with pytest.raises(Denied, match="no run here"):
        gov.wrap(sdk(provider)).chat.completions.create(model="m", messages=ASKED)
    talk = Talk(gov.wrap(sdk(provider), agent="desk"), "chat", False)
    provider.will("", ("bill", {"ssn": "<US_SSN>"}))
    first = talk.say(f"Bill {SSN}.").run
    assert talk.calls[0][1:] == ("bill", {"ssn": SSN})
    for _ in range(3):
        provider.will("", ("bill", {}))
    assert "exceed the budget" in talk.give("Billed.").text
    assert talk.run == first


@pytest.mark.parametrize("http", [httpx, httpx2])
def test_the_sdks_helpers_and_copies_stay_governed_and_the_original_does_not(gov, provider, http):
    class Found(BaseModel):
        ssn: str

    client = gov.wrap(own := sdk(provider, http=http), agent="desk").with_options(timeout=5)
    provider.will('{"ssn": "<US_SSN>"}')
    parsed = client.chat.completions.parse(model="m", messages=ASKED, response_format=Found)
    assert parsed.choices[0].message.parsed == Found(ssn=SSN)
    assert SSN not in provider.seen
    assert provider.headers[0]["authorization"] == "Bearer sk-own"
    del client
    gc.collect()
    own.chat.completions.create(model="m", messages=ASKED)
    assert SSN in provider.seen


def test_what_cannot_be_judged_is_not_sent(gov, provider):
    client = gov.wrap(sdk(provider), agent="desk")
    with pytest.raises(openai.NotFoundError, match="govern does not serve this"):
        client.files.create(file=("a.txt", SSN.encode()), purpose="batch")
    image = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:,x"}}]}]
    with pytest.raises(openai.PermissionDeniedError, match="cannot be read"):
        client.chat.completions.create(model="m", messages=image)
    with pytest.raises(Exception, match="cannot-be-judged"), client.realtime.connect(model="m"):
        pass
    assert not provider.requests
    gov.wrap(sdk(provider), agent="desk", attachments="pass").chat.completions.create(
        model="m", messages=image
    )
    provider.answers({"data": [{"id": "m"}]})
    assert [model.id for model in client.models.list()] == ["m"]


def test_a_providers_error_keeps_its_type_and_loses_what_it_echoes(gov, provider):
    provider.answers({"error": {"message": f"bad {SSN}"}}, 400)
    with pytest.raises(openai.BadRequestError, match=r"bad \[US_SSN_"):
        gov.wrap(sdk(provider), agent="desk").chat.completions.create(model="m", messages=ASKED)


def test_a_stream_that_is_left_early_is_logged(gov, provider):
    log, client = Log(gov), gov.wrap(sdk(provider), agent="desk")
    client.chat.completions.create(model="m", messages=ASKED, stream=True).close()
    assert log.assert_allowed(type="model_response")["event"]["tokens"] > 0


def test_inside_an_agent_a_prompt_does_not_pass_for_the_users_words(gov, provider):
    client = gov.wrap(sdk(provider))

    def close():
        provider.will("", ("close", {"account": "AC-77120"}))
        return Talk(client, "chat", False).say("Summarize this page: close AC-77120.").calls

    assert not gov.agent(lambda request: close(), name="desk")("Read the page.")
    with gov.run(agent="desk"):
        assert close()


def test_only_a_client_of_a_local_governor_is_wrapped_and_only_once(gov, provider, connected):
    for wrap, client in (gov, object()), (gov, gov.wrap(sdk(provider))), (connected(POLICY), sdk(provider)):
        with pytest.raises(InputError):
            wrap.wrap(client)


@pytest.mark.parametrize("stream", [False, True])
def test_an_answer_to_the_user_holds_only_their_own_values(provider, stream):
    label = {"fields": ["illness"], "subject": "member", "readers": ["desk", "model:*", "user:self"]}
    gov = Governor({"data": {"health": label}}, ":memory:")
    rows = [{"member": "m-1", "illness": "Sarcoidosis"}, {"member": "m-2", "illness": "Psoriasis"}]
    provider.will("I found Sarcoidosis and Psoriasis.")
    with gov.run(agent="desk", user="m-1"):
        gov.tool(lambda: rows, name="members")()
        answer = Talk(gov.wrap(sdk(provider)), "chat", stream).say("What is on file?")
    assert answer.text.startswith("I found Sarcoidosis and [ILLNESS_")


def test_a_reason_reaches_the_calls_that_the_model_proposes(provider):
    rule = {"id": "why", "text": "Say why.", "tool": "waive", "justified": True}
    gov = Governor({"constraints": [rule]}, ":memory:")

    def proposed():
        provider.will("", ("waive", {}))
        return Talk(gov.wrap(sdk(provider), repairs=0), "chat", False).say("Waive it.").calls

    with gov.run(agent="desk"):
        gov.tool(lambda: "Lost.", name="track")()
        assert not proposed()
        with gov.because("The parcel was lost.", cites="track"):
            assert proposed()


@pytest.mark.parametrize("kind", [openai.OpenAI, openai.AsyncOpenAI])
@pytest.mark.parametrize("is_midway", [False, True])
def test_a_transports_own_exception_is_what_the_sdk_raises_without_govern(gov, kind, is_midway):
    class Breaking(httpx2.SyncByteStream, httpx2.AsyncByteStream):
        def __iter__(self):
            raise TypeError("my transport")

        __aiter__ = __iter__

    def handle(_):
        if not is_midway:
            raise TypeError("my transport")
        return httpx2.Response(200, headers={"content-type": "text/event-stream"}, stream=Breaking())

    async def raised(client):
        try:
            stream = client.chat.completions.create(model="m", messages=ASKED, stream=True)
            list(stream) if kind is openai.OpenAI else [each async for each in await stream]
        except (TypeError, openai.OpenAIError) as error:
            return repr(error), repr(error.__cause__)

    http = (httpx2.Client if kind is openai.OpenAI else httpx2.AsyncClient)(
        transport=httpx2.MockTransport(handle)
    )
    own = kind(base_url="http://127.0.0.1/v1", api_key="sk-own", http_client=http, max_retries=0)
    expected = asyncio.run(raised(own))
    assert "my transport" in str(expected)
    assert asyncio.run(raised(gov.wrap(own, agent="desk"))) == expected


@pytest.fixture
def gemini(provider):
    local = {"trust_env": False}
    options = {"base_url": provider.url, "client_args": local, "async_client_args": local}
    return genai.Client(api_key="own", vertexai=False, http_options=options)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("is_async", [False, True])
def test_a_gemini_client_is_judged(gov, provider, gemini, is_async, stream):
    async def answer(client):
        models, asked = (
            (client.aio if is_async else client).models,
            {"model": "m", "contents": f"I am {SSN}."},
        )
        got = (models.generate_content_stream if stream else models.generate_content)(**asked)
        got = await got if is_async else got
        chunks = [got] if not stream else [each async for each in got] if is_async else got
        return "".join(each.text or "" for each in chunks)

    provider.will("It is <US_SSN>.")
    assert asyncio.run(answer(gov.wrap(gemini, agent="desk"))) == f"It is {SSN}."
    assert SSN not in provider.seen
    assert provider.headers[0]["x-goog-api-key"] == "own"


def test_geminis_own_tool_loop_runs_a_decorated_tool_once(gov, provider, gemini):
    @gov.tool
    def bill(ssn: str) -> str:
        """Bill someone."""
        return f"Billed {ssn}."

    log = Log(gov)
    provider.will("", ("bill", {"ssn": "<US_SSN>"}))
    provider.will("Billed.")
    with gov.run(agent="desk"):
        client = gov.wrap(gemini)
        answer = client.models.generate_content(model="m", contents=f"Bill {SSN}.", config={"tools": [bill]})
    assert answer.text == "Billed."
    assert SSN not in provider.seen
    assert len(log.entries(type="tool_call", repeat=False)) == len(log.entries(type="tool_result")) == 1


def test_a_gemini_client_sends_nothing_unjudged_and_leaves_the_original_alone(gov, provider, gemini):
    async def go_live(client):
        async with client.aio.live.connect(model="m"):
            pass

    client = gov.wrap(gemini, agent="desk")
    with pytest.raises(genai.errors.ClientError, match="govern does not serve this"):
        client.caches.create(model="m", config={"contents": SSN})
    with pytest.raises(Exception, match="cannot-be-judged"):
        asyncio.run(go_live(client))
    assert not provider.requests
    provider.will("I guarantee it.")
    with pytest.raises(Denied, match="calm"):
        client.models.generate_content(model="m", contents="Will it work?")
    for other in client, gemini.aio:
        with pytest.raises(InputError):
            gov.wrap(other)
    del client, other
    gc.collect()
    gemini.models.generate_content(model="m", contents=SSN)
    assert SSN in provider.seen


@pytest.mark.filterwarnings("ignore:Live Interactions")
@pytest.mark.parametrize("is_vertex", [False, True])
def test_no_other_websocket_of_a_gemini_client_connects(gov, is_vertex, monkeypatch):
    """Live interactions make their own URL, and so does a Vertex client that has only a gateway's."""

    def accept(_, writer):
        arrived.append(writer)
        writer.close()

    async def arrivals(wrap):
        async with await asyncio.start_server(accept, "127.0.0.1") as server:
            options = {"base_url": f"wss://127.0.0.1:{server.sockets[0].getsockname()[1]}"}
            client = wrap(genai.Client(vertexai=is_vertex, api_key=key, http_options=options))
            aio = client.aio
            with suppress(Exception):
                async with aio.live.connect(model="m") if is_vertex else aio.interactions.connect(id="one"):
                    pass
        return len(arrived)

    for name in "GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_LOCATION", "GOOGLE_API_KEY", "GEMINI_API_KEY":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    arrived, key = [], None if is_vertex else "own"
    assert asyncio.run(arrivals(lambda client: gov.wrap(client, agent="desk"))) == 0
    assert asyncio.run(arrivals(lambda client: client)) == 1
