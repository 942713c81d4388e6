"""Run an app on uvicorn."""

import gc
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic, sleep, thread_time

import uvicorn
from starlette.types import ASGIApp

from govern.errors import InputError

_SHUTDOWN_SECONDS, _SWITCH_SECONDS = 30, 0.0002
_NEVER, _COLLECTING_SHARE = 2**31 - 1, 0.005


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        cause = getattr(error, "strerror", None) or "no such port"
        raise InputError(f"cannot listen on {host} port {port}: {cause.partition(' (')[0]}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def address(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"


def server_for(app: ASGIApp) -> uvicorn.Server:
    # No access log: a path or a query can hold what only a reader may see.
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        ws="none",
        timeout_keep_alive=75,
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
    return uvicorn.Server(config)


def run_until_signalled(app: ASGIApp, listener: socket.socket) -> None:
    """SIGINT and SIGTERM let the requests in flight finish, and then it returns."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)  # Uvicorn raises the signal again once it has shut down.
    # The collector need not walk the imported modules again, nor wake every few requests.
    gc.freeze()
    gc.set_threshold(5000, 2, _NEVER)
    threading.Thread(target=_collect_rarely, name="govern-collector", daemon=True).start()
    # Each read or write hands the interpreter to a busy worker, which would then keep it for 5 ms.
    sys.setswitchinterval(_SWITCH_SECONDS)
    server_for(app).run([listener])


def _collect_rarely() -> None:
    """Make the collector's full passes, each of which walks every run in memory while all requests wait.

    Python makes one whenever memory has grown by a quarter, so a run that learns much would stall the others
    again and again. These take a bounded share of the time, unless memory has doubled.
    """
    kept, due = sys.getallocatedblocks(), 0.0
    while True:
        sleep(1)
        if sys.getallocatedblocks() > kept * (1.05 if monotonic() > due else 2):
            began = thread_time()
            gc.collect()
            kept, due = sys.getallocatedblocks(), monotonic() + (thread_time() - began) / _COLLECTING_SHARE


@contextmanager
def in_background(app: ASGIApp, port: int = 0) -> Iterator[str]:
    """Serve on loopback, in a thread, and give the address."""
    with listen("127.0.0.1", port) as listener:
        server, url = server_for(app), address(listener)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        while not server.started and thread.is_alive():
            thread.join(0.005)
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join()
