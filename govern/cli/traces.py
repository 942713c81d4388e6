"""`govern traces`: recorded runs as masked orchestration traces."""

from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from govern._util.wording import counted
from govern.audit.readers import read_logs
from govern.audit.records import Defaults
from govern.cli.recorded import (
    DEFAULT_PACKS,
    AgentOption,
    CwdOption,
    LogsArgument,
    RunsOption,
    agent_of,
    check_output,
    format_for,
    log_names,
    log_paths,
)
from govern.cli.terminal import BAD_INPUT, FAILED, OutOption, complain, policy_option, replacing, write_lines
from govern.errors import InputError
from govern.learn.traces import formats
from govern.learn.traces.export import Export
from govern.learn.traces.outcomes import Outcomes
from govern.limits import Limits
from govern.policy.compiled import Policy
from govern.store import tables
from govern.store.location import shown
from govern.store.store import Store


class TraceFormat(StrEnum):
    """The formats of exported traces."""

    jsonl = "jsonl"
    parquet = "parquet"


def traces(
    logs: LogsArgument = None,
    policy: Annotated[str | None, policy_option("By default the store's, or privacy and secrets.")] = None,
    store: RunsOption = None,
    outcomes: Annotated[
        Path | None, typer.Option(metavar="FILE", help="JSON Lines that give each run's task outcome.")
    ] = None,
    form: Annotated[
        TraceFormat | None, typer.Option("--format", help="By default that of --out, or jsonl.")
    ] = None,
    out: OutOption = None,
    cwd: CwdOption = None,
    agent: AgentOption = None,
) -> None:
    """Export recorded runs as masked orchestration traces, for training."""
    paths, limits = log_paths(logs, store), Limits.from_environment()
    check_output(out, paths, [str(each) for each in (outcomes, policy) if each])
    form = form or format_for(out, TraceFormat.jsonl)
    if form == TraceFormat.parquet:
        if out is None:
            raise InputError("Parquet goes to a file; name one with --out")
        formats.require_parquet()
    source = policy or (store and _policy_of(store)) or {"extends": DEFAULT_PACKS}
    export = Export(source, limits, log_names(paths), Outcomes(outcomes) if outcomes else None)
    defaults = Defaults(agent_of([export.auditor.policy], agent), cwd, limits)
    records, summary = export.traces(read_logs(paths, defaults)), export.auditor.summary
    try:
        if out and form == TraceFormat.parquet:
            with replacing(out) as draft:
                formats.write_parquet(records, draft)
        else:
            write_lines(formats.json_lines(records), out)
    finally:
        for each in summary.skipped:
            complain(str(each.error))
    for remark in _remarks(export):
        complain(remark)
    if out:
        complain(f"wrote {counted(export.written, 'trace')} to {out}")
    is_bad = summary.skipped or (export.outcomes and export.outcomes.unused_lines())
    raise typer.Exit(BAD_INPUT if is_bad else FAILED if summary.not_assessable else 0)


def _policy_of(location: str) -> Policy | None:
    store = Store.existing(location)
    try:
        runs = tables.rows(store.backend, "runs", where=tables.MAY_HAVE_KEY)
        digests = {digest for _, digest, key in runs if any(key)}
        if len(digests) > 1:
            cause = f"its runs had {len(digests)} policies; name the one to judge them by with --policy"
            raise InputError(cause, shown(location))
        return store.policy(digests.pop()) if digests else None
    finally:
        store.backend.close()


def _remarks(export: Export) -> Iterator[str]:
    summary = export.auditor.summary
    if not summary.protects_data:
        yield "the policy labels no data, so only values that a run declared are masked"
    if summary.not_assessable:
        yield f"left out {counted(summary.not_assessable, 'run')} whose log lacks content"
    if export.outcomes and export.without_outcome:
        yield f"{counted(export.without_outcome, 'run')} had no outcome, and so got no positive credit"
    if export.outcomes and (lines := export.outcomes.unused_lines()):
        more = f", nor those of {counted(len(lines) - 1, 'later line')}" if lines[1:] else ""
        yield str(InputError(f"the logs do not have this run{more}", export.outcomes.file, lines[0]))
