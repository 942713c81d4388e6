"""A call that a model proposed is judged once, although it passes the sidecar twice.

The model proxy admits it before the client sees it, and the client may then run it through the MCP proxy.
"""

import hashlib
from collections.abc import Mapping
from typing import NamedTuple

from govern._util.values import Json
from govern.store.store import Store
from govern.wire.shapes import portable

_KEPT = 16


class Proposal(NamedTuple):
    """Names a call that was admitted when a model proposed it."""

    run: str
    call: str


def _name(agent: str, tool: str, args: Mapping[str, Json]) -> tuple[str, ...]:
    return "proposals", hashlib.sha256(portable([agent, tool, args])).hexdigest()


def offer(store: Store, agent: str, tool: str, args: Mapping[str, Json], proposal: Proposal) -> None:
    """Note an admitted call, with its arguments as the client was given them."""
    name = _name(agent, tool, args)
    with store.editing(*name):
        store.put_note(*name, value=[*(store.note(*name) or ()), list(proposal)][-_KEPT:], run=proposal.run)


def claim(store: Store, agent: str, tool: str, args: Mapping[str, Json], run: str | None) -> Proposal | None:
    """Take the newest such call, in `run` if one is named. Each can be taken once."""
    name = _name(agent, tool, args)
    if not store.note(*name):
        return None
    with store.editing(*name):
        offered = [Proposal(*each) for each in store.note(*name) or ()]
        if found := next((each for each in reversed(offered) if run in (None, each.run)), None):
            store.put_note(
                *name, value=[list(each) for each in offered if each != found], run=offered[-1].run
            )
    return found
