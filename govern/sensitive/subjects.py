"""Say whose each value of some records is, by the field that names their subject."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache

from govern._util.values import Json, Path, leaves, spelled
from govern.policy.compiled import field_key, field_path
from govern.sensitive.records.nodes import Parts, Resource, Segments, WithRecords

People = frozenset[str]
Owned = tuple[Path, Json, People]

NOBODY: People = frozenset()
_UNSAID = object()
_MOST_JOINT_OWNERS = 64  # A longer list of subjects is a column.
#: Where a retrieved document keeps what is known about it.
_METADATA = re.compile(r"[ac]?meta(?:data)?s?|attributes|extrainfo")
_PATIENT = re.compile(r"Patient\.id|\w+\.(?:subject|patient|beneficiary)\.reference")

_keys = lru_cache(maxsize=4096)(field_path)


def with_subjects(
    records: Json, subject: str, is_value: Callable[[Path], object], around: People
) -> Iterator[Owned]:
    """Each scalar with its path and its people. `is_value` tells the paths of the protected fields."""
    return _Walk(field_path([subject]), is_value).walk(records, (), around)


def _people(given: Json) -> People:
    """Those whom the value of a subject's field names."""
    if isinstance(given, WithRecords):
        return _people(given[0])
    if isinstance(given, list):
        return NOBODY.union(*map(_people, given))
    if isinstance(given, dict):  # A wrapper such as `{"S": …}`, or a whole person.
        return _people(next(iter(given.values())) if len(given) == 1 else given.get("id"))
    if isinstance(given, float) and given.is_integer():  # A column of whole numbers that has a gap.
        given = int(given)
    name = "" if given is None or isinstance(given, bool) else spelled(given).strip()
    return frozenset([str(name)]) if name else NOBODY


def _fields(part: Json) -> set[str]:
    if isinstance(part, Parts):
        return set().union(*map(_fields, part))
    return set(part) if isinstance(part, dict) else set()


def _by_pattern(parts: list[Json], said: list[People | None], first: int) -> list[People]:
    """For records that do not begin with their subject. Only the same fields in the same order part them."""
    size, rest = divmod(len(parts), len(said) - said.count(None))
    fields = list(map(_fields, parts))
    if rest or fields[size:] != fields[:-size] or None in said[first::size]:
        return [people or NOBODY for people in said]
    return [people or NOBODY for people in said[first::size] for _ in range(size)]


class _Walk:
    def __init__(self, subject: Path, is_value: Callable[[Path], object]) -> None:
        self._subject, self._is_value = subject, is_value
        self._beginnings = [subject[:end] for end in range(1, len(subject))]

    def walk(self, node: Json, path: Path, around: People) -> Iterator[Owned]:
        if isinstance(node, dict):
            given = self._given(node, path)
            for key, item in node.items():
                if given is _UNSAID:
                    yield from self.walk(item, (*path, key), around)
                else:
                    yield from self._beside(item, (*path, key), given)
        elif isinstance(node, WithRecords):
            inside = list(self.walk(node[1], path, around))
            named = {people for _, _, people in inside if people}
            yield path, node[0], around or (named.pop() if len(named) == 1 else NOBODY)
            yield from inside
        elif isinstance(node, Resource):
            yield from self.walk(node[0], path, self._patient(node) or around)
        elif isinstance(node, list):
            for item, people in zip(node, self._in_order(node, path, around), strict=True):
                yield from self.walk(item, path, people)
        elif node is not None:
            yield path, node, around

    def _beside(self, node: Json, path: Path, given: Json) -> Iterator[Owned]:
        """A field beside the subject's. If both are columns, each cell is the subject's in its own row."""
        if type(given) is list and type(node) is list and len(given) == len(node):
            for item, own in zip(node, given, strict=True):
                yield from self._beside(item, path, own)
        elif type(given) is dict and type(node) is dict and "id" not in given and given.keys() == node.keys():
            for key, item in node.items():
                yield from self._beside(item, (*path, key), given[key])
        else:
            people = _people(given)
            is_column = type(node) is list and not any(isinstance(item, dict) for item in node)
            is_unclear = len(people) > (1 if is_column else _MOST_JOINT_OWNERS)
            yield from self.walk(node, path, NOBODY if is_unclear else people)

    def _is_subject(self, path: Path) -> bool:
        return _keys(path)[-len(self._subject) :] == self._subject

    def _given(self, record: Json, path: Path) -> Json:
        """What a record has under the subject's field."""
        if isinstance(record, WithRecords):
            return self._given(record[1], path)
        if isinstance(record, Parts):
            said = [given for part in record if (given := self._given(part, path)) is not _UNSAID]
            return _UNSAID if not said else said[0] if len(set(map(_people, said))) == 1 else None
        if not isinstance(record, dict):
            return _UNSAID
        for key, item in record.items():
            if self._is_subject((*path, key)):
                return item
        for key, item in record.items():
            if not isinstance(item, dict | list):
                continue
            keys = _keys(inner := (*path, key))
            leads_on = any(keys[-len(each) :] == each for each in self._beginnings)
            if (leads_on or _METADATA.fullmatch(keys[-1])) and (
                given := self._given_in_each(item, inner, keys[-1] == "metadatas")
            ) is not _UNSAID:
                return given
        return _UNSAID

    def _given_in_each(self, node: Json, path: Path, is_column: bool) -> Json:
        """Chroma lists the metadata of all documents beside them."""
        if not (is_column and type(node) is list):
            return self._given(node, path)
        found = [self._given_in_each(item, path, is_column) for item in node]
        if all(given is _UNSAID for given in found):
            return _UNSAID
        return [None if given is _UNSAID else given for given in found]

    def _in_order(self, parts: list[Json], path: Path, around: People) -> list[People]:
        """The people of each item. Separate records share none, but a record's parts follow its subject."""
        if isinstance(parts, Segments):
            said, are_fields = [self._in_segment(part) for part in parts], False
        else:
            said = [self._in_pair(part, path) for part in parts]
            are_fields = isinstance(parts, Parts) and all(people is None for people in said)
            if are_fields:
                given = (self._given(part, path) for part in parts)
                said = [None if each is _UNSAID else _people(each) for each in given]
        if (first := next((at for at, people in enumerate(said) if people is not None), None)) is None:
            return [around] * len(parts)
        is_one = len(set(said) - {None}) == 1
        if not is_one and any(self._is_value(inner) for inner, _ in leaves(parts[:first], path)):
            return _by_pattern(parts, said, first)
        found, current, taken = [], said[first] if is_one else NOBODY, _fields(parts[first])
        for part, people in zip(parts, said, strict=True):
            if people is not None:
                current, taken = people, _fields(part)
            elif are_fields and not taken.isdisjoint(_fields(part)):
                current = NOBODY  # Another record of the same kind, which lacks its subject.
            found.append(current or NOBODY)
        return found

    def _in_pair(self, pair: Json, path: Path) -> People | None:
        """`{name: member_id, value: m-1}`, or such a row."""
        if not isinstance(pair, dict | Parts) or len(pair) > 8:
            return None
        name = self._subject[-1]
        texts = pair.values() if isinstance(pair, dict) else pair
        if not any(isinstance(text, str) and len(text) < 96 and field_key(text) == name for text in texts):
            return None
        return _people([leaf for inner, leaf in leaves(pair, path) if self._is_subject(inner)])

    def _in_segment(self, segment: Json) -> People | None:
        """An HL7 segment. PID also has the numbers of an account and of the mother, so PID.3 goes first."""
        found = [(path, leaf) for path, leaf in leaves(segment) if path[0] == "PID"]
        named = [(path[1], leaf) for path, leaf in found if self._is_subject(path)]
        own = [leaf for field, leaf in named if field == "3"] or [leaf for _, leaf in named[:1]]
        return _people(own) if found else None

    def _patient(self, resource: Resource) -> People:
        """A FHIR resource is about one person, wherever it names them. A bundle's entries are not."""
        own = [(path, leaf) for path, leaf in leaves(resource) if {"entry", "contained"}.isdisjoint(path)]
        if self._subject == ("patientid",):
            named = [str(leaf) for path, leaf in own if _PATIENT.fullmatch(".".join(path))]
            return _people([name.removeprefix("Patient/").removeprefix("urn:uuid:") for name in named])
        return _people([leaf for path, leaf in own if self._is_subject(path)])
