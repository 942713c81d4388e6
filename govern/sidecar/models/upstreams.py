"""The way to a provider, and the few headers that cross it."""

import re
from collections.abc import Mapping
from functools import cache
from urllib.parse import quote, urlencode, urlsplit

import aiohttp
from starlette.requests import Request

from govern.sidecar.gateway import Gateway
from govern.wire.rejections import Rejection

#: An OpenAI-compatible base URL may name a version of its own, as `/v1beta/openai` does.
_VERSIONED = re.compile(r"\w+://[^/]+.*/v\d")
_PREFIX = re.compile(r".*?(/runs/[^/]+)?/agents/[^/]+")
_API_VERSION = re.compile(r"\d{4}-\d\d-\d\d(-preview)?")
_KEY_HEADERS = {"anthropic": "x-api-key", "gemini": "x-goog-api-key", "azure": "api-key"}
_FORWARDED = (b"anthropic-version", b"anthropic-beta", b"openai-beta")
_RETURNED = (
    *("content-type", "retry-after", "x-should-retry", "request-id", "x-request-id"),
    *("x-ratelimit-", "anthropic-ratelimit-", "openai-processing-ms", "openai-version", "openai-model"),
)


def api_path(request: Request) -> str:
    """What follows the agent's name in a request's path."""
    return _PREFIX.sub("", request.scope["path"], count=1)


@cache
def _is_azure(url: str) -> bool:
    parts = urlsplit(url)
    return (parts.hostname or "").endswith(".azure.com") or "api-version=" in parts.query


class ProviderClient:
    """The upstream for one request."""

    def __init__(self, gateway: Gateway, request: Request, api: str, model: str | None) -> None:
        if (upstream := gateway.settings.upstream(api, model)) is None:
            raise Rejection(404, f"No upstream is set for this; give serve --{api} URL.", "no_upstream")
        self._gateway, self._request, self._key, self._model = gateway, request, upstream.key, model
        base, _, self._query = upstream.url.partition("?")
        self._base = base.rstrip("/")
        self._api = "azure" if api == "openai" and _is_azure(upstream.url) else api
        given = reversed(request.scope["headers"])  # Of two, the first counts.
        self._headers = {
            name.decode(): value.decode("latin-1") for name, value in given if name in _FORWARDED
        }
        self._headers["content-type"] = "application/json"
        if self._key and self._api in _KEY_HEADERS:
            self._headers[_KEY_HEADERS[self._api]] = self._key
        elif self._key:
            self._headers["authorization"] = f"Bearer {self._key}"

    async def send(self, path: str, body: bytes | None = None, query: str = "") -> aiohttp.ClientResponse:
        url, asked = self._url(path)
        query = "&".join(filter(None, [self._query, urlencode(asked) if asked else "", query]))
        return await self._gateway.send(
            self._request.method, f"{url}?{query}" if query else url, self._headers, body
        )

    def _url(self, path: str) -> tuple[str, dict[str, str]]:
        """The URL of an endpoint, and what goes along of the client's query."""
        base, model = self._base, quote(self._model or "", safe="")
        given: Mapping[str, str] = self._request.query_params if self._request.scope["query_string"] else {}
        if self._api == "gemini":
            version = "" if _VERSIONED.match(base) else "/" + api_path(self._request).split("/")[1]
            return f"{base}{version}/models/{model}{path}", {"alt": "sse"} if "stream" in path else {}
        if self._api == "azure" and not _VERSIONED.match(base):
            version = "" if "api-version=" in self._query else given.get("api-version", "")
            asked = {"api-version": version} if _API_VERSION.fullmatch(version) else {}
            if "/deployments/" in base:
                return base + path, asked
            if not (asked or "api-version=" in self._query):
                infix = "/v1"
            else:
                infix = "" if path.startswith(("/responses", "/models")) else f"/deployments/{model}"
            return f"{base.removesuffix('/openai')}/openai{infix}{path}", asked
        if self._api == "anthropic" or not _VERSIONED.match(base):
            base = base.removesuffix("/v1") + "/v1"
        return base + path, {"beta": "true"} if given.get("beta") == "true" else {}

    def without_key(self, data: bytes) -> bytes:
        """An error can quote the key that it refuses."""
        return data.replace(self._key.encode(), b"[key]") if self._key else data


def returned(response: aiohttp.ClientResponse) -> dict[str, str]:
    return {
        name.lower(): value for name, value in response.headers.items() if name.lower().startswith(_RETURNED)
    }
