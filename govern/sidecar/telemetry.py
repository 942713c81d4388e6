"""Metrics and spans. They hold routes, types and verdicts, and nothing that a caller wrote."""

from contextlib import AbstractContextManager
from functools import cache

from opentelemetry import propagate, trace
from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from starlette.datastructures import Headers
from starlette.types import Scope

from govern._util.values import Json

_BUCKETS = (0.001, 0.0025, 0.01, 0.05, 0.25, 1, 5, 30, 120)


class Metrics:
    """What `/metrics` shows."""

    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        decisions = Counter("govern_decisions", "Decisions.", ["type", "verdict"], registry=registry)
        drift = Counter("govern_drift", "Decisions that found drift.", ["drift"], registry=registry)
        reloads = Counter("govern_policy_reloads", "Reloads of the policy.", ["outcome"], registry=registry)
        seconds = Histogram(
            "govern_request_seconds", "Requests.", ["route", "status"], buckets=_BUCKETS, registry=registry
        )
        self.decisions, self.drift = cache(decisions.labels), cache(drift.labels)
        self.seconds, self.reloads = cache(seconds.labels), reloads.labels

    def count(self, entry: dict[str, Json]) -> None:
        self.decisions(entry["type"], entry["verdict"]).inc()
        for drift in entry["drift"]:
            self.drift(drift).inc()
        if (span := trace.get_current_span()).is_recording():
            names = ("run", "id", "type", "agent", "tool", "verdict", "drift", "constraints")
            span.add_event(
                "govern.decision", {f"govern.{name}": entry[name] for name in names if name in entry}
            )


def is_tracing() -> bool:
    return not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)


def request_span(scope: Scope) -> AbstractContextManager[trace.Span]:
    parent = propagate.extract(Headers(scope=scope))
    return trace.get_tracer("govern").start_as_current_span(
        "request", parent, trace.SpanKind.SERVER, record_exception=False, set_status_on_exception=False
    )


def describe_span(span: trace.Span, method: str, route: str, status: int) -> None:
    span.update_name(f"{method} {route}")
    span.set_attributes({"http.route": route, "http.response.status_code": status})
    span.set_status(trace.StatusCode.ERROR if status >= 500 else trace.StatusCode.UNSET)
