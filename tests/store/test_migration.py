import pytest

from govern import StoreError
from govern.sidecar.credentials import Credentials
from govern.store import migration
from govern.store.store import Store
from tests.core.support import NOON, Team, verdicts
from tests.store.support import ONCE, run_sql


@pytest.fixture
def old(folder, database):
    team = Team(ONCE, folder)
    team.say("Hello.")
    return team


@pytest.fixture
def move(govern, folder, database):
    return lambda *more, to=database: govern("migrate", "--store", folder, "--to", to, *more)


def interrupt(monkeypatch, folder, database, step):
    def stop(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(migration, step, stop)
        with pytest.raises(KeyboardInterrupt):
            migration.migrate(Store(folder), Store(database))


def test_only_the_new_store_can_spend(old, move, database, verify, postgres, monkeypatch):
    monkeypatch.setattr("govern.store.tables._PAGE_ROWS", 2)
    monkeypatch.setattr("govern.store.sqlite.PAGE_ROWS", 1)
    token, before = Credentials(old.store).issue("host", "host", NOON), old.exported()
    assert "Moved and verified 2 entries" in move()[1]
    assert "was moved" in old.call("pay").reason
    with pytest.raises(StoreError, match="was moved"):
        old.store.forget("one")
    new = Team(ONCE, database, start=None)
    assert verdicts(new.call("pay"), new.call("pay")) == "allow deny"
    assert Credentials(new.store).of(token)
    assert move()[0] == 0
    assert "has finished" in move("--undo")[1]
    assert "another database" in move(to=postgres.database())[1]
    assert (verify(new.exported(), before).entries, verify(old.exported(), before).entries) == (4, 2)


@pytest.mark.parametrize(("step", "serves"), [("_freeze", True), ("_compare", False)])
def test_an_interrupted_move_is_taken_up(old, move, folder, database, monkeypatch, verify, step, serves):
    interrupt(monkeypatch, folder, database, step)
    new = Team(ONCE, database, start=None)
    assert "not finished" in new.send("start", agent="lead").reason
    assert old.call("pay").admitted == serves
    assert move()[0] == 0
    assert new.call("pay").admitted != serves
    assert verify(new.exported()).entries == 3 + serves


@pytest.mark.parametrize("step", ["_freeze", "_compare"])
def test_an_unfinished_move_can_be_undone(old, move, folder, database, monkeypatch, step):
    interrupt(monkeypatch, folder, database, step)
    assert move("--undo")[0] == 0
    assert not run_sql(database, "SELECT 1 FROM settings WHERE name = 'incoming'")
    assert old.call("pay").admitted
    assert "3 entries" in move()[1]


def test_a_move_to_a_database_that_is_gone_can_be_undone(old, move, folder, database, monkeypatch):
    interrupt(monkeypatch, folder, database, "_compare")
    run_sql(database, "DROP SCHEMA govern CASCADE")
    assert "--undo" in move()[1]
    assert move("--undo")[0] == 0
    assert old.call("pay").admitted
    assert "3 entries" in move()[1]


def test_a_move_that_is_undone_meanwhile_does_not_commit(old, move, database, monkeypatch):
    monkeypatch.setattr(migration, "_compare", lambda *_: migration._thaw(old.store.backend))
    assert "undone" in move()[1]
    assert not run_sql(database, "SELECT * FROM entries")


def test_only_its_database_can_tell_that_a_copy_was_not_committed(old, move, folder, database, postgres):
    target = Store(database)
    target.database.create()
    with pytest.raises(ZeroDivisionError), target.backend.locked("around"):
        migration.migrate(Store(folder), target) / 0
    target.backend.put_setting("incoming", old.store.backend.setting("moved"))
    assert "may have finished" in move("--undo", to=postgres.database())[1]
    assert not old.call("pay").admitted
    assert move("--undo")[0] == 0
    assert old.call("pay").admitted


def test_a_rotation_of_the_moved_folder_leaves_the_keys_alone(old, move, govern, folder):
    move()
    keys = (folder / "master.key").read_text()
    assert "was moved" in govern("rotate", "--store", folder)[1]
    assert (folder / "master.key").read_text() == keys


def test_a_database_in_use_is_refused(old, move, database):
    Team(ONCE, database)
    assert "holds a store already" in move()[1]
    assert old.call("pay").admitted


def test_a_damaged_store_is_not_moved(old, move, sql):
    sql("UPDATE entries SET sealed = hash WHERE seq = 2")
    assert "damaged" in move()[1]
    assert not sql("SELECT * FROM settings WHERE name = 'moved'")


@pytest.mark.parametrize(("table", "column"), [("runs", "key"), ("entries", "sealed")])
def test_a_copy_that_differs_is_not_kept(old, move, database, monkeypatch, table, column):
    compare = migration._compare

    def spoil(old, new, signed):
        new.query(f"UPDATE {table} SET {column} = 'x'")
        compare(old, new, signed)

    monkeypatch.setattr(migration, "_compare", spoil)
    assert "differs" in move()[1]
    assert not run_sql(database, "SELECT * FROM entries")
