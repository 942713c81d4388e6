"""`govern replay`: one decision for each line of events."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from govern._util.documents import open_file, parse_json, read_lines
from govern._util.values import Json
from govern.cli.terminal import BAD_INPUT, STORE_HELP, complain, policy_option
from govern.conversation.driver import valid_id
from govern.decisions import Decision
from govern.engine.interceptor import Interceptor
from govern.errors import InputError
from govern.events import new_id
from govern.limits import Limits
from govern.store.store import IN_MEMORY, Store


def replay(
    events: Annotated[str, typer.Argument(help="A JSON Lines file, or - to answer each line of stdin.")],
    policy: Annotated[str, policy_option()],
    # Not from GOVERN_STORE: a trial must not write to the store that is in use.
    store: Annotated[str, typer.Option("--store", metavar="STORE", help=STORE_HELP)] = IN_MEMORY,
) -> None:
    """Enforce a policy on recorded events, at the times that they give."""
    limits = Limits.from_environment()
    player = _Player(Interceptor(policy, Store(store), limits, {}), "stdin" if events == "-" else events)
    decided = False
    with sys.stdin.buffer if events == "-" else open_file(Path(events)) as source:
        for number, line in read_lines(source, limits.event_bytes):
            if isinstance(line, InputError) or line.strip():
                decision, decided = player.answer(line, number), True
                print(json.dumps(decision.__dict__, default=vars), flush=events == "-")
    player.interceptor.store.close()
    if not decided and events != "-":  # What a failed export leaves must not pass for a clean run.
        raise InputError("there is no event in this file", events)
    if player.faults:
        raise typer.Exit(BAD_INPUT)


class _Player:
    """Decides lines, and counts those that could not be decided."""

    def __init__(self, interceptor: Interceptor, file: str) -> None:
        self.interceptor, self.faults, self._file = interceptor, 0, file
        #: An event without a time happens at that of the last one that had one.
        self._now: float | None = None

    def answer(self, line: str | InputError, number: int) -> Decision:
        fields: Json = None
        try:
            if isinstance(line, InputError):
                raise line
            event = self.interceptor.parse(fields := parse_json(line))
        except InputError as error:
            is_piece = isinstance(line, str) and not isinstance(fields, dict)
            advice = "; write each event as one object on a line of its own" if is_piece else ""
            decision = self._refuse(fields, f"{self._file}:{number}: {error.cause}{advice}")
        else:
            self._now = event.at.timestamp() if event.at else self._now
            if (decision := self.interceptor.admit(event, self._now)).revision:
                return decision
        self.faults += 1
        complain(decision.reason)
        return decision

    def _refuse(self, fields: Json, reason: str) -> Decision:
        run, name = (valid_id(fields.get(key)) if isinstance(fields, dict) else None for key in ("run", "id"))
        if run is None:
            return Decision(id=name or new_id(), verdict="deny", reason=reason)
        return self.interceptor.refuse(run, name, reason, now=self._now)
