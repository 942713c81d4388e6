import json
import shutil
import sqlite3
import stat
from contextlib import closing

import pytest

from govern import Governor, InputError, StoreError
from govern._util.numbers import read_decimal
from govern.store import entries
from tests.core.support import Team, on_disk, rule, verdicts
from tests.store.support import ONCE


def test_a_run_keeps_the_policy_that_it_started_with(location):
    team = Team(store=location, constraints=[rule(tool="pay", never=True)])
    revision = team.call("look").revision
    team.policy = {"constraints": [rule(tool="look", never=True)]}
    team.reopen()
    assert verdicts(team.call("pay"), team.call("look", revision=revision)) == "deny allow"
    team.begin("two")
    assert verdicts(team.call("pay"), team.call("look")) == "allow deny"


def test_a_revision_outlasts_a_release_that_spells_policies_otherwise(location, monkeypatch):
    team = Team(ONCE, location)
    revision = team.call("look").revision
    monkeypatch.setattr("govern.policy.compiled.canonical", lambda _: b"otherwise")
    team.reopen()
    assert team.call("look").revision == revision


@pytest.mark.parametrize(
    "odd",
    [
        "a\ud83db\udfffc",
        "ab\0cd",
        10**400,
        -(2**64),
        1e-300,
        "\u2028\ufeff🌍\r\n",
        {"\udc80": ["\0"], "": {}},
    ],
    ids=["surrogates", "nul", "huge", "below 64 bits", "tiny", "separators", "keys"],
)
def test_odd_content_survives_a_reopen(location, verify, odd):
    team = Team(
        store=location,
        constraints=[rule(tool="look", pin=["q"], rate={"max": 9, "per": 9, "by": ["q"], "across": "runs"})],
    )
    text = odd if isinstance(odd, str) else "plain"
    events = [
        {"type": "tool_call", "agent": "lead", "tool": "look", "args": {"q": odd}, "reason": text},
        {"type": "protect", "record": {"a": odd, text: "Wrenfield", "b": odd}, "allow": ["b"]},
        {"type": "tool_result", "call": "0", "result": [odd, "Wrenfield"]},
        {"type": "memory_write", "agent": "lead", "key": "k", "data": [odd, "Wrenfield"]},
        {"type": "message", "agent": "lead", "to": "user", "text": text},
    ]
    firsts = [team.send(id=n, **event) for n, event in enumerate(events)]
    assert all(first.admitted for first in firsts)
    team.reopen()
    for n, event in list(enumerate(events))[1:]:
        assert team.send(id=n, **event) == firsts[n].model_copy(update={"repeat": True})
    assert team.send("memory_read", agent="lead", key="k", data=firsts[3].content).admitted
    assert team.send("revoke", key=text).admitted
    assert verify(team.exported()).entries == 12


def test_only_the_owner_can_read_the_keys_and_the_database(folder):
    team = Team(ONCE, folder)
    (folder / "master.key").chmod(0o644)
    team.reopen()
    team.call("look")
    modes = {file.name: stat.S_IMODE(file.stat().st_mode) for file in [folder, *folder.iterdir()]}
    assert modes["signing.pem"] == modes["master.key"] == 0o600
    assert {name for name, mode in modes.items() if mode & 0o077} <= {"public.pem", ".gitignore"}


def assert_recovered(team, verify):
    """The call that was denied has spent nothing, and its id is free."""
    assert verdicts(team.call("pay", id="c"), team.call("pay")) == "allow deny"
    assert verify(team.exported()).entries == 3


def test_a_full_disk_denies(folder, verify):
    team = Team(ONCE, folder)
    limit = team.store.backend.query
    limit("PRAGMA max_page_count = 1")
    big = {"note": "x" * 50_000}
    decisions = [team.call("pay", big, id="c"), team.call("look", big)]
    decisions.append(team.send("start", run="two", agent="lead", data=big))
    assert all(not each.admitted and "full" in each.reason for each in decisions)
    limit("PRAGMA max_page_count = 100000")
    assert_recovered(team, verify)
    team.begin("two")


def test_a_locked_store_denies(folder, verify, monkeypatch):
    monkeypatch.setattr("govern.store.sqlite.PATIENCE", 0.01)
    team = Team(ONCE, folder)
    with closing(sqlite3.connect(folder / "govern.db", isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        decision = team.call("pay", id="c")
    assert not decision.admitted
    assert "locked" in decision.reason
    assert_recovered(team, verify)


@pytest.mark.parametrize("mode", ["enforce", "observe"])
@pytest.mark.parametrize("whole", [0, 4096])
def test_a_damaged_file_denies(folder, verify, mode, whole):
    team = Team(ONCE, folder, mode=mode)
    team.reopen()
    data = (file := folder / "govern.db").read_bytes()
    file.write_bytes(data[:whole].ljust(len(data), b"\xaa"))
    assert not team.call("pay", id="c").admitted
    file.write_bytes(data)
    assert_recovered(team, verify)


@pytest.mark.parametrize(
    ("name", "fault"),
    [(name, fault) for name in ("signing.pem", "master.key") for fault in ("missing", "swapped", "garbled")],
)
def test_a_wrong_key_denies(location, folder, verify, tmp_path, monkeypatch, name, fault):
    team = Team(ONCE, location)
    team.store.close()
    with monkeypatch.context() as elsewhere:
        elsewhere.delenv("GOVERN_KEYS", raising=False)
        Team(ONCE, tmp_path / "other").store.close()
    key = (file := folder / name).read_bytes()
    (folder / "public.pem").unlink()  # It must not be written anew from the wrong key.
    if fault == "missing":
        file.unlink()
    else:
        file.write_bytes((tmp_path / "other" / name).read_bytes() if fault == "swapped" else b"x")
    team.reopen()
    assert not team.call("pay", id="c").admitted
    assert file.exists() == (fault != "missing")
    file.write_bytes(key)
    assert_recovered(team, verify)


def test_a_wrong_public_key_in_the_stores_folder_denies(folder, verify, tmp_path):
    team = Team(ONCE, folder)
    team.store.close()
    Team(ONCE, tmp_path / "other").store.close()
    shutil.copy(tmp_path / "other" / "public.pem", folder)
    team.reopen()
    assert not team.call("pay", id="c").admitted
    (folder / "public.pem").unlink()
    assert_recovered(team, verify)


def test_a_place_that_cannot_be_a_store_denies(folder):
    folder.write_text("a file")
    team = Team(ONCE, folder, start=None)
    assert not team.send("start", agent="lead").admitted
    folder.unlink()
    assert team.send("start", agent="lead").admitted


def test_a_later_format_is_refused(folder, sql):
    team = Team(ONCE, folder)
    team.store.close()
    sql("PRAGMA user_version = 99")
    team.reopen()
    assert "upgrade govern" in team.call("look").reason


@pytest.mark.parametrize(
    "event",
    [
        {"type": "delegate", "agent": "lead", "to": "aide"},
        {"type": "constrain", "constraint": rule("new", tool="x", never=True)},
    ],
)
def test_a_grant_or_constraint_without_its_signature_is_refused_after_a_restart(location, monkeypatch, event):
    team = Team(ONCE, location)
    with monkeypatch.context() as patch:
        patch.setattr(entries.Keys, "sign", lambda *_: bytes(64))
        assert team.send(**event).admitted
    team.reopen()
    assert "no valid signature" in team.call("look").reason


def test_forgetting_destroys_one_runs_content_and_keeps_the_log_whole(location, verify):
    with Governor(ONCE, location) as gov:
        for name in ("gone", "kept"):
            assert gov.run(id=name, agent="lead", text=f"Words of {name}").request.admitted
        before = "\n".join(gov.export())
        gov.forget("gone")
        gov.forget("gone")
        assert (
            not gov.run(id="gone").admit({"type": "start", "agent": "lead", "text": "Words of gone"}).admitted
        )
        after = "\n".join(gov.export())
        with pytest.raises(InputError, match="no such run"):
            gov.forget("other")
    assert "Words of gone" in before
    assert "Words of gone" not in after
    assert "Words of kept" in after
    assert verify(after, before).entries == 4


def test_no_file_keeps_a_copy_of_a_forgotten_key(folder, sql):
    team = Team(ONCE, folder, start=None)
    for number in range(120):
        team.begin(f"run-{number}".ljust(number * 7 % 90, "x"))
    team.reopen()
    keys, before = sql("SELECT run, key FROM runs ORDER BY key"), (folder / "govern.db").read_bytes()
    for run, key in keys[:100]:
        assert key in before
        team.store.forget(run)
        assert key[12:28] not in on_disk(folder)
    # A key that SQLite moves may leave a copy behind, which its own erasure would later miss.
    after = (folder / "govern.db").read_bytes()
    assert all((after.count(key), after.find(key)) == (1, before.find(key)) for _, key in keys[100:])


def test_forgetting_says_so_if_a_reader_keeps_the_key_on_disk(folder, sql, monkeypatch):
    monkeypatch.setattr("govern.store.sqlite.PATIENCE", 0.01)
    team = Team(ONCE, folder)
    with closing(sqlite3.connect(folder / "govern.db", isolation_level=None)) as reader:
        reader.execute("BEGIN")
        [(key,)] = reader.execute("SELECT key FROM runs").fetchall()
        with pytest.raises(StoreError, match="try again"):
            team.store.forget("one")
    team.store.forget("one")
    assert key not in on_disk(folder)


def test_a_store_that_was_copied_while_in_use_resumes(folder, tmp_path):
    team = Team(ONCE, folder)
    team.call("pay")
    copy = Team(ONCE, shutil.copytree(folder, tmp_path / "copy"), start=None)
    assert copy.call("pay").constraints == ["rule"]


def test_a_store_in_memory_takes_back_an_entry_with_its_transaction():
    team = Team(ONCE)
    backend = team.store.backend
    with pytest.raises(KeyboardInterrupt), backend.locked("one"):  # noqa: PT012
        assert team.call("pay").admitted
        raise KeyboardInterrupt
    assert (backend.size(), backend.last("one").seq, backend.entries("one", 1)) == (1, 1, [])
    assert verdicts(team.call("pay"), team.call("pay")) == "allow deny"


@pytest.mark.parametrize("text", ["12.50", "0.00001", "1e300", "18446744073709551617", '"\\ud800"', "0.1"])
def test_what_is_sealed_reads_back_with_all_its_digits(text):
    [value], exact = entries.parse(f"[{text}]".encode()), json.loads(text, parse_float=read_decimal)
    assert (type(value), repr(value)) == (type(exact), repr(exact))
