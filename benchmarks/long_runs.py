"""What a big result, a long log or a long run costs: `uv run python -m benchmarks.long_runs`.

Each figure is CPU time on SQLite, beside its baseline from the same run.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from time import thread_time
from typing import Any, NamedTuple

from benchmarks.postgres import POLICY, RUN_EVENTS, WORDS, events
from govern import Governor

MEMORY, READS = {"agent": "lead", "key": "patients"}, 100
REOPEN = """
import sys, time
from benchmarks.long_runs import POLICY, Governor, turn
began = time.process_time()
gov = Governor(POLICY, sys.argv[1])
assert gov.run(id="long").admit(next(turn(-1))).admitted
print(time.process_time() - began, time.process_time())
"""


def turn(number: int) -> Iterator[dict[str, Any]]:
    """A call, a result with a protected value that is new, and a message."""
    name = "".join(chr(ord("a") + int(digit)) for digit in str(abs(number)))
    args, result = {"fee": 100, "note": WORDS}, {"patient": f"Ada Wren{name}field", "note": WORDS}
    yield {"type": "tool_call", "id": f"c{number}", "agent": "lead", "tool": "book", "args": args}
    yield {"type": "tool_result", "call": f"c{number}", "result": result}
    yield {"type": "message", "agent": "lead", "to": "user", "text": WORDS}


class Cost(NamedTuple):
    """Seconds."""

    wall: float
    cpu: float

    def __str__(self) -> str:
        return f"{self.cpu:.1f} s ({self.wall:.1f} s by the clock)"


def command(python: str, *words: object, clean: bool = True) -> Cost:
    """One command, with its start and all its processes. It may have findings unless it is `clean`."""
    before, main = os.times(), "from govern.cli.app import main; main()"
    status = subprocess.call([python, "-P", "-c", main, *map(str, words)], stdout=subprocess.DEVNULL)
    assert status == 0 or (status == 1 and not clean)
    after = os.times()
    return Cost(after.elapsed - before.elapsed, sum(after[2:4]) - sum(before[2:4]))


def exporting(folder: Path, entries: int, earlier: str | None) -> None:
    """Beside `verify`, which reads the same lines, and beside an earlier release."""
    store, out = folder / "export", folder / "log.jsonl"
    with Governor(POLICY, store) as gov:
        for number in range(entries // RUN_EVENTS):
            run = gov.run(id=str(number))
            assert all(run.admit(event).admitted for event in events())
    ours = command(sys.executable, "export", "--store", store, "--out", out)
    verify = command(sys.executable, "verify", out, "--key", store / "public.pem")
    print(f"| `govern export`, {entries:,} entries | {ours} | `govern verify`: {verify} |")
    if earlier:
        copy = shutil.copytree(store, folder / "earlier")
        relabel = "import sqlite3, sys; sqlite3.connect(sys.argv[1]).execute('PRAGMA user_version = 1')"
        subprocess.run([earlier, "-c", relabel, copy / "govern.db"], check=True)
        theirs = command(earlier, "export", "--store", copy, "--out", out)
        print(f"| | | The earlier release: {theirs} |")


def reopening(folder: Path, turns: int) -> tuple[float, float, float]:
    """Until a new process has its first decision: from the `Governor` on, in all, and with no snapshot.

    The first two are the least of three.
    """
    with Governor(POLICY, store := folder / f"reopen{turns}") as gov:
        run = gov.run(id="long", agent="lead")
        assert all(run.admit(event).admitted for number in range(turns) for event in turn(number))
        backend = gov._engine.store.backend  # type: ignore[attr-defined]

    def reopen() -> list[float]:
        copy = shutil.copytree(store, folder / os.urandom(4).hex())
        return list(map(float, subprocess.check_output([sys.executable, "-c", REOPEN, copy]).split()))

    own, whole = min(reopen() for _ in range(3))
    backend.query("DELETE FROM settings WHERE name = 'snapshot long'")
    backend.close()
    return own, whole, reopen()[0]


def written(gov: Governor, writes: int) -> list[str]:
    """Write to one key, each time with another protected value. Gives their placeholders."""
    run = gov.run(id="writer", agent="lead")
    records = ([*turn(number)][1]["result"] for number in range(writes))
    stored = [run.admit({"type": "memory_write", "data": record, **MEMORY}).content for record in records]
    gov.close()  # This signs the log, so that each read has an index to look in.
    return [record["patient"] for record in stored]


def reading(folder: Path, *writes: int) -> list[float]:
    """A new run's read of a text that the memory has reworded: the median, with the stores in turns."""
    stores = [Governor(POLICY, folder / f"memory{count}") for count in writes]
    placeholders = [written(gov, count) for gov, count in zip(stores, writes, strict=True)]
    seconds: list[list[float]] = [[] for _ in stores]
    for number in range(READS):
        for gov, known, taken in zip(stores, placeholders, seconds, strict=True):
            event = {"type": "memory_read", "text": f"We saw {known[number % len(known)]}.", **MEMORY}
            reader, began = gov.run(agent="lead"), thread_time()
            assert "Ada Wren" in reader.admit(event).content
            taken.append(thread_time() - began)
    for gov in stores:
        gov.close()
    return list(map(median, seconds))


def big_result(rows: int) -> None:
    """In a process of its own, which says what the decision took and how far its peak memory rose."""
    printed = subprocess.check_output([sys.executable, "-m", "benchmarks.big_result", str(rows)])
    seconds, round_trip, megabytes = map(float, printed.split())
    baseline = f"`json` there and back: {1000 * round_trip:.0f} ms; {seconds / round_trip:.0f} times that"
    print(f"| A result of {rows:,} customer rows | {seconds:.2f} s and {megabytes:.0f} MB | {baseline} |")


def auditing(folder: Path, log: str, earlier: str | None) -> None:
    words = "audit", log, "--jobs", 1, "--out", folder / "report.json"
    theirs = f"The earlier release: {command(earlier, *words, clean=False)}" if earlier else ""
    print(f"| `govern audit`, one process | {command(sys.executable, *words, clean=False)} | {theirs} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", default=["result", "export", "reopen", "memory"])
    parser.add_argument("--size", type=int, default=2000, help="turns and writes; ten times as many entries")
    parser.add_argument("--earlier", metavar="PYTHON", help="of an environment with an earlier release")
    parser.add_argument("--audit", metavar="LOG", help="also audit this log")
    options = parser.parse_args()
    large, small = options.size, options.size // 10
    print("| Work | CPU | Baseline |\n|---|--:|---|")
    with tempfile.TemporaryDirectory() as scratch:
        if "result" in options.rows:
            big_result(5 * large)
        if options.audit:
            auditing(Path(scratch), options.audit, options.earlier)
        if "export" in options.rows:
            exporting(Path(scratch), 10 * large, options.earlier)
        if "reopen" in options.rows:
            ways = "from `Governor(…)` on", "with the process's start", "with no snapshot"
            times = (reopening(Path(scratch), turns) for turns in (large, small))
            for way, long, short in zip(ways, *times, strict=True):
                print(f"| Reopening {large:,} turns, {way} | {long:.2f} s | {small:,} turns: {short:.2f} s |")
        if "memory" in options.rows:
            long, short = (1000 * each for each in reading(Path(scratch), large, small))
            print(
                f"| A memory read after {large:,} writes | {long:.1f} ms | {small:,} writes: {short:.1f} ms |"
            )


if __name__ == "__main__":
    main()
