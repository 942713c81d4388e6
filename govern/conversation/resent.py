"""The history that a live request repeats. Each item is read once, however often it comes again."""

import hashlib
from collections.abc import Callable, Hashable, Iterable
from itertools import takewhile
from operator import attrgetter
from weakref import WeakValueDictionary

from govern._util.values import canonical, dumps
from govern.wire.codec import Codec, Part
from govern.wire.shapes import Object, decoded, loads, portable


class ResentItem:
    """What one item of a history says. Equal items share an entry for as long as a run keeps it."""

    def __init__(self, codec: Codec, item: Object) -> None:
        self._data = dumps(item)
        self.parts = [part._replace(place=None) if part.place else part for part in codec.parts(item)]
        self.hosted, self.thoughts = codec.hosted(item), codec.thoughts(item)
        self.schemas = {name: holder.get(key) for name, holder, key in codec.added_schemas(item)}
        self.is_models = any(part.is_models for part in self.parts)
        self.others, self.said = _digested(self.parts)

    def item(self) -> Object:
        """A copy of the item, which the caller may change."""
        item: Object = loads(self._data)
        return item


class ReadHistory:
    """A whole history. The next request of its conversation finds it, and reads only what it adds."""

    def __init__(self, data: bytes, earlier: "ReadHistory | None", added: list[ResentItem]) -> None:
        #: Its JSON, without the closing bracket.
        self.data = data
        self.entries: list[ResentItem] = earlier.entries + added if earlier else added
        self.parts = [part for entry in added for part in entry.parts]
        self.hosted = [tool for entry in added for tool in entry.hosted]
        self.schemas = {name: schema for entry in added for name, schema in entry.schemas.items()}
        self.others, self.said = b"".join(e.others for e in added), b"".join(e.said for e in added)
        if earlier:
            self.parts, self.hosted = earlier.parts + self.parts, earlier.hosted + self.hosted
            self.schemas = earlier.schemas | self.schemas
            self.others, self.said = earlier.others + self.others, earlier.said + self.said


#: How many items a request may add to the one before, and still find that one's reading.
_ADDED = 32
_entries: WeakValueDictionary[Hashable, ResentItem] = WeakValueDictionary()
_readings: WeakValueDictionary[Hashable, ReadHistory] = WeakValueDictionary()


def read(codec: Codec, items: list[Object], owner: Hashable, recall: Callable[[str], Object]) -> ReadHistory:
    """Read a history. `recall` gives the item for an id, which means something only to its `owner`."""

    def entry(item: Object) -> ResentItem:
        id = codec.reference(item)
        key = (codec, dumps(item)) if id is None else (owner, id)
        return _entries.get(key) or _entries.setdefault(
            key, ResentItem(codec, item if id is None else recall(id))
        )

    def name(length: int) -> Hashable:
        return codec, owner, length, dumps(items[length - 1 : length])

    data = dumps(items)[:-1]
    found = (_readings.get(name(length)) for length in range(len(items), max(0, len(items) - _ADDED), -1))
    earlier = next((each for each in found if each and data.startswith(each.data)), None)
    reading = ReadHistory(data, earlier, list(map(entry, items[len(earlier.entries) if earlier else 0 :])))
    _readings[name(len(items))] = reading
    return reading


def _digested(parts: Iterable[Part]) -> tuple[bytes, bytes]:
    others, said = [], []
    for part in parts:
        if part.kind == "said":
            said.append("".join(part.text.split()).encode(errors="surrogatepass"))
        elif part.kind == "call" and part.tool and not part.call:
            others.append(portable([part.tool, decoded(part.text) or {}]))
        else:
            others.append(canonical([part.kind, part.call, part.kind == "call" or part.text]))
    return b"".join(others), b"".join(said)


class Prefix:
    """A digest of a history that does not depend on how a client spells or splits the model's turns."""

    def __init__(self, agent: str) -> None:
        self._others, self._said = hashlib.sha256(canonical(agent)), hashlib.sha256()

    def add(self, parts: Iterable[Part]) -> None:
        self.update(*_digested(parts))

    def update(self, others: bytes, said: bytes) -> None:
        self._others.update(others)
        self._said.update(said)

    def digest(self, added: Iterable[Part] = ()) -> str:
        """The digest as it is, or as it would be with further parts."""
        others, said = self._others, self._said
        if added:
            more, others, said = _digested(added), others.copy(), said.copy()
            others.update(more[0])
            said.update(more[1])
        return hashlib.sha256(others.digest() + said.digest()).hexdigest()


class Resent:
    """A request's history, parted at the end of the model's last turn."""

    def __init__(self, agent: str, system: str, reading: ReadHistory) -> None:
        self.reading, self.entries = reading, reading.entries
        self.parts = [Part("system", system), *reading.parts]
        end = next((at for at in range(len(self.entries), 0, -1) if self.entries[at - 1].is_models), 0)
        self._end = end
        #: Whether the model has spoken in it, and what came after that.
        self.is_answered = bool(end)
        self.new = [part for entry in self.entries[end:] for part in entry.parts] if end else self.parts
        self.prefix = Prefix(agent)
        if end:
            self.prefix.add(self.parts[:1])
            unanswered = sum(len(entry.others) for entry in self.entries[end:])
            self.prefix.update(reading.others[: len(reading.others) - unanswered], reading.said)
        #: The digest of the history as the last answer left it.
        self.earlier = self.prefix.digest()
        self.prefix.add(self.new)

    def last_turn(self) -> list[Part]:
        """What the model said last."""
        entries = takewhile(attrgetter("is_models"), reversed(self.entries[: self._end]))
        return [part for entry in reversed(list(entries)) for part in entry.parts]
