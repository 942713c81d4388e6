"""Find the tables in a text: delimited, drawn with bars or boxes, or aligned with spaces."""

import csv
import re
from collections.abc import Callable, Container, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from govern.sensitive.records import aligned
from govern.sensitive.records.grids import DATA_TYPE, VERTICAL, is_header, named_rows
from govern.sensitive.records.nodes import SENTENCE_WORD, Block, Cell, cell

_LINE = re.compile(r"([^\r\n]*)(?:\r{0,2}\n|\r|\Z)")
_BAR = re.compile(r"(?<!\\)[|│┃║┆┊╎]")
_RULE = re.compile(r"[\s|+:]*+(?:[-=\u2500-\u257f]*+\[ RECORD \d+ \])?[-=\s|+:\u2500-\u257f]*+")
_STROKE = re.compile(r"[-=─━═╌┄]")
_FOOTER = re.compile(
    r"\(\d+ rows?\b.*\)|\[\d+ rows x .*|\d+ rows? (?:in set|selected).*|```|(?:Name|dtype): .*"
)
_QUOTED = {quote: re.compile(f"{quote}((?:[^{quote}]++|{quote}{quote})*+)") for quote in "\"'"}
_LONGEST_CELL = 100  # In lines. It bounds the work that a stray quote can cause.


class _Line(NamedTuple):
    start: int
    text: str


#: Gives the cells of the row that starts at a line, and the number of the line after it.
_Split = Callable[[int], tuple[list[Cell], int]]


class Table(NamedTuple):
    """The cells of a table in a text, before any has a name."""

    rows: list[list[Cell]]
    #: How many rows stand above the line that is drawn under its header; 0 without one.
    head: int
    #: Whether it says that it has a field on each line.
    is_vertical: bool

    def block(self, columns: Sequence[str] = ()) -> Block:
        header: Sequence[str] | None = None
        if len(columns) == len(self.rows[0]):
            header = columns
        elif self.is_vertical:
            header = VERTICAL
        elif self.head:  # A name may be wrapped over several lines.
            header = [
                " ".join([first, *(part for part in rest if not DATA_TYPE.fullmatch(part))]).strip()
                for first, *rest in zip(*self.rows[: self.head], strict=False)
            ]
        rows = named_rows(self.rows[self.head :], header)
        return Block(self.rows[0][0].start, self.rows[-1][-1].end, rows)


def tables(text: str, names: Container[str] = (), columns: Sequence[str] = ()) -> Iterator[Table]:
    """Each table. `names` tell where a new one begins, and `columns` how wide bare rows are."""
    return _Finder(text, names, len(columns)).tables()


def _is_rule(line: str) -> bool:
    return bool(_RULE.fullmatch(line) and _STROKE.search(line))


def _quote(line: str) -> str:
    return "'" if line.lstrip()[0] == line[-1] == "'" else '"'


def _cases(row: list[Cell]) -> set[bool]:
    return {each[:1].islower() for each in row}


def _is_sentence(clauses: list[Cell]) -> bool:
    """Whether what stands between the commas of a line is prose or code, rather than names."""
    if not all(clauses) or clauses[0].count(" ") > 2 or clauses[-1].endswith((".", ":", "?")):
        return True
    return len({each[0].islower() for each in clauses}) > 1 or any(map(SENTENCE_WORD.search, clauses))


class _Finder:
    def __init__(self, text: str, names: Container[str], width: int) -> None:
        self.text, self.names, self.width = text, names, width
        self.lines = [_Line(line.start(), line[1]) for line in _LINE.finditer(text)]
        if text.startswith("\ufeff"):
            self.lines[0] = _Line(1, self.lines[0].text[1:])

    def tables(self) -> Iterator[Table]:
        at = 0
        while at < len(self.lines):
            found = None
            if (line := self.lines[at].text).strip() and not _is_rule(line):
                found = next(filter(None, (self._table(at, split) for split in self._splits(at))), None)
            if found:
                yield found[0]
            at = found[1] if found else at + 1

    def _splits(self, at: int) -> Iterator[_Split]:
        """The ways in which the rows from a line on could be divided, the likeliest first."""
        line = self.lines[at].text
        below = [each.text for each in self.lines[at + 1 : at + 3]]
        has_rule = self._is_underlined(at)
        if bar := _BAR.search(line):
            is_boxed = not line[: bar.start()].strip() and _BAR.match(line.rstrip()[-1]) is not None
            if bar[0] == "|" and not is_boxed and " |" not in line:
                yield partial(self._delimited, "|", '"')
            yield partial(self._barred, is_boxed)
        for delimiter in sorted("\t;,\x1f", key=line.count, reverse=True):
            if delimiter in line.strip(" "):
                yield partial(self._delimited, delimiter, _quote(line))
        if split := aligned.splitter(line, below, has_rule, self.names):
            yield lambda at: (split(self.lines[at].text, self.lines[at].start), at + 1)
        is_column = has_rule and not below[0].strip("-=─ ") and not line.endswith(":")
        if is_column or (at == 0 and (self.width == 1 or line in self.names)):
            yield self._single

    def _table(self, at: int, split: _Split) -> tuple[Table, int] | None:
        """The table that starts at a line, and the number of the line after it."""
        is_vertical = "[ RECORD" in self.lines[at - 1].text
        first, end = split(at)
        if not first or ((is_spaced := self._is_spaced(first, at)) and _is_sentence(first)):
            return None
        if len(first) > 1 and not any(first[1:]) and not (is_vertical or self._is_underlined(at)):
            return None  # A title that is padded to the table's width, or one item of a list in code.
        rows, head, at, after_gap = [first], 0, end, False
        may_be_ragged = not is_spaced and (len(first) == self.width or self._is_header(first))
        while at < len(self.lines):
            line = self.lines[at].text.strip()
            if not line or _is_rule(line):
                if line and not (head or after_gap or is_vertical):
                    head = self._head(rows)
                after_gap, at = after_gap or not line, at + 1
                continue
            row, following = split(at)
            if not row or _FOOTER.fullmatch(line):
                is_vertical = is_vertical or "dtype: " in line
                break
            if self._is_spaced(row, at) != is_spaced and (
                after_gap or len(row) != len(first) or line.endswith((".", ":", "?"))
            ):
                break
            if len(row) != len(first):
                if len(row) < 2 or not (may_be_ragged or head or len(rows) > 2) or self._is_header(row):
                    break
            elif after_gap and (len(row) == 1 or 0 < head < len(rows) or self._starts_another(row, rows)):
                break
            rows.append(row)
            at, end, after_gap = following, following, False
        is_table = len(rows) > 1 or head or is_vertical or len(first) == self.width
        is_table = is_table or (len(first) == 2 and first[0] in self.names and not is_spaced)
        return (Table(rows, head, is_vertical), end) if is_table else None

    def _is_underlined(self, at: int) -> bool:
        return at + 1 < len(self.lines) and _is_rule(self.lines[at + 1].text)

    def _is_header(self, row: list[Cell]) -> bool:
        return is_header(row) and any(each in self.names for each in row)

    def _starts_another(self, row: list[Cell], rows: list[list[Cell]]) -> bool:
        if not is_header(row):
            return False
        first = rows[0]
        # It is written like the first header, and unlike the row above it.
        is_alike = (
            len(rows) > 1 and _cases(row) == _cases(first) != _cases(rows[-1]) and not is_header(rows[-1])
        )
        return is_alike or self._is_header(row) or not set(first).isdisjoint(row)

    @staticmethod
    def _head(rows: list[list[Cell]]) -> int:
        """How many rows make up the header, if a rule follows these. Its further lines are not full."""
        if len(rows) > 6:
            return 0
        return len(rows) * all(any(map(DATA_TYPE.fullmatch, row)) for row in rows[1:])

    def _is_spaced(self, row: list[Cell], at: int) -> bool:
        """Whether its cells are parted as the clauses of a sentence are."""
        start, line = self.lines[at]
        return len(row) > 1 and line.startswith(
            (", ", "; "), max(row[0].end - start, 0) + line.startswith('"')
        )

    def _delimited(self, delimiter: str, quote: str, at: int) -> tuple[list[Cell], int]:
        start, line = self.lines[at]
        if quote in line:
            lines = (self.lines[n].text + "\n" for n in range(at, min(at + _LONGEST_CELL, len(self.lines))))
            reader = csv.reader(
                lines, delimiter=delimiter, quotechar=quote, skipinitialspace=True, strict=True
            )
            try:
                values = next(reader)
            except csv.Error:
                pass  # A row that is cut off, or has a stray quote, is split where its delimiters stand.
            else:
                return self._located(values, delimiter, quote, at), at + reader.line_num
        row = []
        for raw in line.split(delimiter):
            opens = raw.startswith(quote)
            row.append(cell(raw[opens:], start + opens))
            start += len(raw) + 1
        return row, at + 1

    def _located(self, values: list[str], delimiter: str, quote: str, at: int) -> list[Cell]:
        """The cells for what `csv` read from a line on."""
        text, position, row = self.text, self.lines[at].start, []
        for value in values:
            while text.startswith(" ", position):
                position += 1
            if is_quoted := text.startswith(quote, position):
                raw = _QUOTED[quote].match(text, position)[1]  # type: ignore[index]
                row.append(cell(raw, position + 1, raw.replace(quote * 2, quote).strip()))
            else:
                row.append(cell(raw := value, position))
            position += len(raw) + 2 * is_quoted + len(delimiter)
        return row

    def _barred(self, is_boxed: bool, at: int) -> tuple[list[Cell], int]:
        start, line = self.lines[at]
        row, bar = [], 2 if line.startswith("||") and line.endswith("||") else 1  # A header in Jira has two.
        for raw in _BAR.split(line) if bar == 1 else line.split("||"):
            # Markdown's emphasis, and the sign with which psql continues a cell on the next line.
            bare = raw[:-1] if raw.endswith((" +", "↵")) else raw
            inner = bare.lstrip(" *`")
            row.append(cell(inner.rstrip(" *`"), start + len(bare) - len(inner)))
            start += len(raw) + bar
        if is_boxed:
            row = [] if row[0] else row[1 : None if row[-1] else -1]
        return row, at + 1

    def _single(self, at: int) -> tuple[list[Cell], int]:
        """A table of one column. Its lines are no sentences, as those under a heading are."""
        row, following = self._delimited("\0", _quote(self.lines[at].text), at)
        is_prose = row[0].count(" ") > 7 or row[0].endswith((".", ":")) or SENTENCE_WORD.match(row[0])
        return [] if is_prose and not self.width else row, following
