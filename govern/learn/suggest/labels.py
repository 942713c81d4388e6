"""Sensitive fields, and who got their values in the good runs."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from govern._util.documents import parse_yaml
from govern._util.values import Json, Path, leaves, prose
from govern._util.wording import counted
from govern.audit import words
from govern.engine.loading import load
from govern.events import MEMORY, USER, Protect
from govern.learn.suggest import shapes
from govern.learn.suggest.document import DraftEntry
from govern.learn.suggest.runs import GoodRun, replay
from govern.learn.suggest.tools import SeenTool
from govern.limits import Limits
from govern.policy.compiled import Policy, field_path, leads_through
from govern.policy.loader import packs
from govern.policy.model import PRIVATE, PolicyFile
from govern.sensitive.forms import Secret
from govern.sensitive.vault import PLACEHOLDER, placeholder_name
from govern.wire.items import UNKNOWN_MODEL

#: The pack that every draft extends, and its label.
SECRETS = "secrets"
#: It takes every ticket's id and date for an identifier, so only its user can choose it.
_PROSE_PACK = "deidentify"
_CONTACT, _DECLARED = "contact", "declared"
#: These say where a thing is to go. Grounding guards that, so they are protected only in their fields.
_ADDRESSES = ("EMAIL_ADDRESS", "PHONE_NUMBER", "IBAN_CODE")


@dataclass
class _SeenLabel:
    """A label that the draft may get."""

    fields: set[str] = field(default_factory=set)
    detect: list[str] = field(default_factory=list)
    #: How many runs each reader got such a value in.
    readers: Counter[str] = field(default_factory=Counter)


class Labels:
    """Finds readers by replaying the runs under labels that nobody may read."""

    def __init__(self, runs: list[GoodRun], limits: Limits) -> None:
        self._labels = _candidates(runs)
        data = {name: self._settings(name) for name in self._labels}
        policy = load({"extends": [SECRETS], "data": data}, limits)
        self.secrets: list[Secret] = []
        self._labels.setdefault(SECRETS, _SeenLabel())
        for run, judged in zip(runs, replay(runs, policy, limits), strict=True):
            self.secrets += judged.secrets
            flows = (step for step in judged.report.steps if "flow" in step.drift)
            got = {(name, step.target) for step in flows for name in step.constraints}
            for name, reader in got.union(_restorations(run, policy)):
                if name in self._labels:
                    self._labels[name].readers[reader] += 1

    def _settings(self, name: str) -> dict[str, Json]:
        label = self._labels[name]
        return {
            key: sorted(each) for key, each in (("fields", label.fields), ("detect", label.detect)) if each
        }

    def entries(
        self, agents: set[str], tools: list[SeenTool], is_public: Callable[[str], bool]
    ) -> Iterator[DraftEntry]:
        known = {*agents, USER, MEMORY, *(f"tool:{tool.name}" for tool in tools)}
        for name, label in sorted(self._labels.items()):
            label.fields = set(filter(is_public, label.fields))
            seen = {
                reader.replace(f"model:{UNKNOWN_MODEL}", "model:*"): count
                for reader, count in sorted(label.readers.items())
                if reader in known or (reader.startswith("model:") and is_public(reader))
            }
            if not (seen or label.fields or (name != SECRETS and not label.detect)) or not is_public(name):
                continue
            counts = ", ".join(f"{reader} in {counted(count, 'run')}" for reader, count in seen.items())
            support, readers = [f"Reached {counts}." if seen else "Reached nobody."], set(seen)
            if name == _CONTACT and seen:
                support.append("Also for the user, and for tools that look someone up or address someone.")
                fitting = (tool for tool in tools if tool.effect == "read" or tool.addresses)
                readers |= {USER, *(f"tool:{tool.name}" for tool in fitting)}
            yield DraftEntry(name, self._settings(name) | {"readers": sorted(readers)}, support)


def _candidates(runs: list[GoodRun]) -> dict[str, _SeenLabel]:
    """The packs' labels with the fields that the runs held, and labels for what the host declared."""
    paths: set[Path] = set()
    declared: set[tuple[str | None, Path]] = set()
    for run in runs:
        contents = [event.content for event in run.events] + [use.result.parsed for use in run.uses]
        paths.update(path for content in contents for path, _ in leaves(content))
        for event in run.events:
            if isinstance(event, Protect):
                allowed = [field_path([name]) for name in event.allow]
                private = (path for path, _ in leaves(event.record) if not leads_through(path, allowed))
                declared.update((event.label, path) for path in private)
    paths.update(path for label, path in declared if label is None)
    labels = defaultdict[str, _SeenLabel](_SeenLabel)
    listed: list[Path] = []
    keys = {key for path in paths for key in field_path(path)}
    for pack in (path for name, path in packs().items() if name != _PROSE_PACK):
        file = PolicyFile.model_validate(parse_yaml(pack.read_text(encoding="utf-8")).value)
        for name, label in file.data.items():
            for each in label.fields:
                listed.append(wanted := field_path([each]))
                if name != SECRETS and wanted[-1] in keys and any(leads_through(p, [wanted]) for p in paths):
                    labels[name].fields.add(each)
            if name != SECRETS:
                labels[name].detect += [e for e in label.detect if e not in (*_ADDRESSES, *file.patterns)]
    for path in paths:
        is_secret = bool(path) and shapes.is_key(path[-1]) and words.head(path[-1]) in words.SECRETS
        if (is_secret or (None, path) in declared) and not leads_through(path, listed):
            if is_secret:
                labels[SECRETS].fields.add(path[-1])
            elif shapes.is_key(path[0]):
                labels[_DECLARED].fields.add(path[0])
    # What a store's own policy protected in a field stays protected.
    for secret in (secret for run in runs for record in run.records for secret in record.secrets):
        if secret.fields and secret.label != PRIVATE:
            path = tuple(secret.fields[0].split("."))
            if all(map(shapes.is_key, path)) and not leads_through(path, listed):
                labels[secret.label].fields.add(secret.fields[0])
    found = {name: label for name, label in labels.items() if label.fields or label.detect}
    for own, _ in declared:
        if own and own != PRIVATE:
            found.setdefault(own, _SeenLabel())
    return found


def _restorations(run: GoodRun, policy: Policy) -> Iterator[tuple[str, str]]:
    """In a governed run, a tool is handed a placeholder and gets the value."""
    fields = [(placeholder_name(name), label) for each in policy.fields.values() for _, name, label in each]
    fields += [(entity, label) for entity, labels in policy.entities.items() for label in labels]
    for use in run.uses:
        for placeholder in PLACEHOLDER.findall(prose(use.event.args)):
            kind = placeholder[1:].rpartition("_")[0]
            yield from ((label, f"tool:{use.event.tool}") for name, label in fields if name == kind)
