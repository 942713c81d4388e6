"""The runs and answers at the end of the store's log, whichever process wrote them."""

import threading
from collections import OrderedDict, deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

import orjson

from govern._util.values import Json
from govern.audit.timeline import user_of
from govern.sidecar.console.search import Search, facts_of
from govern.store import entries
from govern.store.backend import Damaged
from govern.store.store import Store

MOST_RUNS, MOST_ENTRIES = 10_000, 100_000
#: The id of a `stop` that was sent from the console begins with this, and ends with who sent it.
STOPPED = "stopped"
_HEADLINE = ("type", "agent", "to", "tool", "constraints")
_LISTED = ("run", "whole", "entries", "at", "denied", "ended")


@dataclass
class _ListedRun:
    """What the list of runs knows of one."""

    run: str
    #: False if it began before the entries that were read: `denied` is then a lower bound.
    whole: bool = False
    entries: int = 0
    at: str | None = None
    denied: int = 0
    ended: str | None = None
    #: The facts of the run as a whole; None until someone searches.
    facts: str | None = None
    #: The facts of each kind of step, with the id of the newest such step.
    kinds: dict[str, str] = field(default_factory=dict)
    held: dict[str, dict[str, Json]] = field(default_factory=dict)


class Recent:
    """It reads only when asked. Apart from a run's user, it reads only what entries hold in the clear."""

    def __init__(self, store: Store) -> None:
        self._store, self.lock = store, threading.Lock()
        self._runs: OrderedDict[str, _ListedRun] = OrderedDict()
        self._answers: deque[dict[str, Json]] = deque(maxlen=MOST_RUNS)
        self.read = 0

    def catch_up(self) -> None:
        self._store.open()
        size = self._store.backend.size()
        self.read = max(self.read, size - MOST_ENTRIES)
        while self.read < size and (page := self._store.backend.log(self.read, sealed=False)):
            for row in page:
                with suppress(ValueError, KeyError, TypeError):  # Opening a damaged run says what is wrong.
                    self._note(orjson.loads(row.body))
                self.read += 1

    def runs(self, search: Search) -> Iterator[dict[str, Json]]:
        """The newest first, each with the newest kind of step that fits."""
        for run in reversed(self._runs.values()):
            listed = {name: getattr(run, name) for name in _LISTED}
            if not search or search.fits(own := self.facts(run.run)):
                yield listed
            elif event := next(
                (id for facts, id in reversed(run.kinds.items()) if search.fits(own + facts)), None
            ):
                yield listed | {"id": event}

    def answers(self, search: Search) -> Iterator[dict[str, Json]]:
        """The newest first."""
        for answer in reversed(self._answers):
            if not search or search.fits(self.facts(answer["run"]) + facts_of(answer)):
                yield answer

    def facts(self, name: str) -> str:
        """What a search can find of a run as a whole."""
        run = self._runs.get(name) or _ListedRun(name)
        if run.facts is None:
            run.facts = facts_of({"run": name})
            with suppress(Damaged):
                run.facts += facts_of({"user": user_of(self._store, name)})
        return run.facts

    def _note(self, entry: dict[str, Json]) -> None:
        run = self._runs.pop(entry["run"], None) or _ListedRun(entry["run"], whole=True)
        self._runs[run.run] = run
        if len(self._runs) > MOST_RUNS:
            self._runs.popitem(last=False)
        run.whole &= entry["seq"] == run.entries + 1
        run.entries, run.at = entry["seq"], entry["at"]
        if entry["type"] == entries.FORGET:
            run.ended, run.facts = "forgotten", None
            return
        is_denied = entry["verdict"] == "deny" and entry["enforced"]
        run.denied += is_denied
        step = {name: entry[name] for name in (*_HEADLINE, "id", "verdict") if name in entry}
        if entry.get("ends_run"):
            run.ended = "stopped by a rule"
        elif entry["type"] == "stop" and not is_denied:
            sender = entry["id"].split(" ", 2)
            run.ended = f"stopped by {sender[2]}" if sender[0] == STOPPED and len(sender) == 3 else "ended"
        elif entry["type"] == "start":
            run.facts = None
        elif entry["verdict"] == "escalate":
            run.held[entry["id"]] = step
        elif entry["type"] == "approve" and not (is_denied or entry["repeat"]):
            step = run.held.get(entry["target"], {"id": entry["target"]}) | {
                "verdict": "approved" if entry["approved"] else "refused",
                **{name: entry[name] for name in ("run", "at", "by")},
            }
            self._answers.append(step)
        run.kinds[facts_of(step)] = step["id"]
