import json
import shutil
from hashlib import sha256

import pytest

from govern import InputError, ProofError, StoreError
from govern.store import proof
from tests.core.machine import Machine, explore, move, pick
from tests.core.support import Team
from tests.core.support import rule as constraint

POLICY = {"constraints": [constraint(tool="pay", evidence={"tool": "look"})]}


@pytest.fixture
def team(folder, request):
    """Six entries: one, one (a denial), two, two, one, three."""
    team = Team(POLICY, request.getfixturevalue("location") if "location" in request.fixturenames else folder)
    team.call("pay", {"fee": 5}, id="refused")
    team.begin("two")
    team.say("Grüße 🌍")
    team.run = "one"
    team.say("Done.")
    team.begin("three")
    return team


def as_text(lines):
    return "".join(f"{json.dumps(line)}\n" for line in lines)


def edits(value):
    """Each value that differs from this one in one place."""
    if isinstance(value, dict):
        yield value | {"added": None}
        for key, item in value.items():
            yield {name: each for name, each in value.items() if name != key}
            yield from (value | {key: edit} for edit in edits(item))
    elif isinstance(value, list):
        yield [*value, "added"]
        for index, item in enumerate(value):
            yield value[:index] + value[index + 1 :]
            yield from ([*value[:index], edit, *value[index + 1 :]] for edit in edits(item))
    elif isinstance(value, str):
        yield from {value + " ", value.upper(), value[:-1] + "0", None} - {value}
    elif isinstance(value, bool):
        yield from (not value, int(value))
    else:
        yield from (
            (0, "") if value is None else (value + 1, str(value), 1.0 * value if type(value) is int else None)
        )


def test_any_change_to_any_field_fails(folder, verify):
    class Log(Machine):
        """The model is a count of what was sent, and the rule that only the unchanged text verifies."""

        def __init__(self, reached):
            super().__init__(reached)
            shutil.rmtree(folder, ignore_errors=True)
            self.team, self.sent = Team(POLICY, folder), 1

        @move(
            weight=2,
            run=pick(["one", "one", "two"]),
            text=pick(["", "é\0", "\ud800"]),
            tool=pick(["pay", "look"]),
        )
        def act(self, run, text, tool):
            self.team.run = run
            self.team.send("protect", record={"town": "Wrenfield"})
            call = self.team.call(tool, {"q": [text, 1.5]})
            self.team.send("tool_result", call=call.id, result=f"Wrenfield {text}")
            self.sent += 3

        @move()
        def forget(self):
            self.sent += self.team.store.run_key("one") is not None
            self.team.store.forget("one")

        @move(weight=2)
        def tamper(self):
            lines = self.team.log()
            assert verify(as_text(lines)).entries == self.sent
            for index, line in enumerate(lines):
                # Every field once for each kind of line; more would only repeat it.
                if not self.reached[kind := (line["type"], line.get("verdict"), bool(line.get("event")))]:
                    for edit in edits(line):
                        with pytest.raises(ProofError):
                            verify(as_text([*lines[:index], edit, *lines[index + 1 :]]))
                    self.reached[kind] += 1

        def teardown(self):
            self.team.store.close()

    calls = {("tool_call", "deny", True), ("tool_call", "deny", False), ("tool_result", "deny", True)}
    assert explore(Log, 15, 6) >= calls | {("forget", None, False), ("checkpoint", None, False)}


@pytest.mark.parametrize(
    "kept",
    [
        pytest.param([], id="empty"),
        pytest.param([0, 1, 2, 3, 4, 5], id="no checkpoint"),
        pytest.param([0, 1, 2, 3, 6], id="tail cut off"),
        pytest.param([0, 2, 3, 4, 5, 6], id="entry dropped"),
        pytest.param([0, 1, 4, 5, 6], id="run missing"),
        pytest.param([0, 4, 2, 3, 1, 5, 6], id="reordered in a run"),
        pytest.param([0, 2, 1, 3, 4, 5, 6], id="reordered between runs"),
        pytest.param([0, 1, 1, 2, 3, 4, 5, 6], id="entry twice"),
        pytest.param([0, 1, 2, 3, 4, 6, 5], id="entry after the checkpoint"),
    ],
)
def test_an_export_that_lacks_or_moves_lines_fails(team, verify, kept):
    lines = team.log()
    assert verify(as_text(lines)).runs == 3
    with pytest.raises(ProofError):
        verify(as_text(lines[index] for index in kept))


def entry_hash(line):
    body = {name: value for name, value in line.items() if name not in ("sealed", "hash", "event")}
    text = json.dumps(body, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return sha256(text.encode() + bytes.fromhex(line["sealed"])).hexdigest()


def test_anyone_can_recompute_a_hash_and_that_does_not_help_a_forger(team, verify):
    team.interceptor.refuse("three", None, "Half of \ud83c, and é.")
    lines = team.log()
    assert all(entry_hash(line) == line["hash"] for line in lines[:-1])
    lines[-2]["verdict"] = "allow"
    lines[-2]["hash"] = entry_hash(lines[-2])
    with pytest.raises(ProofError, match="not the entries that were signed"):
        verify(as_text(lines))


def test_another_stores_log_fails(team, verify):
    with pytest.raises(ProofError, match="another key"):
        verify(Team(POLICY).exported())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-16-le"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_log_that_was_saved_again_verifies(team, verify, encoding, newline):
    text = newline.join(json.dumps(line, ensure_ascii=False, sort_keys=True) for line in team.log())
    assert verify(text.encode(encoding)).entries == 6


DAMAGE = {
    "tail cut off": ["DELETE FROM entries WHERE seq = 3 OR run = 'three'"],
    "verdict edited": ["UPDATE entries SET body = (SELECT body FROM entries WHERE seq = 3) WHERE seq = 2"],
    "content swapped": [
        "UPDATE entries SET sealed = (SELECT sealed FROM entries WHERE seq = 3) WHERE seq = 2"
    ],
    "entry dropped": ["DELETE FROM entries WHERE run = 'one' AND seq = 2"],
    "reordered": [
        "UPDATE entries SET seq = -seq WHERE run = 'one'",
        "UPDATE entries SET seq = 4 + seq WHERE seq < 0",
    ],
    "run emptied": ["DELETE FROM entries WHERE run = 'one'"],
    "record gone": ["DELETE FROM runs WHERE run = 'one'"],
    "key gone": ["UPDATE runs SET key = substr(key, 1, 0)"],
    "key swapped": ["UPDATE runs SET key = (SELECT key FROM runs WHERE run = 'two')"],
    "policy gone": ["DELETE FROM settings WHERE name BETWEEN 'policy' AND 'policz'"],
    "checkpoint edited": ["UPDATE settings SET value = '[1]' WHERE name = 'checkpoint'"],
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_database_that_was_tampered_with_denies_and_signs_no_export(location, team, sql, damage):
    team.reopen()
    for statement in DAMAGE[damage]:
        sql(statement)
    team.run = "one"
    assert not team.call("look").admitted
    with pytest.raises((StoreError, ProofError)):
        team.log()


@pytest.mark.parametrize("signed", [True, False])
def test_a_run_that_is_missing_from_the_database_is_noticed(location, team, sql, signed):
    if signed:
        team.reopen()
    sql("DELETE FROM entries WHERE run = 'two'")
    sql("DELETE FROM runs WHERE run = 'two'")
    with pytest.raises(StoreError, match="removed"):
        team.log()


@pytest.mark.parametrize(
    "body", [lambda old: old.replace(b"allow", b"deny"), lambda _: b"[1]", lambda _: b"\xff"]
)
def test_an_entry_with_its_hash_made_anew_is_noticed_before_any_checkpoint(location, team, sql, body):
    [(old, sealed)] = sql("SELECT body, sealed FROM entries WHERE run = 'three'")
    forged = sha256(body(old) + sha256(sealed).digest()).digest()
    sql("UPDATE entries SET body = ?, hash = ? WHERE run = 'three'", body(old), forged)
    with pytest.raises(StoreError, match="damaged"):
        team.log()


def test_an_earlier_checkpoint_shows_whether_the_log_only_grew(team, sql, verify):
    old = team.exported()
    assert verify(old, old).entries == 6
    team.say("More.")
    assert verify(team.exported(), old).entries == verify(team.exported(), old.splitlines()[-1]).entries == 7
    # A store that is rolled back with its checkpoint is whole in itself.
    sql("DELETE FROM entries WHERE position > 5")
    sql("DELETE FROM runs WHERE run = 'three'")
    sql("DELETE FROM settings WHERE name = 'checkpoint'")
    sql("PRAGMA user_version = 1")
    team.reopen()
    for size, run in enumerate(["four", "five", "six"], 5):
        assert verify(team.exported()).entries == size
        with pytest.raises(ProofError, match="earlier checkpoint"):
            verify(team.exported(), old)
        team.begin(run)


def test_a_proof_shows_one_entry_and_no_content(location, team, verify, tmp_path):
    (log := tmp_path / "whole.jsonl").write_text(team.exported())
    found = proof.prove(log, "one", "refused", 1 << 20)
    assert verify(as_text([found])).entries == 1
    assert found["entry"]["verdict"] == "deny"
    assert '"fee"' not in as_text([found])
    for edit in edits(found):
        with pytest.raises(ProofError):
            verify(as_text([edit]))
    with pytest.raises(InputError, match="no such event"):
        proof.prove(log, "two", "refused", 1 << 20)


def test_an_export_masks_what_was_learned_only_later(location, team):
    team.say("She lives in Wrenfield.", reason="Wrenfield is near.")
    team.call("look", {"spare": "Oakhollow"})
    team.send("protect", record={"town": "Wrenfield", "bed": 7})
    text = team.exported()
    assert "She lives in [TOWN_" in text
    assert not any(value in text for value in ("Wrenfield", "Oakhollow", '"bed": 7'))


def test_a_log_of_several_pages_resumes_and_verifies(location, team, verify, monkeypatch):
    monkeypatch.setattr("govern.store.postgres._PLACED_AT_ONCE", 2)
    monkeypatch.setattr("govern.store.sqlite.PAGE_ROWS", 2)
    team.reopen()
    team.run = "one"
    assert team.say("More.").admitted
    assert verify(team.exported()).entries == 7


def test_an_export_masks_bare_rows_by_their_tools_columns():
    data = {"clinical": {"fields": ["age"], "readers": ["nurse"]}}
    team = Team(data=data, tools={"query": {"columns": ["bed", "age"]}})
    given = team.use("query", result=[[3, 47]]).content
    assert given[0][1] != 47
    assert team.log()[-2]["event"]["result"] == given
