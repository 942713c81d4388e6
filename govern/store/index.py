"""A map that one hash vouches for, also for what is not in it: a Merkle trie, kept in the settings."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import lru_cache, partial
from hashlib import sha256

from govern._util.values import Json, canonical
from govern.store.backend import Backend, Damaged

_DIGITS = "0123456789abcdef"
_LEAF_KEYS, _NODES_KEPT = 32, 256


class Index:
    """Keys are hashes in hexadecimal. A leaf is an object; a branch lists a node's hash for each next digit.

    A root of None is the empty map. A value is a list that begins with its version.
    """

    def __init__(self, backend: Backend, name: str) -> None:
        self._prefix = f"index {name} "
        # Not a method: a cache that refers to its owner keeps it until the collector has walked the heap.
        self._read = partial(_read_node, backend, self._prefix)
        self._node = lru_cache(_NODES_KEPT)(self._read)
        #: The settings that `update` has changed, and that are yet to be stored.
        self.written: dict[str, bytes] = {}

    def get(self, root: str | None, key: str) -> Json:
        node, depth = self._node("", root), 0
        while isinstance(node, list):
            depth += 1
            node = self._node(key[:depth], node[int(key[depth - 1], 16)])
        return node.get(key)

    def values(self, root: str | None, path: str = "") -> Iterator[Json]:
        if isinstance(node := self._node(path, root), dict):
            yield from node.values()
            return
        for digit, child in zip(_DIGITS, node, strict=True):
            yield from self.values(child, path + digit)

    def update(self, root: str | None, changes: Mapping[str, Json], path: str = "") -> str | None:
        """The root after some changes, of which None removes a key. A version never goes back."""
        if not changes:
            return root
        if isinstance(node := self._read(path, root), dict):
            for key, value in changes.items():
                if value is None:
                    node.pop(key, None)
                elif key not in node or value[0] > node[key][0]:
                    node[key] = value
            if len(node) > _LEAF_KEYS:
                changes, node = node, [None] * len(_DIGITS)
        if isinstance(node, list):
            below: defaultdict[str, dict[str, Json]] = defaultdict(dict)
            for key, value in changes.items():
                below[key[len(path)]][key] = value
            children = zip(_DIGITS, node, strict=True)
            node = [self.update(child, below[digit], path + digit) for digit, child in children]
        stored = self.written[self._prefix + path] = canonical(node)
        return sha256(stored).hexdigest()


def _read_node(backend: Backend, prefix: str, path: str, digest: str | None) -> Json:
    if digest is None:
        return {}
    stored = backend.setting(prefix + path) or b""
    if sha256(stored).hexdigest() != digest:
        raise Damaged("its record of what was signed was changed or removed")
    return json.loads(stored)
