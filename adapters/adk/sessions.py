"""Save events with placeholders, and give the application what the user may read."""

from collections.abc import Awaitable, Callable
from typing import Any

from google.adk.events import Event
from google.adk.sessions import BaseSessionService, Session, State
from google.genai import types

from govern import Actor, Refused

from .contents import mask_event, parts_of, words
from .memory import memory_key
from .turns import GRANTS, MODEL, RUN, SessionTurn, find_turn

_OURS = RUN, GRANTS, MODEL
_SHARED = State.USER_PREFIX, State.APP_PREFIX


def guard(service: BaseSessionService) -> None:
    """A runner yields the very event that it saves, and no callback runs between the two."""
    if not isinstance(service.append_event, _GuardedAppend):
        service.append_event = _GuardedAppend(service.append_event)  # type: ignore[method-assign]


class _GuardedAppend:
    """Takes the place of a session service's `append_event`."""

    def __init__(self, append: Callable[..., Awaitable[Event]]) -> None:
        self._append = append

    async def __call__(self, session: Session, event: Event) -> Event:
        if event.partial or (turn := find_turn(session)) is None:
            return await self._append(session=session, event=event)
        saved = await turn.gov.offload(_part_ways, turn, session, event)
        return await self._append(session=session, event=saved)


def _part_ways(turn: SessionTurn, session: Session, event: Event) -> Event:
    """The copy to save. `event` itself becomes the user's."""
    is_users = event.author == "user"
    actor = (turn.speaker if is_users else turn.agent_run(event.author, event.branch)).actor
    told = _told(actor, event) if turn.is_for_user and not is_users and words(event.content) else None
    mask_event(event, actor)  # Again: later plugins may have added to it, and telling teaches values.
    given = {key: value for key, value in event.actions.state_delta.items() if key not in _OURS}
    passing = {key: given.pop(key) for key in list(given) if key.startswith(State.TEMP_PREFIX)}
    event.actions.state_delta = actor.mask(given)
    delta = passing | event.actions.state_delta
    if not turn.is_delegated:  # An `AgentTool` passes its state up to the caller's session.
        delta |= _remembered(actor, session, given)
        ours = {RUN: actor.run, GRANTS: dict(turn.grants), MODEL: turn.model}
        delta |= {key: value for key, value in ours.items() if session.state.get(key) != value}
    else:
        event.actions.state_delta = delta
    saved = event.model_copy(update={"actions": event.actions.model_copy(update={"state_delta": delta})})
    if event.content:
        event.content = _shown(actor, event.content, told)
    return saved


def _told(actor: Actor, event: Event) -> str:
    try:
        return actor.answer(words(event.content))
    except Refused:
        if event.get_function_calls():  # A remark beside a call is not worth the run.
            return ""
        raise


def _shown(actor: Actor, content: types.Content, told: str | None) -> types.Content:
    """Its texts are judged as one, since they are shown as one. The first part gets them all."""
    is_changed, parts = told is not None and told != words(content), []
    for part in parts_of(content):
        if part.text and part.thought:
            parts.append(part.model_copy(update={"text": actor.mask(part.text)}))
        elif not (part.text and is_changed):
            parts.append(part)
        elif told:
            parts.append(part.model_copy(update={"text": told}))
            told = None
    return content.model_copy(update={"parts": parts})


def _remembered(actor: Actor, session: Session, delta: dict[str, Any]) -> dict[str, Any]:
    """`user:` and `app:` state outlives the run, so it is memory. A mark beside each key says so."""
    stored: dict[str, Any] = {}
    for key, value in delta.items():
        if key.startswith(_SHARED):
            stored |= {key: actor.write(_key(session, key), value), _mark(key): True}
    return stored


def recall_state(actor: Actor, session: Session) -> None:
    """Read what earlier runs left, in this run's placeholders. Only the loaded copy changes."""
    state = session.state
    for key in [key for key in state if key.startswith(_SHARED) and _mark(key) in state]:
        try:
            state[key] = actor.mask(actor.read(_key(session, key), state[key]))
        except Refused:
            del state[key]


def _mark(key: str) -> str:
    return key.replace(":", ":govern:", 1)


def _key(session: Session, key: str) -> str:
    is_users = key.startswith(State.USER_PREFIX)
    return f"{memory_key(session.app_name, session.user_id) if is_users else session.app_name}/{key}"
