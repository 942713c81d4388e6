"""The commands that change the shell itself."""

from collections.abc import Sequence
from dataclasses import replace

from govern.policy.shell.marks import UNTOLD, locate
from govern.policy.shell.options import Syntax, parse
from govern.policy.shell.state import Exits, Shell, distinct

_READ = Syntax(values="-a -d -n -N -p -t -u -v")


def after(words: Sequence[str], state: Shell, stdin: str) -> Exits:
    name, rest = words[0], words[1:]
    if name in ("cd", "pushd", "popd"):
        return Exits([_moved(name, parse(rest, Syntax()).operands, state)], [state])
    if name == "test" and rest[:-1] in (["-e"], ["-f"], ["!", "-e"], ["!", "-f"]):
        missing = [replace(state, absent=(locate(rest[-1], state.cwd),))]
        return Exits(missing, [state]) if rest[0] == "!" else Exits([state], missing)
    if name == "exit":
        return Exits([], [])
    if name == "read":
        given = parse(rest, _READ)
        names = [*given.operands, *given.given("-a")] or ["REPLY"]
        lines = stdin.split("\n") if len(names) == 1 and not given.given("-a -n -N -u") else [UNTOLD]
        blind = state.assign(dict.fromkeys(names, UNTOLD))
        read = (
            [state.assign({names[0]: line}) for line in lines] if len(names) == 1 and len(lines) < 17 else []
        )
        return Exits(distinct(read or [blind]), [blind])
    if name in ("mapfile", "readarray", "getopts", "unset", "let") or (name == "printf" and "-v" in rest[:1]):
        state = state.assign({word.partition("=")[0]: UNTOLD for word in rest if word != "IFS"})
    elif name == "shift":
        state = state.called_with(None)
    elif name == "set":
        given = parse(rest, Syntax(values="-o"))
        strict = state.strict or bool(given.given("-e")) or "errexit" in given.given("-o")
        state = replace(state, strict=strict and not any(word.startswith("+") for word in rest))
        state = state.called_with(None) if given.operands else state
    return Exits([state], [state])


def _moved(name: str, operands: list[str], state: Shell) -> Shell:
    if name == "popd":
        return state.move(state.pushed[-1] if state.pushed and not operands else UNTOLD, state.pushed[:-1])
    home = state.variables.get("HOME", UNTOLD) if name == "cd" else UNTOLD
    target = operands[0] if operands else home
    if target == "-" or target.startswith("+") or "CDPATH" in state.variables:
        target = state.variables.get("OLDPWD", UNTOLD) if target == "-" else UNTOLD
    return state.move(target, (*state.pushed[-15:], state.cwd) if name == "pushd" else state.pushed)
