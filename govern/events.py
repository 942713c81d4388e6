"""Everything that can happen in a run."""

import os
import re
from collections.abc import Mapping
from datetime import datetime
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from govern._util.faults import explain, quoted, suggestion
from govern._util.times import moment
from govern._util.validation import Amount, Duration, Model, Name, NamePattern, Several, Some
from govern._util.values import Json, plain, warn_unreadable
from govern.constraints import Constraint
from govern.errors import InputError
from govern.limits import Limits
from govern.scopes import Limit

USER = "user"
MEMORY = "memory"


def _party(name: str) -> str:
    if name.startswith(("tool:", "model:")):
        raise ValueError("cannot start with tool: or model:, which name other kinds of reader")
    if name == MEMORY:
        raise ValueError(f"cannot be '{name}', which is no agent")
    return name


def _agent(name: str) -> str:
    if name == USER:
        raise ValueError(f"cannot be '{name}', which is no agent")
    return name


def _as_text(value: object) -> object:
    return str(value) if type(value) is int else value


Id = Annotated[Name, BeforeValidator(_as_text)]
Party = Annotated[Name, AfterValidator(_party)]
Agent = Annotated[Party, AfterValidator(_agent)]


def new_id() -> str:
    return f"g-{os.urandom(10).hex()}"


is_made_up = re.compile(r"g-[0-9a-f]{20}").fullmatch


class BaseEvent(Model):
    """Something that happens in a run."""

    type: str
    run: Id
    id: Id = Field(default_factory=new_id)
    at: Annotated[datetime, BeforeValidator(moment)] | None = None

    @property
    def content(self) -> Json:
        """What the event carries to its recipient."""
        return None

    @property
    def from_host(self) -> bool:
        """Whether only the host program or an operator may send it."""
        return self.agent == USER if isinstance(self, AgentEvent) else not isinstance(self, ToolResult)


class _Carrier(BaseEvent):
    """An event that carries `text`, or structured `data` in its place."""

    text: str = ""
    data: Json = None
    #: The types of the objects in the content that could not be looked into.
    unreadable: list[Name] = Field(default_factory=list)

    @property
    def content(self) -> Json:
        return self.text if self.data is None else self.data

    @model_validator(mode="after")
    def _one_content(self) -> Self:
        if self.text and self.data is not None:
            raise ValueError("give 'text' or 'data', not both")
        return self


class AgentEvent(BaseEvent):
    """An event that an agent sends, under one of its grants."""

    agent: Agent
    reason: str | None = None
    cites: Several[Id] = Field(default_factory=list)
    revision: str | None = None
    grant: Id | None = None


class _Testimony(Model):
    #: False if an agent could have made it up. It then grounds, confirms and proves nothing.
    verified: bool = True


class Narrowing(Model):
    """What a grant names. What it leaves out is inherited."""

    tools: Several[NamePattern] | None = None
    args: dict[NamePattern, dict[Name, Limit]] = {}
    budget: dict[Name, Amount] = {}
    ttl: Duration | None = None


class User(Model):
    """The person on whose behalf a run acts. The host may add fields of its own, such as `email`."""

    model_config = ConfigDict(extra="allow")

    id: Id
    roles: Several[Name] = []

    @model_validator(mode="before")
    @classmethod
    def _id_alone(cls, value: object) -> object:
        return {"id": value} if isinstance(value, str | int) else value


class Start(_Carrier, Narrowing, _Testimony):
    """Opens a run with the user's request, and gives the first agents their grants."""

    type: Literal["start"]
    agent: Some[Agent]
    user: User | None = None
    constraints: list[Constraint] = []
    cwd: Name | None = None
    #: The root of the repository that `cwd` is in. A path in a rule starts from it with `:/`.
    root: Name | None = None


class Protect(BaseEvent):
    """Declares the values of a record as protected."""

    type: Literal["protect"]
    record: dict[str, Json]
    allow: Several[str] = []
    label: Name | None = None


class Constrain(BaseEvent):
    """Adds a constraint to one run."""

    type: Literal["constrain"]
    constraint: Constraint


class Revoke(BaseEvent):
    """Withdraws an agent's grants, an earlier event, or a memory entry."""

    type: Literal["revoke"]
    agent: Agent | None = None
    event: Id | None = None
    key: str | None = None

    @model_validator(mode="after")
    def _one_target(self) -> Self:
        if [self.agent, self.event, self.key].count(None) != 2:
            raise ValueError("give exactly one of 'agent', 'event' and 'key'")
        return self


class Approve(BaseEvent):
    """A person's yes or no to a held event."""

    type: Literal["approve"]
    event: Id
    by: Id
    approved: bool = True
    roles: Several[Name] = []
    #: False if nobody has checked who `by` is. Such an answer never meets `roles`, `count` or `independent`.
    verified: bool = True
    #: Words for the agent, which gets them with the decision on the held event.
    note: str = ""


class Stop(BaseEvent):
    """Ends a run."""

    type: Literal["stop"]


class Apply(BaseEvent):
    """Moves a run to another of the store's policies. Only `govern apply` makes it; it cannot be sent."""

    type: Literal["apply"]
    policy: str


class Message(_Carrier, AgentEvent, _Testimony):
    """Words or data from one party to another."""

    type: Literal["message"]
    agent: Party
    to: Party
    stance: str | None = None

    @property
    def addressee(self) -> str:
        return self.to


class Delegate(_Carrier, AgentEvent, Narrowing):
    """Hands a task to another agent, with a grant that is no wider than the sender's."""

    type: Literal["delegate"]
    to: Agent
    #: The delegate spends where this run cannot see it, so the budget that this names is spent at once.
    remote: bool = False


class Return(_Carrier, AgentEvent):
    """A delegate's answer, which ends its grant."""

    type: Literal["return"]


class ToolCall(AgentEvent):
    """An agent's call of a tool, before the tool runs."""

    type: Literal["tool_call"]
    tool: Name
    args: dict[str, Json] = Field(default_factory=dict)
    #: Set if this model's provider runs the tool unseen, with whatever the model has read.
    model: Name | None = None

    @property
    def content(self) -> Json:
        return self.args


class ToolResult(BaseEvent, _Testimony):
    """What an admitted call gave back, or its error."""

    type: Literal["tool_result"]
    call: Id
    result: Json = None
    error: Json = None
    #: A tool that yields answers in parts: every part but the last sets this.
    partial: bool = False
    #: The types of the objects in the content that could not be looked into.
    unreadable: list[Name] = Field(default_factory=list)

    @property
    def content(self) -> Json:
        return self.result if self.error is None else self.error

    @model_validator(mode="after")
    def _one_outcome(self) -> Self:
        if self.result is not None and self.error is not None:
            raise ValueError("give 'result' or 'error', not both")
        return self


class ModelRequest(_Carrier, AgentEvent):
    """What an agent is about to send to its model."""

    type: Literal["model_request"]
    model: Name
    #: Set if it goes to a tool server, not to a model: its reader is then `tool:NAME`.
    tool: Name | None = None


class ModelResponse(_Carrier, AgentEvent):
    """What a model answered to an agent."""

    type: Literal["model_response"]
    model: Name
    #: What the provider counted for the request and this response; it is spent from `tokens` budgets.
    tokens: int = Field(0, ge=0)
    #: Set if these are the agent's own words, which it may pass on to this party: `says` rules then apply,
    #: and they can be the question that the user confirms. Its values go to the agent alone.
    addressee: Party | None = None
    #: Set if this is only shown beside the agent's words, as a citation or reasoning is. It is masked for
    #: the addressee as they are, but no rule takes it for something that the agent says or asks.
    aside: bool = False


class MemoryWrite(_Carrier, AgentEvent):
    """An entry on its way into a memory that outlives the run."""

    type: Literal["memory_write"]
    key: str
    ttl: Duration | None = None


class MemoryRead(_Carrier, AgentEvent):
    """An entry on its way from that memory to an agent."""

    type: Literal["memory_read"]
    key: str


class Compact(_Carrier, AgentEvent):
    """A summary that is to replace an agent's history."""

    type: Literal["compact"]

    @model_validator(mode="after")
    def _is_text(self) -> Self:
        if self.data is not None:
            raise ValueError("a summary is 'text', not 'data'")
        return self


Event = (
    (Start | Protect | Constrain | Revoke | Approve | Stop | Apply)
    | (Message | Delegate | Return | ToolCall | ToolResult)
    | (ModelRequest | ModelResponse | MemoryWrite | MemoryRead | Compact)
)
#: The types that a log can hold, and those that can be sent.
STORED_TYPES: dict[str, type[Event]] = {
    get_args(kind.model_fields["type"].annotation)[0]: kind for kind in get_args(Event)
}
EVENT_TYPES = {name: kind for name, kind in STORED_TYPES.items() if kind is not Apply}


def parse_event(fields: Mapping[str, Any], limits: Limits) -> Event:
    """The one door for events: a validated copy, or an `InputError` that holds none of the content."""
    if not isinstance(fields, (dict, Mapping)):
        raise InputError("an event has to be an object with a 'type'")
    name = fields.get("type")
    if not isinstance(name, str) or name not in EVENT_TYPES:
        problem = "'type' is missing" if name is None else f"unknown type{quoted(name)}"
        raise InputError(problem + suggestion(str(name or ""), EVENT_TYPES))
    kind = EVENT_TYPES[name]
    # Logs write an unset field as null. An answer that is missing must not become a yes, though.
    unread: list[str] = []
    given = {
        key: value if type(value) is str else plain(value, limits.nesting, limits.list_items, unread)
        for key, value in fields.items()
        if value is not None or (kind is Approve and key == "approved")
    }
    if unread and "unreadable" in kind.model_fields:
        given["unreadable"] = sorted(set(unread))
        for each in given["unreadable"]:
            warn_unreadable(each)
    try:
        return kind.model_validate(given)
    except ValidationError as error:
        cause = explain(error, kind)[1]
    raise InputError(f"{name}: {cause}")


def event_fields(event: Event) -> dict[str, Any]:
    """The fields that `parse_event` reads back as this event."""
    given = event.__pydantic_fields_set__
    return {name: value for name, value in event.__dict__.items() if name in given or name == "id"}
