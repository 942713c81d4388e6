"""How a program reads its arguments."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property


@dataclass(frozen=True)
class Syntax:
    """Options are given as one string, with spaces between. Roles are explained in `programs`."""

    #: The role of each operand in turn. The one with `*` takes all that the others leave.
    operands: str = ""
    #: Options that take a value which is no path.
    values: str = ""
    #: Options that take a path, by its role.
    paths: Mapping[str, str] = field(default_factory=dict)
    #: Options that give the operands other roles. The first entry whose every `+` part is present wins.
    modes: Mapping[str, str] = field(default_factory=dict)
    #: Options that take a value only if it is attached, as in `sed -i.bak`.
    attached: str = ""

    @cached_property
    def valued(self) -> frozenset[str]:
        return frozenset(" ".join([self.values, *self.paths.values()]).split())


@dataclass
class Arguments:
    """A command's arguments, sorted into options and operands."""

    options: list[tuple[str, str]] = field(default_factory=list)
    operands: list[str] = field(default_factory=list)

    def given(self, names: str) -> list[str]:
        """The value of each use of some options; "" for one that takes none."""
        wanted = names.split()
        return [value for name, value in self.options if name in wanted]

    def roles(self, syntax: Syntax) -> list[tuple[str, str]]:
        modes = (roles for names, roles in syntax.modes.items() if all(map(self.given, names.split("+"))))
        roles = next(modes, syntax.operands).split()
        fixed = [tuple(role.split("=")) for role in roles if "=" in role]
        roles = [role for role in roles if "=" not in role]
        spare = len(self.operands) - len(roles) + 1
        spread = [each for role in roles for each in ([role[:-1]] * spare if role[-1] == "*" else [role])]
        return [
            *((role, path) for role, path in fixed),
            *zip(spread, self.operands, strict=False),
            *((role, path) for role, names in syntax.paths.items() for path in self.given(names)),
        ]


def parse(words: Sequence[str], syntax: Syntax, *, ordered: bool = False, last: str = "") -> Arguments:
    """With `ordered`, options end at the first operand. They always end after one of `last`."""
    found, rest = Arguments(), iter(words)
    for word in rest:
        before = len(found.options)
        if word == "--":
            break
        if word == "-" or not word.startswith("-"):
            found.operands.append(word)
            if ordered:
                break
        elif word.startswith("--") or word in syntax.valued:
            name, equals, value = word.partition("=")
            found.options.append((name, next(rest, "") if name in syntax.valued and not equals else value))
        else:
            for index, letter in enumerate(word[1:64], 2):
                if (name := f"-{letter}") in syntax.valued:
                    found.options.append((name, word[index:] or next(rest, "")))
                    break
                if name in syntax.attached.split():
                    found.options.append((name, word[index:]))
                    break
                found.options.append((name, ""))
        if any(name in last.split() for name, _ in found.options[before:]):
            break
    found.operands += rest
    return found
