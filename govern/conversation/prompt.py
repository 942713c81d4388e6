"""The body that a provider gets: masked, with govern's briefing, and with room for placeholders."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from itertools import filterfalse
from operator import itemgetter

from govern._util.values import Json, dumps, leaves, prose
from govern.conversation.briefings import briefing
from govern.conversation.renderings import MaskedItems, Renderings, render
from govern.conversation.request import ModelInput
from govern.conversation.resent import ResentItem
from govern.core.views import View
from govern.events import ModelResponse
from govern.sensitive.descriptions import items_for
from govern.sensitive.masking import restore
from govern.wire.codec import NOTICE
from govern.wire.refusals import refusal_text
from govern.wire.rejections import Rejection
from govern.wire.schemas import widened
from govern.wire.shapes import Object, copied, decoded, loads, placeholders
from govern.wire.texts import rewritten

_BEFORE_NOTICE = f"\n\n{NOTICE}"
_NUMERAL = re.compile(r"-?[\d.]+")

#: A text, and how many history items came before it; None for the system text.
_Briefing = tuple[int | None, str]


def prompt(request: ModelInput, added: Iterable[Object] = ()) -> Object:
    """Admit what is new to the model in a request, with `added` items at the end of its history."""
    with request.journal.lock:
        return _Prompt(request).body([ResentItem(request.codec, item) for item in added])


class _Prompt:
    """Puts one such body together."""

    def __init__(self, request: ModelInput) -> None:
        self._request, self._codec, self._state = request, request.codec, request.state
        self._agent, self._model = request.caller.agent, request.model
        self._known = Renderings.of(self._state, self._agent, request.marks)

    def body(self, added: list[ResentItem]) -> Object:
        request, codec = self._request, self._codec
        unrun = [ResentItem(codec, item) for item in self._unrun()]
        entries = [*unrun, *request.history.entries, *added]
        tag, briefings = self._briefings()
        is_fixed = request.is_bound and any(entry.thoughts for entry in entries)
        cache, tools = self._cache(is_fixed), dumps(request.body.get("tools"))
        while True:
            new = list(filterfalse(cache.items.__contains__, entries))
            is_known = cache.tools is not None and cache.tools[0] == tools
            left_out = (codec.field, "tools") if is_known else (codec.field,)
            rest = {key: None if key in left_out else value for key, value in request.body.items()}
            # The log finds a new briefing as the first text.
            texts, items = [text for _, text in reversed(briefings)], list(map(self._as_written, new))
            sent = self._admit(tag, texts, [rest, *items], new, is_fixed)
            masked, *items = (self._rewritten(each, sent.__getitem__) for each in (rest, *items))
            cache.items.update(zip(new, items, strict=True))
            if not is_known:
                cache.tools = tools, masked.get("tools")
            if vault := request.state.vault:
                secrets = map(vault.secret, set(placeholders("\n".join(sent.values()))))
                cache.are_numbers.update(bool(_NUMERAL.fullmatch(each.text)) for each in secrets if each)
            # A value that the run has learned just now may stand in an item that was masked earlier.
            cache = self._cache(is_fixed)
            if cache.tools:
                break
            tag = "asked"
        history, cache.reading = list(map(cache.items.__getitem__, entries)), request.history.reading
        if "tools" in masked:
            masked["tools"] = cache.tools[1]
        if history or codec.field in rest:
            masked[codec.field] = history
        if request.previous and request.previous.id:
            codec.continuing(masked, request.previous.id)
        self._widen(masked, entries, cache.are_numbers)
        self._brief(masked, [(at, sent[text]) for at, text in briefings], len(unrun))
        return masked

    def _cache(self, is_fixed: bool) -> MaskedItems:
        request = self._request
        known = Renderings.of(state := request.state, self._agent, request.marks)
        return known.masked_items(state, self._model, (is_fixed, request.caller.attachments))

    def _admit(
        self, tag: str, texts: list[str], parts: list[Object], new: list[ResentItem], is_fixed: bool
    ) -> dict[str, str]:
        """Admit some texts and all those of some parts of the request, and give the rendering of each."""
        request = self._request

        def collect(text: str) -> str:
            texts.append(text)
            return text

        for part in parts:
            self._rewritten(part, collect)
        held = self._state.grants.default(self._agent, request.clock())
        event: Object = {"type": "model_request", "id": request.marks.new(tag), "model": self._model}
        event |= {"agent": self._agent, "grant": request.caller.grant or (held and held.event)}
        signed = texts if is_fixed else [thought for entry in new for thought in entry.thoughts]
        return render(request.driver, event, texts, partial(self._data, parts[1:], new), signed)

    def _as_written(self, entry: ResentItem) -> Object:
        """An item with the arguments that the model wrote: masking may not find a short value again."""
        item, state, request = entry.item(), self._state, self._request
        if not entry.is_models:
            return item
        for part in self._codec.parts(item):
            if not part.place:
                continue
            call = part.call or next(request.calls_like(part), "")
            step = state.steps.get(request.marks.of(f"proposed-{call}"))
            if not (step and isinstance(step.event, ModelResponse)):
                continue
            (holder, key), written = part.place, step.event.text
            if step.event.agent == self._agent and part.text != written:
                given, meant = (prose(restore(state.vault, decoded(text))) for text in (part.text, written))
                if given == meant:
                    with suppress(ValueError):
                        holder[key] = written if isinstance(holder[key], str) else loads(written)
        return item

    def _data(self, items: list[Object], entries: list[ResentItem], texts: Iterable[str]) -> list[Json]:
        """A tool's arguments and results are records. Any other text may only speak of a field."""
        parts, policy = (part for entry in entries for part in entry.parts), self._state.policy
        records = {part.text for part in parts if part.kind in ("call", "result", "error")}
        dialogue = [item for item in items if item.get("role") not in ("system", "developer")]
        said: set[Json] | None = None
        data: list[Json] = []
        for text in texts:
            if ":" not in text or text in records:
                data.append(text)
                continue
            if (found := items_for(policy, text, instructs=True)) != [text]:
                said = {leaf for _, leaf in leaves(dialogue)} if said is None else said
                found = items_for(policy, text, instructs=False) if text in said else found
            data += found
        return data

    def _rewritten(self, value: Object, rendered: Callable[[str], str]) -> Object:
        written = self._known.written

        def visit(text: str) -> str:
            if text in written:
                return rendered(written[text])
            said, mark, notice = text.partition(_BEFORE_NOTICE)
            if mark and said in written:
                return rendered(written[said]) + rendered(mark + notice)
            return rendered(text)

        return dict(rewritten(value, visit, attachments=self._request.caller.attachments))

    def _widen(self, body: Object, entries: list[ResentItem], are_numbers: set[bool]) -> None:
        """Leave room in the schemas for the kinds of placeholder that the model is given."""
        policy = self._state.policy
        if self._request.is_bound and policy.file.data:  # A schema may then never change.
            are_numbers = {True}
        if not (are_numbers and policy.enforced):
            return
        if "tools" in body:
            body["tools"] = copied(body["tools"])  # Other requests share them, as they do the items.
        codec, places = self._codec, list(self._codec.schemas(body))
        if self._request.history.reading.schemas:
            history = body[codec.field]
            for at, entry in enumerate(entries):
                if entry.schemas:
                    history[at] = copied(history[at])
                    places += codec.added_schemas(history[at])
        for _, holder, key in places:
            if holder.get(key):
                holder[key] = widened(holder[key], numbers=True in are_numbers)

    def _briefings(self) -> tuple[str, list[_Briefing]]:
        """The tag of this request's event, and each briefing with its place, the newest last."""
        request, known = self._request, self._known
        if not self._codec.field:
            return "asked", []
        # The provider has kept the earlier ones that were messages.
        earlier = [each for each in known.briefings if each[0] is None or not request.previous]
        told = "".join(f"{text}\n" for _, text in known.briefings)
        if not (text := briefing(self._state, [self._agent, f"model:{self._model}"], request.clock(), told)):
            return "asked", earlier
        at = len(request.history.entries) if known.is_begun else None
        return f"briefed-{at}" if request.converses else "asked", [*earlier, (at, text)]

    def _brief(self, body: Object, briefings: list[_Briefing], offset: int) -> None:
        """Put in the briefings. A rule that came later stands where the history then ended."""
        placed = sorted(
            ((self._gap(at), text) for at, text in briefings if at is not None), key=itemgetter(0)
        )
        for shift, (gap, text) in enumerate(placed, offset):
            body.setdefault(self._codec.field, []).insert(gap + shift, self._codec.message(text))
        for at, text in briefings:
            if at is None:
                self._codec.brief(body, text)

    def _gap(self, position: int) -> int:
        """The next place before a turn of the model. Any other could part a call from its result."""
        entries = self._request.history.entries
        turns = (at for at in range(position, len(entries)) if entries[at].is_models)
        return next((at for at in turns if not (at and entries[at - 1].is_models)), len(entries))

    def _unrun(self) -> list[Object]:
        """The results that a stored response awaits for the calls which the client never saw."""
        if not (previous := self._request.previous):
            return []
        before, now = (
            View.of(self._state, self._agent, f"model:{model}").readable
            for model in (previous.model, self._model)
        )
        if before - now:
            message = "The stored response may hold values that this model may not read; send the history."
            raise Rejection(403, message, "policy_denied")
        calls = []
        for call, kind in previous.refused:
            step = self._state.steps.get(call)
            reason = refusal_text(step.decision) if step else "This call was not run."
            calls.append((call, NOTICE + reason, kind))
        return self._codec.results(calls) if calls else []
