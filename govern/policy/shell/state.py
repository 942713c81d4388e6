"""What a shell remembers from one command to the next. After a branch there are several possibilities."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from govern.policy.shell.marks import BREAK, UNTOLD, locate

_MOST_STATES, _MOST_VARIABLES = 16, 200


@dataclass(frozen=True)
class Shell:
    """A shell's folder, variables and options at one point of a script."""

    cwd: str
    #: One that is absent is untold.
    variables: Mapping[str, str]
    pushed: tuple[str, ...] = ()
    #: `set -e`
    strict: bool = False
    #: The paths that a test such as `[ -f a ]` did not find.
    absent: tuple[str, ...] = ()

    def assign(self, values: Mapping[str, str]) -> "Shell":
        variables = {**self.variables, **values}
        return replace(self, variables=variables if len(variables) <= _MOST_VARIABLES else {})

    def move(self, path: str, pushed: tuple[str, ...]) -> "Shell":
        cwd = locate(path, self.cwd)
        return Shell(cwd, self.variables, pushed, self.strict).assign({"PWD": cwd, "OLDPWD": self.cwd})

    def called_with(self, arguments: Sequence[str] | None) -> "Shell":
        """With new positional parameters; None if they are untold."""
        values = {str(index): UNTOLD if arguments is None else "" for index in range(1, 10)}
        values |= {str(index): word for index, word in enumerate((arguments or ())[:9], 1)}
        return self.assign(values | {"@": UNTOLD if arguments is None else BREAK.join(arguments)})


def initial(cwd: str) -> Shell:
    return Shell(cwd, {"HOME": "/~", "TMPDIR": "/tmp", "PWD": cwd})


class Exits(NamedTuple):
    """The states after a statement succeeded and after it failed, and what it printed."""

    passed: list[Shell]
    failed: list[Shell]
    output: str = UNTOLD

    @property
    def either(self) -> list[Shell]:
        return distinct(self.passed + self.failed)


def distinct(states: Iterable[Shell]) -> list[Shell]:
    kept: list[Shell] = []
    for state in states:
        if state not in kept:
            kept.append(state)
        if len(kept) > _MOST_STATES:
            kept = [blur(kept)]
    return kept


def blur(states: Sequence[Shell]) -> Shell:
    """One state for many: whatever they differ in is untold."""
    first = states[0]
    names = {name for state in states for name in state.variables}
    same = {name for name in names if len({state.variables.get(name) for state in states}) == 1}
    return Shell(
        first.cwd if all(state.cwd == first.cwd for state in states) else UNTOLD,
        {name: first.variables[name] if name in same else UNTOLD for name in names},
    )
