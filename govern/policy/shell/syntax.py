"""A command's structure, from tree-sitter-bash."""

import re
from collections.abc import Iterator
from functools import cache

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from govern.policy.shell.footprint import Allowance, UnreadableError

LONGEST = 256 * 1024
_CHUNK = 256
_EXPANSIONS = ("command_substitution", "process_substitution", "arithmetic_expansion", "expansion")
# The grammar misreads these: it splits `$a/$b.c`, joins a line that starts with `\` to the one before, and
# refuses `<>` and a `\` at the very end. So it gets a copy without them; words are read from the original.
_MISREAD = re.compile(rb"\$(?=\w)|(?<=\n)\\(?=[\w./])|(?<!\\)\\\Z")

# It also refuses `<<EOF 2>&1 | a`, but takes the same redirections in the other order.
_HEREDOC_FIRST = re.compile(rb"""(?<!<)(<<-? ?['"]?\w++['"]?)((?: ++\d?>[>&]? ?[\w./-]++)++)(?= *+\|)""")


@cache
def _language() -> Language:
    return Language(tree_sitter_bash.language())


class Script:
    """The syntax tree of some shell text."""

    def __init__(self, text: str, budget: Allowance) -> None:
        if len(text) > LONGEST or "\0" in text:
            raise UnreadableError
        budget.spend(characters=len(text))
        self.source = text.encode(errors="replace")
        try:
            self.root = _parse(self.source)
        except UnreadableError:
            self.source = _HEREDOC_FIRST.sub(rb" \2 \1", self.source)
            self.root = _parse(self.source)
        #: Each `$(…)`, `<(…)`, `$((…))` and `${…}`, by where it starts.
        self.expansions = {
            self._start(node): node for node in _descendants(self.root) if node.type in _EXPANSIONS
        }

    def text(self, node: Node) -> str:
        return self.source[node.start_byte : node.end_byte].decode(errors="replace")

    def _start(self, node: Node) -> int:
        start = node.start_byte  # Inside quotes, a node takes in the blanks before it.
        while self.source[start : start + 1].isspace():
            start += 1
        return start


def _parse(source: bytes) -> Node:
    source = _MISREAD.sub(b"_", source).replace(b"<>", b"> ") + b"\n"
    # Some text makes the parser read the same part again and again. Running out of input stops it.
    allowance = 2000 + 32 * len(source) // _CHUNK

    def read(offset: int, _point: object) -> bytes:
        nonlocal allowance
        allowance -= 1
        end = offset + _CHUNK
        while end < len(source) and source[end] & 0xC0 == 0x80:
            end += 1
        return source[offset:end] if allowance > 0 else b""

    def halt(_offset: int, has_error: bool) -> bool:
        return has_error or allowance <= 0  # Recovery from errors takes quadratic time.

    try:
        tree = Parser(_language()).parse(read, progress_callback=halt)
    except ValueError:
        raise UnreadableError from None
    if tree is None or allowance <= 0 or tree.root_node.has_error:
        raise UnreadableError
    return tree.root_node


def _descendants(root: Node) -> Iterator[Node]:
    pending = [root]
    while pending:
        yield (node := pending.pop())
        pending += node.named_children
