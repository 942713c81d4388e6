"""From the text of words to their values: quotes, variables, braces, `~` and globs."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from tree_sitter import Node

from govern.policy.shell.footprint import Allowance, UnreadableError
from govern.policy.shell.marks import BREAK, STAR, UNTOLD, is_told, wild
from govern.policy.shell.syntax import Script

_ANYWHERE = (
    rb"\\(?P<escape>.)|`(?P<backticks>(?:[^`\\]|\\.)*+)`|\$(?P<name>[A-Za-z_]\w*|[\d@*#?$!-])"
    rb"|\$\{(?P<braced>\w+|[@*])(?:\[[@*]\])?\}|(?P<nested>\$[({])"
)
_BARE = re.compile(
    _ANYWHERE + rb"|'(?P<single>[^']*)'|\$'(?P<ansi>(?:[^'\\]|\\.)*+)'|(?P<quote>\$?\")|(?P<process>[<>]\()"
    rb"|(?P<blank>[ \t]+)|(?P<newline>\n)|(?P<plain>[^\\`$'\"<> \t\n]+|.)",
    re.S,
)
_QUOTED = re.compile(_ANYWHERE + rb"|(?P<quote>\")|(?P<plain>[^\\`$\"]+|.)", re.S)
_ANSI = re.compile(r"\\(x[\da-fA-F]{1,2}|u[\da-fA-F]{1,4}|U[\da-fA-F]{1,8}|[0-7]{1,3}|c?.)", re.S)
_CONTROLS = dict(zip("abeEfnrtv\\'\"?", "\a\b\x1b\x1b\f\n\r\t\v\\'\"?", strict=True))
# Until a word is complete, a quoted character that would otherwise expand is held as a noncharacter.
_SPECIAL, _HELD = "*?[]{},~", "".join(map(chr, range(0xFDE0, 0xFDE8)))
_EMPTY = "\ufdef"  # Keeps "" a word.
_HOLD, _RELEASE = str.maketrans(_SPECIAL, _HELD), str.maketrans(_HELD, _SPECIAL, _EMPTY)
_BRACES = re.compile(r"\{([^{},]*+,[^{}]*+|-?\d+\.\.-?\d+(?:\.\.\d+)?|[A-Za-z]\.\.[A-Za-z])\}")
_OPERATOR = re.compile(r"\$\{(\w+)(:?[-=?]|%%?|##?)([^$`'\"\\]*)\}")
_NUMBERS = ("$", "!", "?", "#", "RANDOM", "BASHPID", "PPID", "UID", "SECONDS")


@dataclass(frozen=True)
class Expander:
    """Expands the words of a script, as far as their values can be told."""

    script: Script
    variables: Mapping[str, str]
    budget: Allowance
    #: Follows a substitution, given as a node or as the text between backticks, and gives its output.
    substitute: Callable[[Node | str], str]

    def split(self, start: int, end: int) -> list[str]:
        """The arguments that some source becomes."""
        words = self._scan(start, end, splitting=True).split(BREAK)
        return [wild(self._home(each)).translate(_RELEASE) for word in words for each in self._braces(word)]

    def value(self, start: int, end: int) -> str:
        """The right side of an assignment, which is neither split nor globbed."""
        return self._home(self._scan(start, end)).translate(_RELEASE)

    def document(self, start: int, end: int) -> str:
        """The body of a heredoc, in which quotes are plain text."""
        return self._scan(start, end, document=True).translate(_RELEASE)

    def _scan(self, position: int, end: int, *, splitting: bool = False, document: bool = False) -> str:
        parts, quoted = [], document
        while match := (_QUOTED if quoted else _BARE).match(self.script.source, position, end):
            kind, position = match.lastgroup or "", match.end()
            text, literal = match[kind].decode(errors="replace"), quoted
            if kind == "quote" and not document:
                text, quoted = _EMPTY, not quoted
            elif kind == "escape":
                kept = "\\" if quoted and text not in '$`\\"' else ""
                text, literal = "" if text == "\n" else kept + text, True
            elif kind in ("single", "ansi"):
                text, literal = _EMPTY + (text if kind == "single" else _unescape(text)), True
            elif kind == "blank":
                text = BREAK if splitting else text
            elif kind == "newline" and splitting:
                raise UnreadableError  # The grammar took two commands for one.
            elif kind in ("name", "braced", "backticks", "nested", "process"):
                text, position = self._expand(kind, text, match)
                if splitting and not quoted:
                    text = UNTOLD if "IFS" in self.variables else re.sub(r"[ \t\n]+", BREAK, text)
            self.budget.spend(characters=len(text) + 10, steps=0)
            parts.append(text.translate(_HOLD) if literal else text)
        if quoted != document:
            raise UnreadableError
        return "".join(parts)

    def _expand(self, kind: str, text: str, match: re.Match[bytes]) -> tuple[str, int]:
        if kind == "backticks":
            return self.substitute(re.sub(r"\\([`$\\])", r"\1", text)), match.end()
        if kind in ("name", "braced"):
            return STAR if text in _NUMBERS else self.variables.get(
                text.replace("*", "@"), UNTOLD
            ), match.end()
        if (node := self.script.expansions.get(match.start())) is None:
            raise UnreadableError
        if node.type == "expansion" and (parts := _OPERATOR.fullmatch(self.script.text(node))):
            return _operate(self.variables.get(parts[1], UNTOLD), parts[2], parts[3]), node.end_byte
        return self.substitute(node), node.end_byte

    def _braces(self, word: str) -> list[str]:
        done, pending = [], [word] if word else []
        while pending:
            self.budget.spend(characters=len(word := pending.pop()))
            if found := _BRACES.search(word):
                choices = found[1].split(",") if "," in found[1] else [STAR]
                self.budget.spend(characters=len(word) * len(choices))
                pending += [word[: found.start()] + each + word[found.end() :] for each in reversed(choices)]
            else:
                done.append(word)
        return done

    def _home(self, word: str) -> str:
        if not (found := re.match(r"(\w+=)?~([\w.+-]*)(?=/|$)", word)):
            return word
        name = {"": "HOME", "+": "PWD", "-": "OLDPWD"}.get(found[2])
        home = self.variables.get(name, UNTOLD) if name else f"/~{found[2]}"
        return (found[1] or "") + home.translate(_HOLD) + word[found.end() :]


def _operate(value: str, operator: str, operand: str) -> str:
    """`${a:-b}`, and `${a%.b}` with its kin."""
    if operator[-1] in "-=?":
        return value or operand
    if not re.search(r"[*?\[]", operand):
        return value.removesuffix(operand) if operator[0] == "%" else value.removeprefix(operand)
    if (operator, operand) == ("##", "*/"):
        return value.rpartition("/")[2]
    if (operator, operand) == ("%", ".*") and "." in value.rpartition("/")[2]:
        return value.rpartition(".")[0]
    return value.rpartition("/")[0] if (operator, operand) == ("%", "/*") and is_told(value) else UNTOLD


def _unescape(text: str) -> str:
    """The value of `$'…'`, which ends at a NUL."""

    def character(match: re.Match[str]) -> str:
        code = match[1]
        if code[0] in "01234567":
            return chr(int(code, 8) % 256)
        if code[0] in "xuU" and code[1:]:
            return chr(min(int(code[1:], 16), 0x10FFFF))
        return chr(ord(code[1]) % 32) if code[1:] else _CONTROLS.get(code, match[0])

    return _ANSI.sub(character, text).partition("\0")[0]
