"""`govern serve`."""

import logging
import os
import re
import shlex
import sys
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from time import time
from typing import Annotated, Any

import typer

from govern.cli.credentials import lasting
from govern.cli.terminal import StoreOption, complain, duration, policy_option
from govern.errors import InputError
from govern.limits import Limits
from govern.sidecar.config import Config, Provider, read_config
from govern.sidecar.settings import Route, Settings, Upstream
from govern.store.store import DEFAULT


class Attachments(StrEnum):
    """What becomes of images and files."""

    refuse = "refuse"
    passed = "pass"


class WebhookFormat(StrEnum):
    """The forms in which an escalation is announced."""

    standard = "standard"
    slack = "slack"
    teams = "teams"


class Level(StrEnum):
    """The least level of a log line that is shown."""

    debug = "debug"
    info = "info"
    warning = "warning"
    error = "error"


def _setting(name: str, metavar: str | None, help: str, **more: Any) -> Any:
    return typer.Option(
        f"--{name}", metavar=metavar, help=help, envvar=f"GOVERN_{name.upper().replace('-', '_')}", **more
    )


def _configure(context: typer.Context, path: Path | None) -> Path | None:
    """What the file says of a flag is that flag's default."""
    context.meta["config"] = config = read_config(path) if path else Config()
    context.default_map = config.flags()
    return path


def serve(
    context: typer.Context,
    policy: Annotated[str, policy_option(envvar="GOVERN_POLICY")],
    config: Annotated[
        Path | None,
        _setting(
            "config", "FILE", "These settings, and further ones, as YAML.", is_eager=True, callback=_configure
        ),
    ] = None,
    store: StoreOption = DEFAULT,
    host: Annotated[str, _setting("host", "ADDRESS", "Where to listen.")] = Settings.host,
    port: Annotated[int, _setting("port", "N", "0 takes a free one.")] = Settings.port,
    openai: Annotated[str | None, _setting("openai", "URL", "An OpenAI-compatible provider.")] = None,
    anthropic: Annotated[
        str | None, _setting("anthropic", "URL", "An Anthropic-compatible provider.")
    ] = None,
    gemini: Annotated[str | None, _setting("gemini", "URL", "A provider with Gemini's own API.")] = None,
    mcp: Annotated[list[str] | None, _setting("mcp", "NAME=URL", "An MCP server; repeat for more.")] = None,
    a2a: Annotated[list[str] | None, _setting("a2a", "PEER=URL", "An A2A peer; repeat for more.")] = None,
    trust_key: Annotated[
        list[Path] | None, _setting("trust-key", "FILE", "Accept this sidecar's grants.")
    ] = None,
    trust_history: Annotated[
        bool,
        _setting("trust-history", None, "Believe clients' reports of the user's words and tools' results."),
    ] = False,
    require_run: Annotated[
        bool, _setting("require-run", None, "Refuse a request to a proxy that names no run.")
    ] = False,
    apply_on_reload: Annotated[
        bool, _setting("apply-on-reload", None, "A reload also moves the open runs to the new policy.")
    ] = False,
    repairs: Annotated[
        int, _setting("repairs", "N", "How often a refusal goes back to the model, in one request.", min=0)
    ] = Settings.repairs,
    approval_wait: Annotated[
        str, _setting("approval-wait", "DURATION", "How long a held request waits for a person.")
    ] = "0",
    attachments: Annotated[
        Attachments, _setting("attachments", None, "Images and files.")
    ] = Attachments.refuse,
    webhook: Annotated[str | None, _setting("webhook", "URL", "Where to announce escalations.")] = None,
    webhook_format: Annotated[
        WebhookFormat, _setting("webhook-format", None, "Signed JSON, or a chat's message.")
    ] = WebhookFormat.standard,
    public_url: Annotated[
        str | None, _setting("public-url", "URL", "Where people reach the sidecar, for links.")
    ] = None,
    upstream_timeout: Annotated[
        str, _setting("upstream-timeout", "DURATION", "The longest silence.")
    ] = "10m",
    retention: Annotated[
        str | None, _setting("retention", "DURATION", "Forget runs that have been quiet for this long.")
    ] = None,
    log_level: Annotated[Level, _setting("log-level", None, "debug shows every decision.")] = Level.info,
) -> None:
    """Run the sidecar: the decision API, the model, MCP and A2A proxies, and the console."""
    # The help loads every command, and need not wait for the server's libraries.
    from govern.sidecar.app import create_app
    from govern.sidecar.gateway import Gateway
    from govern.sidecar.server import address, listen, run_until_signalled

    file: Config = context.meta["config"]
    settings = Settings(
        policy=policy,
        policies=file.policies,
        host=host,
        store=lasting(store),
        openai=_upstream(openai, "GOVERN_OPENAI_KEY", "OPENAI_API_KEY"),
        anthropic=_upstream(anthropic, "GOVERN_ANTHROPIC_KEY", "ANTHROPIC_API_KEY"),
        gemini=_upstream(gemini, "GOVERN_GEMINI_KEY", "GEMINI_API_KEY"),
        routes=[_route(provider, config) for provider in file.upstreams],
        mcp=_named("mcp", mcp),
        a2a=_named("a2a", a2a),
        webhook=_upstream(webhook, "GOVERN_WEBHOOK_KEY"),
        webhook_format=webhook_format.value,
        public_url=public_url and Upstream(public_url).url,
        trusted_keys=tuple(trust_key or ()),
        oidc=file.oidc,
        trust_history=trust_history,
        require_run=require_run,
        apply_on_reload=apply_on_reload,
        repairs=repairs,
        approval_wait=0 if approval_wait in ("0", "0s") else duration("--approval-wait", approval_wait),
        attachments="pass" if attachments is Attachments.passed else "refuse",
        upstream_timeout=duration("--upstream-timeout", upstream_timeout),
        retention=None if retention is None else duration("--retention", retention, bare=False),
        limits=Limits.from_environment(),
    )
    _export_spans()
    with listen(host, port) as listener:
        app = create_app(gateway := Gateway(replace(settings, port=listener.getsockname()[1])))
        gateway.store.open()
        print(f"govern is serving {address(listener)}, with its console at /console.", flush=True)
        if not any(credential.holds(time()) for credential in gateway.credentials.newest_first()):
            command = f"govern token --store {shlex.quote(gateway.store.name)}"
            print(f"Every caller needs a credential. Make one with: {command} --agent NAME", flush=True)
        _log_as_json(log_level)
        run_until_signalled(app, listener)


def _upstream(url: str | None, *variables: str) -> Upstream | None:
    if url is None:
        return None
    for name in variables:
        if key := os.environ.get(name, "").strip():
            # A client's shell has its credential there. Under GOVERN_…, it is meant for a second sidecar.
            if key.startswith("govern_") and not name.startswith("GOVERN_"):
                raise InputError(
                    f"{name} holds a govern credential; put the provider's key in {variables[0]}"
                )
            return Upstream(url, key)
    return Upstream(url)


def _route(provider: Provider, config: Path | None) -> Route:
    key = os.environ.get(provider.key_env, "").strip() if provider.key_env else None
    if key == "":
        raise InputError(f"the variable that 'key_env' names is not set, for {provider.url}", str(config))
    return Route(provider.api, provider.models, Upstream(provider.url, key))


def _named(kind: str, pairs: list[str] | None) -> dict[str, Upstream]:
    upstreams: dict[str, Upstream] = {}
    for name, _, url in (pair.partition("=") for pair in pairs or ()):
        if not re.fullmatch(r"[\w.-]+", name) or not url or name in upstreams:
            raise InputError(f"--{kind} takes NAME=URL, with each name once")
        upstream = _upstream(url, re.sub(r"\W", "_", f"GOVERN_{kind}_{name}_KEY").upper())
        assert upstream
        upstreams[name] = upstream
    return upstreams


def _log_as_json(level: Level) -> None:
    import structlog

    stamps: list[Any] = [structlog.processors.add_log_level, structlog.processors.TimeStamper("iso")]
    render = structlog.processors.JSONRenderer()
    structlog.configure(
        processors=[*stamps, render],
        wrapper_class=structlog.make_filtering_bound_logger(level.value),
        logger_factory=structlog.PrintLoggerFactory(sys.stderr),
        cache_logger_on_first_use=True,
    )

    def without_traceback(_: object, __: str, line: Any) -> Any:
        return {key: value for key, value in line.items() if key in ("event", "level", "timestamp")}

    handler = logging.StreamHandler()
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(processors=[*stamps, without_traceback, render]))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)


def _export_spans() -> None:
    """Only when the operator has named a collector."""
    if not any(os.environ.get(f"OTEL_EXPORTER_OTLP{part}_ENDPOINT") for part in ("", "_TRACES")):
        return
    try:
        from opentelemetry import trace
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
    except ImportError:
        complain("no spans are exported; for that, install govern with its extra, [otel]")
        return
    provider = TracerProvider(
        resource=Resource.create({"service.name": os.environ.get("OTEL_SERVICE_NAME", "govern")})
    )
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)
