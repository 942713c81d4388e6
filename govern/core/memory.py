"""Labels and rules survive storage, summaries and the end of a run.

A key's slot says whether it is revoked and what was written last. Each written text has a slot of its own,
because a store may still hand back an older one. A store may also merge or reword what it was given, so the
key's slot gathers the taint of all writes, each placeholder has a slot, and the writes whose values could
come back without a placeholder are numbered.
"""

import hashlib
from dataclasses import asdict

from govern._util.values import Json, canonical
from govern.core import flow, subjects
from govern.core.changes import SlotName
from govern.core.evaluation import FORGOTTEN, Evaluation, Finding, Write
from govern.events import MEMORY, AgentEvent, Compact, MemoryRead, MemoryWrite
from govern.sensitive.content import rewrite
from govern.sensitive.forms import secret_from
from govern.sensitive.masking import Edit, apply
from govern.sensitive.owners import Basis, Ownership, key_of
from govern.sensitive.placeholders import PLACEHOLDER, candidates

_EMPTY = {"generation": 0, "revoked": False, "newest": None, "labelled": 0}
#: A write with more placeholders than this is numbered, which takes one slot for all of them.
_FEW = 16


def _key_slot(key: str) -> SlotName:
    return "memory", key


def _text_slot(key: str, digest: str) -> SlotName:
    return "memory", key, "text", digest


def _labelled_slot(key: str, number: int) -> SlotName:
    return "memory", key, "labelled", str(number)


def _placeholder_slot(key: str, head: dict[str, Json], placeholder: str) -> SlotName:
    return "memory", key, "placeholder", str(head["generation"]), placeholder


def _digest(content: Json) -> str:
    return hashlib.sha256(canonical(content)).hexdigest()


def _head(evaluation: Evaluation, key: str) -> dict[str, Json]:
    return evaluation.shared.get(_key_slot(key)) or _EMPTY


def write(evaluation: Evaluation, event: MemoryWrite) -> Json:
    if evaluation.masker.deliver(event.key, ()).masked:  # Whoever lists a memory sees its keys.
        evaluation.deny("flow", "The key holds a protected value; use another key.")
    delivery, vault = flow.carry(evaluation, event.content, [MEMORY]), evaluation.masker.vault
    parts = dict.fromkeys([*delivery.written, *delivery.restored, *delivery.withheld, *delivery.mentions])
    head = _head(evaluation, event.key)
    newest = _digest(delivery.content if evaluation.policy.enforced else event.content)
    entry = {
        "origin": {"run": event.run, "event": event.id, "agent": event.agent},
        "generation": head["generation"],
        "expires": event.ttl and evaluation.now + event.ttl,
        "taint": sorted(flow.marks(evaluation, delivery)),
        "secrets": [asdict(whole) for whole in dict.fromkeys(map(vault.whole, parts))],
        "placeholders": {vault.placeholder(part): asdict(part) for part in parts},
    }
    if owners := list(filter(None, map(evaluation.owners.stated, dict.fromkeys(map(key_of, parts))))):
        entry["owners"] = [asdict(each) for each in owners]
    is_masked = (
        evaluation.policy.enforced and not delivery.restored and {*delivery.written} <= {*delivery.masked}
    )
    if is_masked and len(parts) <= _FEW:
        for old, fields in entry["placeholders"].items():
            labels: dict[str, Json] = {name: entry[name] for name in ("secrets", "owners") if name in entry}
            labels["placeholders"] = {old: fields}
            evaluation.writes.append(Write(_placeholder_slot(event.key, head, old), labels, erasable=True))
    elif parts:
        head = _number(evaluation, event.key, head, entry)
    taint = sorted({*head.get("taint", ()), *entry["taint"]})
    evaluation.writes += [
        Write(_key_slot(event.key), head | {"revoked": False, "newest": newest, "taint": taint}),
        Write(_text_slot(event.key, newest), entry, erasable=True),
    ]
    return delivery.content


def _number(evaluation: Evaluation, key: str, head: dict[str, Json], entry: dict[str, Json]) -> Json:
    """Number a write's values, unless its run has written the same ones before. Gives the new head."""
    labels = [[old, part["label"]] for old, part in sorted(entry["placeholders"].items())]
    values = _digest([*labels, *entry.get("owners", ())])
    if evaluation.shared.get(seen := ("memory", key, "numbered", str(head["generation"]), values)):
        return head
    evaluation.writes += [Write(seen, True), Write(_labelled_slot(key, head["labelled"]), entry, True)]
    return head | {"labelled": head["labelled"] + 1}


def revoke(evaluation: Evaluation, key: str) -> None:
    generation = _head(evaluation, key)["generation"] + 1
    evaluation.writes.append(Write(_key_slot(key), _EMPTY | {"generation": generation, "revoked": True}))


def entry_of(evaluation: Evaluation, event: MemoryRead) -> dict[str, Json] | None:
    """What was recorded when the text was written. A read of an entry that has lapsed is denied."""
    head = _head(evaluation, event.key)
    entry = evaluation.shared.get(_text_slot(event.key, _digest(event.content)))
    if entry is None and head["newest"]:
        entry = _merged(evaluation, event, head)
    if entry is FORGOTTEN:
        evaluation.holds_forgotten = True
        evaluation.deny("memory", "This memory entry was written by a run that has been forgotten.")
        return None
    if head["revoked"] or (entry and entry["generation"] < head["generation"]):
        evaluation.deny("memory", "This memory entry was revoked.")
    elif entry and entry["expires"] is not None and evaluation.now >= entry["expires"]:
        evaluation.deny("memory", "This memory entry has expired.")
    return dict(entry) if entry else None


def _merged(evaluation: Evaluation, event: MemoryRead, head: dict[str, Json]) -> Json:
    """For a text that was never written as it stands: the newest entry, with the labels of every other."""
    key, get = event.key, evaluation.shared.get
    labelled = (get(_labelled_slot(key, number)) for number in range(head["labelled"]))
    # In format 1, a numbered slot holds the digest of a text.
    entries = [
        get(_text_slot(key, each)) if isinstance(each, str) else each for each in [head["newest"], *labelled]
    ]
    placeholders = dict.fromkeys(PLACEHOLDER.findall(canonical(event.content).decode()))
    entries += filter(None, (get(_placeholder_slot(key, head, old)) for old in placeholders))
    if FORGOTTEN in entries:
        return FORGOTTEN
    return entries[0] | {
        "taint": [label for entry in [head, *entries] for label in entry.get("taint", ())],
        "secrets": [fields for entry in entries for fields in entry["secrets"]],
        "owners": [owner for entry in entries for owner in entry.get("owners", ())],
        "placeholders": {old: part for entry in entries for old, part in entry["placeholders"].items()},
    }


def read(evaluation: Evaluation, event: MemoryRead, entry: dict[str, Json] | None) -> Json:
    if entry is None:
        return flow.carry(evaluation, event.content, [event.agent]).content
    renamed = {
        old: evaluation.masker.vault.placeholder(secret_from(part))
        for old, part in entry["placeholders"].items()
    }

    names = tuple({part["name"] for part in entry["placeholders"].values()})

    def rename(scalar: Json, _: object) -> Json:
        if not isinstance(scalar, str):
            return scalar
        found = (each for each in candidates(scalar, names) if each.placeholder in renamed)
        return apply(scalar, [Edit(start, end, renamed[old], None) for start, end, old in found])

    origin = entry["origin"]
    evaluation.evidence.append(
        origin["event"] if origin["run"] == event.run else f"{origin['run']}/{origin['event']}"
    )
    return flow.carry(
        evaluation, rewrite(event.content, rename), [event.agent], taint=frozenset(entry["taint"])
    ).content


def learn(evaluation: Evaluation, entry: dict[str, Json]) -> None:
    """Take in the values of an entry that is read, and whose they are."""
    flow.teach(evaluation, map(secret_from, entry["secrets"]))
    if with_subject := evaluation.policy.subjects:
        found = [Ownership(**fields) for fields in entry.get("owners", ())]
        # A taint stands for values that are not at hand, and so for nobody's.
        found += (Ownership(label, "", (), Basis.CLAIM) for label in entry["taint"])
        subjects.teach(evaluation, (each for each in found if each.label in with_subject))


def repair(evaluation: Evaluation, event: Compact) -> str:
    """A summary, with the text of each constraint that it lost."""
    summary: str = flow.carry(evaluation, event.text, [event.agent]).content
    kept = _plain_words(summary)
    lost = {
        constraint.id: text
        for constraint in evaluation.briefing
        if _plain_words(
            text := flow.told(evaluation.policy, evaluation.masker.vault, event.agent, constraint.text)
        )
        not in kept
    }
    if not lost:
        return summary
    cause = "The summary lost rules that still bind; they are appended."
    evaluation.findings.append(Finding("rewrite", "memory", cause, tuple(lost)))
    return "\n".join(
        [summary, "", "Rules that still bind:", *(f"- {text}" for text in dict.fromkeys(lost.values()))]
    )


def _plain_words(text: str) -> str:
    return " ".join(text.casefold().split())


def freshness(evaluation: Evaluation, event: AgentEvent) -> None:
    if event.revision is not None and event.revision != evaluation.state.revision(evaluation.now):
        evaluation.deny(
            "memory", "The rules have changed since this was planned; plan again under the current ones."
        )
