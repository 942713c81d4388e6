"""The file that `govern serve --config` reads."""

import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError, ValidationInfo

from govern._util.documents import parse_yaml, read_text
from govern._util.faults import explain, suggestion
from govern._util.times import seconds
from govern._util.validation import Duration, Model, Name, Several
from govern.errors import InputError
from govern.policy.loader import packs
from govern.sidecar.settings import Api, Oidc, Url
from govern.store.location import is_database

_MOST_BYTES = 1024 * 1024


def _beside(name: str, info: ValidationInfo) -> str:
    """A path starts from the file's own folder."""
    assert info.context
    return name if is_database(name) else str(info.context / Path(name).expanduser())


def _variable(name: str) -> str:
    if not re.fullmatch(r"[A-Z_][A-Z0-9_]*", name):
        raise ValueError("has to be the name of a variable, such as OPENAI_API_KEY, and not the key")
    return name


def _with_unit(value: object) -> object:
    if not str(value)[-1:].isalpha():
        raise ValueError("has to have a unit, as in 90d")
    seconds(value)
    return value


_Path = Annotated[Name, AfterValidator(_beside)]
_Policy = Annotated[Name, AfterValidator(lambda name, info: name if name in packs() else _beside(name, info))]


class Provider(Model):
    """An entry of `upstreams`."""

    api: Api = "openai"
    url: Url
    #: The environment variable that holds its key.
    key_env: Annotated[str, AfterValidator(_variable)] | None = None
    models: Several[Name] = ["*"]


class Config(Model):
    """The whole file."""

    policies: dict[Name, _Policy] = {}
    upstreams: list[Provider] = []
    oidc: Oidc | None = None

    # Each of the rest stands for the flag of its name.
    policy: _Policy | None = None
    store: _Path | None = None
    host: str | None = None
    port: int | None = None
    mcp: dict[Name, Url] = {}
    a2a: dict[Name, Url] = {}
    trust_key: Several[_Path] = []
    trust_history: bool | None = None
    require_run: bool | None = None
    apply_on_reload: bool | None = None
    attachments: Literal["refuse", "pass"] | None = None
    repairs: Annotated[int, Field(ge=0)] | None = None
    approval_wait: Annotated[
        Duration | None, BeforeValidator(lambda value: None if value in (0, "0s") else value)
    ] = None
    webhook: Url | None = None
    webhook_format: Literal["standard", "slack", "teams"] | None = None
    public_url: Url | None = None
    upstream_timeout: Duration | None = None
    retention: Annotated[str, BeforeValidator(_with_unit)] | None = None
    log_level: Literal["debug", "info", "warning", "error"] | None = None

    def flags(self) -> dict[str, object]:
        """What it sets of the flags, as a command line would give them."""
        given = self.model_dump(exclude={"policies", "upstreams", "oidc"}, exclude_defaults=True)
        return {
            name: [f"{key}={url}" for key, url in value.items()] if isinstance(value, dict) else value
            for name, value in given.items()
        }


def read_config(path: Path) -> Config:
    document = parse_yaml(read_text(path, _MOST_BYTES), str(path))
    try:
        config = Config.model_validate(document.value or {}, context=path.parent)
    except ValidationError as error:
        place, cause = explain(error, Config)
        raise InputError(cause, str(path), document.line(place)) from None
    if (
        name := config.oidc and config.oidc.users and config.oidc.users.policy
    ) and name not in config.policies:
        cause = f"there is no policy of this name under 'policies'{suggestion(name, config.policies)}"
        raise InputError(cause, str(path), document.line(("oidc", "users", "policy")))
    return config
