"""The endpoints of model providers that govern can judge. Any other is refused."""

import re
from typing import NamedTuple

from govern.wire.anthropic import Messages
from govern.wire.chat import Chat
from govern.wire.codec import Codec
from govern.wire.embeddings import Embeddings
from govern.wire.gemini import Gemini, GeminiCount
from govern.wire.rejections import unknown_endpoint
from govern.wire.responses import Compaction, Responses


class Endpoint(NamedTuple):
    """One operation of a provider's API."""

    #: What follows the API's version in the URL; for Gemini, what follows the model.
    path: str
    codec: Codec
    #: False for a request that adds nothing to a conversation, such as a count of tokens.
    converses: bool = True
    #: Set if the URL says these, and not the body.
    streams: bool | None = None
    model: str | None = None


ENDPOINTS = (
    Endpoint("/chat/completions", Chat()),
    Endpoint("/responses", Responses()),
    Endpoint("/messages", Messages()),
    Endpoint("/embeddings", Embeddings(), converses=False),
    Endpoint("/responses/compact", Compaction(), streams=False),
    Endpoint("/responses/input_tokens", Responses(), converses=False),
    Endpoint("/messages/count_tokens", Messages(), converses=False),
    Endpoint(":generateContent", Gemini(), streams=False),
    Endpoint(":streamGenerateContent", Gemini(), streams=True),
    Endpoint(":countTokens", GeminiCount(), converses=False),
)

_MODEL = re.compile(r".*/(?:deployments|models)/(?P<name>[^/]*)")
MODEL_ID = re.compile(r"\w[\w.:@-]{0,127}", re.ASCII)


def endpoint_at(path: str, provider: str) -> Endpoint:
    """The endpoint at a URL's path, with the model or the Azure deployment that the path names."""
    for endpoint in ENDPOINTS:
        if endpoint.codec.provider == provider and path.endswith(endpoint.path):
            named = _MODEL.fullmatch(path.removesuffix(endpoint.path))
            if named and MODEL_ID.fullmatch(named["name"]):
                return endpoint._replace(model=named["name"])
            if not named and provider != "gemini":
                return endpoint
    raise unknown_endpoint()
