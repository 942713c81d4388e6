"""Learn protected values from the fields that hold them."""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple

from govern._util.values import Json, Path, leaves, spelled
from govern.policy.compiled import Policy, field_path
from govern.policy.model import PRIVATE
from govern.sensitive.detect.credentials import is_stand_in
from govern.sensitive.folding import fold
from govern.sensitive.forms import Secret
from govern.sensitive.records import read
from govern.sensitive.records.nodes import Cell
from govern.sensitive.subjects import NOBODY, People, with_subjects
from govern.sensitive.vault import PLACEHOLDER, placeholder_name


def _matches(policy: Policy, path: Path) -> list[tuple[str, str]]:
    """The policy's fields, each with its label, that a path leads to or through."""
    if policy.fields.keys().isdisjoint(keys := field_path(path)):
        return []
    return [
        (name, label)
        for end, key in enumerate(keys, 1)
        for field, name, label in policy.fields.get(key, ())
        if keys[:end][-len(field) :] == field
    ]


def _secret(value: Json, label: str, field: str, path: Path) -> Secret:
    return Secret(value, label, placeholder_name(field), tuple(dict.fromkeys((field, path[-1]))))


def _is_value(leaf: Json) -> bool:
    return not isinstance(leaf, str) or bool(PLACEHOLDER.sub("", leaf).strip())


def secrets_in_fields(policy: Policy, value: Json, columns: Sequence[str] = ()) -> Iterator[Secret]:
    """The values under the policy's fields, in any layout. `columns` name the cells of bare rows."""
    if not policy.fields:
        return
    matches: dict[Path, list[tuple[str, str]]] = {}  # A column is looked up once, however long it is.
    for path, leaf in leaves(read(value, frozenset(policy.fields), columns)):
        if (matched := matches.get(path)) is None:
            matched = matches[path] = _matches(policy, path)
        if matched:
            yield from _secrets(leaf, path, matched)


def _secrets(leaf: Json, path: Path, matched: list[tuple[str, str]]) -> list[Secret]:
    scalar = leaf.value if isinstance(leaf, Cell) else leaf
    return [
        _secret(scalar, label, field, path)
        for field, label in matched
        if _is_value(leaf) and not is_stand_in(field, path, scalar, in_text=isinstance(leaf, Cell))
    ]


class OwnedLeaf(NamedTuple):
    """A scalar, with its people for the labels that share one subject."""

    labels: frozenset[str]
    path: Path
    leaf: Json
    people: People
    #: What it is under those labels' fields.
    secrets: list[Secret]


def owned_in(
    policy: Policy, value: Json, columns: Sequence[str], around: People, label: str | None = None
) -> Iterator[OwnedLeaf]:
    """Whose each scalar is. `around` own what names nobody, and `label` is that of a declared record."""
    subjects = dict.fromkeys(policy.subjects.values())
    records = read(value, frozenset([*policy.fields, *subjects]), columns)

    def matches(labels: frozenset[str], path: Path) -> list[tuple[str, str]]:
        found = [(path[0], label)] if label else _matches(policy, path)
        return [(field, name) for field, name in found if name in labels]

    for subject in subjects:
        labels = frozenset(name for name, field in policy.subjects.items() if field == subject)
        matched = cache(partial(matches, labels))
        for path, leaf, people in with_subjects(records, subject, matched, around):
            yield OwnedLeaf(labels, path, leaf, people, _secrets(leaf, path, matched(path)))


def people_in(policy: Policy, value: Json, columns: Sequence[str]) -> set[str]:
    """Everyone whom the field of a subject names."""
    return {person for each in owned_in(policy, value, columns, NOBODY) for person in each.people}


def split_record(
    policy: Policy, record: Json, allow: Sequence[str], label: str | None
) -> tuple[list[Secret], list[str]]:
    """The protected values of a declared record, and the folded text of its public ones.

    `allow` names paths from the top, so that a public `name` does not expose `guardian.name`.
    """
    allowed = {field_path([name]) for name in allow}
    secrets, public = [], []
    for path, leaf in leaves(record):
        keys = field_path(path)
        if any(keys[:end] in allowed for end in range(1, len(keys) + 1)):
            public.append(fold(spelled(leaf)))
        elif _is_value(leaf):
            matched = _matches(policy, path) or [(path[0], PRIVATE)]
            secrets += [_secret(leaf, label or listed, field, path) for field, listed in matched]
    return secrets, public
