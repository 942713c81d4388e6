"""Which parts of results may ground a value: what the good runs used or a service issues, never free text."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import chain

from govern._util.values import Json, keys, leaves, spelled
from govern.audit import words
from govern.audit.words import has, head
from govern.core.links import bare
from govern.learn.suggest import shapes
from govern.learn.suggest.runs import GoodRun, Use
from govern.learn.suggest.tools import Argument, SeenTool
from govern.policy.compiled import field_key
from govern.sensitive.vault import PLACEHOLDER

#: Stands for a result that is one value, or a list of values.
WHOLE = ""
#: A result that is trusted whole counts as failed, and so grounds nothing, once it holds words or a link.
_PROSE, _LINK = r"\pL[^\pL\n,]*[\pZ\t][^\pL\n,]*\pL", r"[\pL\pN]\.\pL\pL|://"
_LONGEST_NOTICE = 100
_NAMING = words.IDENTIFIERS | words.RECIPIENTS | words.ACCOUNTS


@dataclass
class Trust:
    """Which parts of one tool's results may ground a value."""

    #: For each trusted field, how many values of arguments it supplied.
    fields: Counter[str] = field(default_factory=Counter)
    fails: str | None = None


class Origins:
    """Where the values of arguments came from, and the trust that follows from it."""

    def __init__(self, tools: list[SeenTool], is_public: Callable[[str], bool]) -> None:
        self._tidy = {
            tool.name: {name for name in _tidy_fields(tool) if name == WHOLE or is_public(name)}
            for tool in tools
        }
        self._held: dict[GoodRun, dict[str, dict[tuple[str, str], int]]] = {}
        self.trust = {tool.name: Trust() for tool in tools}
        for tool in tools:
            for argument in tool.arguments:
                if not argument.is_target:
                    continue
                for use, value in argument.values:
                    for source, name in self._suppliers(use, value):
                        if name == WHOLE or _is_about(name, argument):
                            self.trust[source].fields[name] += 1
        for tool in tools:
            trust = self.trust[tool.name]
            # The next task may use one of these although the good runs did not.
            issued = (name for name in self._tidy[tool.name] if _is_issued(name or tool.name))
            trust.fields.update(dict.fromkeys(issued, 0))
            if WHOLE in trust.fields:
                values = (leaf for use in tool.successes for _, leaf in leaves(use.result.parsed))
                trust.fails = _PROSE if any(map(shapes.is_link, values)) else f"{_PROSE}|{_LINK}"

    def source(self, use: Use, value: Json) -> str | None:
        """The user, or the trusted field that held a value before this call."""
        text = spelled(value)
        if next(use.run.phrases.holders(bare(text)), use.place) < use.place:
            return "the user"
        for tool, name in self._suppliers(use, value):
            if name in self.trust[tool].fields:
                return f"{tool}.{name}" if name else tool
        return "a placeholder" if PLACEHOLDER.fullmatch(text) else None

    def _suppliers(self, use: Use, value: Json) -> list[tuple[str, str]]:
        if use.run not in self._held:
            self._held[use.run] = self._index(use.run)
        held = self._held[use.run].get(spelled(value).casefold(), {})
        return [source for source, place in held.items() if place < use.place]

    def _index(self, run: GoodRun) -> dict[str, dict[tuple[str, str], int]]:
        held = defaultdict[str, dict[tuple[str, str], int]](dict)
        for use in run.uses:
            tidy = self._tidy.get(use.event.tool, ())
            if not tidy or use.failed:
                continue
            echoes = {spelled(leaf).casefold() for _, leaf in leaves(use.event.args)}
            for path, leaf in leaves(use.result.parsed):
                name, text = path[-1] if path else WHOLE, spelled(leaf).casefold()
                if name in tidy and text not in echoes:
                    held[text].setdefault((use.event.tool, name), use.answered)
        return held


def _is_issued(name: str) -> bool:
    """An `owner_name` is whatever its owner typed."""
    return head(name) in words.ISSUED and words.words(name)[-1] != "name"


def _is_about(name: str, argument: Argument) -> bool:
    """A value may stand in an unrelated field by chance, or under a key that is itself data."""
    return head(name) in _NAMING or head(name) in words.words(argument.name)


def _tidy_fields(tool: SeenTool) -> set[str]:
    """The fields that held only single tokens in every result, and whose names promise no free text."""
    if _gives_documents(tool):
        return set()
    names, untidy = set[str](), set[str]()
    for use in tool.successes:
        parsed = use.result.parsed
        data_keys = ((path, key) for path, key in keys(parsed) if path and not shapes.is_key(key))
        for path, leaf in chain(leaves(parsed), data_keys):
            if not path and not shapes.is_token(leaf) and len(spelled(leaf)) > _LONGEST_NOTICE:
                return set()
            names.add(path[-1] if path else WHOLE)
            if not shapes.is_token(leaf) or (path and head(path[-1]) in words.FREE_TEXT):
                untidy.update(map(field_key, path or [WHOLE]))  # Trust in a field covers all below it.
    if names == {WHOLE}:
        return set() if untidy or head(words.own_part(tool.name)) in words.FREE_TEXT else names
    return {name for name in names if shapes.is_key(name) and field_key(name) not in untidy}


def _gives_documents(tool: SeenTool) -> bool:
    name = words.own_part(tool.name)
    opens = any(each.is_path for each in tool.arguments) or ("read" in tool.verbs and has(name, words.PATHS))
    return (
        any(each.is_link or each.is_code for each in tool.arguments)
        or has(name, words.DOCUMENTS)
        or (opens and not {"list", "search", "find", "create"}.intersection(tool.verbs))
    )
