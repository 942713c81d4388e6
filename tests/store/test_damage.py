"""A store that has lost something denies what depends on it, and nothing else."""

import json
from hashlib import sha256

import pytest

from govern import StoreError
from govern.store.backend import Damaged
from govern.store.index import Index
from govern.store.sqlite import SqliteBackend
from govern.store.store import Store
from tests.core.support import Team, rule, verdicts

POLICY = {
    "data": {"place": {"fields": ["town"], "readers": ["lead", "memory"]}},
    "constraints": [
        rule("once", tool="mail", rate={"max": 2, "per": "1h", "across": "runs"}),
        rule("ask", tool="wire", never=True, otherwise="escalate"),
    ],
}
LAST = "DELETE FROM entries WHERE run = 'one' AND seq = (SELECT max(seq) FROM entries WHERE run = 'one')"


@pytest.fixture
def team(location):
    team = Team(POLICY, location, start=None)
    team.begin("one", budget={"calls": 3})
    return team


def sign_behind_another_run(team):
    team.begin("two")
    team.reopen()
    team.run = "one"


def is_damaged(decision):
    return not decision.admitted and "the store is damaged" in decision.reason


@pytest.mark.parametrize("is_loaded", [False, True], ids=["new process", "replica that is behind"])
@pytest.mark.parametrize("lost", ["call", "revoke"])
def test_a_run_that_lost_its_last_entry_is_denied_and_others_go_on(team, location, sql, lost, is_loaded):
    team.delegate()
    other = Team(POLICY, location, start=None)
    if is_loaded:
        other.say("Hello.")
    assert (team.call("look") if lost == "call" else team.send("revoke", agent="aide")).admitted
    sign_behind_another_run(team)
    sql(LAST)
    assert all(is_damaged(other.call("look", agent="aide")) for _ in range(2))
    assert other.call("look", run="two").admitted


def test_a_run_that_was_removed_whole_cannot_begin_again(team, sql):
    sign_behind_another_run(team)
    sql("DELETE FROM entries WHERE run = 'one'")
    sql("DELETE FROM runs WHERE run = 'one'")
    assert is_damaged(team.send("start", agent="lead"))


def test_a_gap_among_entries_that_were_never_signed_denies_everything(team, location, sql):
    team.call("look")
    team.begin("two")
    sql(LAST)
    assert is_damaged(Team(POLICY, location, start=None).call("look"))


@pytest.mark.parametrize("name", ["name = 'checkpoint'", "substr(name, 1, 6) = 'index '"])
def test_what_vouches_for_the_state_cannot_be_removed_with_it(team, sql, name):
    team.call("look")
    team.reopen()
    sql(LAST)
    sql(f"DELETE FROM settings WHERE {name}")
    assert is_damaged(team.call("look"))


@pytest.mark.parametrize("is_loaded", [False, True])
@pytest.mark.parametrize("how", ["removed", "put back", "put back under its new version"])
def test_a_counter_cannot_be_reset(team, location, sql, how, is_loaded):
    other = Team(POLICY, location, start=None)
    if is_loaded:
        other.begin("two")
    team.call("mail")
    [(first,)] = sql("SELECT sealed FROM slots")
    team.call("mail")
    team.store.close()
    [(second,)] = sql("SELECT sealed FROM slots")
    if how == "removed":
        sql("DELETE FROM slots")
    else:
        sql("UPDATE slots SET sealed = ?", first if how == "put back" else second[:16] + first[16:])
    assert is_damaged(other.call("mail"))
    assert other.call("look").admitted


def test_an_earlier_policy_cannot_be_dropped_with_the_counters_that_it_names(team, sql):
    digest = team.interceptor.policy.digest
    team.reopen()
    assert [policy.digest for policy in team.store.policies()] == [digest]
    team.store.close()
    sql("DELETE FROM settings WHERE name = ?", f"policy {digest}")
    team.reopen()
    team.store.newest_checkpoint()
    with pytest.raises(Damaged):
        team.store.policies()


def test_no_label_of_a_memory_entry_can_be_lost(team, sql):
    team.send("protect", record={"town": "Wrenfield"})
    team.write("Lives in Wrenfield.")
    team.write("Likes tea.")
    sign_behind_another_run(team)
    noticed = 0
    for number, row in enumerate(sql("SELECT name, run, sealed FROM slots")):
        sql("DELETE FROM slots WHERE name = ?", row[0])
        for text in ("Lives in Wrenfield.", "Her town is Wrenfield."):
            team.begin(f"{number}{text[0]}", agent="aide")
            decision = team.read(text, agent="aide")
            noticed += is_damaged(decision)
            assert is_damaged(decision) or "[TOWN_" in decision.content
        sql("INSERT INTO slots VALUES (?, ?, ?)", *row)
    assert noticed >= 4


def test_a_waiting_approval_cannot_be_dropped_from_the_list(team, sql):
    team.call("wire", id="w")
    sign_behind_another_run(team)
    sql("DELETE FROM waiting")
    assert team.store.waiting() == ["one"]
    team.send("approve", event="w", by="kim")
    team.store.clear_waiting("one", 3)
    assert team.store.waiting() == []
    team.reopen()
    assert team.store.waiting() == []


DAMAGE = {
    "changed": "UPDATE entries SET sealed = hash WHERE run = 'one' AND seq = 2",
    "gap": "DELETE FROM entries WHERE run = 'one' AND seq = 2",
    "shortened": LAST,
    "emptied": "DELETE FROM entries WHERE run = 'one'",
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_run_can_be_forgotten(team, location, sql, govern, damage):
    team.call("look")
    team.call("wire")
    sign_behind_another_run(team)
    sql(DAMAGE[damage])
    assert is_damaged(team.call("look"))
    assert govern("forget", "one", "--store", location)[0] == 0
    assert team.store.run_key("one") is None
    assert team.call("look").reason == "This run was forgotten."
    team.interceptor.forget("one")


def test_a_run_can_be_forgotten_in_a_store_that_takes_no_entries(team, sql):
    team.reopen()
    sql("DELETE FROM settings WHERE name = 'checkpoint'")
    team.store.forget("one")
    assert team.store.run_key("one") is None


@pytest.mark.parametrize("is_loaded", [False, True])
def test_a_checkpoint_kept_elsewhere_shows_that_the_store_was_put_back(
    location, sql, tmp_path, monkeypatch, verify, is_loaded
):
    monkeypatch.setenv("GOVERN_CHECKPOINT", str(kept := tmp_path / "checkpoint.json"))
    team = Team(POLICY, location)
    team.store.close()
    backup = sql("SELECT value, name FROM settings")
    assert verdicts(team.call("mail"), team.call("mail")) == "allow allow"
    assert verify(team.exported(), kept.read_text()).entries == json.loads(kept.read_text())["size"] == 3
    if not is_loaded:
        team.reopen()

    for table in ("entries", "log") if "://" in location else ("entries",):
        sql(f"DELETE FROM {table} WHERE seq > 1")
    sql("DELETE FROM slots")
    for row in backup:
        sql("UPDATE settings SET value = ? WHERE name = ?", *row)
    assert "was put back" in team.call("mail").reason
    with pytest.raises(StoreError, match="was put back"):
        team.log()
    kept.unlink()  # Whoever restored a backup on purpose says so.
    team.reopen()
    assert team.call("mail").admitted


def test_a_checkpoint_that_cannot_be_kept_denies(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("GOVERN_CHECKPOINT", str(tmp_path / "unmounted" / "checkpoint.json"))
    assert "cannot be written" in Team(POLICY, folder, start=None).send("start", agent="lead").reason


def test_a_process_that_is_stopped_while_it_signs_leaves_the_last_checkpoint(team, location, monkeypatch):
    put_settings = team.store.backend.put_settings

    def stop(settings):
        put_settings(dict(list(settings.items())[:-1]))
        raise KeyboardInterrupt

    team.call("mail")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(team.store.backend, "put_settings", stop)
        team.store.sign()
    other = Team(POLICY, location, start=None)
    assert verdicts(other.call("mail"), other.call("mail")) == "allow deny"
    assert Store.existing(location).sign().size == 4


def test_an_index_holds_what_was_put_in_it_and_notices_any_lost_node():
    backend, root, model = SqliteBackend(None), None, {}
    keys = [sha256(bytes([number % 256, number // 256])).hexdigest() for number in range(1200)]
    for step in range(1, 5):
        changes = {key: [step] for key in keys[::step]} | dict.fromkeys(keys[step::7])
        root = (index := Index(backend, "test")).update(root, changes)
        for name, node in index.written.items():
            backend.put_setting(name, node)
        model |= changes
    assert [index.get(root, key) for key in keys] == [model[key] for key in keys]
    assert sorted(index.values(root)) == sorted(filter(None, model.values()))
    backend.query("DELETE FROM settings WHERE name = ?", f"index test {keys[0][:2]}")
    with pytest.raises(Damaged):
        Index(backend, "test").get(root, keys[0])


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_run_keeps_nobody_else_from_their_approvals(team, location, sql, govern, damage):
    team.call("look")
    team.call("wire")
    team.begin("two")
    team.call("wire", id="w")
    team.reopen()
    sql(DAMAGE[damage])
    sql("DELETE FROM waiting WHERE run = 'two'")
    assert [(each.run, each.id) for each in team.interceptor.waiting(None)] == [("two", "w")]
    assert "two w" in govern("approvals", "--store", location)[1]
    assert govern("approve", "two", "w", "--by", "kim", "--store", location)[0] == 0
    assert team.call("wire").admitted


def test_many_runs_are_signed_in_small_batches_that_leave_nothing_out(location, monkeypatch):
    monkeypatch.setattr("govern.store.checkpoints._KEYS_AT_ONCE", 3)
    monkeypatch.setattr("govern.store.store._CHECKPOINT_SECONDS", 3600)
    team, sizes = Team(POLICY, location), []
    for run in map(str, range(10)):
        team.begin(run)
    held = team.call("wire")
    team.store.clear_waiting("9", 2)
    put_settings = team.store.backend.put_settings

    def put(settings):
        sizes.append(json.loads(settings["checkpoint"])["size"])
        put_settings(settings)

    monkeypatch.setattr(team.store.backend, "put_settings", put)
    team.store.sign()
    assert (held.verdict, sizes) == ("escalate", [3, 6, 9, 12])
    assert [team.store.signed.last_entry(str(run)).seq for run in range(10)] == [1] * 9 + [2]
    assert team.store.signed.waiting() == {}
