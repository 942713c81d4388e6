"""The edge at which a model gets the values that it may read, and its words are masked again."""

from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing
from dataclasses import replace
from functools import cache
from inspect import getfullargspec
from typing import Any

from agents import Model, ModelProvider, ModelResponse, ModelSettings, ModelTracing, RunConfig
from openai.types.responses import ResponseStreamEvent

from ..kit.models import briefed, masking_errors, offer
from ..kit.modes import Mode
from ..kit.texts import as_text, record
from . import items
from .functions import MALFORMED
from .items import ITEMS
from .streams import relayed
from .tools import guard, hosted_name
from .turn import RunnerTurn

#: With a slash in a model's name, the SDK asks the model for its default settings.
_ANY_MODEL = "govern/model"
#: What `get_response` and `stream_response` take by position, after `self`.
_ARGUMENTS = getfullargspec(Model.get_response).args[1:]


class Models(ModelProvider):
    """Gives the current agent the model that it would have had, governed."""

    def __init__(self, turn: RunnerTurn, config: RunConfig) -> None:
        self._turn = turn
        self._chosen, self._provider = config.model, config.model_provider
        if isinstance(outer := config.model_provider, Models):  # An agent as a tool inherits its caller's.
            self._chosen, self._provider = outer._chosen, outer._provider
        self._named = cache(self._provider.get_model)
        self.config = replace(config, model=_ANY_MODEL, model_provider=self)

    @property
    def choice(self) -> Model | str | None:
        return self._chosen or self._turn.agent.model

    def name(self) -> str:
        """The current model's name in the policy."""
        name = self.choice if isinstance(self.choice, str) else getattr(self.resolved(), "model", None)
        return name if isinstance(name, str) else type(self.resolved()).__name__

    def resolved(self) -> Model:
        return self.choice if isinstance(self.choice, Model) else self._named(self.choice)

    def get_model(self, model_name: str | None) -> Any:
        return _GovernedModel(self._turn, self)


@Model.register
class _GovernedModel:
    """Not a subclass, so that each of `Model`'s other methods is the real model's."""

    def __init__(self, turn: RunnerTurn, models: Models) -> None:
        self._turn, self._models, self._model = turn, models, models.resolved()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)

    def get_default_model_settings(self) -> ModelSettings | None:
        is_given = isinstance(self._models.choice, Model)
        return ModelSettings() if is_given else self._models.resolved().get_default_model_settings()

    async def get_response(self, *args: Any, **kwargs: Any) -> ModelResponse:
        request, mode = await self._request(args, kwargs), Mode(self._turn.gov)
        async with masking_errors(mode, self._turn.actor):
            response = await self._model.get_response(*request.pop("args"), **request)
        masked = replace(response, output=[])
        # Not validated again, which would drop what the SDK's types lack.
        masked.output = await mode.take(self._heard, response.output, response.usage.total_tokens)
        return masked

    async def stream_response(self, *args: Any, **kwargs: Any) -> AsyncIterator[ResponseStreamEvent]:
        request, turn = await self._request(args, kwargs), self._turn
        events = relayed(turn, self._model.stream_response(*request.pop("args"), **request), self._heard)
        async with masking_errors(Mode(turn.gov), turn.actor), aclosing(events):
            async for event in events:
                yield event

    async def _request(self, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
        self._model = self._models.resolved()  # On a resume, the agent may have been learned only now.
        request = dict(zip(_ARGUMENTS, args, strict=False)) | kwargs
        for each in (*request["tools"], *request["handoffs"]):
            guard(each)
        self._turn.schema = request["output_schema"]
        request |= await self._turn.gov.offload(self._asked, request)
        if request["tracing"].include_data():  # The model's own span would show what is restored.
            request["tracing"] = ModelTracing.ENABLED_WITHOUT_DATA
        request["args"] = [request.pop(name) for name in _ARGUMENTS[: len(args)]]
        return request

    def _asked(self, request: dict[str, Any]) -> dict[str, Any]:
        actor = self._turn.actor
        offer(actor, self._models.name(), map(hosted_name, request["tools"]))

        def ask(parts: list[Any]) -> list[Any]:
            read = actor.ask(self._models.name(), parts)
            return actor.mask(read) if self._turn.is_server_held else read

        system = briefed(request["system_instructions"], actor.briefing())
        history = list(map(items.unstamped, items.listed(request["input"])))
        setting = {"system": system, "variables": (request.get("prompt") or {}).get("variables")}
        setting, *read = ITEMS.rewritten([setting, *history], ask)
        changed = {
            "system_instructions": setting["system"] or None,
            # Signed thinking cannot be masked, so a model that may not read all of it gets none of it.
            "input": [
                new
                for old, new in zip(history, read, strict=True)
                if not items.is_signed(old) or new["content"] == old["content"]
            ],
        }
        if setting["variables"]:
            changed["prompt"] = request["prompt"] | {"variables": setting["variables"]}
        return changed

    def _heard(self, output: Sequence[Any], tokens: int) -> list[Any]:
        turn, written = self._turn, items.listed(output)
        masked = ITEMS.heard(written, turn.actor, self._models.name(), tokens)
        turn.next_step()
        turn.paused, turn.judged, turn.unasked = [], {}, set()
        turn.said = items.words([item for item in masked if item.get("type") == "message"])
        kept = []
        for original, old, new in zip(output, written, masked, strict=True):
            if items.is_signed(old):
                new["content"] = old["content"]
            if new.get("type") == "function_call" and isinstance(record(new["arguments"] or "{}"), str):
                new["arguments"] = as_text({MALFORMED: new["arguments"]})
            new = new if new.get("type") == "reasoning" else items.stamped(new, turn.stamp())
            kept.append(new if isinstance(original, dict) else type(original).model_construct(**new))
        return kept
