"""`govern runs`, `apply`, `explain` and `release`."""

import warnings
from typing import Annotated

import typer

from govern._util.wording import counted
from govern.cli.terminal import (
    FAILED,
    POLICY_HELP,
    JsonOption,
    RunArgument,
    StoreOption,
    complain,
    print_json,
    say,
    table,
)
from govern.conversation.driver import run_id
from govern.engine import explanation
from govern.engine import runs as operations
from govern.engine.interceptor import Interceptor
from govern.engine.loading import load
from govern.errors import PolicyWarning
from govern.limits import Limits
from govern.store.store import DEFAULT, Store


def interceptor_at(store: str) -> Interceptor:
    """One that serves only the runs that a store has."""
    return Interceptor(None, Store.existing(store), Limits.from_environment(), {})


def runs(
    store: StoreOption = DEFAULT,
    only_open: Annotated[bool, typer.Option("--open", help="Only the runs that are open.")] = False,
    reveal: Annotated[bool, typer.Option("--reveal", help="Show users' ids that are protected.")] = False,
    as_json: JsonOption = False,
) -> None:
    """List a store's runs, with their policy and user."""
    found = operations.list_runs(Store.existing(store), reveal=reveal)
    found = [each for each in found if each.state == "open" or not only_open]
    if as_json:
        print_json(found)
    elif found:
        table(("RUN", "STATE", "POLICY", "USER", "ENTRIES", "LAST EVENT"), map(_row, found))
    else:
        say("No run is open." if only_open else "The store has no runs.")


def _row(run: operations.RunInfo) -> list[str]:
    policy = (run.policy or "")[:12] + " (observes)" * (run.enforced is False)
    return [run.run, run.state, policy, run.user or "", str(run.entries), run.last or ""]


def apply(
    policy: Annotated[str, typer.Argument(help=POLICY_HELP)],
    run: Annotated[str | None, typer.Option("--run", metavar="RUN", help="Only this run.")] = None,
    store: StoreOption = DEFAULT,
) -> None:
    """Move open runs to a policy. What they spent and learned stays, and their grants can only narrow."""
    loaded = load(policy, limits := Limits.from_environment())
    with warnings.catch_warnings(action="ignore", category=PolicyWarning):  # The result has these too.
        interceptor = Interceptor(loaded, Store.existing(store), limits, {})
    result = operations.apply(interceptor, None if run is None else run_id(run))
    say(f"Moved {counted(len(result.moved), 'run')} to the policy {result.policy[:12]}.")
    for sentence in result.warnings:
        complain(f"warning: {sentence}")
    for name, cause in result.left.items():
        complain(f"{name} keeps its policy. {cause}")
    if result.left:
        raise typer.Exit(FAILED)


def explain(
    run: RunArgument,
    event: Annotated[str, typer.Argument(help="The event's id.")],
    store: StoreOption = DEFAULT,
    as_json: JsonOption = False,
) -> None:
    """Say why an event was decided as it was: its rules, evidence, grants and approvals."""
    found = explanation.explain(Store.existing(store), run_id(run), event)
    if as_json:
        print_json([found])
        return
    for line in found.lines():
        say(line)


def release(
    run: RunArgument,
    call: Annotated[str, typer.Argument(help="The call's id.")],
    store: StoreOption = DEFAULT,
) -> None:
    """Let a tool call run again after its worker has died. Check first that the tool did not take effect."""
    if not interceptor_at(store).unclaim(run_id(run), call, None):
        complain("No worker has claimed that call.")
        raise typer.Exit(FAILED)
    say("Released. The call runs when it is sent again.")
