"""Searches such as `refund approver:lee`. Every word has to fit the same step, or its run."""

import re
from collections.abc import Iterator, Mapping

from govern._util.values import Json
from govern.wire.shapes import listed

#: The fields of a log entry, each with what a search calls it.
_FACETS = {
    "run": "run",
    "user": "user",
    "agent": "agent",
    "to": "agent",
    "tool": "tool",
    "constraints": "rule",
    "verdict": "verdict",
    "by": "approver",
}
#: A verdict is found by the page's word for it too.
_ALSO = {"allow": "allowed", "rewrite": "rewritten masked", "escalate": "escalated held", "deny": "denied"}
_MOST_WORDS = 16


def facts_of(fields: Mapping[str, Json]) -> str:
    """Fields as the lines that a search reads."""

    def lines() -> Iterator[str]:
        for name, facet in _FACETS.items():
            for each in listed(fields.get(name) or None):
                yield f"{facet}:{' '.join(each.split())} {_ALSO.get(each, '') if name == 'verdict' else ''}\n"

    return "".join(lines()).lower()


class Search:
    """A word fits the beginning of any word in a name, whatever its case.

    A user's id may be a protected value. It has to be given whole, or it could be found letter by letter.
    """

    def __init__(self, text: str) -> None:
        self._patterns = []
        for word in text.lower().split()[:_MOST_WORDS]:
            facet, colon, rest = word.partition(":")
            if not (colon and facet in _FACETS.values()):
                facet, rest = r"\w+", word
            sought = re.escape(rest)
            pattern = rf"^(?={facet}:)(?:user:(?:.* )?{sought} |(?!user:)\w+:.*(?<![^\W_]){sought})"
            self._patterns.append((rest, re.compile(pattern, re.M)))

    def __bool__(self) -> bool:
        return bool(self._patterns)

    def fits(self, facts: str) -> bool:
        return all(word in facts and pattern.search(facts) for word, pattern in self._patterns)
