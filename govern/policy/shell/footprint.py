"""What one call runs and touches."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from govern.policy.shell.marks import UNTOLD
from govern.scopes import Access, Destination, Statement

#: The argument in which a hook names files that a command is about to overwrite.
OVERWRITES = "overwrites"

#: One simple command in every form that it takes, from the outermost wrapper to the program itself.
#: Empty for what a tool does by its own arguments.
Forms = tuple[tuple[str, ...], ...]
#: A write replaces the `whole` file, perhaps with something `fetched`, or `seeded` from its template;
#: or it writes only if the file is `absent`, or makes a `folder` that was not there. A deletion takes a
#: `folder` with what is inside.
Manner = Literal["whole", "fetched", "seeded", "absent", "folder"]


class UnreadableError(Exception):
    """The text is no valid command, or is too large or too deep to follow."""


class Touch(NamedTuple):
    """One access to a path, and the command that makes it."""

    access: Access | Literal["executes"]
    path: str
    by: Forms = ()
    manner: Manner | None = None
    #: Where a move puts what it deletes.
    target: str | None = None

    def is_a(self, key: str) -> bool:
        """Whether a key of a scope, such as `writes`, looks at it."""
        if self.access != "deletes":
            return key == self.access
        return key in ("writes", "deletes") or (key == "deletes_folder" and self.manner == "folder")


@dataclass
class Footprint:
    """All that a call runs and touches."""

    #: The root of the run's repository, or else its working folder.
    root: str = UNTOLD
    #: Each simple command, and how much of `touched` there was when it last ran.
    runs: dict[Forms, int] = field(default_factory=dict)
    touched: list[Touch] = field(default_factory=list)
    #: The commands whose text hides what will run.
    hidden: set[Forms] = field(default_factory=set)
    statements: set[tuple[Forms, Statement]] = field(default_factory=set)
    prints: set[tuple[Forms, Destination]] = field(default_factory=set)
    #: Text that goes into files, and text that is taken out.
    adds: list[str] = field(default_factory=list)
    removes: list[str] = field(default_factory=list)
    #: Files that the host saw on disk.
    present: set[str] = field(default_factory=set)
    #: Whether it has fetched something so far, so that a file it wrote may hold any script.
    downloads: bool = False
    #: Where the output of the command that is being read goes.
    destination: Destination = "result"

    @property
    def opaque(self) -> bool:
        return bool(self.hidden)

    def paths(self, key: str) -> set[str]:
        return {touch.path for touch in self.touched if touch.is_a(key)}

    def run(self, *forms: tuple[str, ...]) -> None:
        self.runs[forms] = len(self.touched)
        self.prints.add((forms, self.destination))

    def touch(
        self, access: Access, path: str, manner: Manner | None = None, target: str | None = None
    ) -> None:
        self.touched.append(Touch(access, path, (), manner, target))


class Allowance:
    """Loops, functions and expansions multiply; this holds the work on one call to a fixed amount."""

    def __init__(self) -> None:
        self._left = 4_000_000

    def spend(self, *, characters: int = 0, steps: int = 1) -> None:
        self._left -= characters + 100 * steps
        if self._left < 0:
            raise UnreadableError
