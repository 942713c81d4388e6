"""Run the detectors over content. This needs no run, so it happens before one is locked."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate

from govern._util.values import Json, Path, spelled
from govern.sensitive.content import JSON_OPENING, rewrite
from govern.sensitive.decoding import Decoding, views
from govern.sensitive.detect import Detection, Detectors
from govern.sensitive.detect.folding import SEPARATOR
from govern.sensitive.vault import PLACEHOLDER

__all__ = ["Detection", "Detections", "detect_in", "detect_in_text", "key_of"]

_SHORT = 256  # A value below this length is read with its key, and scanned together with its column.
_BATCH = 256

#: What was detected in each string, by that string and the key that it stands under.
Detections = dict[tuple[str, str], list[Detection]]


def key_of(path: Path | None) -> str:
    return path[-1] if path else ""


def detect_in(detectors: Detectors, content: Json) -> Detections:
    """Find the values in each string and number of the content. What stands under one key is one column."""
    if not detectors:
        return {}
    if type(content) is str and not JSON_OPENING.match(content):
        return _detect_in_cells(detectors, [(content, "")])
    columns: dict[str, dict[str, None]] = defaultdict(dict)

    def visit(scalar: Json, path: Path | None) -> Json:
        columns[key_of(path)][spelled(scalar)] = None
        return scalar

    rewrite(content, visit)
    detections: Detections = {}
    cells = []
    for key, column in columns.items():
        for text in column:
            if len(text) < _SHORT and "\n" not in text:
                cells.append((text, key))
            else:
                detections |= _detect_in_cells(detectors, [(text, key)])
    for first in range(0, len(cells), _BATCH):
        detections |= _detect_in_cells(detectors, cells[first : first + _BATCH])
    return detections


def detect_in_text(detectors: Detectors, text: str, key: str = "") -> list[Detection]:
    return _detect_in_cells(detectors, [(text, key)]).get((text, key), [])


def _detect_in_cells(detectors: Detectors, cells: list[tuple[str, str]]) -> Detections:
    """Scan the texts in one pass, then those that showed nothing again, each after its key."""
    texts = [text for text, _ in cells]
    found = _by_cell(_in_readings(detectors, SEPARATOR.join(texts)), cells, texts)
    # `"password": "…"` says what its value is, as a sentence would.
    if rest := [
        (text, key) for text, key in cells if key and len(text) < _SHORT and (text, key) not in found
    ]:
        lines = [f"{key}: {text}" for text, key in rest]
        found |= _by_cell(detectors.find(SEPARATOR.join(lines)), rest, lines)
    return found


def _by_cell(detections: list[Detection], cells: list[tuple[str, str]], lines: list[str]) -> Detections:
    """Hand what was found in joined lines to their cells. Each line ends with its cell's text."""
    found: Detections = {}
    if not detections:
        return found
    starts = list(accumulate((len(line) + len(SEPARATOR) for line in lines), initial=0))
    for start, end, entity, value in detections:
        index = bisect_right(starts, start) - 1
        text, _ = cell = cells[index]
        offset = starts[index] + len(lines[index]) - len(text)
        if (
            offset <= start
            and end <= offset + len(text)
            and not PLACEHOLDER.fullmatch(f"[{value.strip('[]')}]")
        ):
            found.setdefault(cell, []).append(Detection(start - offset, end - offset, entity, value))
    return found


def _in_readings(detectors: Detectors, text: str) -> list[Detection]:
    readings = views(text)
    return detectors.find(text) if len(readings) == 1 else _merged(list(_in_views(detectors, readings)))


def _in_views(detectors: Detectors, readings: Sequence[Decoding]) -> Iterator[tuple[int, Detection]]:
    for depth, view in enumerate(readings):
        for start, end, entity, value in detectors.find(view.text):
            yield depth if view.inline else -1, Detection(*view.source(start, end), entity, value)


def _merged(found: list[tuple[int, Detection]]) -> list[Detection]:
    """One detection for each value that several readings show.

    The value as written wins, unless it overlaps a decoded one with other ends: in `\\nbo@example.com`,
    the `n` belongs to the escape.
    """
    kept: dict[tuple[int, int, str, str], Detection] = {}
    latest: dict[str, tuple[int, tuple[int, int, str, str]]] = {}
    for depth, detection in sorted(found, key=lambda pair: (pair[1].start, pair[0])):
        place = (detection.start, detection.end, detection.entity, detection.value if depth < 0 else "")
        if depth >= 0 and place not in kept:
            other_depth, other = latest.get(detection.entity, (depth, place))
            if other_depth < depth and other[1] == detection.end:
                kept.pop(other, None)
            latest[detection.entity] = depth, place
        kept.setdefault(place, detection)
    return list(kept.values())
