"""A step as a log entry: a body in the clear, and the rest sealed with the run's key."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from hashlib import sha256
from typing import Any

import orjson
from pydantic import TypeAdapter

from govern._util.numbers import read_decimal
from govern._util.times import rfc3339
from govern._util.values import Json, canonical, dumps
from govern.core.changes import TAGS, Applied, Change, Constrained, Grant, Step
from govern.core.decide import Outcome
from govern.decisions import Decision
from govern.events import STORED_TYPES, Event, event_fields
from govern.store.backend import LOG_FORMAT, Backend, Damaged, Row
from govern.store.keys import Keys, Secretbox, is_signed

#: The fields of an event that say who and what, each with its name in the body.
_NAMES = {"agent": "agent", "to": "to", "tool": "tool", "model": "model", "call": "call", "event": "target"}
_NAMES_IN = {
    name: [pair for pair in _NAMES.items() if pair[0] in kind.model_fields]
    for name, kind in STORED_TYPES.items()
}
_CHANGES: dict[str, type[Change]] = {tag: kind for kind, tag in TAGS.items()}
_SIGNED = (Grant, Constrained, Applied)
FORGET = "forget"
_parse_exactly = json.JSONDecoder(parse_float=read_decimal).decode


def parse(data: bytes) -> Json:
    """Read what `dumps` wrote. orjson is quicker, but loses long integers and the last zero of `12.50`."""
    try:
        if orjson.dumps(value := orjson.loads(data)) == data and b"0.0000" not in data:
            return value
    except (ValueError, TypeError):  # A lone surrogate, or too deep.
        pass
    return _parse_exactly(data.decode())


def entry_hash(body: bytes, sealed_digest: bytes) -> bytes:
    return sha256(body + sealed_digest).digest()


def make_row(body: dict[str, Json], clear: bytes, sealed: bytes) -> Row:
    return Row(body["run"], body["seq"], clear, sealed, entry_hash(clear, sha256(sealed).digest()))


def head_of(run: str, last: Row | None, at: float) -> dict[str, Json]:
    """What places an entry in its run's chain."""
    seq, prev = (last.seq + 1, last.hash.hex()) if last else (1, None)
    return {"format": LOG_FORMAT, "run": run, "seq": seq, "prev": prev, "at": rfc3339(at)}


def body_of(row: Row) -> dict[str, Json]:
    if row.hash == entry_hash(row.body, sha256(row.sealed).digest()):
        try:
            body = orjson.loads(row.body)
        except ValueError:
            body = _parse_leniently(row.body)
        if isinstance(body, dict):
            return body
    raise Damaged("an entry was changed")


def _parse_leniently(body: bytes) -> Json:
    with suppress(ValueError):
        return json.loads(body)  # A name may hold a lone surrogate.
    return None


def chained(backend: Backend, run: str, last: Row | None = None) -> Iterator[tuple[Row, dict[str, Json]]]:
    """A run's entries after `last`, each with its body, checked against its hash and its predecessor."""
    while page := backend.entries(run, last.seq if last else 0):
        for row in page:
            seq, prev = (last.seq + 1, last.hash.hex()) if last else (1, None)
            body = body_of(row)
            if (row.seq, body.get("run"), body.get("seq"), body.get("prev")) != (seq, run, seq, prev):
                raise Damaged(f"entry {seq} of a run was changed or removed")
            yield (last := row), body


def lead_to(backend: Backend, last: Row) -> bool:
    """Whether a run's entries are whole up to one that is known. Each hash vouches for the one before."""
    seq, prev = 0, b"null"
    while page := backend.entries(last.run, seq):
        for row in page:
            is_whole = row.hash == entry_hash(row.body, sha256(row.sealed).digest())
            if not is_whole or row.seq != (seq := seq + 1) or b'"prev":%s' % prev not in row.body:
                return False
            if seq == last.seq:
                return row.hash == last.hash
            prev = b'"%s"' % row.hash.hex().encode()
    return False


def clear_part(outcome: Outcome, event: Event | None, hide: Callable[[str], str]) -> dict[str, Json]:
    """Who did what, the decision, and what it rested on."""
    decision = outcome.step.decision
    body: dict[str, Json] = {
        "type": event.type if event else "invalid",
        "id": hide(decision.id),
        "verdict": decision.verdict,
        "drift": decision.drift,
        "constraints": [*map(hide, decision.constraints)] if decision.constraints else [],
        # With a lone surrogate the body would have a second spelling, and with that a second hash.
        "reason": outcome.cause and outcome.cause.encode(errors="replace").decode(),
        "needs": [hide(need.tool) for need in decision.needs] if decision.needs else [],
        "revision": decision.revision,
        "enforced": decision.enforced,
        "repeat": decision.repeat,
        "grant": outcome.grant and hide(outcome.grant),
        "evidence": [*map(hide, outcome.evidence)] if outcome.evidence else [],
    }
    fields = event.__dict__ if event and outcome.step.event else {}
    if fields:
        for field, name in _NAMES_IN[body["type"]]:
            if value := fields[field]:
                body[name] = hide(value) if isinstance(value, str) else [hide(each) for each in value]
    if decision.verdict == "deny" and decision.enforced and outcome.step.ends_run:
        body["ends_run"] = True
    if fields.get("unreadable"):
        body["unreadable"] = [*map(hide, fields["unreadable"])]
    if event and event.type == "apply" and decision.verdict == "allow":
        body["policy"] = event.policy
    if "by" in fields:
        body |= {"by": fields["by"], "approved": fields["approved"]}
    return body


def sealed_part(step: Step, run: str, keys: Keys) -> bytes:
    decision, event = step.decision, step.event
    fields = decision.__dict__.copy()
    if event and decision.verdict == "allow":
        del fields["content"]  # It is the event's.
    changes = [_encode(change, run, keys) for change in step.changes]
    given = event and event_fields(event)
    parts = {"at": step.at, "judged": step.judged, "decision": fields, "changes": changes, "event": given}
    if step.applied:
        parts["applied"] = step.applied
    return dumps(parts)


def _encode(change: Change, run: str, keys: Keys) -> Json:
    kind = TAGS[type(change)]
    if not isinstance(change, _SIGNED):
        return [kind, change]
    fields = dumps(change)
    return [kind, fields.decode(), keys.sign(kind, dumps(run) + fields).hex()]


def unseal(row: Row, box: Secretbox) -> dict[str, Json]:
    parts: dict[str, Json] = parse(box.open(row.sealed, row.body))
    return parts


def read_step(row: Row, box: Secretbox, keys: Keys) -> Step:
    parts = unseal(row, box)
    event = parts["event"] and STORED_TYPES[parts["event"]["type"]].model_validate(parts["event"])
    decision = Decision.model_validate({"content": event and event.content} | parts["decision"])
    changes = [read_change(row.run, keys, *change) for change in parts["changes"]]
    return Step(event, decision, parts["at"], changes, parts["judged"], parts.get("applied", {}))


def read_change(run: str, keys: Keys, kind: str, fields: Json, signature: str = "") -> Change:
    if issubclass(_CHANGES[kind], _SIGNED):
        if not signature or not is_signed(
            keys.public, kind, dumps(run) + fields.encode(), bytes.fromhex(signature)
        ):
            raise Damaged("a grant or constraint has no valid signature")
        fields = parse(fields.encode())
    change: Change = _adapter(kind).validate_python(fields)
    return change


@cache
def _adapter(kind: str) -> TypeAdapter[Any]:
    return TypeAdapter(_CHANGES[kind])


def signed_row(body: dict[str, Json], keys: Keys) -> Row:
    """An entry of a run that has no key any more. A signature stands in place of its sealed part."""
    return make_row(body, clear := canonical(body), keys.sign("entry", clear))


def is_signed_row(row: Row, keys: Keys) -> bool:
    return is_signed(keys.public, "entry", row.body, row.sealed)
