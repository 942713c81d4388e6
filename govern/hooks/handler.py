"""From a hook's bytes to its reply, in the helper process or in the hook's own."""

import os
import threading
from abc import ABC, abstractmethod
from collections import OrderedDict
from functools import lru_cache, partial
from typing import Self

from govern import GovernError, InputError, Limits, Refused
from govern._util.documents import encoding_of, parse_json
from govern._util.values import Json
from govern.conversation.driver import Driver
from govern.engine.interceptor import Interceptor
from govern.engine.protocol import Engine
from govern.engine.transport import SidecarError, Transport
from govern.hooks import answers
from govern.hooks.answers import Answer, Exit
from govern.hooks.client import PATIENCE
from govern.hooks.conversation import CLAUDE_CODE_EVENTS, Conversation, required
from govern.hooks.developer import credential_for
from govern.hooks.disk import Disk
from govern.hooks.notes import Notebook, notebook_for
from govern.hooks.options import Options
from govern.policy.loader import packs
from govern.store.store import Store

_CONVERSATIONS_KEPT = 16
_SIDECAR_SECONDS = PATIENCE - 5


def located(policy: str) -> str:
    """A pack's name, or an absolute path."""
    return policy if policy in packs() else os.path.abspath(policy)  # noqa: PTH100 - A link stays a link.


def answer(run: Driver, notebook: Notebook, options: Options, hook: dict[str, Json], disk: Disk) -> Answer:
    """Judge a hook beside the store: on the agent's own machine, or in a sidecar."""
    advice = " If this lasts, start a new conversation."
    try:
        conversation, advice = Conversation(run, notebook, options, hook, disk), ""
        return conversation.answer()
    except Refused as refusal:
        return answers.refusal(options.host, hook, f"{refusal}{advice}")


class _Replier(ABC):
    """Answers the hooks of any number of conversations."""

    def __init__(self, options: Options) -> None:
        self._options = options

    def reply(self, data: bytes) -> Exit:
        """Never raises: whatever goes wrong blocks."""
        try:
            hook = _parsed(data)
            if required(hook, "hook_event_name") not in CLAUDE_CODE_EVENTS:
                return answers.reply({})
            return answers.reply(self._answer(hook, Disk.seen_by(hook)))
        except Exception as error:  # noqa: BLE001
            # Only govern's own errors are known to hold no content.
            cause = str(error) if isinstance(error, GovernError) else f"it failed with {type(error).__name__}"
            return answers.failure(self._options.host, data, cause)

    @abstractmethod
    def _answer(self, hook: dict[str, Json], disk: Disk) -> Answer: ...

    def open(self) -> None:  # noqa: B027
        """Get ready, before the working folder changes."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:  # noqa: B027
        pass


class Forwarder(_Replier):
    """Has a sidecar judge each hook, in one request on a connection that it keeps."""

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._transport = lru_cache(1)(partial(Transport, options.sidecar, timeout=_SIDECAR_SECONDS))

    def _answer(self, hook: dict[str, Json], disk: Disk) -> Answer:
        host, agent, url = self._options.host, self._options.agent, self._options.sidecar
        body = {"host": host, "agent": agent, "sidecar": url, "input": hook, **disk._asdict()}
        try:  # The credential is read each time, so that a new one applies at once.
            match self._transport(credential_for(url)).request("POST", "/v1/hooks", body):
                case {"output": dict(output)}:
                    return output
            raise SidecarError
        except SidecarError as error:
            raise SidecarError(f"{error}. The hook uses {url}; `govern doctor` says what to fix") from None


class Handler(_Replier):
    """Judges each hook with this machine's policy and store."""

    def __init__(self, options: Options) -> None:
        super().__init__(options._replace(policy=located(options.policy)))
        self._store = Store(options.store)
        self._engines: OrderedDict[str, Engine] = OrderedDict()
        self._lock = threading.Lock()

    def open(self) -> None:
        self._store.open()

    def _answer(self, hook: dict[str, Json], disk: Disk) -> Answer:
        notebook = notebook_for(self._store, required(hook, "session_id"), self._options, hook)
        return answer(Driver(self._engine(notebook.run), notebook.run), notebook, self._options, hook, disk)

    def _engine(self, run: str) -> Engine:
        """A run keeps the policy that it started with, so the files are read anew for each conversation."""
        with self._lock:
            if run not in self._engines:
                self._engines[run] = Interceptor(
                    self._options.policy, self._store, Limits.from_environment(), {}
                )
            self._engines.move_to_end(run)
            if len(self._engines) > _CONVERSATIONS_KEPT:
                self._engines.popitem(last=False)
            return self._engines[run]

    def __exit__(self, *_: object) -> None:
        self._store.close()


def handler_for(options: Options) -> _Replier:
    return Forwarder(options) if options.sidecar else Handler(options)


def _parsed(data: bytes) -> dict[str, Json]:
    try:
        hook = parse_json(data.decode(encoding_of(data[:4])))
    except UnicodeError:
        raise InputError("the hook's input is not UTF-8") from None
    except InputError as error:
        raise InputError(error.cause, "the hook's input", error.line) from None
    if not isinstance(hook, dict):
        raise InputError("the hook's input has to be a JSON object")
    return hook
