"""Mask text that arrives in pieces, holding back only what could still become a protected value."""

import re
from collections.abc import Container
from dataclasses import asdict

from govern._util.values import Json
from govern.policy.compiled import Policy
from govern.sensitive.content import JSON_OPENING
from govern.sensitive.decoding import NUMBER_WORD, views
from govern.sensitive.detect import Detectors
from govern.sensitive.detection import Detection, detect_in, detect_in_text
from govern.sensitive.folding import UNSPACED, fold
from govern.sensitive.forms import Secret, secret_from
from govern.sensitive.masking import Delivery, Masker, apply
from govern.sensitive.records.nodes import names_of
from govern.sensitive.vault import Vault

_CONTEXT = 200  # Letters and digits kept to the left, for field names and other cues.
_LONG_HOLD = 1024
_WORD_BACKWARDS = rf"[^\s{UNSPACED}]*+"  # Slow to compile, so that waits for its first use.
# Words that the next one can give another reading: spoken digits, hex pairs, a line of base64, open tags.
_UNDECIDED_WORD = re.compile(
    rf"(?:.*[\W_])?(?:{NUMBER_WORD}|dash|dot)\W*|(?:.*\W)?[0-9a-f]{{2}}|.*[\w+/-]{{60}}|.*<\w+|\W*",
    re.I | re.A,
)
_CELL_BORDER = re.compile(r"[,;|\t<>]|  ")
_UNDECIDED_OPENING = re.compile(r"\s*+[{\[]?\s*+")


class StreamMasker:
    """The pieces that it releases, joined, are what masking the whole text gives.

    The one exception is a value that a detector finds only after an earlier mention of it was released.
    """

    def __init__(self, policy: Policy, detectors: Detectors, readable: Container[str]) -> None:
        self._policy, self._detectors, self._readable = policy, detectors, readable
        #: What the detectors found in the released text; the run's vault as last seen, and the two together.
        self._learned: list[Secret] = []
        self._run_vault = self._known = Vault(b"")
        self._window = ""
        self._arrived: list[str] = []
        self._waiting = 0
        #: The offsets in the window up to which text was released, oldest first.
        self._cuts = [0]
        self._is_prose = False
        #: What the newest release masked and restored.
        self.delivery = Delivery()

    @property
    def held(self) -> int:
        """How many of the pushed characters are not released yet."""
        return len(self._window) - self._cuts[-1] + self._waiting

    def push(self, piece: str) -> None:
        self._arrived.append(piece)
        self._waiting += len(piece)

    def saved(self) -> Json:
        """Where the stream stands, for `load` in any process. It holds protected values."""
        learned = list(map(asdict, self._learned))
        return [self._window, "".join(self._arrived), self._cuts, self._is_prose, learned]

    def load(self, saved: Json) -> None:
        self._window, arrived, self._cuts, self._is_prose, learned = saved
        self._learned = list(map(secret_from, learned))
        self.push(arrived)

    def release(self, vault: Vault, public: Container[str], *, finished: bool = False) -> str:
        """The masked text that is now certain."""
        self.delivery = Delivery()
        held = len(self._window) - self._cuts[-1]
        if not finished and held > _LONG_HOLD and self._waiting < held // 4:
            return ""  # Scanning a long hold again for each piece would take quadratic time.
        text = self._window = self._window + "".join(self._arrived)
        self._arrived, self._waiting = [], 0
        if vault is not self._run_vault:
            self._run_vault, self._known = vault, vault.learning(self._learned)
        # JSON is masked value by value once it parses, so it is held to its end.
        self._is_prose = self._is_prose or not (
            JSON_OPENING.match(text) or _UNDECIDED_OPENING.fullmatch(text)
        )
        if self._is_prose:
            return self._release_prose(public, finished)
        return self._release_whole(public) if finished else ""

    def _release_whole(self, public: Container[str]) -> str:
        text, self._window = self._window, ""
        masker = Masker(self._known)
        masker.learn(self._policy, detect_in(self._detectors, text), public)
        self.delivery = masker.deliver(text, self._readable)
        return str(self.delivery.content)

    def _release_prose(self, public: Container[str], finished: bool) -> str:
        text, start = self._window, self._cuts[-1]
        is_open = not finished and bool(self._known or self._detectors)
        if is_open:
            text = text[: _settled_words(text)]
        end = self._certain(text, self._known) if is_open and len(text) > start else len(text)
        if end <= start:
            return ""
        detections = (
            [s for s in detect_in_text(self._detectors, text) if s.end > start] if self._detectors else []
        )
        masker = Masker(self._known)
        if masker.learn(self._policy, {(text, ""): detections}, public) and is_open:
            end = min(end, self._certain(text, masker.vault))
        hits = [hit for hit in masker.hits(text, None, finished=finished) if hit.end > start]
        for hit in reversed(hits):
            if is_open and hit.start < end <= hit.end:
                end = _word_start(text, hit.start)
        if end <= start:
            return ""
        self._remember([detection for detection in detections if detection.end <= end], public)
        # A value that the run learned in mid-stream may have begun in text that is gone; the rest is masked.
        hits = [hit for hit in hits if hit.end <= end]
        edits = masker.edits(text[:end], hits, self._readable, self.delivery, start)
        self._advance(end)
        self.delivery.content = released = apply(text, edits, start, end)
        return released

    def _remember(self, detections: list[Detection], public: Container[str]) -> None:
        masker = Masker(self._known)
        self._learned += masker.learn(self._policy, {("", ""): detections}, public)
        self._known = masker.vault

    def _certain(self, text: str, vault: Vault) -> int:
        end = _open_table(text, vault.fields)
        if not (vault or self._detectors):
            return end
        for view in views(text):
            if view.inline:
                at = min(
                    vault.unfinished(view.text),
                    self._detectors.settled(view.text) if self._detectors else end,
                )
                if at < len(view.text):
                    end = min(end, _word_start(text, view.source(at, at + 1)[0]))
        return end

    def _advance(self, end: int) -> None:
        self._cuts.append(end)
        while len(self._cuts) > 2 and (
            end - self._cuts[1] > 8 * _CONTEXT or len(fold(self._window[self._cuts[1] : end])) >= _CONTEXT
        ):
            dropped = self._cuts[1]
            self._window, end = self._window[dropped:], end - dropped
            self._cuts = [cut - dropped for cut in self._cuts[1:]]


def _open_table(text: str, fields: frozenset[str]) -> int:
    """Where a table starts that has one of the fields as a column and has not ended; else the text's end."""
    if not fields:
        return len(text)
    at = text.rfind("\n\n") + 1
    for line in text[at:].splitlines(keepends=True):
        if line[-1] in "\r\n" and any(name in names_of(fields) for name in _CELL_BORDER.split(line)):
            return at
        at += len(line)
    return len(text)


def _word_start(text: str, index: int) -> int:
    while True:
        stretch = text[max(0, index - 256) : index][::-1]
        length = re.match(_WORD_BACKWARDS, stretch).end()  # type: ignore[union-attr]
        index -= length
        if length < 256:
            return index


def _settled_words(text: str) -> int:
    """The end of the last word whose reading no later text can change."""
    end = _word_start(text, len(text))
    while end:
        stop = end
        while stop and text[stop - 1].isspace():
            stop -= 1
        start = _word_start(text, stop)
        if start == stop or not _UNDECIDED_WORD.fullmatch(text[max(start, stop - 64) : stop]):
            break
        end = start
    return end
