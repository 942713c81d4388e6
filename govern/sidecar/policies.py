"""Several policies on one store. A credential chooses one, and then reaches only that policy's runs."""

from weakref import WeakSet

from govern.engine.interceptor import Interceptor
from govern.engine.loading import load
from govern.sidecar.settings import Settings
from govern.store.journal import Journal
from govern.wire.rejections import Rejection

#: The name of the policy for credentials that name none.
DEFAULT = ""


class _Confined(Interceptor):
    """Starts runs under one named policy, and refuses those that began under another.

    An agent could otherwise leave its rules behind, by naming a run that has milder ones.
    """

    def __init__(self, name: str, settings: Settings, main: Interceptor) -> None:
        super().__init__(settings.policies.get(name, main.policy), main.store, main.limits, {})
        self.name, self.listeners = name, main.listeners
        self._own: WeakSet[Journal] = WeakSet()
        self._registered: str | None = None

    def journal(self, run: str) -> Journal:
        if (journal := super().journal(run)) not in self._own:
            self._register()
            if row := self.store.backend.run(run):
                if self.name not in (self.store.note("policy names", row.policy) or [DEFAULT]):
                    raise Rejection(403, "This run is under another policy than the credential.", "forbidden")
                self._own.add(journal)
        return journal

    def _register(self) -> None:
        """Note this version's name. Runs keep their version through later edits."""
        assert self.policy
        if (digest := self.policy.digest) != self._registered:
            with self.store.editing("policy names", digest):
                names = {self.name, *(self.store.note("policy names", digest) or ())}
                self.store.put_note("policy names", digest, value=sorted(names))
            self._registered = digest


class Policies:
    """The sidecar's policies, each with its interceptor if there are several."""

    def __init__(self, settings: Settings, main: Interceptor) -> None:
        self._settings, self._main = settings, main
        names = [DEFAULT, *settings.policies] if settings.policies else []
        self.confined: dict[str, Interceptor] = {name: _Confined(name, settings, main) for name in names}

    def reload(self) -> dict[str, str]:
        """Read every policy again, and give their digests by name. If one is refused, none changes."""
        sources = {DEFAULT: self._settings.policy, **self._settings.policies}
        loaded = {name: load(source, self._settings.limits) for name, source in sources.items()}
        self._main.reload(loaded[DEFAULT])
        for name, interceptor in self.confined.items():
            interceptor.reload(loaded[name])
        return {name: policy.digest for name, policy in loaded.items()}
