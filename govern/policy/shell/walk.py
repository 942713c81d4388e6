"""Follow a script's statements in order, through every branch that it could take."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace

from tree_sitter import Node

from govern.policy.shell import builtins, programs
from govern.policy.shell.commands import PIPE, SET_UP, Command, Stdin
from govern.policy.shell.footprint import Allowance, Footprint, Manner, UnreadableError
from govern.policy.shell.marks import BREAK, STAR, UNTOLD, is_told, locate
from govern.policy.shell.state import Exits, Shell, blur, distinct, initial
from govern.policy.shell.syntax import Script
from govern.policy.shell.words import Expander
from govern.scopes import Destination

_DEEPEST = 80
_REDIRECTS = ("file_redirect", "heredoc_redirect", "herestring_redirect")
_SIMPLE = ("command", "declaration_command", "unset_command", "variable_assignment", "variable_assignments")
_SEQUENCES = ("program", "compound_statement", "do_group", "else_clause")
_SILENT = ("", ":", "true", "echo", "echo -n", "printf", "cat /dev/null")
_SUBSHELLS = ("subshell", "command_substitution", "process_substitution")
_QUOTED_OR_VARIABLE = re.compile(r"""'[^']*'|\\.|"(?:[^"\\]|\\.)*"|[^'"\\]+""", re.S)
#: Where the output of a `$(…)` goes, by the command that it stands in. None is wherever that one prints.
_SUBSTITUTES_INTO: dict[str, Destination | None] = {
    "echo": None,
    "printf": None,
    "export": "environment",
    "env": "environment",
}
_PLAIN_TEST = re.compile(r'\[\[? (! )?-[ef] "?[\w./-]+"? \]\]?')
_VARIABLE = re.compile(r"(?<!\\)\$(?:(\w+)|\{(\w+)(?:\}|:?-))")


def record(command: str | Sequence[str], cwd: str, footprint: Footprint) -> None:
    """Add what a command line or an argv list does to a footprint."""
    reading = _Reading(footprint, Allowance())
    with suppress(UnreadableError, RecursionError):
        if isinstance(command, str):
            reading.follow(command, cwd, [], Stdin())
        else:
            Command(footprint, reading.budget, reading.follow, cwd, Stdin()).run(command)
        # A later call may use a function that this one only defines.
        for index, (walk, body, state) in enumerate(reading.functions):
            if index not in reading.called:
                walk.run(body, [state.called_with(None)])
        return
    footprint.hidden.add(())


@dataclass
class _Reading:
    """What all the scripts within one command share."""

    footprint: Footprint
    budget: Allowance
    depth: int = 0
    functions: list[tuple["_Walk", Node, Shell]] = field(default_factory=list)
    called: set[int] = field(default_factory=set)
    left_early: list[Shell] = field(default_factory=list)

    def follow(self, text: str, cwd: str, arguments: Sequence[str], stdin: Stdin) -> None:
        state = initial(cwd)
        if arguments:
            state = state.called_with(arguments[1:]).assign({"0": arguments[0]})
        self.evaluate(text, state, stdin)

    @contextmanager
    def printing_to(self, destination: Destination | None) -> Iterator[None]:
        before = self.footprint.destination
        self.footprint.destination = destination or before
        yield
        self.footprint.destination = before

    def evaluate(self, text: str, state: Shell, stdin: Stdin) -> Exits:
        # An untold part of a script can hold any command.
        if UNTOLD in text:
            self.footprint.hidden.add(())
        walk = _Walk(self, Script(text, self.budget), stdin)
        return walk.run(walk.script.root, [state])


@dataclass(frozen=True)
class _Walk:
    reading: _Reading
    script: Script
    stdin: Stdin

    def run(self, node: Node, states: list[Shell], redirects: Sequence[Node] = ()) -> Exits:
        self.reading.budget.spend()
        if self.reading.depth > _DEEPEST:
            raise UnreadableError
        self.reading.depth += 1
        try:
            return self._statement(node, states, redirects) if states else Exits([], [])
        finally:
            self.reading.depth -= 1

    def _statement(self, node: Node, states: list[Shell], redirects: Sequence[Node]) -> Exits:
        kind, children = node.type, _parts(node)
        # The grammar hangs the redirections of a list's last command on the whole list.
        if kind == "redirected_statement":
            return self._redirected(node, states, redirects)
        if kind == "list":
            return self._list(node, states, redirects)
        if kind == "pipeline":
            return self._pipeline(children, states, redirects)
        if kind == "negated_command":
            outcome = self.run(children[0], states, redirects)
            return Exits(outcome.failed, outcome.passed)
        if kind in _SIMPLE or kind in _REDIRECTS:
            return _joined([self._simple(node, state, redirects) for state in states])
        if redirects:
            inputs = [(state, self._redirect(redirects, state)[0]) for state in states]
            return _joined([replace(self, stdin=stdin).run(node, [state]) for state, stdin in inputs])
        if kind == "test_command":
            states = self._any(node, states)
            words = self.script.text(node)
            if _PLAIN_TEST.fullmatch(words):
                return _joined(
                    [
                        builtins.after(["test", *words.replace('"', "").split()[1:-1]], each, UNTOLD)
                        for each in states
                    ]
                )
            return Exits(states, states)
        if kind in _SUBSHELLS:
            return Exits(states, states, self._sequence(node.children, states).output)
        if kind in _SEQUENCES:
            return self._sequence(node.children, states)
        states = self._compound(node, states)
        return Exits(states, states)

    def _compound(self, node: Node, states: list[Shell]) -> list[Shell]:
        body = node.child_by_field_name("body")
        if node.type == "if_statement":
            return self._if(node, states)
        if node.type == "for_statement" and body:
            return distinct(each for state in states for each in self._for(node, body, state))
        if node.type == "while_statement" and body:
            return self._repeat(lambda now: self._while(node, body, now), states)
        if node.type == "function_definition" and body:
            name, index = self.script.text(_parts(node)[0]), len(self.reading.functions)
            self.reading.functions.append((self, body, blur(states)))
            for state in states:
                self._redirect(node.children_by_field_name("redirect"), state)
            return [state.assign({f"{name}()": str(index)}) for state in states]
        if node.type == "case_item":
            return self._sequence(node.children, states).either
        if node.type == "c_style_for_statement":
            counters = re.findall(r"\b(\w+) ?=", self.script.text(node).partition(";")[0])
            states = [state.assign(dict.fromkeys(counters, STAR)) for state in states]
            return self._repeat(lambda now: self._any(node, now), states)
        return self._any(node, states)

    def _any(self, node: Node, states: list[Shell]) -> list[Shell]:
        """A `case`, a test or an expression: any part of it may run."""
        if not node.named_child_count and re.search(r"`|\$\(", self.script.text(node)):
            for state in states:  # The grammar leaves some substitutions inside patterns unparsed.
                self._words(state).value(node.start_byte, node.end_byte)
        for child in _parts(node):
            if child.type != "variable_assignment":
                states = distinct(states + self.run(child, states).either)
            else:
                self.run(child, states)
        return states

    def _sequence(self, nodes: Sequence[Node], states: list[Shell]) -> Exits:
        outcome, count = Exits(states, []), 0
        for node, following in zip(nodes, [*nodes[1:], None], strict=False):
            if node.is_named and node.type != "comment":
                outcome, count = self.run(node, states), count + 1
                if following and following.type == "&":
                    outcome = Exits(states, [])
                survivors = [state for state in outcome.failed if not state.strict or node.type != "command"]
                states = distinct(outcome.passed + survivors)
        return outcome if count == 1 else outcome._replace(output=UNTOLD)

    def _list(self, node: Node, states: list[Shell], redirects: Sequence[Node]) -> Exits:
        links = []
        while node.type == "list":  # A loop, since a long chain nests as deep as it is long.
            links.append((any(child.type == "&&" for child in node.children), _parts(node)[-1]))
            node = _parts(node)[0]
        outcome = self.run(node, states)
        for index, (both, right) in reversed(list(enumerate(links))):
            outcome = self._chain(outcome, both, right, () if index else redirects)
        return outcome

    def _chain(self, left: Exits, both: bool, node: Node, redirects: Sequence[Node]) -> Exits:
        right = self.run(node, left.passed if both else left.failed, redirects)
        if both:
            return Exits(right.passed, distinct(left.failed + right.failed))
        return Exits(distinct(left.passed + right.passed), right.failed)

    def _pipeline(self, nodes: list[Node], states: list[Shell], redirects: Sequence[Node]) -> Exits:
        walk, output = self, UNTOLD
        starts = [self.script.text(node)[:200].split() or [""] for node in nodes]
        last_reader = max(
            (i for i, start in enumerate(starts) if start[0] not in programs.PRINTERS), default=0
        )
        # `env | grep A` prints what `printenv A` does.
        filtered = (
            starts[0] in (["env"], ["printenv"]) and starts[1:] and starts[1][0] in ("grep", "egrep", "rg")
        )
        if filtered:
            names = re.findall(r"(?<![\w-])\w+", " ".join(starts[1][1:]))
            self.reading.footprint.run((starts[0][0], *names), ("printenv", *names))
        for index, node in enumerate(nodes):
            is_read = index < last_reader or (filtered and not index)
            # The grammar sometimes takes `a | b && c` for `a | (b && c)`; then `c` is in this shell.
            with self.reading.printing_to(
                "program" if is_read else "file" if self._to_file(redirects) else None
            ):
                outcome = walk.run(node, states, redirects if node is nodes[-1] else ())
            if node is nodes[-1] and node.type in ("list", "redirected_statement") and len(nodes) > 1:
                states = distinct(states + outcome.either)
            walk = replace(self, stdin=Stdin(output := outcome.output, piped=True))
        return Exits(states, states, output)

    def _to_file(self, redirects: Sequence[Node]) -> bool:
        texts = (self.script.text(node) for node in redirects if node.type == "file_redirect")
        return any(re.match(r"[1&]?>>?+ *+(?!&|/dev/(std|tty|fd))", text) for text in texts)

    def _redirected(self, node: Node, states: list[Shell], outer: Sequence[Node]) -> Exits:
        own = [child for child in _parts(node) if child.type in _REDIRECTS]
        body = node.child_by_field_name("body")
        outcome = (
            self.run(body, states, [*own, *outer]) if body else self.run(own[0], states, [*own[1:], *outer])
        )
        for redirect in own:  # What follows `<<EOF` on its line stands inside the heredoc's node.
            for child in _parts(redirect):
                if child.type == "pipeline" and child != redirect.child_by_field_name("right"):
                    piped = replace(self, stdin=Stdin(outcome.output, piped=True))
                    outcome = _joined([outcome, piped.run(child, outcome.either)])
            if right := redirect.child_by_field_name("right"):
                outcome = self._chain(
                    outcome, any(each.type == "&&" for each in redirect.children), right, ()
                )
        return outcome

    def _if(self, node: Node, states: list[Shell]) -> list[Shell]:
        ends: list[Shell] = []
        for branch in (node, *(child for child in node.children if child.type == "elif_clause")):
            nodes = [child for child in branch.children if child.type not in ("elif_clause", "else_clause")]
            then = [child.type for child in nodes].index("then")
            condition = self._sequence(nodes[:then], states)
            ends += self._sequence(nodes[then:], condition.passed).either
            states = condition.failed
        otherwise = [child for child in node.children if child.type == "else_clause"]
        return distinct(ends + self._sequence(otherwise, states).either)

    def _for(self, node: Node, body: Node, state: Shell) -> list[Shell]:
        name, states = self.script.text(_parts(node)[0]), [state]
        values = self._split(node.children_by_field_name("value"), state)
        for value in values or state.variables.get("@", UNTOLD).split(BREAK):
            states = [each.assign({name: value}) for each in states]
            if is_told(value):
                states = distinct(states + self._body(body, distinct(states)))
            else:
                states = self._repeat(lambda now: self._body(body, now), distinct(states))
        return states

    def _while(self, node: Node, body: Node, states: list[Shell]) -> list[Shell]:
        condition = self._sequence(node.children_by_field_name("condition"), states)
        entering = condition.failed if node.children[0].type == "until" else condition.passed
        return distinct(condition.either + self._body(body, entering))

    def _repeat(self, body: Callable[[list[Shell]], list[Shell]], states: list[Shell]) -> list[Shell]:
        """Twice shows what a loop keeps changing; a third time covers all later rounds."""
        for _ in range(2):
            if (after := distinct(states + body(states))) == states:
                return states
            states = after
        blurred = [blur(states)]
        return distinct(blurred + body(blurred))

    def _body(self, node: Node, states: list[Shell]) -> list[Shell]:
        """The states in which a loop's or a function's body ends, early or not."""
        left, before = self.reading.left_early, len(self.reading.left_early)
        ends = self.run(node, states).either
        left[before:] = distinct(left[before:])
        return distinct(ends + left[before:])

    def _simple(self, node: Node, state: Shell, redirects: Sequence[Node]) -> Exits:
        parts = [child for child in node.children if child.type != "comment"]
        if node.type == "variable_assignment" or node.type in _REDIRECTS:
            parts = [node]
        assigned: dict[str, str] = {}
        for part in parts:
            if part.type == "variable_assignment":
                with self.reading.printing_to("program"):
                    assigned |= self._assignment(part, state.assign(assigned))
            elif part.type == "subshell":
                self.run(part, [state])
        before = len((footprint := self.reading.footprint).touched)
        stdin, extra = self._redirect(
            redirects := [*(part for part in parts if part.type in _REDIRECTS), *redirects], state
        )
        opened = range(before, len(footprint.touched))
        named = [part for part in parts if part.type not in (*_REDIRECTS, "variable_assignment", "subshell")]
        name = self.script.text(named[0]) if named else ""
        with self.reading.printing_to("file" if self._to_file(redirects) else None):
            with self.reading.printing_to(_SUBSTITUTES_INTO.get(name, "program")):
                words = self._split(named, state) + extra
            if name in ("echo", "printf"):
                self._echoed(node, state)
            settings = tuple(f"{name}={value}" for name, value in assigned.items())
            forms = [(*settings, *words)] if settings else []
            self._opened(opened, words)
            if node.type == "command" and words:
                outcome = self._command(words, state, stdin, forms)
                for index in opened:
                    if not (touch := footprint.touched[index]).by:
                        footprint.touched[index] = touch._replace(by=tuple(forms))
                return outcome
        if words:
            footprint.run((*words, *settings))
            # `export "A=b"` and `declare -n a=b` set variables in ways that the grammar does not mark.
            assigned = dict.fromkeys(assigned, UNTOLD) if "-n" in words else assigned
            assigned |= {word.partition("=")[0]: UNTOLD for word in words if "=" in word}
            state = builtins.after(words, state, UNTOLD).passed[0]
        return Exits([state := state.assign(assigned)], [state])

    def _opened(self, opened: range, words: list[str]) -> None:
        """Settle what a command's `>` does, now that its words are known."""
        touched = self.reading.footprint.touched
        for index in opened:
            if (touch := touched[index]).manner != "whole" or touch.by or touch.path.startswith("/dev/"):
                continue
            if " ".join(words).strip() in _SILENT:  # To empty a file is to delete what it held.
                touched[index] = touch._replace(access="deletes", manner=None)
            elif words[0] in ("curl", "wget"):
                touched[index] = touch._replace(manner="fetched")

    def _echoed(self, node: Node, state: Shell) -> None:
        """`echo $A` prints what `printenv A` does, unless the command spells out the value of `A`."""
        text = "".join(
            each for each in _QUOTED_OR_VARIABLE.findall(self.script.text(node)) if each[0] not in "'\\"
        )
        names = (plain or braced for plain, braced in _VARIABLE.findall(text))
        if inherited := [
            name for name in names if name.isupper() and state.variables.get(name, UNTOLD) == UNTOLD
        ]:
            self.reading.footprint.run(("echo", *inherited), ("printenv", *inherited))

    def _command(self, words: list[str], state: Shell, stdin: Stdin, forms: list[tuple[str, ...]]) -> Exits:
        reading = self.reading
        if (index := state.variables.get(f"{words[0]}()", "")).isdecimal():
            reading.called.add(int(index))
            walk, body, _ = reading.functions[int(index)]
            ends = replace(walk, stdin=stdin)._body(body, [state.called_with(words[1:])])
            # Its variables may be local, so those that it changed are untold.
            kept = [blur([replace(state, cwd=end.cwd), end]) for end in ends]
            return Exits(states := distinct([state, *kept]), states)
        command = Command(
            reading.footprint, reading.budget, reading.follow, state.cwd, stdin, forms, state.absent
        )
        output = command.run(words)
        while words[1:] and words[0] in ("builtin", "command", "time", "{"):
            words = words[1:]
        if words[0] in ("return", "break", "continue"):
            reading.left_early.append(state)
        if words[0] == "eval":
            return reading.evaluate(" ".join(words[1:]), state, stdin)
        if words[0] in ("trap", "alias"):  # Their text runs later.
            texts = [word.partition("=")[2] for word in words[1:]] if words[0] == "alias" else words[1:-1]
            for text in texts:
                reading.evaluate(text, state, Stdin())
        return builtins.after(words, state, stdin.text)._replace(output=output)

    def _assignment(self, node: Node, state: Shell) -> dict[str, str]:
        target, operator, *rest = node.children
        name = self.script.text(target)
        if rest and rest[0].type == "array":
            value = BREAK.join(self._split(_parts(rest[0]), state))
        else:
            value = self._words(state).value(operator.end_byte, node.end_byte)
        if target.type == "subscript":
            self.run(target, [state])
        plain = operator.type == "=" and name.isidentifier()
        return {name.partition("[")[0]: value if plain else UNTOLD}

    def _redirect(self, redirects: Sequence[Node], state: Shell) -> tuple[Stdin, list[str]]:
        """Record some redirections. Gives the input that they leave, and the arguments among them."""
        stdin, extra, footprint = self.stdin, [], self.reading.footprint
        for node in redirects:
            if node.type == "heredoc_redirect":
                extra += self._split(node.children_by_field_name("argument"), state)
                extra += self._redirect(node.children_by_field_name("redirect"), state)[1]
                footprint.adds.append((stdin := Stdin(self._document(node, state), inline=True)).text)
            elif node.type == "herestring_redirect":
                text = self._words(state).value(_parts(node)[-1].start_byte, node.end_byte)
                footprint.adds.append((stdin := Stdin(text, inline=True)).text)
            elif targets := node.children_by_field_name("destination"):
                operator = next(child.type for child in node.children if not child.is_named)
                if targets[0].type == "process_substitution" and operator == "<":
                    stdin = Stdin(self.run(targets[0], [state]).output, piped=True)
                    extra += self._split(targets[1:], state)
                    continue
                path, *more = self._split(targets, state) or [UNTOLD]
                if operator.endswith("-"):
                    extra += [path, *more]
                    continue
                extra += more
                if not (operator.endswith("&") and re.fullmatch(r"\d*-?", path)):
                    path = locate(path, state.cwd)
                    whole: Manner | None = "whole" if operator in (">", "&>", ">|") else None
                    footprint.touch(
                        "reads" if "<" in operator else "writes",
                        path,
                        "absent" if path in state.absent else whole,
                    )
                if operator == "<" and path != "/dev/stdin":
                    stdin = Stdin(piped=path.startswith(("/dev/tcp", "/dev/fd")) or UNTOLD in path, file=path)
        return stdin, extra

    def _document(self, node: Node, state: Shell) -> str:
        parts = {child.type: child for child in node.children}
        if (body := parts.get("heredoc_body")) is None:
            return ""
        if re.search(r"['\"\\]", self.script.text(parts["heredoc_start"])):
            self.reading.budget.spend(characters=body.end_byte - body.start_byte)
            return self.script.text(body)
        return self._words(state).document(body.start_byte, body.end_byte)

    def _split(self, nodes: Sequence[Node], state: Shell) -> list[str]:
        """Neighbours are read as one stretch, since the grammar cuts some words in two."""
        spans: list[list[int]] = []
        for node in nodes:
            if spans and not self.script.source[spans[-1][1] : node.start_byte].strip(b" \t\\\n"):
                spans[-1][1] = node.end_byte
            else:
                spans.append([node.start_byte, node.end_byte])
        return [word for start, end in spans for word in self._words(state).split(start, end)]

    def _words(self, state: Shell) -> Expander:
        def substitute(inner: Node | str) -> str:
            if isinstance(inner, str):
                return self.reading.evaluate(inner, state, self.stdin).output
            walk = replace(self, stdin=Stdin(piped=True)) if inner.children[0].type == ">(" else self
            output = walk.run(inner, [state]).output
            pipe = "/dev/null" if output == SET_UP else PIPE
            return {"process_substitution": pipe, "arithmetic_expansion": STAR}.get(inner.type, output)

        return Expander(self.script, state.variables, self.reading.budget, substitute)


def _parts(node: Node) -> list[Node]:
    return [child for child in node.named_children if child.type != "comment"]


def _joined(outcomes: list[Exits]) -> Exits:
    return Exits(
        distinct(state for outcome in outcomes for state in outcome.passed),
        distinct(state for outcome in outcomes for state in outcome.failed),
        "\n".join(dict.fromkeys(outcome.output for outcome in outcomes)),
    )
