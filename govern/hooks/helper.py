"""The process that keeps govern loaded between hooks. It prints nothing, and leaves when it is not needed."""

import json
import os
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from time import monotonic

from govern.hooks.client import PATIENCE, socket_name
from govern.hooks.options import Options

_WORKERS, _GLANCE_SECONDS = 4, 0.5


def _stamp(path: str) -> tuple[int, int] | None:
    with suppress(OSError):
        status = os.stat(path)  # noqa: PTH116 - Each hook waits for a hundred of these.
        return status.st_ino, status.st_mtime_ns
    return None


def _databases() -> set[int]:
    """SQLite goes on writing to a file that was deleted or replaced."""
    return {stamp[0] for file in Path().glob("*.db") if (stamp := _stamp(file.name))}


class Helper:
    """Answers hooks on a socket in the store's folder."""

    def __init__(self, options: Options) -> None:
        from govern.hooks.handler import handler_for

        self._idle, self._name = options.keep_alive, socket_name(options)
        self._judge = handler_for(options)
        self._judge.open()
        if keys := os.environ.get("GOVERN_KEYS"):
            os.environ["GOVERN_KEYS"] = str(Path(keys).expanduser().absolute())
        os.chdir(options.folder)
        os.umask(0o077)
        self._listener = socket.socket(socket.AF_UNIX)
        Path(self._name).unlink(missing_ok=True)
        self._listener.bind(self._name)
        self._listener.listen(128)
        self._listener.settimeout(_GLANCE_SECONDS)
        self._bound, self._databases = _stamp(self._name), _databases()
        modules = [module for name, module in sys.modules.items() if name.partition(".")[0] == "govern"]
        self._code = {module.__file__: _stamp(module.__file__) for module in modules if module.__file__}

    def serve(self) -> None:
        """Until it is idle, its socket is removed or taken over, or its code or database is replaced."""
        with self._judge, ThreadPoolExecutor(_WORKERS) as workers, self._listener:
            used = monotonic()
            while self._is_bound() and monotonic() - used < self._idle:
                try:
                    connection = self._listener.accept()[0]
                except TimeoutError:
                    continue
                if self._is_stale():
                    self._unbind()
                    connection.close()
                else:
                    workers.submit(self._answer, connection)
                    used = monotonic()
            self._unbind()

    def _is_stale(self) -> bool:
        is_upgraded = any(_stamp(file) != stamp for file, stamp in self._code.items())
        return is_upgraded or _databases() != self._databases

    def _is_bound(self) -> bool:
        return _stamp(self._name) == self._bound

    def _unbind(self) -> None:
        if self._is_bound():
            Path(self._name).unlink(missing_ok=True)

    def _answer(self, connection: socket.socket) -> None:
        with suppress(OSError), connection, connection.makefile("rb") as stream:
            connection.settimeout(PATIENCE)
            connection.sendall(json.dumps(self._judge.reply(stream.read())).encode())


def main(words: list[str]) -> None:
    options = Options.parse(words)
    assert options
    if os.fork() == 0:  # The hook collects the parent. Forking comes first, while there is no other thread.
        helper = Helper(options)
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        helper.serve()


if __name__ == "__main__":
    main(sys.argv[1:])
