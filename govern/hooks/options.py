"""What a hook's command line says. The client imports this, so it uses only the standard library."""

# ruff: noqa: PTH100, PTH111, PTH118 - Importing pathlib would slow every hook.
import os
import sys
from typing import NamedTuple, Self

#: Without -P, a file that the agent wrote into its working folder could stand in for a module.
PYTHON = (sys.executable, "-P", "-m")
CLAUDE_CODE, CODEX = HOSTS = "claude-code", "codex"
_NO_FOLDER = "://", "password=", "postgresql:", "postgres:"


class Options(NamedTuple):
    """The settings of one hook."""

    host: str
    policy: str = ""
    store: str = ".govern"
    agent: str = "assistant"
    #: The seconds for which an idle helper process stays. With 0 there is none.
    keep_alive: int = 600
    #: The URL of the sidecar that has the policy and the store, in place of this machine.
    sidecar: str = ""

    @classmethod
    def parse(cls, words: list[str]) -> Self | None:
        """The plain form that `words` writes. None leaves any other, and mistakes, to the full parser."""
        flags = {_flag(field): field for field in cls._fields[1:]}
        if len(words) % 2 == 0 or words[0] not in HOSTS or not flags.keys() >= set(words[1::2]):
            return None
        given = {flags[flag]: value for flag, value in zip(words[1::2], words[2::2], strict=True)}
        if len(given) < len(words[1::2]):  # A flag is repeated.
            return None
        seconds = given.pop("keep_alive", str(cls._field_defaults["keep_alive"]))
        is_whole = (
            given.keys().isdisjoint(("policy", "store")) if given.get("sidecar") else given.get("policy")
        )
        if not (is_whole and seconds.isdecimal() and len(seconds) < 10):
            return None
        return cls(words[0], **given, keep_alive=int(seconds))

    def words(self) -> list[str]:
        named = [pair for pair in self._asdict().items() if pair not in self._field_defaults.items()]
        return [self.host, *(word for field, value in named[1:] for word in (_flag(field), str(value)))]

    def anchored(self, folder: str = "") -> Self:
        """With paths that mean the same wherever the agent's shell moves. A bare name may be a pack."""
        if self.sidecar:
            return self
        policy, store = (
            os.path.abspath(os.path.join(folder, os.path.expanduser(path)))
            for path in (self.policy, self.store)
        )
        is_bare = not set(self.policy) & {".", "/", os.sep}
        is_folder = (
            self.store and self.store != ":memory:" and not any(sign in self.store for sign in _NO_FOLDER)
        )
        store = store if is_folder else self.store if self._has_database else ""
        return self._replace(policy=self.policy if is_bare else policy, store=store)

    @property
    def _has_database(self) -> bool:
        return self.store.startswith(("postgresql://", "postgres://"))

    @property
    def folder(self) -> str:
        """Where the helper's socket is."""
        return os.path.expanduser("~/.govern/helpers") if self._has_database or self.sidecar else self.store


def _flag(field: str) -> str:
    return f"--{field.replace('_', '-')}"
