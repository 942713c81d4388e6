"""The hook as a host runs it: a process for each call."""

import json
import os
import shutil
import socket
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import govern
from tests.hooks.conftest import helper_at, wait_for_end

BUDGET = "agents: {assistant: {tools: [Bash], budget: {calls: 3}}}"
STORE = Path("a store with a name that is longer than the path of a socket may be" + "." * 50)
needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="needs the id of a socket's process")


def hook(call="c1", *options, session="s1", python=("-m", "govern"), data=None):
    given = {"hook_event_name": "PreToolUse", "session_id": session, "tool_use_id": call, "cwd": "/work"}
    given |= {"tool_name": "Bash", "tool_input": {"command": "ls"}}
    command = [
        sys.executable,
        *python,
        "hook",
        "codex",
        "--policy",
        "policy.yaml",
        "--store",
        STORE,
        *options,
    ]
    data = json.dumps(given) if data is None else data
    return subprocess.run(command, input=data, capture_output=True, text=True, timeout=120)


def passes(done):
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout == "{}\n"


def sockets():
    return list(STORE.glob("*.sock"))


@pytest.fixture(autouse=True)
def policy(home):
    Path("policy.yaml").write_text("extends: [base.yaml]")
    Path("base.yaml").write_text(BUDGET)


def test_parallel_hooks_share_one_run_and_one_private_helper():
    with ThreadPoolExecutor(6) as threads:
        assert sum(map(passes, threads.map(hook, "abcdef"))) == 3
    (only,) = sockets()
    assert stat.S_IMODE(only.stat().st_mode) & 0o077 == stat.S_IMODE(STORE.stat().st_mode) & 0o077 == 0
    assert (STORE / ".gitignore").exists()


def test_a_warm_hook_loads_only_the_standard_library():
    hook()
    program = (
        "import atexit, sys; before = set(sys.modules); from govern.cli import main\n"
        "atexit.register(lambda: print(*set(sys.modules) - before, file=sys.stderr)); main()"
    )
    done = hook("c2", python=("-c", program))
    assert done.stdout == "{}\n"
    assert {name.partition(".")[0] for name in done.stderr.split()} - sys.stdlib_module_names == {"govern"}


def test_a_new_conversation_follows_the_changed_policy():
    assert passes(hook())
    Path("base.yaml").write_text(BUDGET.replace("Bash", "Read"))
    assert passes(hook("c2"))
    assert not passes(hook(session="s2"))
    Path("base.yaml").write_text("agents: [")
    done = hook(session="s3")
    assert (done.returncode, "base.yaml" in done.stderr) == (2, True)


@needs_proc
def test_an_upgrade_replaces_the_helper():
    """With `-m`, a copy in the working folder is found first; the helper finds it by the variable."""
    source = Path(govern.__file__).parent
    shutil.copytree(source, "govern")
    if not Path("govern/policies").exists():
        shutil.copytree(source.parent / "policies", "govern/policies")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(Path.cwd()))
        hook()
        old = helper_at(*sockets())
        os.utime("govern/core/decide.py")
        assert passes(hook("c2"))
    wait_for_end(old)
    assert helper_at(*sockets()) not in (None, old)


@needs_proc
def test_the_run_outlives_a_helper_that_is_killed_or_idle():
    assert passes(hook())
    os.kill(killed := helper_at(*sockets()), 9)
    wait_for_end(killed)
    assert passes(hook("c2"))
    (first,) = sockets()
    assert passes(hook("c3", "--keep-alive", "1"))
    for brief in set(sockets()) - {first}:
        wait_for_end(helper_at(brief))
    assert sockets() == [first]
    assert not passes(hook("c4"))


@pytest.mark.parametrize("options", [("--keep-alive", "0"), ("--keep-alive=0",)])
def test_without_a_helper_the_hook_judges_by_itself(options):
    assert passes(hook("c1", *options))
    assert not sockets()


def test_where_no_helper_can_start_the_hook_judges_by_itself():
    program = (
        "from govern.cli import main; from govern.hooks import client; client.PYTHON = ['false']; main()"
    )
    assert passes(hook(python=("-c", program)))
    assert not sockets()


def test_a_helper_that_hangs_blocks_the_call(monkeypatch):
    hook()
    (path,) = sockets()
    real = helper_at(path)
    path.unlink()
    wait_for_end(real)
    program = "from govern.cli import main; from govern.hooks import client; client.PATIENCE = 0.2; main()"
    with socket.socket(socket.AF_UNIX) as silent:
        with monkeypatch.context() as patch:
            patch.chdir(STORE)
            silent.bind(path.name)
        silent.listen()
        done = hook("c2", python=("-c", program))
        assert (done.returncode, "took more than" in done.stderr) == (2, True)
        assert not sockets()  # So the next hook starts another.


def test_a_helper_does_not_log_to_a_deleted_database():
    hook()
    for file in STORE.glob("govern.db*"):
        file.unlink()
    assert passes(hook("c2"))
    assert (STORE / "govern.db").exists()


@pytest.mark.parametrize(
    "options", [("--store", ":memory:"), ("--store", "policy.yaml"), ("--polcy", "a"), ("--policy", "coding")]
)
def test_a_mistake_in_the_command_blocks_the_call(options):
    done = hook("c1", *options)
    assert done.returncode == 2 or '"deny"' in done.stdout
    assert "Traceback" not in done.stderr
