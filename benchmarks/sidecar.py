"""The sidecar beside its peers: an empty FastAPI route, and a hop that only forwards.

Each server is a process of its own on loopback, with the same uvicorn settings, and they take turns.
"""

import argparse
import asyncio
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager
from itertools import count
from pathlib import Path
from statistics import median, quantiles
from time import perf_counter
from typing import Any

import aiohttp
from fastapi import FastAPI, Request, Response
from fastapi.responses import StreamingResponse

from govern.sidecar.server import address, listen, run_until_signalled

POLICY = {
    "data": {"identity": {"fields": ["ssn"], "readers": ["clerk"]}},
    "constraints": [
        {"id": "small", "text": "Pay at most 500.", "tool": "pay", "args": {"amount": {"max": 500}}},
        {
            "id": "hourly",
            "text": "Pay at most 1000 times an hour.",
            "tool": "pay",
            "rate": {"max": 1000, "per": "1h"},
        },
    ],
}
WORDS = [f"word{number} " for number in range(50)]
ROWS = [{"id": row, "ssn": f"536-{row % 89 + 10}-{row + 1000}", "plan": "basic"} for row in range(5000)]
CALLS_A_RUN, CLIENTS, ROUNDS = 20, 16, 5
Send = Callable[[int], Awaitable[object]]


def peers(provider: str | None) -> FastAPI:
    """With no `provider` it is the scripted provider and the empty route; with one, the bare hop."""
    sessions: list[aiohttp.ClientSession] = []

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        async with aiohttp.ClientSession() as session:
            sessions.append(session)
            yield

    app = FastAPI(lifespan=lifespan)

    @app.post("/empty")
    async def empty() -> dict[str, str]:
        return {}

    @app.post("/v1/chat/completions")
    async def chat(request: Request) -> Response:
        body = await request.body()
        if provider:
            async with sessions[0].post(f"{provider}/v1/chat/completions", data=body) as answer:
                return Response(await answer.read(), answer.status, media_type="application/json")
        if json.loads(body).get("stream"):
            return StreamingResponse(chunks(), media_type="text/event-stream")
        choice = {
            "index": 0,
            "message": {"role": "assistant", "content": "It is on its way."},
            "finish_reason": "stop",
        }
        whole = {"id": "c", "object": "chat.completion", "choices": [choice], "usage": {"total_tokens": 20}}
        return Response(json.dumps(whole), media_type="application/json")

    return app


async def chunks() -> AsyncIterator[str]:
    for delta, finish in [*(({"content": word}, None) for word in WORDS), ({}, "stop")]:
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        yield f"data: {json.dumps({'id': 'c', 'object': 'chat.completion.chunk', 'choices': [choice]})}\n\n"
        await asyncio.sleep(0.02)
    yield "data: [DONE]\n\n"


@contextmanager
def started(*arguments: object) -> Iterator[tuple[str, int]]:
    with subprocess.Popen(
        [sys.executable, *map(str, arguments)], stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            assert process.stdout
            found = re.search(r"http://[\d.:]+\d", process.stdout.readline())
            yield (found[0] if found else sys.exit("a server did not start")), process.pid
        finally:
            process.terminate()


async def seconds_each(send: Send, requests: int, clients: int) -> float:
    async def client(number: int) -> None:
        for _ in range(requests // clients):
            await send(number)

    began = perf_counter()
    await asyncio.gather(*map(client, range(clients)))
    return (perf_counter() - began) / (requests // clients * clients)


async def compared(ours: Send, theirs: Send, requests: int, clients: int) -> tuple[float, float]:
    rounds = [
        [await seconds_each(send, requests, clients) for send in (ours, theirs)] for _ in range(ROUNDS + 1)
    ]
    return median(each[0] for each in rounds[1:]), median(each[1] for each in rounds[1:])


async def slowest(send: Send, requests: int) -> float:
    """The 99th percentile of the seconds that the clients' requests take."""
    taken = []

    async def timed(client: int) -> None:
        began = perf_counter()
        await send(client)
        taken.append(perf_counter() - began)

    await seconds_each(timed, requests, CLIENTS)
    return quantiles(taken, n=100)[-1]


async def beside(heavy: Callable[[], Awaitable[None]], send: Send) -> tuple[float, float]:
    """That percentile while one run keeps the sidecar busy, and without it."""
    rounds = []
    for _ in range(ROUNDS):
        alone, is_over = await slowest(send, 1600), asyncio.Event()

        async def burden(is_over: asyncio.Event = is_over) -> None:
            while not is_over.is_set():
                await heavy()

        task = asyncio.create_task(burden())
        rounds.append((await slowest(send, 1600), alone))
        is_over.set()
        await task
    return median(each[0] for each in rounds), median(each[1] for each in rounds)


def megabytes(process: int) -> float:
    """Resident memory, on Linux."""
    return int(Path(f"/proc/{process}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def events(client: int) -> Iterator[dict[str, Any]]:
    """Runs that are left open, as chats are."""
    for number in count():
        run = f"{client}-{number}"
        yield {"type": "start", "run": run, "agent": "clerk", "text": "Pay the invoices."}
        for call in range(CALLS_A_RUN):
            args = {"amount": call + 0.5, "memo": f"Invoice {number}"}
            yield {
                "type": "tool_call",
                "run": run,
                "id": str(call),
                "agent": "clerk",
                "tool": "pay",
                "args": args,
            }
            yield {"type": "tool_result", "run": run, "call": str(call), "result": {"status": "paid"}}


async def measure(urls: dict[str, str], token: str, sidecar: int, total: int) -> None:
    headers, connector = {"authorization": f"Bearer {token}"}, aiohttp.TCPConnector(limit=0)
    async with aiohttp.ClientSession(headers=headers, connector=connector, raise_for_status=True) as session:
        streams, turns = [events(client) for client in range(CLIENTS)], count()

        async def post(url: str, body: object) -> bytes:
            async with session.post(url, json=body) as response:
                return await response.read()

        async def decide(client: int) -> None:
            assert b'"allow"' in await post(f"{urls['govern']}/v1/events", next(streams[client]))

        async def nothing(_: int) -> None:
            await post(
                f"{urls['provider']}/empty",
                {"type": "tool_call", "run": "r", "agent": "clerk", "tool": "pay"},
            )

        async def heavy() -> None:
            """A new run learns 5,000 values from one result, while its small requests wait for that."""
            url, run = f"{urls['govern']}/v1/events", {"run": f"heavy-{next(turns)}"}
            call = run | {"type": "tool_call", "agent": "clerk", "tool": "export"}
            await post(url, [run | {"type": "start", "agent": "clerk"}, call | {"id": "all"}])
            result = run | {"type": "tool_result", "call": "all", "result": ROWS}
            answers = await asyncio.gather(*(post(url, each) for each in (result, call, call, call)))
            assert not any(b'"deny"' in answer[:200] for answer in answers)

        def chat(base: str, **more: object) -> Callable[[int], Awaitable[bytes]]:
            def send(_: int) -> Awaitable[bytes]:
                turn = next(turns)
                messages = [{"role": "user", "content": f"Where is order {turn}?"}]
                url = base.format(run=f"chat-{turn // CALLS_A_RUN}")
                return post(f"{url}/v1/chat/completions", {"model": "m", "messages": messages, **more})

            return send

        async def whole_stream(number: int) -> bool:
            lines = (await chat(f"{urls['govern']}/agents/clerk", stream=True)(number)).decode().splitlines()
            deltas = (json.loads(line[6:])["choices"] for line in lines if line.startswith("data: {"))
            text = "".join(choice["delta"].get("content") or "" for choices in deltas for choice in choices)
            return text == "".join(WORDS) and "data: [DONE]" in lines

        ours, theirs = await compared(decide, nothing, 1600, CLIENTS)
        print(f"decision API: {1 / ours:,.0f} a second, {theirs / ours:.0%} of {1 / theirs:,.0f} empty ones")
        for name, path in (
            ("in a running run", "/runs/{run}/agents/clerk"),
            ("that opens a run", "/agents/clerk"),
        ):
            ours, theirs = await compared(chat(urls["govern"] + path), chat(urls["hop"]), 200, 1)
            print(f"a call {name}: {ours * 1e3:.2f} ms, {ours / theirs:.1f} times {theirs * 1e3:.2f} ms")
        ours, theirs = await beside(heavy, decide)
        times = f"{ours / theirs:.1f} times {theirs * 1e3:.0f} ms without it"
        print(f"99th percentile beside a heavy run: {ours * 1e3:.0f} ms, {times}")
        print(f"whole streams: {sum(await asyncio.gather(*map(whole_stream, range(200))))} of 200 at once")
        sizes = []
        for _ in range(5):
            await seconds_each(decide, total // 5, CLIENTS)
            sizes.append(f"{megabytes(sidecar):.0f}")
        print(f"memory after each {total // 5:,} further decisions: {', '.join(sizes)} MB")


def serve_peer(app: FastAPI) -> None:
    with listen("127.0.0.1", 0) as listener:
        print(address(listener), flush=True)
        run_until_signalled(app, listener)


@contextmanager
def servers(script: str) -> Iterator[tuple[str, str, Any, Any]]:
    """A host's token, the provider's URL, and the hop and the sidecar as `started` gives them.

    `script` serves the provider and the hop, with `--peer`.
    """
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        (policy := Path(folder, "policy.json")).write_text(json.dumps(POLICY))
        store = ["--store", str(Path(folder, "store"))]
        token = subprocess.check_output(
            [sys.executable, "-m", "govern", "token", *store, "--host"], text=True
        )
        provider, _ = stack.enter_context(started(script, "--peer"))
        hop = stack.enter_context(started(script, "--peer", provider))
        serve = ["-m", "govern", "serve", *store, "--policy", policy, "--port", 0, "--openai", provider]
        yield token.strip(), provider, hop, stack.enter_context(started(*serve))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=100_000, help="over which memory is watched")
    parser.add_argument("--peer", nargs="?", const="", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.peer is not None:
        serve_peer(peers(options.peer or None))
        return
    with servers(__file__) as (token, provider, (hop, _), (url, process)):
        urls = {"provider": provider, "hop": hop, "govern": url}
        asyncio.run(measure(urls, token, process, options.requests))


if __name__ == "__main__":
    main()
