"""What a model exchange needs to know of one provider's API."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Container, Iterator
from typing import ClassVar, Literal, NamedTuple, Protocol

from govern._util.values import Json, dumps
from govern.wire.rejections import Rejection, invalid, of_type, ungoverned
from govern.wire.relay import Relay, Screening
from govern.wire.shapes import Object, as_text, first, listed, mapping

Kind = Literal["system", "user", "said", "call", "result", "error"]

#: Opens govern's own words in a model's turn.
NOTICE = "[govern] "

_SWITCHES = {
    **dict.fromkeys(("web_search_options", "enable_search", "search_parameters"), "web_search"),
    "enable_code_interpreter": "code_interpreter",
    "data_sources": "data_sources",
}


class Part(NamedTuple):
    """One thing that a history item says."""

    kind: Kind
    text: str
    #: The id of a call, or a name for a summary that stands for the history before it.
    call: str = ""
    #: Where a call keeps its arguments.
    place: tuple[Object, str] | None = None
    #: Where an API lets a call and its result go without an id: the name of their tool.
    tool: str = ""

    @property
    def is_models(self) -> bool:
        return self.kind in ("said", "call")


class Ruling(NamedTuple):
    """A call as the client gets it."""

    id: str
    arguments: str


#: The id of a call that did not run, the words for the model, and the codec's name for that kind of call.
Unrun = tuple[str, str, str]
#: A tool's name, or None for the answer's format; and the object and key that hold its JSON Schema.
SchemaPlace = tuple[str | None, Object, str]


class Gate(Protocol):
    """Judges each part of a response, and gives it as the client may have it."""

    def text(self, text: str) -> str: ...

    def thought(self, text: Json) -> None:
        """A text that the provider has signed, so that it cannot be changed."""

    def data(self, value: Json) -> Json:
        """Anything else that could spell out a value, such as a citation or a hosted tool's result."""

    def call(
        self, name: Json, call: Json, arguments: Json, kind: str = "", *, freeform: bool = False
    ) -> Ruling | None:
        """None for a call that has to be left out. One whose `arguments` are None was cut short."""


class Codec(ABC):
    """Reads and rewrites the requests and responses of one API."""

    provider: ClassVar[Literal["openai", "anthropic", "gemini"]] = "openai"
    #: The request's field that holds the history.
    field: ClassVar[str] = "messages"
    #: The field that holds system text outside the history, if there is one.
    system: ClassVar[str] = ""
    #: The fields of a response that hold what the model wrote.
    outputs: ClassVar[tuple[str, ...]] = ("choices", "content", "output", "candidates")
    usage: ClassVar[str] = "usage"

    def history(self, body: Object) -> list[Object]:
        items = body.get(self.field)
        if not isinstance(items, list) or set(map(type, items)) - {dict}:
            raise invalid(f"'{self.field}' has to be a list of objects.")
        return items

    @abstractmethod
    def check(self, body: Object) -> list[str]:
        """Refuse what cannot be governed, and name the tools that the provider would run itself."""

    def hosted(self, item: Object) -> list[str]:
        """Name the provider's own tools that a history item adds."""
        return []

    def models(self, body: Object) -> list[Json]:
        """The further models that may get to read a request. None stands for one that it does not name."""
        return listed(body.get("models"))

    def instructions(self, body: Object) -> str:
        return words(body.get(self.system), ("text",))

    def parts(self, item: Object) -> Iterator[Part]:
        return iter(())

    def reference(self, item: Object) -> str | None:
        """The id of the earlier output for which a history item stands."""
        return None

    def referable(self, body: Object) -> dict[str, Object]:
        """The items of a response that a later request may give by their id alone."""
        return {}

    def format_tool(self, body: Object) -> str | None:
        """The tool that is only a way to get an answer in JSON. Nothing runs it."""
        return "json" if "json" in self.forced(body) else None

    def forced(self, body: Object) -> list[str]:
        """The tools of which the model has to call one."""
        choice = body.get("tool_choice")
        if choice == "required" or first(choice, "type") == "any":
            return [name for name, _, _ in self.schemas(body) if name]
        return [as_text(first(first(choice, "function") or choice, "name"))]

    def schemas(self, body: Object) -> Iterator[SchemaPlace]:
        return iter(())

    def added_schemas(self, item: Object) -> Iterator[SchemaPlace]:
        """Those of the tools that a history item adds."""
        return iter(())

    def thoughts(self, item: Object) -> list[str]:
        """The texts of a history item that its provider has signed."""
        return []

    def binds(self, body: Object, betas: str) -> bool:
        """Whether the provider's signatures also cover the history before them."""
        return False

    def tokens(self, usage: Object) -> int:
        parts = "prompt_tokens", "completion_tokens", "input_tokens", "output_tokens"
        return counted(usage, "total_tokens") or counted(usage, *parts)

    def stores(self, body: Object) -> bool:
        """Whether the provider keeps the response to a request, for a later one to continue."""
        return False

    def continuing(self, body: Object, response: str) -> None:
        """Make a request continue this stored response, in place of the one that it names."""
        raise NotImplementedError

    def previous(self, body: Object) -> str | None:
        """The id of the stored response that a request continues."""
        return None

    @abstractmethod
    def brief(self, body: Object, text: str) -> None:
        """Add to the one system text. Many chat templates fail on a second, or drop it.

        Other requests share the history's items, so one of those is replaced, and never changed.
        """

    def message(self, text: str) -> Object:
        return {"role": "user", "content": text}

    @abstractmethod
    def answer(self, body: Object, gate: Gate) -> None:
        """Make a response what the client may have."""

    @abstractmethod
    def refuse(self, body: Object, notice: str, *, stands: bool, is_parsed: bool) -> None:
        """End a response with govern's words on the calls that were left out.

        If no call is left the refusal `stands`, and takes the provider's own form too. An answer that
        `is_parsed` has to be JSON, so the words are no part of its text.
        """

    @abstractmethod
    def items(self, body: Object) -> list[Object]:
        """What a response adds to the history."""

    @abstractmethod
    def results(self, calls: list[Unrun]) -> list[Object]:
        """The history items that answer calls with a refusal."""

    @abstractmethod
    def relay(self, request: Object, screening: Screening) -> Relay:
        """The reader of this request's stream."""

    def streaming(self, body: Object) -> Object:
        """A request that asks for all that its stream has to tell."""
        return body

    def error(self, rejection: Rejection) -> Object:
        return mapping(rejection.body(anthropic=self.provider == "anthropic"))


def extensions(body: Object) -> list[str]:
    """Name the tools that an OpenAI-compatible server would run because of a field of its own."""
    plugins = [as_text(first(each, "id")) or "plugins" for each in listed(body.get("plugins"))]
    names = ["web_search" if name == "web" else name for name in plugins]
    names += [name for key, name in _SWITCHES.items() if body.get(key) not in (None, False, [])]
    models = map(as_text, [body.get("model"), *listed(body.get("models"))])
    return names + ["web_search" for model in models if model.endswith(":online")]


def counted(usage: Object, *keys: str) -> int:
    return sum(count for key in keys if type(count := usage.get(key)) is int and count > 0)


def blocks(content: Json, known: Container[str]) -> list[Object]:
    """Content as a list of typed blocks."""
    found = [{"type": "text", "text": content}] if isinstance(content, str) else listed(content)
    for block in found:
        if as_text(kind := first(block, "type")) not in known:
            raise ungoverned(of_type("a part", kind))
    return found


def extended(content: Json, text: str, kind: str) -> Json:
    """A message's content with one more paragraph; in a list of parts, that is one of this `kind`."""
    if isinstance(content, list):
        return [*content, {"type": kind, "text": text}]
    return "\n\n".join(filter(None, [content, text]))


def words(content: Json, known: Container[str]) -> str:
    return "\n".join(as_text(block["text"]) for block in blocks(content, known) if block.get("text"))


def summary(sealed: Json) -> Part:
    """What a provider wrote in place of a history. Its name leads back to the run."""
    return Part("said", "", hashlib.sha256(dumps(sealed)).hexdigest() if sealed else "")


def speaker(item: Object) -> Kind:
    match item.get("role"):
        case "system" | "developer":
            return "system"
        case "user":
            return "user"
        case "assistant":
            return "said"
    raise ungoverned(of_type("a role", item.get("role")))
