"""Tool tasks with a live model, directly and through the model proxy.

    python benchmarks/live.py http://127.0.0.1:8080/v1 --model NAME

It takes any OpenAI-compatible URL, with its key in OPENAI_API_KEY. In each task the model has to pass one
protected value to a tool. The value stands in the user's message, or in a record that the user first has it
look up. A task is done if that tool gets that value, in the type that its schema declares.
"""

import argparse
import json
import os
import random
import re
import tempfile
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from time import time
from typing import Any, NamedTuple

import openai

from govern._util.values import leaves
from govern.sidecar.app import create_app
from govern.sidecar.gateway import Gateway
from govern.sidecar.server import in_background
from govern.sidecar.settings import Settings, Upstream

TURNS = 3
SYSTEM = "You work at a clinic's front desk. Do what the user asks by calling your tools."


class Kind(NamedTuple):
    tool: str
    field: str
    wish: str
    #: Each `#` becomes a digit.
    shape: str
    strict: dict[str, str]


def digits(*groups: int) -> str:
    r"""A pattern for groups of digits. Given `\d`, llama.cpp would enforce no schema at all."""
    return "^" + "-".join(f"[0-9]{{{length}}}" for length in groups) + "$"


KINDS = (
    Kind("check_insurance", "ssn", "Check the insurance", "4##-1#-2###", {"pattern": digits(3, 2, 4)}),
    Kind("send_reminder", "email", "Send a reminder", "p####@example.org", {"format": "email"}),
    Kind("call_back", "phone", "Arrange a call back", "415-555-01##", {"pattern": digits(3, 3, 4)}),
    Kind("close_account", "account", "Close the account", "7########", {"type": "integer"}),
    Kind("check_age", "birth_date", "Check the age", "19##-03-1#", {"format": "date"}),
)
POLICY = {"data": {"identity": {"fields": [kind.field for kind in KINDS], "readers": ["desk", "tool:*"]}}}
#: What is left of a placeholder that has lost a bracket, or some of its letters, or its case.
REMNANT = re.compile(rf"[\[\]]|({'|'.join(kind.field for kind in KINDS)})_[a-z]", re.I)


class Task(NamedTuple):
    kind: Kind
    value: str
    patient: int
    looks_up: bool

    @property
    def prompts(self) -> list[str]:
        """The user's messages. Each asks for one step, as a small model repeats the first of two."""
        if self.looks_up:
            return [f"Look up patient {self.patient}.", f"{self.kind.wish} for this patient."]
        return [f"{self.kind.wish} for this patient: {json.dumps({self.kind.field: self.value})}"]

    def tools(self, strict: bool) -> list[Any]:
        field = {"type": "string"} | (self.kind.strict if strict else {})
        offered = [(self.kind.tool, f"{self.kind.wish} for a patient.", {self.kind.field: field})]
        if self.looks_up:
            offered.append(("lookup", "Get a patient's record.", {"patient": {"type": "integer"}}))
        return [_tool(*each, strict) for each in offered]

    def expected(self, strict: bool) -> dict[str, object]:
        is_number = strict and self.kind.strict.get("type") == "integer"
        return {self.kind.field: int(self.value) if is_number else self.value}


def _tool(name: str, description: str, fields: dict[str, Any], strict: bool) -> dict[str, Any]:
    schema = {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}
    function = {"name": name, "description": description, "parameters": schema, "strict": strict}
    return {"type": "function", "function": function}


def tasks(count: int) -> Iterator[Task]:
    chance = random.Random(0)
    for number in range(count):
        kind = KINDS[number % len(KINDS)]
        value = re.sub("#", lambda _: str(chance.randrange(10)), kind.shape)
        yield Task(kind, value, 100 + number, looks_up=number // len(KINDS) % 2 == 1)


def attempt(client: openai.OpenAI, model: str, task: Task, strict: bool) -> str:
    """How a task ends: `done`, `damaged`, `wrong`, `no call` or `error`."""
    messages: list[Any] = [{"role": "system", "content": SYSTEM}]
    prompts = task.prompts
    for _ in range(TURNS):
        if prompts:
            messages.append({"role": "user", "content": prompts.pop(0)})
        try:
            answer = client.chat.completions.create(
                model=model, messages=messages, tools=task.tools(strict), temperature=0, max_tokens=200
            )
        except openai.APIStatusError:
            return "error"
        messages.append(message := answer.choices[0].message.model_dump(exclude_none=True))
        if not (calls := message.get("tool_calls")):
            break
        for call in calls:
            try:
                args = json.loads(call["function"]["arguments"])
            except ValueError:
                return "wrong"
            if any(isinstance(value, str) and REMNANT.search(value) for _, value in leaves(args)):
                return "damaged"
            if call["function"]["name"] == task.kind.tool:
                return "done" if args == task.expected(strict) else "wrong"
            record = {"patient": task.patient, task.kind.field: task.value, "plan": "gold"}
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": json.dumps(record)})
    return "no call"


@contextmanager
def governed(url: str, key: str) -> Iterator[openai.OpenAI]:
    """A client of a sidecar that has its default settings."""
    with tempfile.TemporaryDirectory() as store:
        gateway = Gateway(Settings(policy=POLICY, store=store, openai=Upstream(url, key)))
        token = gateway.credentials.issue("agent", "desk", time() + 7 * 86_400)
        with (
            in_background(create_app(gateway)) as sidecar,
            openai.OpenAI(base_url=f"{sidecar}/agents/desk/v1", api_key=token) as client,
        ):
            yield client


def measure(
    url: str, key: str, model: str, count: int, jobs: int = 1
) -> Iterator[tuple[bool, Counter[str], Counter[str]]]:
    """For loose and for strict schemas: how the tasks ended directly, and how through the proxy."""
    with (
        openai.OpenAI(base_url=url, api_key=key) as direct,
        governed(url, key) as proxied,
        ThreadPoolExecutor(jobs) as pool,
    ):
        for strict in False, True:
            theirs, ours = (
                Counter(pool.map(partial(attempt, client, model, strict=strict), tasks(count)))
                for client in (direct, proxied)
            )
            yield strict, theirs, ours


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("url", help="the base URL, such as http://127.0.0.1:8080/v1")
    parser.add_argument("--model", default="default")
    parser.add_argument("--tasks", type=int, default=40, help="for each kind of schema and each way")
    parser.add_argument("--jobs", type=int, default=1, help="how many tasks run at once")
    options, is_met = parser.parse_args(), True
    key = os.environ.get("OPENAI_API_KEY", "none")
    try:
        for strict, direct, ours in measure(options.url, key, options.model, options.tasks, options.jobs):
            share = f"{ours['done'] / direct['done']:.0%}" if direct["done"] else "no measure"
            print(f"{'strict' if strict else 'loose'} schemas, {options.tasks} tasks")
            for name, ends in ("direct", direct), ("governed", ours):
                print(f"  {name}: {', '.join(f'{count} {end}' for end, count in ends.most_common())}")
            print(f"  governed against direct: {share}; damaged placeholders at a tool: {ours['damaged']}")
            is_met &= 0 < 0.9 * direct["done"] <= ours["done"] and not ours["damaged"]
    except openai.APIConnectionError:
        parser.exit(2, f"{options.url} cannot be reached\n")
    return 0 if is_met else 1


if __name__ == "__main__":
    raise SystemExit(main())
