"""What a host asks of a store as a whole: beside it, or through a sidecar."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import quote

from pydantic import TypeAdapter

from govern._util.values import Json
from govern.engine import explanation, people, runs
from govern.engine.explanation import Explanation
from govern.engine.interceptor import Interceptor
from govern.engine.people import Disclosure, Erasure
from govern.engine.runs import Moved, RunInfo
from govern.errors import InputError

if TYPE_CHECKING:
    from govern.engine.transport import Transport

A = TypeVar("A")


@dataclass(frozen=True)
class Local:
    """The host's operations on a store in this process."""

    interceptor: Interceptor

    def runs(self) -> list[RunInfo]:
        return runs.list_runs(self.interceptor.store, reveal=True)

    def apply(self, run: str | None) -> Moved:
        return runs.apply(self.interceptor, run)

    def explain(self, run: str, event: str) -> Explanation:
        return explanation.explain(self.interceptor.store, run, event)

    def who(self, subject: object) -> list[Disclosure]:
        return people.who(self.interceptor.store, people.person_of(subject))

    def forget(self, subject: object, dry_run: bool) -> Erasure:
        return people.forget(self.interceptor, people.person_of(subject), dry_run=dry_run)


@dataclass(frozen=True)
class Connected:
    """The same operations, asked of a sidecar."""

    transport: "Transport"

    def runs(self) -> list[RunInfo]:
        return self._ask(list[RunInfo], "GET", "/v1/runs")

    def apply(self, run: str | None) -> Moved:
        return self._ask(Moved, "POST", "/v1/policy/apply", {"run": run})

    def explain(self, run: str, event: str) -> Explanation:
        return self._ask(
            Explanation, "POST", f"/v1/runs/{quote(run, safe='')}/explanations", {"event": event}
        )

    def who(self, subject: object) -> list[Disclosure]:
        body = {"subject": people.person_of(subject)}
        return self._ask(list[Disclosure], "POST", "/v1/subjects/disclosures", body)

    def forget(self, subject: object, dry_run: bool) -> Erasure:
        body = {"subject": people.person_of(subject), "dry_run": dry_run}
        return self._ask(Erasure, "POST", "/v1/subjects/erasure", body)

    def _ask(self, kind: type[A], method: str, path: str, body: Json = None) -> A:
        from govern.engine.transport import SidecarError

        try:
            answer: Any = self.transport.request(method, path, body)
        except SidecarError as error:
            if error.code in ("unknown_run", "unknown_event"):
                raise InputError(str(error)) from None
            raise
        return TypeAdapter(kind).validate_python(answer)
