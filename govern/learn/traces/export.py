"""From a log's records to traces, by way of the auditor."""

from collections import deque
from collections.abc import Iterable, Iterator

from govern._util.values import Json
from govern.audit.auditor import Auditor
from govern.audit.findings import WholeRun
from govern.audit.records import Logged, Record
from govern.audit.replayer import Replayer
from govern.errors import InputError
from govern.learn.traces import credit
from govern.learn.traces.graph import Graph
from govern.learn.traces.measures import measure
from govern.learn.traces.outcomes import Outcomes
from govern.learn.traces.record import VERSION, FirstDrift, TraceRecord
from govern.limits import Limits
from govern.policy.compiled import Policy
from govern.policy.loader import PolicySource
from govern.store.store import IN_MEMORY, Store


class Export:
    """Turns recorded runs into traces, and counts them."""

    def __init__(
        self, policy: PolicySource | Policy, limits: Limits, logs: list[str], outcomes: Outcomes | None
    ) -> None:
        self.auditor = Auditor(policy, limits, "", logs, whole=True)
        self.written = self.without_outcome = 0
        self._limits, self.outcomes = limits, outcomes

    def traces(self, log: Iterable[Record]) -> Iterator[TraceRecord]:
        """One for each run that has its content. It raises at the end if they would be of no use."""
        # Looked up by the log's id: the trace's may hold a placeholder, which differs in each export.
        outcomes: deque[float | None] = deque()
        given = self.outcomes
        for run in self.auditor.runs(log, ended=lambda id: outcomes.append(given.of(id) if given else None)):
            assert isinstance(run, WholeRun)
            outcome = outcomes.popleft()
            if run.assessable:
                self.written += 1
                self.without_outcome += outcome is None
                yield self._record(run, outcome)
        summary = self.auditor.summary
        if not self.written:
            lack = (
                "no run with its content; record messages, arguments and results"
                if summary.runs
                else "no run"
            )
            raise InputError(f"there is {lack}", ", ".join(summary.logs))
        if self.outcomes and self.without_outcome == self.written:
            cause = (
                "it names none of the exported runs; use the ids that the traces have under 'run', unmasked"
            )
            raise InputError(cause, self.outcomes.file)

    def _record(self, run: WholeRun, outcome: float | None) -> TraceRecord:
        graph = Graph(run)
        measures = measure(graph)
        earned = credit.assign(graph.steps, (outcome or 0) if self.outcomes else 1)
        policy, drift = self.auditor.policy.digest, self._first_drift(run)
        return TraceRecord(
            VERSION, run.id, run.file, policy, outcome, graph.steps, graph.edges, earned, drift, measures
        )

    def _first_drift(self, run: WholeRun) -> FirstDrift | None:
        if (first := next((each for each in run.defects if each.kind == "first_drift"), None)) is None:
            return None
        prefix = [detail.event for detail in run.details[: first.step]]
        return FirstDrift(
            first.step, run.steps[first.step].reason, first.related, prefix, self._resumes(prefix)
        )

    def _resumes(self, prefix: list[Json]) -> bool:
        """Tried, since a rule may need a value that is now masked, time to have passed, or another run."""
        if not prefix or any(event["type"] == "stop" for event in prefix):
            return False
        store = Store(IN_MEMORY)
        try:
            replayer = Replayer(self.auditor.policy, self._limits, store)
            for line, event in enumerate(prefix):
                replayer.add(line, Logged(event | {"run": "prefix"}, "", line))
            report = replayer.close(len(prefix), "prefix").report
        finally:
            store.backend.close()
        # A masked value under a protected field is learned anew, and may then be masked again.
        return not replayer.skipped and all(step.verdict in ("allow", "rewrite") for step in report.steps)
