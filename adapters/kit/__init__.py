"""What govern's own adapters share. It is not public: other adapters build on `govern.Actor`."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needing(extra: str) -> Iterator[None]:
    """Say which extra to install if an import in this block fails."""
    try:
        yield
    except ImportError as error:
        raise ImportError(f'This adapter needs the extra "{extra}": govern-agents[{extra}]') from error
