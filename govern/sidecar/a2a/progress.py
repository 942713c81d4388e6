"""Some peers stream their text as status messages, so a value can be cut between two of them."""

from govern._util.values import Json, dumps
from govern.conversation.driver import Driver
from govern.engine.queries.content import MayGoOn
from govern.sidecar.a2a.rpc import bad_answer

_TAIL = 2048


class StatusUpdates:
    """Holds back an update whose text may end inside a value, and adds its parts to the next one."""

    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._held: Json = None
        self._tail, self._size = "", 0

    def push(self, update: Json) -> Json:
        """The update to judge now, or None."""
        message = update["status"]["message"]
        parts = message.setdefault("parts", [])
        self._tail = (self._tail + "".join(part.get("text", "") for part in parts))[-_TAIL:]
        self._size += len(dumps(parts))
        if self._size > self._driver.interceptor.limits.event_bytes:
            raise bad_answer("its unfinished status messages are too large")
        if self._held:
            message["parts"] = self._held["status"]["message"]["parts"]
            message["parts"] += parts
        self._held = update
        return None if self._driver.ask(MayGoOn(self._tail), current=True) else self.take()

    def take(self) -> Json:
        held, self._held, self._tail, self._size = self._held, None, "", 0
        return held
