"""`govern audit`: what a policy would have said to recorded runs."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from enum import StrEnum
from typing import Annotated

import typer

from govern._util.documents import parse_json
from govern._util.values import Json
from govern.audit.auditor import Auditor
from govern.audit.findings import SEVERITIES
from govern.audit.parallel.cluster import Cluster
from govern.audit.parallel.processes import Processes, cores
from govern.audit.parallel.tasks import Workers
from govern.audit.readers import read_logs, total_bytes
from govern.audit.records import Defaults
from govern.audit.reports.events import EventsWriter
from govern.audit.reports.html import HtmlWriter
from govern.audit.reports.json import JsonWriter
from govern.audit.reports.sarif import SarifWriter
from govern.audit.reports.text import TextWriter, outcome
from govern.audit.reports.writer import Writer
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
from govern.cli.terminal import BAD_INPUT, FAILED, OutOption, complain, policy_option, progress, write_lines
from govern.errors import InputError
from govern.events import parse_event
from govern.limits import Limits


class ReportFormat(StrEnum):
    """The formats of an audit's report."""

    text = "text"
    json = "json"
    html = "html"
    sarif = "sarif"


class Threshold(StrEnum):
    """The least severity for which an audit fails."""

    high = "high"
    medium = "medium"
    low = "low"


def _writer(form: ReportFormat, everything: bool) -> Writer:
    if form == ReportFormat.text:
        return TextWriter(everything)
    if form == ReportFormat.json:
        return JsonWriter()
    return HtmlWriter() if form == ReportFormat.html else SarifWriter()


def _user(given: str | None, limits: Limits) -> Json:
    if given is None:
        return None
    try:
        user = parse_json(given) if given.lstrip().startswith("{") else {"id": given}
        parse_event({"type": "start", "run": "-", "agent": "-", "user": user}, limits)
    except InputError as error:
        example = '{"id": "kim", "roles": ["member"]}'
        raise InputError(f"--user takes an id, or an object such as {example}: {error.cause}") from None
    return user


def audit(
    logs: LogsArgument = None,
    policy: Annotated[str | None, policy_option("A file or pack; without one, risks are ranked.")] = None,
    store: RunsOption = None,
    form: Annotated[
        ReportFormat | None, typer.Option("--format", help="By default that of --out, or text.")
    ] = None,
    out: OutOption = None,
    cwd: CwdOption = None,
    agent: AgentOption = None,
    user: Annotated[
        str | None,
        typer.Option(
            "--user",
            metavar="USER",
            help="For whom the runs acted, where a log does not say: an id, or JSON.",
        ),
    ] = None,
    events: Annotated[
        bool, typer.Option("--events", help="Print the events that were read, and no findings.")
    ] = False,
    everything: Annotated[
        bool, typer.Option("--all", help="List every finding as text, not only the worst groups.")
    ] = False,
    fail_on: Annotated[
        Threshold, typer.Option("--fail-on", help="Exit with 1 only for a finding at least this severe.")
    ] = Threshold.low,
    jobs: Annotated[
        int | None, typer.Option(metavar="N", min=0, help="Judge in N processes; 0 for one on each core.")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Judge on this Dask cluster, which gets the logs.")
    ] = None,
) -> None:
    """Find where recorded runs drifted. It enforces nothing."""
    paths = log_paths(logs, store)
    if jobs is not None and scheduler is not None:
        raise InputError("give --jobs or --scheduler, not both")
    if events and (form or jobs is not None or scheduler is not None):
        raise InputError("--events takes no --format, --jobs or --scheduler")
    names = log_names(paths)
    check_output(out, paths)
    form = form or format_for(out, ReportFormat.text)
    limits = Limits.from_environment()
    auditor = Auditor(
        policy or {"extends": DEFAULT_PACKS},
        limits,
        policy or " and ".join(DEFAULT_PACKS),
        names,
        whole=events,
        ranked=not policy,
    )
    defaults = Defaults(agent_of([auditor.policy], agent), cwd, limits, _user(user, limits))
    summary = auditor.summary
    with EventsWriter() if events else _writer(form, everything or bool(policy)) as writer:
        with _workers(jobs, scheduler) as workers, _progress(paths) as advance:
            for run in auditor.runs(read_logs(paths, defaults, advance), workers):
                writer.add(run)
        if not (summary.runs or summary.skipped):
            raise InputError(f"there is no run in {', '.join(names)}")
        write_lines(writer.lines(summary), out)
        for remark in writer.remarks():
            print(remark, file=sys.stderr)
    if out or events or form != ReportFormat.text or not sys.stdout.isatty():
        for each in summary.skipped:
            complain(str(each.error))
    if out:
        print(f"{' '.join(outcome(summary))} Wrote {out}.", file=sys.stderr)
    fails = not events and any(
        map(summary.by_severity.get, SEVERITIES[: SEVERITIES.index(fail_on.value) + 1])
    )
    raise typer.Exit(BAD_INPUT if summary.skipped else FAILED if fails or summary.not_assessable else 0)


def _workers(jobs: int | None, scheduler: str | None) -> AbstractContextManager[Workers | None]:
    if scheduler is not None:
        return Cluster(scheduler)
    count = 1 if jobs is None else jobs or cores()
    return Processes(count) if count > 1 else nullcontext()


@contextmanager
def _progress(paths: list[str]) -> Iterator[Callable[[int], None]]:
    """It is told the size of each piece that is read."""
    done, total = 0, total_bytes(paths) if sys.stderr.isatty() else None

    def advance(size: int) -> None:
        nonlocal done
        report(done := done + size, total)

    with progress("Auditing") as report:
        yield advance
