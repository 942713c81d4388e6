from time import time

from govern.conversation import resent, threads
from govern.sidecar.credentials import Credentials
from govern.store import retention
from tests.core.support import Team
from tests.store.support import ONCE

DAY = 86400


def aged(location):
    """`quiet` and `busy` began 40 days ago, and only `busy` has gone on."""
    team = Team(ONCE, location, start=None)
    team.now = time() - 40 * DAY
    for run in ("quiet", "busy"):
        team.begin(run, f"Words of {run}")
    team.now = time()
    team.call("pay")
    return team


def test_quiet_runs_are_forgotten(location, govern, verify, monkeypatch):
    monkeypatch.setattr("govern.store.tables._PAGE_ROWS", 1)
    team, command = aged(location), ("prune", "--store", location, "--older-than")
    before = team.exported()
    assert "needs a unit" in govern(*command, "30")[1]
    assert govern(*command, "30d", "--dry-run") == (0, "quiet\n")
    assert "Forgot 1 run," in govern(*command, "30d")[1]
    assert "Forgot 0 runs," in govern(*command, "30d")[1]
    after = team.exported()
    assert ("Words of quiet" in after, "Words of busy" in after) == (False, True)
    assert verify(after, before).entries == 4


def test_a_run_that_wakes_meanwhile_is_kept(location):
    team = aged(location)
    [(run, seq)] = retention.quiet_runs(team.store, time() - DAY)
    team.run = run
    team.say("Still here.")
    assert not team.store.destroy_key(run, if_last=seq)
    assert team.say("And here.").admitted


def test_only_notes_that_nothing_needs_are_dropped(location, sql):
    store, long_ago = aged(location).store, time() - 40 * DAY
    for run in ("quiet", "busy", "never begun"):
        store.put_note("old", run, value=1, run=run, until=long_ago)
    store.put_note("new", value=1, run="about to begin")
    store.put_note("lasting", value=1)
    credentials = Credentials(store)
    credentials.issue("agent", "expired", long_ago)
    credentials.revoke(revoked := credentials.issue("agent", "revoked", time() + DAY))
    assert retention.prune(store, time() - 30 * DAY) == (1, 4)
    assert [store.note("old", run) for run in ("quiet", "busy", "never begun")] == [None, 1, None]
    assert store.note("new") == store.note("lasting") == 1
    assert credentials.all() == [credentials.of(revoked)]
    assert sql("SELECT count(*) FROM leases") == [(4,)]


def test_a_history_that_a_pruned_run_shared_still_finds_its_run(location):
    store = aged(location).store
    known = threads.Threads(store, "desk", None, "key")
    history = resent.Resent("desk", "Be brief.", resent.ReadHistory(b"[", None, []))
    for run in ("quiet", "busy"):
        known.offer(run, history, [])
    store.forget("quiet")
    store.backend.query("UPDATE leases SET at = 0")
    assert retention.prune(store, time() - DAY) == (0, 0)
    same = history.prefix.digest()
    assert [known.find(same, [], "again", takes=True, is_retry=False) for _ in range(2)] == ["busy"] * 2


def test_one_replica_takes_each_turn(location):
    store = aged(location).store
    assert [retention.take_turn(store, now, 60) for now in (1000, 1030, 1061, 500)] == [
        True,
        False,
        True,
        True,
    ]
