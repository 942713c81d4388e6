"""`govern approvals` and `govern approve`."""

import getpass
import json
import shlex
from dataclasses import asdict
from typing import Annotated

import typer

from govern._util.times import rfc3339
from govern.cli.runs import interceptor_at
from govern.cli.terminal import BAD_INPUT, FAILED, JsonOption, RunArgument, StoreOption, complain, say
from govern.conversation.approvals import Approvals
from govern.store.location import shown
from govern.store.store import DEFAULT


def approvals(
    store: StoreOption = DEFAULT,
    reveal: Annotated[bool, typer.Option("--reveal", help="Show the values that `user` may read.")] = False,
    as_json: JsonOption = False,
) -> None:
    """List the events that wait for a person."""
    waiting = Approvals(interceptor_at(store)).waiting(reveal=reveal)
    for approval in waiting:
        at = rfc3339(approval.at.timestamp())
        if as_json:
            print(json.dumps(asdict(approval) | {"at": at}))
            continue
        ids = [approval.run, approval.id]
        words = [
            *(["--store", shown(store)] if store != DEFAULT else []),
            *["--"] * any(i[0] == "-" for i in ids),
            *ids,
        ]
        event = {name: value for name, value in approval.event.items() if name not in ("run", "id", "at")}
        say(f"{at}  {approval.reason}")
        say(f"  {json.dumps(event, ensure_ascii=False)}")
        say(f"  govern approve {shlex.join(words)}")
    if not (waiting or as_json):
        say("Nothing waits for an approval.")


def approve(
    run: RunArgument,
    event: Annotated[str, typer.Argument(help="The held event's id.")],
    store: StoreOption = DEFAULT,
    by: Annotated[
        str | None, typer.Option(metavar="NAME", help="Who answers; by default your login.")
    ] = None,
    refuse: Annotated[bool, typer.Option("--refuse", help="Refuse it.")] = False,
    role: Annotated[
        list[str] | None,
        typer.Option("--role", metavar="ROLE", help="A role that you have; may be repeated."),
    ] = None,
    note: Annotated[str, typer.Option(metavar="TEXT", help="Words for the agent.")] = "",
) -> None:
    """Let a held event through once, or refuse it."""
    try:
        name = by or getpass.getuser()
    except (KeyError, OSError):
        raise typer.BadParameter("say who answers", param_hint="--by") from None
    inbox = Approvals(interceptor_at(store))
    decision = inbox.answer(run, event, name, not refuse, roles=role, note=note or None)
    if not decision.admitted:
        complain(decision.reason)
        raise typer.Exit(FAILED if decision.revision else BAD_INPUT)  # A failing store gives no revision.
    outlook = decision.reason or "This applies when the event is sent again."
    say(f"{'Refused' if refuse else 'Approved'} by {name}. {outlook}")
