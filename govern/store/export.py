"""The log as JSON Lines, with content masked, ending in a signed checkpoint."""

import json
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from hashlib import sha256
from heapq import merge
from zlib import crc32

from govern._util.values import Json, dumps, spelled
from govern.core.changes import TAGS, Constrained, Grant, Learned, Step
from govern.errors import ProofError
from govern.events import Protect, event_fields, is_made_up
from govern.policy.compiled import Policy
from govern.sensitive.fields import secrets_in_fields, split_record
from govern.sensitive.forms import Secret
from govern.sensitive.masking import Masker
from govern.sensitive.vault import Vault
from govern.store import checkpoints, entries
from govern.store.backend import Damaged, Row
from govern.store.journal import placeholder_salt
from govern.store.merkle import Tree
from govern.store.proof import Report, line_digest
from govern.store.store import Store

_CHOSEN_BY_HOST = ("type", "run", "at", "by")
#: The changes that hold values, or a signature to check.
_READ = {TAGS[kind] for kind in (Learned, Grant, Constrained)}
#: An export reads a run once for its values, and again to show it. It keeps this many small entries between.
_ENTRIES_KEPT, _SMALL_BYTES = 8192, 8192
_VALUES_KEPT, _SHORT = 256, 1024
_WORTH_A_PROCESS = 2000
_FIRST = ("run", "seq", "at", "type", "id", "agent", "verdict")
_print = json.JSONEncoder(check_circular=False).encode

#: By hash, an entry's body and its event.
Opened = dict[bytes, tuple[dict[str, Json], Json]]
#: Each with its position, its entry's hash and its own digest.
Lines = Iterator[tuple[int, bytes, bytes, str]]


class _RunReader:
    """Shows one run's entries with every value masked that the run ever learned."""

    def __init__(self, store: Store, run: str, opened: Opened) -> None:
        keys, record = store.open(), store.backend.run(run)
        self.key = store.unwrap(run, record)
        self._opened: Opened = opened
        assert record
        self.policy = store.policy(record.policy)
        self.last_seq, self.shown_seq, forgotten = 0, 0, False
        vault = Vault(placeholder_salt(self.key) if self.key else b"", self.policy.file.data)
        in_arguments = list[Secret]()
        #: By call, the names of the cells in its result's bare rows.
        self._columns: dict[str, Sequence[str]] = {}
        for row, body in entries.chained(store.backend, run):
            self.last_seq = row.seq
            if forgotten := forgotten or body.get("type") == entries.FORGET:
                if not entries.is_signed_row(row, keys):
                    raise Damaged("an entry has no valid signature")
                self.key = None
            elif self.key:
                parts = entries.unseal(row, self.key)
                if body["type"] == "apply" and "policy" in body:
                    self.policy = store.policy(body["policy"])
                    vault = vault.under(self.policy.file.data)
                for stored in parts["changes"]:
                    if stored[0] in _READ:
                        change = entries.read_change(run, keys, *stored)
                        if isinstance(change, Learned):
                            vault = vault.learning(change.secrets, change.public)
                # A run does not learn from arguments, but a report hides their protected fields.
                if (event := parts["event"]) and event["type"] == "tool_call":
                    in_arguments += secrets_in_fields(self.policy, event.get("args"))
                    if parts["judged"]:
                        self._columns[event["id"]] = self.policy.tool(event["tool"]).settings.columns or ()
                if len(opened) < _ENTRIES_KEPT and len(row.sealed) < _SMALL_BYTES:
                    opened[row.hash] = body, event
        if self.key is None and not forgotten:
            raise Damaged("a run's key is gone, and no entry says that it was forgotten")
        self.masker = Masker(vault.learning(in_arguments))
        self._hidden: dict[str | bytes, Json] = {}

    def line(self, row: Row) -> dict[str, Json]:
        if row.hash in self._opened:
            body, event = self._opened.pop(row.hash)
        else:
            body, event = entries.body_of(row), self.key and entries.unseal(row, self.key)["event"]
        if event and "result" in event and (columns := self._columns.get(event["call"])):
            event["result"] = self.masker.deliver(event["result"], (), columns).content
        event = _masked(event, self.policy, self.masker, self._hide) if event and self.key else None
        return body | {"event": event, "sealed": sha256(row.sealed).hexdigest(), "hash": row.hash.hex()}

    def _hide(self, value: Json) -> Json:
        if not self.masker.vault:
            return value
        if len(key := value if type(value) is str else dumps(value)) > _SHORT:
            return self.masker.hide(value)
        if key not in self._hidden:  # Names, ids and small records come again and again.
            if len(self._hidden) >= _VALUES_KEPT:
                self._hidden.clear()
            self._hidden[key] = value if type(key) is str and is_made_up(key) else self.masker.hide(value)
        return self._hidden[key]


def run_entries(store: Store, run: str, after: int) -> Iterator[dict[str, Json]]:
    """One run's entries, as an export shows them."""
    reader = _RunReader(store, run, {})
    while page := [row for row in store.backend.entries(run, after) if row.seq <= reader.last_seq]:
        yield from map(reader.line, page)
        after = page[-1].seq


def shown(
    step: Step, policy: Policy, masker: Masker, readable: Container[str] = (), columns: Sequence[str] = ()
) -> Json:
    """A step's event, for someone who may read only those labels. `columns` name a result's bare rows."""
    if (event := step.event) is None:
        return None
    fields = entries.parse(dumps(event_fields(event)))
    if columns and "result" in fields:
        fields["result"] = masker.deliver(fields["result"], readable, columns).content
    return _masked(fields, policy, masker, lambda value: masker.deliver(value, readable).content)


def _masked(fields: dict[str, Json], policy: Policy, masker: Masker, mask: Callable[[Json], Json]) -> Json:
    if fields["type"] == "protect":
        event = Protect.model_validate(fields)
        secrets = split_record(policy, event.record, event.allow, event.label)[0]
        fields["record"] = _replaced(event.record, {s.text: masker.vault.placeholder(s) for s in secrets})
    return {name: value if name in _CHOSEN_BY_HOST else mask(value) for name, value in fields.items()}


def _replaced(value: Json, placeholders: dict[str, str]) -> Json:
    if isinstance(value, dict):
        return {key: _replaced(item, placeholders) for key, item in value.items()}
    if isinstance(value, list):
        return [_replaced(item, placeholders) for item in value]
    return placeholders.get(spelled(value), value)


def export(store: Store, report: Report = lambda *_: None, processes: int = 1) -> Iterator[str]:
    """Each line, without its newline. A store that was tampered with gets no closing checkpoint.

    `report` is told how many entries are done. Several `processes` are forked, and share out the runs.
    """
    signed, keys = store.sign().tree(), store.open()
    tree, text = Tree(), sha256()
    parts = max(1, min(processes, signed.size // _WORTH_A_PROCESS))
    makers = [partial(_lines, store, signed.size, part, parts) for part in range(parts)]
    with _at_once(makers) as streams:
        for _, entry_hash, digest, line in merge(*streams):
            tree.add(entry_hash)
            text.update(digest)
            yield line
            if tree.size % 256 == 0 or tree.size == signed.size:
                report(tree.size, signed.size)
    if (tree.size, tree.root()) != (signed.size, signed.root()):
        raise ProofError("the store's entries are not those that its last checkpoint signed")
    yield _printed(checkpoints.sign(tree, keys, text=text.hexdigest()))


def _at_once(makers: Sequence[Callable[[], Lines]]) -> AbstractContextManager[list[Lines]]:
    if len(makers) == 1:
        return nullcontext([makers[0]()])
    from govern._util.forks import forked  # A program that never exports is spared `multiprocessing`.

    return forked(makers)


def _lines(store: Store, size: int, part: int, parts: int) -> Lines:
    """Those of one share of the runs."""
    readers, opened, position = dict[str, _RunReader](), Opened(), 0
    while page := store.backend.log(position)[: size - position]:
        for row in page:
            position += 1
            if crc32(row.run.encode(errors="surrogatepass")) % parts != part:
                continue
            reader = readers[row.run] = readers.get(row.run) or _RunReader(store, row.run, opened)
            reader.shown_seq += 1
            if row.seq != reader.shown_seq:
                raise ProofError("the store's log does not have a run's entries in their order")
            line = reader.line(row)
            yield position, row.hash, line_digest(line), _printed(line)
            if row.seq >= reader.last_seq:
                del readers[row.run]


def _printed(line: dict[str, Json]) -> str:
    return _print({name: line[name] for name in _FIRST if name in line} | line)
