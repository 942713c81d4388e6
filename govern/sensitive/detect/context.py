"""What the text around a candidate says about it."""

import re
from collections.abc import Iterable

from govern.sensitive.detect.folding import Visible, context_of

_JOINTS = (".", "-")
_WORD_JOINT = re.compile(r"_|(?<=[a-z])(?=[A-Z])")
_SERIALS = "order|invoice|tracking|ticket|serial|sku|build|version"
_SERIAL_WORD = re.compile(f"{_SERIALS}|==")  # Far quicker to rule out than the whole label.
_SERIAL_LABEL = re.compile(
    rf"(?i)\b(?:{_SERIALS})"
    r"""[ _-]?(?:no\.?|number|id)?(?: is)?[ "':=#]{1,5}\Z|[\w\]]==\Z"""
)


class ContextWords:
    """Words that make a weak candidate count when one stands shortly before it."""

    def __init__(self, words: Iterable[str]) -> None:
        choices = "|".join(re.escape(_WORD_JOINT.sub(" ", word).lower()) for word in words)
        self._any = re.compile(rf"(?<![a-z])(?:{choices})s?(?![a-z])")

    def precede(self, text: str, offset: int) -> bool:
        return bool(self._any.search(_WORD_JOINT.sub(" ", context_of(text, offset)).lower()))


def is_serial(folded: Visible, start: int) -> bool:
    """Whether the candidate is introduced as an order number, a version or the like."""
    before = folded.before(start, 28)
    return bool(_SERIAL_WORD.search(before.lower()) and _SERIAL_LABEL.search(before))


def in_longer_number(folded: Visible, start: int, end: int) -> bool:
    """Whether more digits are joined on, other than by the dash of a range or the dot of a list item."""
    if not (folded.text.endswith(_JOINTS, 0, start) or folded.text.startswith(_JOINTS, end)):
        return False
    value = folded.text[start:end]
    joints = "." if "." in value else "-" if "-" in value else ".-"
    sides = (folded.before(start)[:-3:-1], folded.text[end : end + 2])
    return any(side[1:].isdigit() and side[0] in joints for side in sides)
