"""`govern token`."""

from time import time
from typing import Annotated

import typer

from govern._util.times import rfc3339
from govern.cli.terminal import StoreOption, duration, policy_option, say
from govern.conversation.driver import run_id, user_of
from govern.errors import InputError
from govern.sidecar.credentials import Credential, Credentials, Kind
from govern.store.store import DEFAULT, IN_MEMORY, Store


def lasting(store: str) -> str:
    if store == IN_MEMORY:
        raise InputError("credentials rest in the store, so it has to be a folder or a database")
    return store


def token(
    store: StoreOption = DEFAULT,
    agent: Annotated[str | None, typer.Option(metavar="NAME", help="For one agent.")] = None,
    host: Annotated[
        bool, typer.Option("--host", help="For the host program, which may send any event.")
    ] = False,
    approver: Annotated[str | None, typer.Option(metavar="NAME", help="For a person who approves.")] = None,
    user: Annotated[
        str | None, typer.Option(metavar="ID", help="For a person whose requests go through the proxies.")
    ] = None,
    developer: Annotated[
        str | None, typer.Option(metavar="NAME", help="For the coding agents on one person's machine.")
    ] = None,
    role: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="That person's role; repeat for more.")
    ] = None,
    policy: Annotated[
        str | None, policy_option("One of the policies in the sidecar's config file.", "NAME")
    ] = None,
    trust_history: Annotated[
        bool | None,
        typer.Option(
            "--trust-history/--no-trust-history",
            help="Whether its reports of the user's words and tools' results are believed.",
        ),
    ] = None,
    ttl: Annotated[str, typer.Option(metavar="DURATION", help="How long it lasts.")] = "30d",
    run: Annotated[str | None, typer.Option(metavar="ID", help="Tie it to one run.")] = None,
    show: Annotated[
        bool, typer.Option("--list", help="List the credentials, without their secrets.")
    ] = False,
    revoke: Annotated[str | None, typer.Option(metavar="ID", help="End one, by its id or itself.")] = None,
) -> None:
    """Print a new credential for the sidecar, or list or revoke them."""
    if sum(map(bool, (agent or user, host, approver, developer, show, revoke))) != 1:
        raise InputError(
            "give exactly one of --agent NAME, --user ID, --host, --approver NAME, --developer NAME, "
            "--list and --revoke ID"
        )
    if role and not (approver or user or developer):
        raise InputError("--role goes with --approver, --user or --developer")
    if (policy and not (agent or user or host or developer)) or (
        trust_history is not None and not (agent or user)
    ):
        raise InputError(
            "--trust-history goes with --agent or --user, and --policy with those, --host or --developer"
        )
    if revoke:
        say(f"Revoked {Credentials(Store.existing(store)).revoke(revoke).id}.")
    elif show:
        for each in Credentials(Store.existing(store)).all():
            say("  ".join(_described(each)))
    else:
        kind: Kind = "user" if user else "agent" if agent else "approver" if approver else "host"
        kind = "developer" if developer else kind
        name = user or agent or approver or developer or "host"
        user_of({"id": name, "roles": role or []})  # A name that no event could hold is refused now.
        secret = Credentials(Store(lasting(store))).issue(
            *(kind, name, min(time() + duration("--ttl", ttl), 2e11), run and run_id(run)),
            roles=role or (),
            agents=[agent or "*"] if user else (),
            policy=policy or None,
            trust_history=trust_history,
        )
        print(secret)


def _described(credential: Credential) -> list[str]:
    ending = f"{'expires' if credential.holds(time()) else 'expired'} {rfc3339(credential.expires)[:19]}Z"
    details = {
        "run": credential.run,
        "roles": ",".join(credential.roles),
        "agents": ",".join(credential.agents),
        "policy": credential.policy,
        "history": {True: "trusted", False: "not trusted", None: None}[credential.trust_history],
    }
    head = [
        credential.id,
        f"{credential.kind:<8}",
        credential.name,
        "revoked" if credential.revoked else ending,
    ]
    return head + [f"{name} {value}" for name, value in details.items() if value]
