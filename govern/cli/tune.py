"""`govern tune`: the most useful variant of a policy within a bound on exposure."""

import json
import sys
from decimal import Decimal
from itertools import count
from pathlib import Path
from typing import Annotated

import typer

from govern.audit.auditor import Auditor
from govern.audit.readers import read_logs
from govern.audit.records import Defaults
from govern.cli.recorded import (
    AgentOption,
    CwdOption,
    LogsArgument,
    RunsOption,
    TextOrJson,
    agent_of,
    check_output,
    log_paths,
)
from govern.cli.terminal import FAILED, complain, policy_option, progress, say, write_lines
from govern.errors import InputError
from govern.learn.tune import plot as picture
from govern.learn.tune.labels import read_labels
from govern.learn.tune.outcome import SearchReport
from govern.learn.tune.runs import split
from govern.learn.tune.search import Search, Trial, auditor_of
from govern.learn.tune.variants import Variant
from govern.limits import Limits


def tune(
    # It only estimates, so a script that overrides the option goes on.
    policy: Annotated[str, policy_option(strict=False)],
    labels: Annotated[
        Path, typer.Option(metavar="FILE", help="For each run, what must and must not get through.")
    ],
    max_exposure: Annotated[
        str, typer.Option(metavar="SHARE", help="The bound: the share of runs in which harm may get through.")
    ],
    logs: LogsArgument = None,
    store: RunsOption = None,
    variant: Annotated[
        list[str] | None,
        typer.Option(metavar="POLICY", help="Try this, in place of made-up variants. Repeatable."),
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the chosen policy here.")] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw the curve: PNG, SVG or PDF.")
    ] = None,
    form: Annotated[TextOrJson, typer.Option("--format", help="That of the report.")] = TextOrJson.text,
    search: Annotated[str, typer.Option(metavar="SHARE", help="The share of runs to search on.")] = "50%",
    margin: Annotated[str, typer.Option(metavar="SHARE", help="Search this far inside the bound.")] = "0",
    tries: Annotated[int, typer.Option(metavar="N", min=1, help="Make up at most N variants.")] = 200,
    seed: Annotated[int, typer.Option(metavar="N", help="Decides which runs are held out.")] = 0,
    cwd: CwdOption = None,
    agent: AgentOption = None,
) -> None:
    """Find the variant of a policy that lets most work through, within a bound on exposure."""
    bound, share = _share("--max-exposure", max_exposure), _share("--search", search)
    if bound == 1:
        raise InputError("--max-exposure of 100% bounds nothing; one run in a hundred is 1% or 0.01")
    if (target := bound - _share("--margin", margin)) < 0:
        raise InputError("--margin is larger than --max-exposure")
    paths, limits, own = log_paths(logs, store), Limits.from_environment(), variant or []
    check_output(plot, paths, [policy, str(labels), *own])
    check_output(out, paths, [policy, str(labels), *own, *([str(plot)] if plot else [])])
    if plot:
        picture.check_plottable(plot)
    auditor, *others = (Auditor(each, limits, each, []) for each in (policy, *own))
    for name, other in zip(own, others, strict=True):
        if auditor.enforces and not other.enforces:
            raise InputError("has mode: observe, which stops nothing, so it cannot be a variant", name)
    defaults = Defaults(agent_of([each.policy for each in (auditor, *others)], agent), cwd, limits)
    with progress("Trying variants") as report:
        tried = count(1)
        parts = split(auditor, read_logs(paths, defaults), read_labels(labels, limits), float(share), seed)
        start = Trial(Variant.read(policy, limits), auditor.policy, parts.search.baseline)
        found = Search(
            start, parts.search, float(target), limits, lambda: report(next(tried), None), parts.hide
        )
        for each in own:
            if not found.attempt(Variant.read(each, limits)):
                raise InputError("permits everything, so it cannot be a variant", each)
        if not own:
            found.explore(tries)
        choice, checked = found.choice, None
        if choice is start:
            checked = parts.held_out.baseline
        elif choice:
            checked = parts.held_out.score(auditor_of(choice.variant, limits))
    outcome = SearchReport(parts, found, float(bound), checked)
    if form == TextOrJson.json:
        print(json.dumps(outcome.fields()))
    else:
        for line in outcome.lines():
            say(line)
    if plot and found.trials:
        picture.plot(plot, found, outcome.bound, parts.held_out.baseline, checked)
    if failure := outcome.failure():
        complain(failure)
        raise typer.Exit(FAILED)
    if choice and not [auditor, *others][[policy, *own].index(choice.variant.origin)].enforces:
        print("The choice has mode: observe. These figures hold only once it enforces.", file=sys.stderr)
    if out and choice:
        write_lines(choice.variant.lines(out.parent, outcome.notes()), out)
        print(f"Wrote {out}.", file=sys.stderr)


def _share(option: str, text: str) -> Decimal:
    try:
        share = Decimal(text.strip().removesuffix("%")) / (100 if text.strip().endswith("%") else 1)
        if 0 <= share <= 1:
            return share
    except ArithmeticError:
        pass
    raise InputError(f"{option} has to be a share from 0 to 1, such as 0.02 or 2%")
