import gc
import os
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]


@pytest.fixture(scope="session")
def shared():
    """The folder of scenarios, recorded runs and scorers, which is no part of the repository."""
    folder = Path(os.environ.get("GOVERN_TEST_SHARED", ROOT.parent / "shared"))
    if not (folder / "tools").is_dir():
        pytest.skip("the recorded data and its scorers are not beside the checkout")
    return folder


@pytest.fixture(scope="session")
def installed():
    """An environment in which `govern` and `python` are those under test."""
    return os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


@pytest.fixture
def connected(tmp_path_factory):
    """`connected(policy)` starts a sidecar on loopback, and gives a Governor with a host's credential."""
    # This file is also loaded where the sidecar's packages are not installed.
    from govern import Governor, Limits
    from govern.sidecar.app import create_app
    from govern.sidecar.gateway import Gateway
    from govern.sidecar.server import in_background
    from govern.sidecar.settings import Settings

    def connect(policy, *, limits=None, **options):
        store = str(tmp_path_factory.mktemp("store"))
        gateway = Gateway(Settings(policy=policy, store=store, limits=limits or Limits()))
        url = stack.enter_context(in_background(create_app(gateway)))
        token = gateway.credentials.issue("host", "host", gateway.interceptor.clock() + 3600)
        return stack.enter_context(Governor.connect(url, token, **options))

    with ExitStack() as stack:
        yield connect


@pytest.fixture(scope="session")
def _postgres_server():
    from tests.postgres import Postgres, programs

    pytest.importorskip("psycopg")
    if programs() is None:
        pytest.skip("no PostgreSQL server is installed; on Debian, apt-get install postgresql")
    with Postgres() as server:
        yield server


@pytest.fixture
def postgres(_postgres_server, tmp_path, monkeypatch):
    """A running private server, whose `database()` gives a new store's URL. Keys go to `tmp_path/keys`."""
    monkeypatch.setenv("GOVERN_KEYS", str(tmp_path / "keys"))
    _postgres_server.start()
    yield _postgres_server
    _postgres_server.start()
    _postgres_server.drop_databases()


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_collection():
    """The frameworks leave millions of objects, which each full collection would walk again."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()
