"""`govern who` and `forget`."""

from typing import Annotated

import typer

from govern._util.wording import counted
from govern.cli.runs import interceptor_at
from govern.cli.terminal import FAILED, JsonOption, StoreOption, complain, print_json, say, table
from govern.conversation.driver import run_id
from govern.engine import people
from govern.errors import InputError
from govern.store.store import DEFAULT, Store


def who(
    subject: Annotated[str, typer.Argument(help="The person's id, as a label's subject field has it.")],
    store: StoreOption = DEFAULT,
    as_json: JsonOption = False,
) -> None:
    """List who received a person's values, which fields, and when."""
    found = people.who(Store.existing(store), people.person_of(subject))
    if as_json:
        print_json(found)
    elif found:
        table(("WHEN", "RECIPIENT", "FIELDS", "RUN", "EVENT"), map(_row, found))
    else:
        say("No run of this store has given anyone a value of this person.")


def _row(each: people.Disclosure) -> list[str]:
    recipient = f"{each.recipient} {each.user or ''}".strip()
    return [each.at, recipient, ", ".join(each.fields), each.run, each.event]


def forget(
    run: Annotated[str | None, typer.Argument(help="The run's id.")] = None,
    store: StoreOption = DEFAULT,
    subject: Annotated[
        str | None, typer.Option("--subject", metavar="SUBJECT", help="Erase every run that names a person.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="With --subject: only list what would go.")
    ] = False,
) -> None:
    """Destroy a run's key, and with it the run's content; or erase a person."""
    if run is not None and subject is None and not dry_run:
        Store.existing(store).forget(run_id(run))
        say(f"Forgot {run}. Its entries stay in the log, without their content.")
        return
    if run is not None or subject is None:
        raise InputError("name a run, or a person with --subject; --dry-run is for --subject")
    erasure = people.forget(interceptor_at(store), people.person_of(subject), dry_run=dry_run)
    _report(erasure, dry_run)
    for name in erasure.damaged:
        complain(f"{name} is damaged and could not be searched; govern forget erases it by its id")
    if erasure.damaged:
        raise typer.Exit(FAILED)


def _report(erasure: people.Erasure, dry_run: bool) -> None:
    if not erasure.runs:
        say("No run of this store names this person.")
        return
    say(f"{'Would forget' if dry_run else 'Forgot'} {counted(len(erasure.runs), 'run')}:")
    still_open = set(erasure.open_runs)
    for run in erasure.runs:
        say(f"  {run}{' (open, and takes no more events once forgotten)' * (run in still_open)}")
    if erasure.other_people:
        others = counted(erasure.other_people, "other person", "other people")
        say(f"What these runs logged of {others} goes with them.")
    say(f"Memory entries: {erasure.memories_erased} erased, {erasure.memories_kept} still readable.")
