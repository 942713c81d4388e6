"""What a reader may see of a run's content, outside any one decision."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Self

from govern._util.values import Json, spelled
from govern.core import flow
from govern.core.state import State
from govern.events import USER, ToolCall
from govern.sensitive.content import rewrite
from govern.sensitive.detect import Detectors
from govern.sensitive.detection import detect_in
from govern.sensitive.fields import secrets_in_fields
from govern.sensitive.forms import Secret
from govern.sensitive.masking import Masker
from govern.sensitive.stream import StreamMasker
from govern.sensitive.vault import PLACEHOLDER


@dataclass(frozen=True, slots=True)
class View:
    """Masks content for some readers. Nothing that it learns is stored."""

    state: State
    readable: frozenset[str]
    masker: Masker

    @classmethod
    def of(cls, state: State, *readers: str) -> Self:
        """The view that these readers share. With none, every value is masked."""
        return cls(state, flow.readable(state, readers) if readers else frozenset(), Masker(state.vault))

    @classmethod
    def of_onlooker(cls, state: State, *readers: str, roles: Iterable[str] = ()) -> Self:
        """A view for someone who is not the run's user, and reads only by their own `roles`.

        It also hides the protected fields of arguments, from which a run does not learn.
        """
        calls = (step.event for step in state.steps.values() if isinstance(step.event, ToolCall))
        view = cls.of_approver(state, roles) if USER in readers else cls.of(state, *readers)
        return view.with_fields([call.args for call in calls])

    @classmethod
    def of_approver(cls, state: State, roles: Iterable[str] = ()) -> Self:
        """What `user` may read, and these roles. The values and roles of the run's user do not count."""
        return cls(state, flow.read_by_roles(state.policy, roles), Masker(state.vault))

    def unlogged(self, agent: str | None = None) -> Self:
        """Leave out each tainting label that has not marked `agent`, since only an event can do that."""
        unmarked = self.state.policy.tainting.difference(self.state.taint.get(agent or "", ()))
        return replace(self, readable=self.readable - unmarked)

    def with_fields(self, content: Json) -> Self:
        """Also know the protected fields of the records in some content."""
        found = list(secrets_in_fields(self.state.policy, content))
        return replace(self, masker=Masker(self.masker.vault.learning(found)))

    def knowing_only(self, secrets: Iterable[Secret]) -> Self:
        """The same readers' view of these values alone, which is quicker to search."""
        return replace(self, masker=Masker.of(secrets))

    def with_detected(self, detectors: Detectors, content: Json) -> Self:
        """Also know what the detectors find in some content."""
        masker = Masker(self.masker.vault)
        masker.learn(self.state.policy, detect_in(detectors, content), self.state.public)
        return replace(self, masker=masker)

    def mask(self, content: Json) -> Json:
        """Mask and restore, whatever the policy's mode."""
        return self.masker.deliver(content, self.readable).content

    def show(self, content: Json) -> Json:
        """Mask and restore, unless the policy only observes."""
        return self.mask(content) if self.state.policy.enforced else content

    def withholds(self, content: Json) -> bool:
        """Whether content spells out a value that is not for these readers."""
        return self.state.policy.enforced and bool(self.masker.deliver(content, self.readable).masked)

    def stream(self, detectors: Detectors) -> StreamMasker:
        return StreamMasker(self.state.policy, detectors, self.readable)

    def unechoing(self, given: Json) -> Callable[[Json], Json]:
        """Make a function that puts back each unreadable placeholder of `given`.

        A server may repeat a value that was restored for it, as most do in an error about an argument.
        Masking would miss one that is short, or that the agent has joined to other letters.
        """
        refused = dict.fromkeys(self.masker.deliver(given, self.readable).refused)
        lent = sorted(
            (each for each in refused if each.label not in self.readable), key=lambda s: -len(s.text)
        )
        if not lent:
            return lambda content: content
        written, marks, patterns = spelled(given), list(map(self.masker.vault.placeholder, lent)), []
        for secret, mark in zip(lent, map(re.escape, marks), strict=True):
            # A short value that stood alone is left alone inside other words and numbers.
            is_word = len(secret.text) < 4 and not re.search(rf"[\w\]]{mark}|{mark}[\w\[\\]|\\u", written)
            patterns.append(
                (r"(?<![^\W_])({})(?![^\W_])" if is_word else "({})").format(re.escape(secret.text))
            )
        echo = re.compile("|".join([f"(?-i:{PLACEHOLDER.pattern})", *patterns]), re.I)

        def visit(scalar: Json, _: object) -> Json:
            old = spelled(scalar)
            new = echo.sub(lambda found: marks[found.lastindex - 1] if found.lastindex else found[0], old)
            return scalar if new == old else new

        return lambda content: rewrite(content, visit)
