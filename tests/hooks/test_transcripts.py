"""Recorded Claude Code conversations, played as hook input, get the verdicts that `govern audit` gives."""

import json
from pathlib import Path

import pytest

from govern.cli import main
from govern.engine import loading

POLICY = """
extends: [coding, secrets]
agents:
  assistant: {tools: ["*"], delegates: [general-purpose]}
  general-purpose: {tools: [Read, Bash]}
constraints:
  - {id: few-lists, text: Keep the list short., tool: TodoWrite, rate: {max: 2, per: run}}
  - {id: read-first, text: Read a file before you edit it., tool: [Edit, MultiEdit],
     evidence: {tool: Read, same: [file_path]}}
  - {id: no-find, text: Ask before you search., runs: ["find *", "ls *"], never: true, otherwise: escalate}
  - {id: no-names, text: Name no Markdown file., agent: assistant, says: '\\.md\\b', never: true}
"""


def hooks_of(lines):
    """What Claude Code would have sent. The last text of each agent is its answer."""
    calls, chains, parents = {}, {}, {line["parentUuid"] for line in lines}
    for line in lines:
        common, content = {"cwd": line["cwd"]}, line["message"]["content"]
        if line["isSidechain"]:
            chain = chains[line["uuid"]] = chains.get(line["parentUuid"], line["uuid"])
            common |= {"agent_id": chain, "agent_type": "general-purpose"}
        for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
            if block["type"] == "tool_use":
                call = {"tool_use_id": block["id"], "tool_name": block["name"], "tool_input": block["input"]}
                calls[block["id"]] = call
                yield "PreToolUse", common | call
            elif block.get("is_error"):
                yield "PostToolUseFailure", common | calls[block["tool_use_id"]] | {"error": block["content"]}
            elif block["type"] == "tool_result":
                yield (
                    "PostToolUse",
                    common | calls[block["tool_use_id"]] | {"tool_response": line["toolUseResult"]},
                )
            elif line["type"] == "user" and line["isSidechain"]:
                yield "SubagentStart", common
            elif line["type"] == "user" and not line.get("isMeta"):
                yield "UserPromptSubmit", common | {"prompt": block["text"]}
            elif line["type"] == "assistant" and line["uuid"] not in parents:
                yield (
                    "SubagentStop" if line["isSidechain"] else "Stop",
                    common | {"last_assistant_message": block["text"]},
                )


def once(load):
    loaded = {}
    return lambda source, *rest: loaded.get(source) or loaded.setdefault(source, load(source, *rest))


@pytest.mark.parametrize("mode", ["enforce", "observe"])
@pytest.mark.parametrize("name", ["session.jsonl", "session_with_subagents.jsonl"])
def test_hooks_and_audit_agree(shared, chat, name, mode, monkeypatch):
    # Each hook has a new handler, and reading the policy again would be most of its work.
    monkeypatch.setattr(loading, "load_policy", once(loading.load_policy))
    file, chat = shared / "data/logs/claude-code" / name, chat(f"{POLICY}mode: {mode}")
    with pytest.raises(SystemExit, match="1"):
        main(["audit", str(file), "--policy", chat.options.policy, "--format", "json", "--out", "audit.json"])
    findings = json.loads(Path("audit.json").read_text())["findings"]
    audited = {each["event"]: (each["verdict"], each["constraints"]) for each in findings}

    hooks = list(hooks_of([json.loads(line) for line in file.read_text().splitlines()]))
    answers = [(fields.get("tool_use_id"), event, chat.send(event, **fields)) for event, fields in hooks]
    first = {entry["id"]: entry for entry in reversed(chat.log())}
    verdicts = {id: (entry["verdict"], entry["constraints"]) for id, entry in first.items()}
    calls = {call: answer for call, event, answer in answers if event == "PreToolUse"}
    for call, answer in calls.items():
        assert verdicts[call] == audited.get(call, ("allow", []))
        told = {"deny": "deny", "escalate": "ask"}.get(verdicts[call][0]) if mode == "enforce" else None
        assert answer.get("permissionDecision") == told
    assert {verdicts[call][0] for call in calls} == {"allow", "escalate", "deny"}

    last = chat.log()[-1]
    assert (last["type"], verdicts[last["id"]]) == ("message", audited[findings[-1]["event"]])
    handed = [entry["verdict"] for entry in first.values() if entry["type"] in ("delegate", "return")]
    assert handed == ["allow"] * 2 * sum(
        each["tool_name"] == "Task" for event, each in hooks if event == "PreToolUse"
    )
