"""The backend of a store in memory. Its log is a list, since SQL would cost a tenth of a decision."""

from collections.abc import Iterator
from contextlib import contextmanager

from govern.store.backend import PAGE_ROWS, Append, Conflict, Diverged, News, Row
from govern.store.sqlite import SqliteBackend


class MemoryBackend(SqliteBackend):
    """All but the entries is in SQLite. Nothing checks for a checkpoint, since nothing can be lost."""

    def __init__(self) -> None:
        super().__init__(None)
        self._log: list[Row] = []
        self._runs: dict[str, list[Row]] = {}
        self.query("DROP TABLE entries")  # So that a query for them fails, where it would find none.

    @contextmanager
    def locked(self, run: str | None) -> Iterator[None]:
        with self._lock:
            size = len(self._log)
            try:
                with super().locked(run):
                    yield
            except BaseException:
                while len(self._log) > size:
                    self._runs[self._log.pop().run].pop()
                raise

    def _insert(self, change: Append) -> None:
        row = change.row
        with self._lock:
            if row.seq != len(rows := self._runs.setdefault(row.run, [])) + 1:
                raise Conflict if row.seq <= len(rows) else Diverged
            rows.append(row)
            self._log.append(row)

    def entries(self, run: str, after: int) -> list[Row]:
        with self._lock:
            return self._runs.get(run, [])[after : after + PAGE_ROWS]

    def last(self, run: str) -> Row | None:
        with self._lock:
            return rows[-1] if (rows := self._runs.get(run)) else None

    def news(self, run: str, seq: int) -> News:
        return News(bool(self.entries(run, seq)), bool(self.setting(f"turn {run}")), None)

    def log(self, after: int, *, sealed: bool = True) -> list[Row]:
        with self._lock:
            return self._log[after : after + PAGE_ROWS]

    def size(self) -> int:
        with self._lock:
            return len(self._log)
