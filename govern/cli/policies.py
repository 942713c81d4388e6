"""`govern init` and `govern check`."""

import shlex
from importlib.resources import files
from pathlib import Path
from typing import Annotated

import typer

from govern._util.wording import counted
from govern.cli.hook import CodingAgent, SidecarOption, add_hook
from govern.cli.scenarios import tests_of
from govern.cli.terminal import POLICY_HELP, policy_option, say
from govern.engine.loading import load
from govern.errors import InputError

_SCHEMA = "policy.schema.json"


def init(
    path: Annotated[Path | None, typer.Argument(help="The policy to write; by default policy.yaml.")] = None,
    hook: Annotated[
        CodingAgent | None, typer.Option(help="Add the hook to this coding agent's settings instead.")
    ] = None,
    policy: Annotated[str | None, policy_option("The hook's policy; by default coding.")] = None,
    store: Annotated[
        str | None, typer.Option(metavar="FOLDER", help="The hook's store; by default ~/.govern.")
    ] = None,
    agent: Annotated[
        str | None, typer.Option(metavar="NAME", help="The main agent's role in the policy.")
    ] = None,
    settings: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The settings to add it to; by default the user's.")
    ] = None,
    sidecar: SidecarOption = None,
) -> None:
    """Write a starter policy, its tests, and a schema for editors; or govern a coding agent."""
    if hook and path:
        raise InputError("--hook writes no policy; name the one that it follows with --policy")
    if hook:
        add_hook(hook, policy, store, agent, settings, sidecar)
    elif policy or store or agent or settings or sidecar:
        raise InputError("--policy, --store, --agent, --settings and --sidecar go with --hook")
    else:
        _write_starter(path or Path("policy.yaml"))


def _write_starter(path: Path) -> None:
    path = path / "policy.yaml" if path.is_dir() or not path.suffix else path
    starters = {path: "starter.yaml", tests_of(path): "starter.test.yaml"}
    if taken := next(filter(Path.exists, starters), None):
        raise InputError("this file exists already; name another", str(taken))
    path.parent.mkdir(parents=True, exist_ok=True)
    for target, name in starters.items():
        target.write_bytes((files("govern.cli") / name).read_bytes())
    if not (schema := path.with_name(_SCHEMA)).exists():
        schema.write_bytes((files("govern.policies") / _SCHEMA).read_bytes())
    say(f"Wrote {path}, {tests_of(path)} and {schema}.")
    say(f"Edit the policy, then run: govern test {shlex.quote(str(path))}")


def check(
    policy: Annotated[str, typer.Argument(help=POLICY_HELP)] = "policy.yaml",
    cedar: Annotated[bool, typer.Option("--cedar", help="Print the Cedar that it compiles to.")] = False,
    cedar_schema: Annotated[bool, typer.Option("--cedar-schema", help="Print that Cedar's schema.")] = False,
) -> None:
    """Validate a policy."""
    loaded = load(policy)
    if cedar_schema:
        print(loaded.cedar_schema(), end="")
    if cedar:
        print(loaded.cedar_source(), end="")
    if not (cedar or cedar_schema):
        file = loaded.file
        roles = (
            "no roles (any agent may use any tool)"
            if file.agents is None
            else counted(len(file.agents), "role")
        )
        parts = counted(len(file.data), "label"), roles, counted(len(file.constraints), "constraint")
        say(f"{policy} is valid: {', '.join(parts)}.{'' if loaded.enforced else ' It only observes.'}")
