"""One simple command: its wrappers come off, and the table says what its arguments are."""

import posixpath
import re
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from govern._util.patterns import glob
from govern.policy.shell import find, git, habits, patches, powershell, programs, sql
from govern.policy.shell.footprint import Allowance, Footprint, Manner, Touch, UnreadableError
from govern.policy.shell.marks import BREAK, DEEP, STAR, UNTOLD, is_told, locate
from govern.policy.shell.options import Arguments, Syntax, parse
from govern.scopes import Access

#: What `<(…)` becomes.
PIPE = "/dev/fd/63"
#: What a program prints that only sets up the shell, as `pyenv init -` does.
SET_UP = ": set-up"

#: What a `.env` file holds, as far as it can be told.
_SETTINGS = f"SETTING={UNTOLD}"
_STREAMS = ("-", "/dev/stdin", "/dev/fd/0", "/proc/self/fd/0")
_ACCESS: dict[str, Access] = {"r": "reads", "w": "writes", "m": "writes", "d": "deletes"}
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_VERSIONED = re.compile(r"(python|pypy|pip|perl|ruby|php)[\d.]+")
_REMOTE = re.compile(r"[\w.@-]+:")
_SED = re.compile(r"s([/|#,:@])((?:\\.|(?!\1).)*+)\1((?:\\.|(?!\1).)*+)\1\w*|/(.*)/d", re.S)
_SED_MARGIN = re.compile(r"^(?:\^|\\s|\[\[:space:]]|[ .*+])++")
# A literal path in the usual file calls of Python and JavaScript.
_FILE_CALL = re.compile(
    r"""\b(?:(?P<d>rmtree|os\.remove|unlink|unlinkSync|rmSync)|(?P<w>(?:write|append)File(?:Sync)?)"""
    r"""|open|Path|readFile(?:Sync)?)\(\s*+['"](?P<path>[^'"\n]{1,1024}+)['"]"""
    r"""(?:(?P<mode>, *+(?:mode=)?['"](?:[wax]|r\+)|\)\.write_)|(?=\s*+[,)]))"""
)
_QUERY_CALL = re.compile(r"""\.(?:execute|executescript|query)\((?:text\()?(['"])(.{1,4096}?)\1\s*+[,)]""")
_KEYWORDS = ("do", "then", "else", "elif", "if", "for", "while", "until", "case", "coproc", "!")
_MOST_LAYERS = 24


class Stdin(NamedTuple):
    """What a command finds on stdin."""

    text: str = UNTOLD
    piped: bool = False
    #: Whether the text stands in the command, as a heredoc does.
    inline: bool = False
    #: The file that `<` names.
    file: str = ""


@dataclass
class Command:
    """Notes what a simple command touches and runs."""

    footprint: Footprint
    budget: Allowance
    #: Follows some text as a script, in a folder, with arguments from `$0` and its own input.
    follow: Callable[[str, str, Sequence[str], Stdin], None]
    cwd: str
    stdin: Stdin
    forms: list[tuple[str, ...]] = field(default_factory=list)
    #: The paths that a test such as `[ -f a ] ||` has just shown to be absent.
    absent: Container[str] = ()

    def run(self, words: Sequence[str]) -> str:
        """Record what the words do, and give what they print."""
        self.budget.spend(characters=sum(map(len, words)), steps=len(words))
        if len(self.forms) > _MOST_LAYERS:
            raise UnreadableError
        if not words:
            return self._done(UNTOLD)
        name, rest = posixpath.basename(words[0]), list(words[1:])
        if not is_told(name) or name in _KEYWORDS:
            self.footprint.hidden.add(tuple(self.forms))
            return UNTOLD
        self.forms.append((name, *rest))
        self.footprint.downloads |= name in ("curl", "wget")
        if "/" in words[0] or name.endswith(".py"):  # As in `uv run a.py`.
            self._execute(words[0], shell="/" in words[0])
        self._hide_if(name in ("cmd", "cmd.exe") and bool(rest))
        name = _VERSIONED.sub(r"\1", name) if _VERSIONED.fullmatch(name) else name
        if name.startswith("git-"):
            name, rest = "git", [name.removeprefix("git-"), *rest]
        if name in programs.GLOBAL_OPTIONS:
            rest = self._subcommand(name, rest)
        if name == "git":
            rest = git.spelled_out(rest)
        name, *rest = *programs.ALIASES.get(name, name).split(" "), *rest
        if (name, *rest) != self.forms[-1]:
            self.forms.append((name, *rest))
        if name in ("pnpm", "yarn", "bun") or (name == "npm" and rest[:1] == ["run"]):
            start = 2 if rest[:1] == ["workspace"] else 1 if rest[:1] == ["run"] else 0
            if "".join(rest[start : start + 1]) in programs.PACKAGE_BINARIES:
                return self.run([word for word in rest[start:] if word != "--" or name != "npm"])
        bare = habits.lookup_form(name, rest)
        for length in (4, 3, 2, 1):
            key = " ".join(bare[:length])
            if key in programs.WRAPPERS:
                return self._unwrap(key, bare[length:])
            if key in programs.REMOTE:
                return self._remote(key, bare[length:])
            if key in programs.DATABASES:
                return self._database(key, bare[length:])
            if key in programs.PROGRAMS:
                return self._program(key, bare[length:])
        return self._program(name, rest)

    def _hide_if(self, condition: bool) -> None:
        if condition:
            self.footprint.hidden.add(tuple(self.forms))

    def _execute(self, path: str, *, shell: bool) -> None:
        """A download may reach a shell script by way of other programs, such as `tee` or `tar`."""
        path = locate(path, self.cwd)
        if shell and self.footprint.downloads:
            self.budget.spend(characters=len(self.footprint.touched))
            self._hide_if(path in self.footprint.paths("writes"))
        self.footprint.touched.append(Touch("executes", path, tuple(self.forms)))

    def _done(self, output: str) -> str:
        if self.forms:
            self.footprint.run(*self.forms)
        return output

    def _again(self, words: Sequence[str]) -> None:
        replace(self, forms=[*self.forms], stdin=Stdin()).run(words)

    def _subcommand(self, name: str, words: list[str]) -> list[str]:
        given = parse(words, syntax := programs.GLOBAL_OPTIONS[name], ordered=True)
        self._touch(given.roles(syntax))
        renamed = any(value.lower().startswith("alias.") for value in given.given("-c --config-env"))
        self._hide_if(renamed or not all(map(is_told, given.operands[:1])))
        return given.operands or words

    def _remote(self, name: str, words: list[str]) -> str:
        """A command in a container or on another machine. What it merely writes there is not this run's."""
        syntax, start = programs.REMOTE[name], len(self.footprint.touched)
        if name == "kubectl exec" and "--" in words:
            rest = words[words.index("--") + 1 :]
        else:
            given = parse(words, syntax, ordered=True)
            self._touch(given.roles(syntax))
            # Options may follow the name of the host too.
            later = parse(given.operands[len(syntax.operands.split()) :], syntax, ordered=True)
            rest = later.operands
            lines = programs.COMMAND_OPTIONS.get(name, "")
            if code := given.given(lines) + later.given(lines):
                rest = ["sh", "-c", code[-1]]
            elif name in ("ssh", "heroku run"):
                rest = ["sh", "-c", " ".join(rest)] if rest else ["sh"]
        if name == "ssh":
            self.cwd = "/~"
        if rest and (not is_told(rest[0]) or rest[0] in _KEYWORDS) and name.endswith("run"):
            rest = []  # Arguments for an image's own entry point.
        self.run(rest)
        touched = self.footprint.touched
        touched[start:] = [each for each in touched[start:] if each.access in ("reads", "deletes")]
        return UNTOLD

    def _database(self, name: str, words: list[str]) -> str:
        dialect, code, syntax = programs.DATABASES[name]
        given = parse(words, replace(syntax, values=f"{syntax.values} {code}"))
        self._touch(roles := given.roles(syntax))
        texts = given.given(code) + [word for role, word in roles if role == "q"]
        # What comes from a file or another program is a script, which is not looked into.
        texts += [self.stdin.text] if self.stdin.inline or self.stdin.text != UNTOLD else []
        if given.operands[:1] != [":memory:"]:
            for text in texts:
                if dialect:
                    self._query(text, dialect)
                else:  # Its input counts as its arguments.
                    for line in text.split("\n"):
                        self.budget.spend(characters=sum(map(len, self.forms[-1])))
                        self.footprint.run(*self.forms, (*name.split(), *line.split()))
        return self._done(UNTOLD)

    def _query(self, text: str, dialect: str | None) -> None:
        self.budget.spend(characters=len(text))
        self.footprint.statements |= {(tuple(self.forms), kind) for kind in sql.statements(text, dialect)}

    def _unwrap(self, name: str, words: list[str]) -> str:
        given = parse(words, syntax := programs.WRAPPERS[name], ordered=True)
        if name == "command" and given.given("-v -V"):
            return self._done(UNTOLD)
        self._touch(given.roles(syntax))
        rest = given.operands[len(syntax.operands.split()) :]
        if syntax.operands and name != "flock":
            rest = parse(rest, syntax, ordered=True).operands
        start = next(
            (i for i, word in enumerate(rest) if word != "-" and not _ASSIGNMENT.match(word)), len(rest)
        )
        rest = rest[start:]
        if name in ("xargs", "parallel"):
            return self._xargs(name, given, rest)
        if name == "env" and start and not rest:  # With only settings, it still prints all variables.
            self.forms.append((name,))
        lines = given.given(programs.COMMAND_OPTIONS.get(name, ""))
        if name == "flock" and rest[:1] == ["-c"]:
            rest = ["sh", *rest]
        elif lines or name in ("watch", "git submodule foreach"):
            rest = ["sh", "-c", " ".join([*lines, *rest])]
        elif not rest and given.given("-s -i --shell --login") and name in ("sudo", "doas"):
            rest = ["sh"]
        elif name in ("npx", "bunx", "uvx", "pnpm dlx", "yarn dlx") and rest:
            rest[0] = re.sub(r"(?<=\w)@[\w.^~-]+$", "", rest[0])
        return self.run(["python", "-"] if name == "uv run" and given.operands == ["-"] else rest)

    def _xargs(self, name: str, given: Arguments, words: list[str]) -> str:
        text = UNTOLD if given.given("-a --arg-file") else self.stdin.text
        slot = next((each or "{}" for each in given.given("-I -J -i --replace")), None)
        if name == "parallel":
            if ":::" in words:
                words, text = words[: words.index(":::")], "\n".join(words[words.index(":::") + 1 :])
            self._hide_if(not words or any(re.search(r"\s|\{[^}]", word) for word in words))
            slot = slot or ("{}" if any("{}" in word for word in words) else None)
        if slot is None:
            self._again([*(words or ["echo"]), *text.split()])
        elif slot:
            for item in text.split("\n"):
                self.budget.spend(characters=len(item) * sum(word.count(slot) for word in words))
                self._again([word.replace(slot, item) for word in words])
        return text if text == _SETTINGS and not words else UNTOLD

    def _program(self, name: str, words: list[str]) -> str:
        if name in programs.SHELLS:
            return self._done(self._shell(name, words))
        if name in ("pwsh", "powershell", "powershell.exe", "pwsh.exe"):
            return self._done(self._powershell(words))
        if name in ("fd", "fdfind"):
            name, words = "find", find.from_fd(words)
        if name == "find":
            return self._done(self._find(words))
        if name in programs.INTERPRETERS and (module := self._interpreter(name, words)):
            return self.run(module)
        if name in ("source", "."):
            self._script(words[:1] or ["-"], shell=True)
        if name in ("apply_patch", "applypatch"):
            patches.record(words[0] if words else self.stdin.text, self.cwd, self.footprint)
            return self._done(UNTOLD)
        if name in ("patch", "git apply") and self.stdin.inline:
            patches.record(self.stdin.text, self.cwd, self.footprint)
        name, words = habits.regular(name, words)
        given = parse(words, syntax := programs.PROGRAMS.get(name, programs.UNKNOWN))
        self._touch(roles := given.roles(syntax) + habits.downloads(name, given), habits.manner(name, given))
        if name in ("echo", "printf"):
            self.footprint.adds.append(" ".join(words).replace("\\n", "\n"))
        elif name in ("sed", "perl"):
            self._edits(given.given("-e --expression") or given.operands[:1])
        return self._done(self._output(name, given, [path for role, path in roles if role != "-"]))

    def _shell(self, name: str, words: list[str]) -> str:
        words = [re.sub(r"^\+(?=\w+$)", "-", word) for word in words]
        given = parse(words, programs.SHELL, ordered=name != "su")
        if given.given("-c --command"):
            code = [value for value in given.given("--command") if value] + given.operands
            code = code[-1:] if name == "su" else code or [UNTOLD]
            self.follow("".join(code[:1]), self.cwd, code[1:], self.stdin)
        elif not given.given("--version --help -n"):
            script = [] if given.given("-s") or name == "su" else given.operands
            self._script(script or ["-"], shell=True)
        return UNTOLD

    def _powershell(self, words: list[str]) -> str:
        for index, word in enumerate(map(str.lower, words)):
            if word in ("-c", "-command"):
                code = " ".join(words[index + 1 :])
                self._hide_if(code == "-")
                self.budget.spend(characters=10 * len(code))
                self.follow(powershell.as_bash(code), self.cwd, [], self.stdin)
                return UNTOLD
            self._hide_if(word == "-ec" or (len(word) > 1 and "-encodedcommand".startswith(word)))
        self._script([word for word in words if word.lower().endswith(".ps1")] or ["-"], shell=False)
        return UNTOLD

    def _interpreter(self, name: str, words: list[str]) -> list[str]:
        """Gives the command, if this is `python -m`."""
        inline, values = programs.INTERPRETERS[name]
        given = parse(
            words, Syntax(values=f"{inline} {values}", attached="-i"), ordered=True, last=f"{inline} -m"
        )
        if module := given.given("-m"):
            return [*module, *given.operands]
        if (
            given.operands
            and posixpath.basename(given.operands[0]) in programs.SCRIPTS
            and not given.given(inline)
        ):
            return given.operands
        if code := given.given(inline):
            self._hide_if(code[0].strip().startswith(UNTOLD) or not code[0])
            self._code("\n".join(code))
        elif not given.given("--version -V --help"):
            self._script(given.operands or ["-"], shell=False)
        return []

    def _script(self, words: Sequence[str], *, shell: bool) -> None:
        """A script in a file is a program like any other. One that comes through a pipe is not."""
        if words[0] not in _STREAMS:
            self._hide_if(words[0].endswith(UNTOLD) or words[0].startswith("/dev/fd/"))
            self._execute(words[0], shell=shell)
            self._touch([("g", word) for word in words])
        elif self.stdin.piped or (self.stdin.inline and self.stdin.text.strip().startswith(UNTOLD)):
            self.footprint.hidden.add(tuple(self.forms))
        elif self.stdin.file:
            self._execute(self.stdin.file, shell=shell)
        elif self.stdin.inline and shell:
            self.follow(self.stdin.text, self.cwd, [], Stdin())
        elif self.stdin.inline:
            self._code(self.stdin.text)

    def _code(self, text: str) -> None:
        if ":memory:" not in text:
            for query in _QUERY_CALL.finditer(text):
                self._query(query[2], None)
        for call in _FILE_CALL.finditer(text):
            self._touch([("D" if call["d"] else "w" if call["w"] or call["mode"] else "g", call["path"])])

    def _find(self, words: list[str]) -> str:
        found = find.search(words, self.budget)
        self._touch([*(("d", path) for path in found.deleted), *(("w", path) for path in found.written)])
        for command in found.commands:
            self._again(command)
        return "\n".join(found.printed)

    def _edits(self, scripts: list[str]) -> None:
        for script in scripts:
            if edit := _SED.fullmatch(script):
                self.footprint.removes.append(_SED_MARGIN.sub("", edit[2] or edit[4] or ""))
            added = re.sub(r"^\\1", "", edit[3] or "") if edit else script
            self.footprint.adds.append(added.replace("\\n", "\n"))

    def _touch(self, roles: list[tuple[str, str]], manner: Manner | None = None) -> None:
        start = self.cwd
        for role, path in roles:
            if role == "c":
                self.cwd = locate(path, self.cwd)
        archive = self.forms[-1][0] == "tar"  # Its `-C` does not move the archive itself.
        sources = [posixpath.basename(path.rstrip("/")) for role, path in roles if role[0] in "rR"]
        targets = [path for role, path in roles if role == "t"]
        for role, path in roles:
            if self.forms[-1][0] in ("scp", "rsync") and _REMOTE.match(path):
                continue
            for letter in role:
                for each, meant in habits.meanings(letter, path, sources):
                    place = locate(meant, start if archive and each.islower() else self.cwd)
                    if role == "RD" and each == "D" and targets:
                        self._record(
                            each, place, None, locate(habits.moved(path, targets[0], len(sources)), self.cwd)
                        )
                    elif role == "D" and habits.is_folder_name(path):
                        self._record(each, place, "folder")
                    else:
                        self._record(each, place, manner if each == "w" else None)

    def _record(self, letter: str, path: str, manner: Manner | None, target: str | None = None) -> None:
        self.budget.spend(characters=len(path))
        access, by, touched = _ACCESS[letter.lower()], tuple(self.forms), self.footprint.touched
        is_tree = letter.isupper() and (manner == "folder" or not posixpath.splitext(path)[1])
        empties = access == "deletes" and not target and (is_tree or posixpath.basename(path) == STAR)
        if access == "writes" and path in self.absent:
            manner = "absent"
        elif letter == "m" or empties:
            manner = "folder"
        elif manner == "whole" and not posixpath.splitext(path)[1]:
            manner = None  # It may be the folder that a copy goes into.
        touched.append(Touch(access, path, by, manner, target))
        if is_tree and DEEP not in path and UNTOLD not in path:
            touched.append(Touch(access, locate(DEEP, path), by, None, target and locate(DEEP, target)))

    def _output(self, name: str, given: Arguments, paths: list[str]) -> str:
        operands = given.operands
        if any(glob(each)(" ".join(self.forms[-1]) + " ") for each in programs.SET_UP.get(name, ())):
            return SET_UP
        is_loaded = name in ("cat", "grep", "egrep") and self.footprint.destination == "environment"
        if is_loaded and paths and all(map(habits.is_env_file, paths)):
            return _SETTINGS
        if name in programs.LISTERS and (not programs.LISTERS[name] or given.given(programs.LISTERS[name])):
            roots = operands if name in ("ls", "git ls-files") else [] if name == "git diff" else paths
            named = (posixpath.splitext(root)[1] and STAR in root.replace("*", STAR) for root in roots or ".")
            return "\n".join(
                root.replace("*", STAR) if is_file else f"{root}\n{root}/{DEEP}/{STAR}"
                for root, is_file in zip(roots or ".", named, strict=True)
            )
        if name in programs.FILTERS and not given.given(programs.FILTERS[name]):
            return self.stdin.text if name == "tee" or not paths else UNTOLD
        match name, operands:
            case "echo", _ if "\\" not in "".join(operands) and not given.options:
                return " ".join(operands)
            case (("echo" | "printf"), [_, *_]) if not given.given("-v"):
                return habits.printed(operands, formatted=name == "printf")
            case "pwd", _:
                return self.cwd
            case "git rev-parse", [] if given.given("--show-toplevel"):
                root = self.footprint.root
                return root if f"{self.cwd}/".startswith(f"{root}/") else UNTOLD
            case "git rev-parse", [_] if given.given("--short"):
                return STAR
            case "mktemp", [] | [_]:
                folder = "".join(given.given("-p --tmpdir")[-1:])
                if not operands or given.given("-t -p --tmpdir"):
                    return f"{folder or '/tmp'}/tmp.{STAR}.tmp"
                return operands[0] + STAR
            case (("date" | "whoami" | "hostname" | "uname" | "nproc" | "seq" | "id"), _):
                return UNTOLD if "/" in "".join(operands) else STAR
            case (("realpath" | "readlink"), [path]):
                return locate(path, self.cwd)
            case "dirname", [path] if UNTOLD not in path:
                return posixpath.dirname(path.rstrip("/")) or ("/" if path.startswith("/") else ".")
            case "basename", [path, *suffix]:
                return posixpath.basename(path.rstrip("/")).removesuffix("".join(suffix))
            case "which", [program] if BREAK not in program:
                return f"{UNTOLD}/{program}"
        return UNTOLD
