"""`govern diff`: which recorded decisions a change of policy would flip."""

import json
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import asdict
from typing import Annotated

import typer

from govern._util.wording import counted, printable
from govern.audit.auditor import Auditor
from govern.audit.findings import StepReport
from govern.audit.readers import read_logs
from govern.audit.records import Defaults
from govern.audit.reports.writer import Spool, separated
from govern.cli.recorded import (
    AgentOption,
    CwdOption,
    LogsArgument,
    RunsOption,
    TextOrJson,
    agent_of,
    check_output,
    format_for,
    log_names,
    log_paths,
)
from govern.cli.terminal import BAD_INPUT, FAILED, OutOption, complain, write_lines
from govern.errors import InputError
from govern.learn.diff import Flip, Totals, flips
from govern.limits import Limits

_EXCERPT = 200


def diff(
    old: Annotated[str, typer.Argument(metavar="OLD", help="The policy of today: a file or a pack.")],
    new: Annotated[str, typer.Argument(metavar="NEW", help="The policy that would replace it.")],
    logs: LogsArgument = None,
    store: RunsOption = None,
    form: Annotated[
        TextOrJson | None, typer.Option("--format", help="By default that of --out, or text.")
    ] = None,
    out: OutOption = None,
    cwd: CwdOption = None,
    agent: AgentOption = None,
) -> None:
    """Show which recorded decisions a change of policy would flip."""
    paths, limits, totals = log_paths(logs, store), Limits.from_environment(), Totals()
    check_output(out, paths, [old, new])
    form = form or format_for(out, TextOrJson.text)
    before, after = (Auditor(policy, limits, policy, []) for policy in (old, new))
    defaults = Defaults(agent_of([before.policy, after.policy], agent), cwd, limits)
    with ExitStack() as files:
        spool = Spool(files)
        for flip in flips(before, after, read_logs(paths, defaults), totals):
            for line in [json.dumps(_fields(flip))] if form == TextOrJson.json else _paragraph(flip):
                spool.add(line)
        if not (totals.runs or totals.skipped):
            raise InputError(f"there is no run in {', '.join(log_names(paths))}")
        if totals.runs == totals.not_assessable and not (totals.flips or totals.skipped):
            raise InputError("the logs lack the content of every run, so the policies cannot be compared")
        is_json = form == TextOrJson.json
        write_lines(_document(separated(spool), totals) if is_json else _text(spool, totals), out)
    for each in totals.skipped:
        complain(str(each.error))
    differs = totals.flips or totals.new_mode or totals.restarts
    raise typer.Exit(BAD_INPUT if totals.skipped else FAILED if differs else 0)


def _fields(flip: Flip) -> dict[str, object]:
    def decision(step: StepReport) -> dict[str, object]:
        return {key: getattr(step, key) for key in ("verdict", "drift", "constraints", "reason")}

    event = {key: getattr(flip.new, key) for key in ("type", "source", "target", "text", "file", "line")}
    change = {"direction": flip.direction, "old": decision(flip.old), "new": decision(flip.new)}
    return {"run": flip.run, "event": flip.new.id, **event, **change}


def _document(items: Iterable[str], totals: Totals) -> Iterator[str]:
    counts = {key: getattr(totals, key) for key in ("runs", "events", "not_assessable", "runs_with_flips")}
    head = counts | {
        "new_mode": totals.new_mode,
        "restarts": totals.restarts,
        "skipped": [asdict(each) for each in totals.skipped],
    }
    yield f'{json.dumps(head)[:-1]}, "flips": ['
    yield from items
    yield "]}"


def _paragraph(flip: Flip) -> Iterator[str]:
    step, text = flip.new, " ".join(flip.new.text.split())
    lines = [
        f"{flip.direction}: {flip.old.verdict} -> {step.verdict}  "
        f"{step.file}:{step.line}  run {flip.run}, event {step.id}",
        f"  {f'{step.source} to {step.target}' if step.target else step.type}: "
        f"{text[:_EXCERPT]}{'…' * (len(text) > _EXCERPT)}",
    ]
    for side, each in (("old", flip.old), ("new", step)):
        if each.reason:
            lines.append(f"  {side} ({', '.join(each.constraints or each.drift)}): {each.reason}")
    yield from map(printable, [*lines, ""])


def _text(paragraphs: Iterable[str], totals: Totals) -> Iterator[str]:
    yield from paragraphs
    decisions, runs = counted(totals.events, "decision"), counted(totals.runs, "run")
    if count := totals.flips.total():
        kinds = ", ".join(f"{n:,} {direction}" for direction, n in sorted(totals.flips.items()))
        yield f"{count:,} of {decisions} would flip, in {totals.runs_with_flips:,} of {runs}: {kinds}."
    else:
        yield f"None of {decisions} in {runs} would flip."
    if totals.new_mode == "observe":
        yield "The mode changes to observe: the new policy would stop and mask nothing."
    elif totals.new_mode:
        yield "The mode changes to enforce: whatever govern audit finds would now be stopped or masked."
    yield from map(printable, totals.restarts)
    if totals.not_assessable:
        yield f"The logs lack content of {counted(totals.not_assessable, 'run')}, where more could flip."
