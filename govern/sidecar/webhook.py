"""Announce each held event, signed as in the Standard Webhooks specification.

The store's held events are the queue, and a note beside each says when to try it next. So a restart loses
nothing, and of the replicas on one store only one announces an event.
"""

import asyncio
import hmac
import logging
from base64 import b64decode, b64encode
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from time import time
from urllib.parse import urlencode

from govern._util.values import Json, dumps
from govern.engine.held import Inbox, Waiting
from govern.errors import InputError
from govern.sidecar.announcements import FORMS
from govern.sidecar.gateway import Gateway
from govern.wire.rejections import Rejection

#: The seconds after each failed attempt. The last one repeats for as long as the event waits.
PAUSES = (1.0, 5.0, 30.0, 300.0)
_SENDERS, _ATTEMPT_SECONDS, _LAST_SECONDS = 4, 15, 2
#: How often it looks for what other processes have held, and how often at most.
_LOOK_SECONDS, _REST_SECONDS = 5.0, 0.05
_NEVER = 1e18
_PREFIX = "whsec_"

_log = logging.getLogger("govern")


def install(gateway: Gateway) -> None:
    if target := gateway.settings.webhook:
        # Slack and Teams check no signature: their URL is the secret.
        is_signed = target.key or gateway.settings.webhook_format == "standard"
        secret = _secret(target.key or "") if is_signed else None
        gateway.services.append(_Webhook(gateway, target.url, secret).running)


def _secret(key: str) -> bytes:
    try:
        secret = b64decode(key[len(_PREFIX) :], validate=True) if key.startswith(_PREFIX) else key.encode()
    except ValueError:
        secret = b""
    if not secret:
        raise InputError(f"a webhook needs a key to sign with: set GOVERN_WEBHOOK_KEY to {_PREFIX}BASE64")
    return secret


def signature(secret: bytes, id: str, timestamp: str, body: bytes) -> str:
    return f"v1,{b64encode(hmac.digest(secret, f'{id}.{timestamp}.'.encode() + body, 'sha256')).decode()}"


class _Webhook:
    """Posts each held event to the receiver, until that has taken it."""

    def __init__(self, gateway: Gateway, url: str, secret: bytes | None) -> None:
        self._gateway, self._url, self._secret = gateway, url, secret
        self._inbox, self._senders = Inbox(gateway.interceptor), asyncio.Semaphore(_SENDERS)
        #: For each event that waits, when its note is next worth reading.
        self._due: dict[str, float] = {}
        self._woken, self._is_ending = asyncio.Event(), False

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        loop, listeners = asyncio.get_running_loop(), self._gateway.interceptor.listeners

        def hear(entry: dict[str, Json]) -> None:
            if entry["verdict"] == "escalate":
                loop.call_soon_threadsafe(self._woken.set)

        rounds = asyncio.create_task(self._rounds())
        listeners.append(hear)
        try:
            yield
        finally:
            listeners.remove(hear)
            self._is_ending = True
            self._woken.set()
            with suppress(TimeoutError):
                await asyncio.wait_for(rounds, _LAST_SECONDS)

    async def _rounds(self) -> None:
        while not self._is_ending:
            self._woken.clear()
            try:
                waiting = await self._gateway.work(self._inbox.waiting)
                self._due = {held.key: self._due.get(held.key, 0) for held in waiting}
                await asyncio.gather(*(self._announce(h) for h in waiting if self._due[h.key] <= time()))
            except Exception as error:  # noqa: BLE001 - The next round tries again.
                _log.warning("govern.webhook: announcing failed with %s", type(error).__name__)
                self._due = {}
            await asyncio.sleep(_REST_SECONDS)
            with suppress(TimeoutError):
                pause = min([_LOOK_SECONDS, *(due - time() for due in self._due.values())])
                await asyncio.wait_for(self._woken.wait(), pause)

    async def _announce(self, held: Waiting) -> None:
        async with self._senders:
            if self._is_ending or (tries := await self._gateway.work(lambda: self._claim(held))) is None:
                return
            try:
                status: int | str = await asyncio.wait_for(self._post(held), _ATTEMPT_SECONDS)
            except (Rejection, TimeoutError):
                status = "nothing"
            due = _NEVER
            if status not in range(200, 300):
                due = time() + (pause := PAUSES[min(tries, len(PAUSES) - 1)])
                _log.warning("govern.webhook: the receiver answered %s; trying again in %g s", status, pause)
            await self._gateway.work(lambda: self._note(held, tries + 1, due))

    def _claim(self, held: Waiting) -> int | None:
        """Take the next attempt, and give how many came before. None if it is not due, or another has it."""
        store = self._gateway.store
        with store.editing("webhook", self._url, held.key):
            tries, self._due[held.key] = store.note("webhook", self._url, held.key) or (0, 0)
            if self._due[held.key] > time():
                return None
            self._note(held, tries, time() + _ATTEMPT_SECONDS + _LAST_SECONDS)
        return int(tries)

    def _note(self, held: Waiting, tries: int, due: float) -> None:
        self._gateway.store.put_note("webhook", self._url, held.key, value=[tries, due], run=held.run)
        self._due[held.key] = due

    async def _post(self, held: Waiting) -> int:
        settings = self._gateway.settings
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        base = (settings.public_url or f"http://{host}:{settings.port}").rstrip("/")
        place = urlencode({"run": held.run, "event": held.fields["id"]}, errors="replace")
        body = dumps(FORMS[settings.webhook_format](held, f"{base}/console#{place}"))
        headers, timestamp = {"content-type": "application/json"}, str(int(time()))
        if self._secret:
            headers |= {
                "webhook-id": held.key,  # The same on each attempt, so that a receiver can tell a repeat.
                "webhook-timestamp": timestamp,
                "webhook-signature": signature(self._secret, held.key, timestamp, body),
            }
        response = await self._gateway.send("POST", self._url, headers, body)
        response.close()
        return response.status
