"""The way back: a peer's answers, as its caller may see them."""

from collections.abc import Iterator

from govern._util.values import Json
from govern.conversation.driver import Driver
from govern.conversation.streams import MessageStream
from govern.sidecar.a2a.calls import attachment
from govern.sidecar.a2a.contents import Contents
from govern.sidecar.a2a.delegation import Delegation, lapse
from govern.sidecar.a2a.progress import StatusUpdates
from govern.sidecar.a2a.rpc import bad_answer
from govern.sidecar.a2a.shapes import Attachment, Malformed, checked
from govern.sidecar.a2a.tasks import Owner
from govern.sidecar.settings import Settings
from govern.wire.rejections import Rejection

_FINAL = {f"TASK_STATE_{name}" for name in ("COMPLETED", "FAILED", "CANCELED", "REJECTED")}
_BUSY = {"TASK_STATE_SUBMITTED", "TASK_STATE_WORKING"}
_MOST_OPEN_ARTIFACTS = 64


class _Artifact:
    """The text of an artifact that arrives in chunks."""

    def __init__(self, text: MessageStream, ids: dict[str, Json]) -> None:
        self.text, self.ids, self.size = text, ids, 0


class Answers:
    """Judges what a peer sends back for one request."""

    def __init__(
        self, driver: Driver, delegation: Delegation, owner: Owner, peer: str, settings: Settings
    ) -> None:
        self._driver, self._delegation, self._owner, self._peer = driver, delegation, owner, peer
        self._settings = settings
        self._open: dict[str, _Artifact] = {}
        self._progress = StatusUpdates(driver)
        self._claimed: set[tuple[str, str]] = set()
        #: Whether the peer has finished, or waits for the caller.
        self.is_settled = False

    def whole(self, envelope: Json, *, bare_task: bool) -> Json:
        kind, value = self._read(envelope, bare_task=bare_task)
        if kind not in ("error", "task", "message"):
            raise bad_answer("it is neither a task nor a message")
        if kind == "task" and value["status"]["state"] in _BUSY:
            value.pop("artifacts", None)  # They may end in the first half of a value.
        answer = self._answer(kind, value)
        return {"result": value} if bare_task and kind == "task" else answer

    def streamed(self, envelope: Json) -> list[Json]:
        kind, value = self._read(envelope, bare_task=False)
        if kind == "artifactUpdate":
            self.is_settled = False
            return [self._chunk(value)]
        if kind == "error":
            self.is_settled = True
            return [self._answer(kind, value)]
        self.is_settled = kind == "message" or value["status"]["state"] not in _BUSY
        if self.is_settled:
            held = [self._answer("statusUpdate", update) for update in [self._progress.take()] if update]
            return [*held, *self._rests(), self._answer(kind, value)]
        if kind == "statusUpdate" and "message" in value["status"]:
            return [self._answer(kind, update)] if (update := self._progress.push(value)) else []
        begun = value.pop("artifacts", ())
        answers = [self._answer(kind, value)]
        ids = {"taskId": value.get("id"), "contextId": value.get("contextId", "")}
        return answers + [self._chunk(ids | {"artifact": artifact}) for artifact in begun]

    def _read(self, envelope: Json, *, bare_task: bool) -> tuple[str, Json]:
        match envelope:
            case {"jsonrpc": "2.0", "error": dict() as value}:
                kind = "error"
            case {"jsonrpc": "2.0", "result": value} if bare_task:
                kind = "task"
            case {"jsonrpc": "2.0", "result": dict() as result} if len(result) == 1:
                [(kind, value)] = result.items()
                if kind not in ("task", "message", "statusUpdate", "artifactUpdate"):
                    raise bad_answer("it is of no known kind")
            case _:
                raise bad_answer("it is no JSON-RPC response of A2A 1.0")
        try:
            copy = checked(value, kind, attachments=self._settings.attachments == "pass")
        except Malformed as error:
            raise bad_answer(str(error)) from None
        except Attachment:
            raise attachment(403) from None
        self._claim(copy.get("id") or copy.get("taskId"), copy.get("contextId"))
        return kind, copy

    def _claim(self, task: str | None, context: str | None) -> None:
        delegation = self._delegation
        if task and delegation.task not in (None, task):
            raise bad_answer("it is about another task")
        for kind, name in (("task", task), ("context", context)):
            if name and (kind, name) not in self._claimed:
                if any(claimed == kind for claimed, _ in self._claimed):
                    raise bad_answer(f"it is about another {kind}")
                delegation.register.claim(kind, name, self._owner)
                self._claimed.add((kind, name))
        delegation.task = delegation.task or task

    def _answer(self, kind: str, value: Json) -> Json:
        # A message within a task leaves it open; one in place of a task is all that there will be.
        is_final = value.get("status", {}).get("state") in _FINAL or not self._delegation.task
        self._judge(Contents(value, kind), is_final=is_final)
        return {"error": value} if kind == "error" else {"result": {kind: value}}

    def _has_returned(self) -> bool:
        return lapse(self._driver, self._owner, self._peer) == "returned"

    def _judge(self, contents: Contents, *, is_final: bool = False) -> None:
        message = {"type": "message", "agent": self._peer, "to": self._owner.agent, **contents.fields}
        if not self._has_returned():
            event = {"type": "return", "agent": self._peer, **contents.fields} if is_final else message
            decision = self._driver.admit(event | {"grant": self._owner.grant})
            if decision.admitted:
                return contents.replace(decision.content)
            if not self._has_returned():  # Otherwise another request has just seen the task end.
                raise Rejection.of(decision)
        return contents.replace(self._driver.require(message).content)

    def _chunk(self, update: Json) -> Json:
        artifact = update["artifact"]
        name, is_last = artifact["artifactId"], update.get("lastChunk")
        if not update.get("append") and (replaced := self._open.pop(name, None)):
            replaced.text.abandon()
        texts = [part for part in artifact.get("parts", ()) if "text" in part]
        if name not in self._open and (is_last or not texts):
            self._judge(Contents(update, "artifactUpdate"))
            return {"result": {"artifactUpdate": update}}
        piece = "".join(part["text"] for part in texts)
        for part in texts:
            part["text"] = ""
        contents = Contents(update, "artifactUpdate")
        if contents or lapse(self._driver, self._owner, self._peer) not in (None, "returned"):
            self._judge(contents)
        released = self._push(name, update, piece)
        if is_last:
            released += self._open.pop(name).text.close()
        if texts:
            texts[0]["text"] = released
            artifact["parts"] = [p for p in artifact["parts"] if p is texts[0] or "text" not in p]
        elif released:
            artifact.setdefault("parts", []).insert(0, {"text": released})
        return {"result": {"artifactUpdate": update}}

    def _push(self, name: str, update: Json, piece: str) -> str:
        if name not in self._open:
            ids = {key: update[key] for key in ("taskId", "contextId") if key in update}
            ids["artifact"] = {"artifactId": update["artifact"]["artifactId"]}
            self._open[name] = _Artifact(
                MessageStream(self._driver, {"agent": self._peer}, self._owner.agent), ids
            )
        self._open[name].size += len(piece)
        size = sum(artifact.size for artifact in self._open.values())
        if len(self._open) > _MOST_OPEN_ARTIFACTS or size > self._settings.limits.event_bytes:
            raise bad_answer("its unfinished artifacts are too many or too large")
        return self._open[name].text.push(piece)

    def _rests(self) -> Iterator[Json]:
        """What was held back of the artifacts whose last chunk the peer did not mark."""
        for name, artifact in list(self._open.items()):
            rest = artifact.text.close()
            del self._open[name]
            if rest:
                chunk = artifact.ids["artifact"] | {"parts": [{"text": rest}]}
                yield {"result": {"artifactUpdate": artifact.ids | {"artifact": chunk, "append": True}}}

    def close(self) -> None:
        """Log what went out of a broken stream, and end a grant that no task could continue."""
        for artifact in list(self._open.values()):
            artifact.text.abandon()
        if not self._delegation.task and not lapse(self._driver, self._owner, self._peer):
            self._driver.admit({"type": "return", "agent": self._peer, "grant": self._owner.grant})
