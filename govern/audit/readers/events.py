"""govern's own events, bare or as the entries of an export."""

from collections import OrderedDict

from govern._util.values import Json
from govern.audit.readers.runs import OPEN_RUNS, Output
from govern.audit.records import SKIPPED, Blank, End, Logged, Record
from govern.errors import InputError
from govern.events import EVENT_TYPES, USER, parse_event
from govern.sensitive.forms import Secret
from govern.store.entries import FORGET
from govern.wire.shapes import listed, name

#: How far to look ahead for the agents of a run that has no `start`.
_LOOK_AHEAD = 5000
#: A stopped run stays open for a while, since an event after its `stop` is a finding.
_STOPPED_RUNS = 50
_REMEMBERED_RUNS = 20_000


def is_event(record: dict[str, Json]) -> bool:
    if "role" in record or "messages" in record:
        return False
    return ("run" in record and "type" in record) or (
        name(record.get("type")) in EVENT_TYPES and "agent" in record
    )


def is_entry(record: dict[str, Json]) -> bool:
    return "seq" in record and "hash" in record and "run" in record


def is_checkpoint(record: dict[str, Json]) -> bool:
    return "signature" in record and "root" in record


class Events:
    """Reads logs of govern's own events into runs."""

    def __init__(self, out: Output) -> None:
        self._out = out
        #: Each with the file that it was last seen in.
        self._open: OrderedDict[str, str] = OrderedDict()
        self._stopped: OrderedDict[str, str] = OrderedDict()
        self._dropped: OrderedDict[str, None] = OrderedDict()
        self._held: list[Record] = []
        self._unstarted: set[str] = set()
        self._count = 0

    def entry(self, entry: dict[str, Json], secrets: tuple[Secret, ...] = ()) -> None:
        if entry.get("repeat") or entry.get("type") in ("invalid", "apply", FORGET):
            return
        if isinstance(event := entry.get("event"), dict):
            self.event(event | {"at": entry.get("at")}, secrets)
            if "sealed" in entry and "flow" in listed(entry.get("drift")):
                # An export holds a placeholder where this event leaked a value.
                self._put(Blank(event["run"], self._out.file, self._out.line, cause="an export is masked"))
        elif run := name(entry["run"]):
            self._touch(run)
            self._put(Blank(run, self._out.file, self._out.line))
        else:
            self._out.fault("the entry names no run")

    def event(self, fields: dict[str, Json], secrets: tuple[Secret, ...] = ()) -> None:
        out = self._out
        self._count += 1
        if fields.get("id") is None:
            fields = fields | {"id": f"event-{self._count}"}
        try:
            event = parse_event(fields, out.defaults.limits)
        except InputError:
            if known := name(fields.get("run")):
                self._put(Blank(known, out.file, out.line, fields, SKIPPED))
            raise
        run, fields = event.run, fields | {"run": event.run, "id": event.id}
        last_file = self._open.get(run) or self._stopped.get(run)
        if event.type == "start":
            if last_file not in (None, out.file):
                self.end(run)
            if fields.get("cwd") is None and out.defaults.cwd:
                fields["cwd"] = out.defaults.cwd
            self._unstarted.discard(run)
        elif last_file is None:
            self._unstarted.add(run)
        self._touch(run, stops=event.type == "stop")
        self._put(Logged(fields, out.file, out.line, secrets=secrets))
        if self._dropped.pop(run, False) is None and event.type != "start":
            self._put(Blank(run, out.file, out.line))  # What it did before is no longer known.

    def _touch(self, run: str, *, stops: bool = False) -> None:
        runs, most = (
            (self._stopped, _STOPPED_RUNS) if stops or run in self._stopped else (self._open, OPEN_RUNS)
        )
        self._open.pop(run, None)
        runs[run] = self._out.file
        if len(runs) > most:
            self.end(oldest := next(iter(runs)))
            self._dropped[oldest] = None
            if len(self._dropped) > _REMEMBERED_RUNS:
                self._dropped.popitem(last=False)

    def end(self, run: str) -> None:
        if run in self._unstarted:
            self.release()
        if self._open.pop(run, None) or self._stopped.pop(run, None):
            self._put(End(run))

    def end_all(self) -> None:
        for run in [*self._stopped, *self._open]:
            self.end(run)

    def _put(self, record: Record) -> None:
        self._held.append(record)
        if not self._unstarted or len(self._held) >= _LOOK_AHEAD:
            self.release()

    def release(self) -> None:
        """Give out what was held, with a `start` before each run that has none."""
        lacking: dict[str, list[Logged]] = {run: [] for run in self._unstarted}
        for record in self._held:
            if isinstance(record, Logged) and record.fields["run"] in lacking:
                lacking[record.fields["run"]].append(record)
        for record in self._held:
            if isinstance(record, Logged) and (events := lacking.pop(record.fields["run"], None)):
                self._out.records.append(self._start(events))
            self._out.records.append(record)
        self._held, self._unstarted = [], set()

    def _start(self, events: list[Logged]) -> Logged:
        """It names each agent that takes part before anyone has delegated to it."""
        is_first: dict[str, bool] = {USER: False}
        for fields in (event.fields for event in events):
            if fields["type"] != "revoke" and fields.get("agent"):
                is_first.setdefault(fields["agent"], True)
            if fields["type"] == "delegate":
                is_first.setdefault(fields["to"], False)
        head, defaults = events[0], self._out.defaults
        agents = [agent for agent in is_first if is_first[agent]] or [defaults.agent]
        start = {
            "type": "start",
            "run": head.fields["run"],
            "id": "implied-start",
            "at": head.fields.get("at"),
        }
        start |= {"agent": agents if len(agents) > 1 else agents[0], "cwd": defaults.cwd}
        return Logged({key: value for key, value in start.items() if value is not None}, head.file, head.line)
