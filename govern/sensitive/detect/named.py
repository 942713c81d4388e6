"""Credentials that their name gives away, in settings, source code, markup and command lines."""

import re
from collections.abc import Callable
from typing import NamedTuple

from govern.sensitive.detect.credentials import (
    is_blank,
    is_code,
    is_generated,
    is_made_up,
    is_statement,
    is_wording,
    words_of,
)
from govern.sensitive.detect.folding import Span, Visible
from govern.sensitive.detect.rules import ValueRule
from govern.sensitive.words import is_listed

BARE = r"""[^\s"'`,;<>(){}\[\]\x00\x80]"""
_QUOTED = r"""(?:"(?:[^"\\\n]|\\.)+"|'[^'\n]+'|`[^`\s]+`)"""
_SUFFIX = r"(?:[_.-]?(?-i:[A-Z0-9])\w*|[_.-][\w.-]+)?"  # `_PROD` and `Old`, but not the `izer` of `tokenizer`
_ARGUMENTS = r"(?: [^\s|;&]+){0,10}?"
_QUOTES = "\"'`"
_QUOTE = r"""["']?"""

# What may stand between a name and its value. After a firm joint, the value is the credential.
_FIRM = "|".join(
    (
        r"""["'*\]]*(?:\??:? ?&?(?:\w*str|string)(?: \| None)? )?[ \t]*(?:[:?]?=|=>|:)(?:\*\*)?[ \t]*""",
        r"(?: [\w:]+=\x22[^\x22\n]*\x22)*>(?:<!\[CDATA\[)?",  # <password>…
        rf"""{_QUOTE}(?:,?\s+(?:- )?|,){_QUOTE}(?:value|default){_QUOTE} ?[:=] ?""",  # name: …, value: …
    )
)
# After a loose one it may be anything, so it has to look like a credential.
_LOOSE = "|".join(
    (
        r"""["'\])]* ?(?:[=!]==?|\|\||\?\?|\bor |,|<-|\.equals\(|\() ?""",  # a comparison, a default, a call
        r""" ?(?:: ?\w+ )?= ?(?:\w+\.)*(?-i:[A-Z]\w*)\((?:default=)?""",  # password = SecretStr(…)
        r""""?(?:>|</\w+>\s*<\w+>)""",  # <entry key="password">…
        r"""" ?\{[^{}]*default *= *""",  # a Terraform variable
        r":(?:-| [|>]-?\s+)",  # ${PASSWORD:-…}, and a block of YAML
        r"[ \t]+(?:(?:is|was|to|now):? ){0,2}",  # a flag, a line of .netrc, a sentence
    )
)
_LOGINS = "|".join(
    (
        r"""\B(?:-u ?|--(?:proxy-)?user[ =]|--auth[ =])["']?[\w.@$-]*:""",
        rf"\b(?:mysql\w*|mariadb\w*){_ARGUMENTS} -p",
        rf"\b(?:sshpass|(?:docker|podman|az|oc|helm registry) login|mongo\w*|sqlcmd){_ARGUMENTS} -[pP] ?",
        rf"\bredis-cli{_ARGUMENTS} -a ",
        r"\bIDENTIFIED (?:WITH \w+ )?BY |\b(?:USER|ROLE) \S+ (?:WITH )?(?:LOGIN |ENCRYPTED )*PASSWORD ",
        r"""(?:[aA]uth ?= ?|(?:Basic|Digest)Auth|\.login|Credential)\(["'][^"'\n]*["'], ?""",
        r"(?m:^)(?:requirepass|masterauth) ",
        r"(?m:^)[\w.*-]+:(?:\d{4,5}|\*):[\w*-]+:[\w*-]+:",  # .pgpass
    )
)

# A word after the credential's noun that makes the name one of something else: `PASSWORD_FILE`.
_ABOUT = re.compile(
    r"(?:file(?:name)?|path|dir|ur[il]|endpoint|name(?:space)?|id|arn|ref|env|var|header|field|param|attr|column"
    r"|type|kind|format|length|len|size|count|limit|min|max|ttl|timeout|age|day|expir\w+|lifetime|at|date|time"
    r"|label|hint|prompt|text|title|message|msg|error|help|placeholder|description|pattern|regex|re|char|prefix"
    r"|suffix|policy|rule|mode|method|algorithm|alg|scheme|enc|encoding|encoder|hasher|class|provider|version|usage"
    r"|enabled|required|changed|reset|input|selector|mgr|template|command|cmd|source|store|manager|user(?:name)?"
    r"|fingerprint|thumbprint|checksum|digest|sha|alias|code|index|authentication)s?"
)
# A word before it that makes a token or a key public, or a mere handle.
_HANDLE = re.compile(
    r"(?:\A|_)(?:page|pagination|next|prev(?:ious)?|continuation|continue|cursor|sync|resume|request|change"
    r"|lock|cancel(?:lation)?|public|pub|publishable|site|cache|partition|sort|row|foreign|object|routing|dedup\w*"
    r"|gpg|socket|host|idempotency)_?(?:key|token)\Z"
)
_SECRET_KEY = re.compile(
    r"(?:\A|_)(?:api|access|private|account|subscription|sign(?:ing)?|encrypt(?:ion)?|master|licen[cs]e|app|auth"
    r"|client|consumer|shared|session|service|admin|hmac|aes|jwt|credential|creds|psk)(?:key|token|s)?(?:_|\Z)"
    r"|secret"
)
_LONGEST = 256  # How much of a bare value is read to judge it.
_SUBSTITUTION = re.compile(r".(?:[$#%][{(]|--[a-z])|:-", re.S)
_OPERATOR = re.compile(r"(?:[,(=|?] ?| or |<- ?)\Z")  # A bare word after one is a variable.
_BARE_RUN = re.compile(f"{BARE}*")
_UNUSUAL = rf"(?-i:\d|{BARE}[a-z_-]*[A-Z0-9!@#$%^&*+/])"  # The start of what is no plain word.
_WORD = re.compile(r"""[^\s"'`\x00\x80]*""")
_SETTING = re.compile(r"(?:\A|\n)[ \t\d\x80-]*(?:(?:export |ENV )?[A-Z][A-Z0-9_]*=|[\w.-]+: )\Z")


class _Value(NamedTuple):
    text: str
    start: int
    #: False if it could as well be a variable, or a word of a sentence.
    is_literal: bool

    def span(self, folded: Visible) -> Span:
        if len(self.text) != _LONGEST:
            return self.start, self.start + len(self.text)
        return self.start, _BARE_RUN.match(folded.text, self.start + _LONGEST).end()  # type: ignore[union-attr]


def _value(folded: Visible, start: int, end: int) -> _Value | None:
    """Read what starts at a candidate, unless it only stands in for a credential."""
    is_quoted = folded.text[start] in _QUOTES
    value = _Value(folded.text[start + 1 : end - 1], start + 1, True) if is_quoted else _bare(folded, start)
    if len(value.text) < 4 or value.text[0] in " =:\\" or is_blank(value.text) or is_wording(value.text):
        return None
    return value


def _bare(folded: Visible, start: int) -> _Value:
    """Read a value without quotes, up to where its syntax ends it. Source code gives an empty one."""
    before, ahead = folded.before(start), folded.text[start : start + _LONGEST]
    word, text = _WORD.match(ahead)[0], _BARE_RUN.match(ahead)[0]  # type: ignore[index]
    # On a line of its own, a setting may hold brackets and commas.
    is_setting = _SETTING.search(before) and not word.endswith((",", ";", "}", "("))
    is_source = is_code(word.rstrip(",;")) or is_code(text)
    is_variable = is_source and not (is_setting and before.endswith("="))
    is_body = before.endswith(": ") and is_statement(before.rpartition("\n")[2]) and text.isalpha()
    if is_variable or is_body or _SUBSTITUTION.match(folded.text, start - 1):
        return _Value("", start, is_literal=False)
    if is_setting:
        text = word.removesuffix(")") if "(" not in word else word
    text = re.split(r"&\w+=|\\[nr]", text)[0].rstrip(".:&\\")
    following = ahead[len(text) : len(text) + 1]
    is_literal = (
        (bool(re.search(r"\w=\Z", before)) and following not in (",", ")"))
        or (before.endswith(": ") and following in "\r\n" and text.islower() and len(text) > 5)
        or (before.endswith((">", "[CDATA[")) and following in ("<", "]"))
    )
    return _Value(text, start, is_literal)


def _is_password(name: list[str], value: _Value, is_firm: bool) -> bool:
    if value.text.startswith("/"):  # PWD is also the working folder.
        return is_generated(value.text)
    if name[-1] in ("pass", "pw"):  # A compiler has passes too.
        return is_firm and is_made_up(value.text)
    if not is_firm:
        return len(value.text) >= 6 and is_made_up(value.text)
    if value.text.isdigit() or is_made_up(value.text):
        return True
    # `Mot de passe` and `Passwort` are a form's labels.
    is_label = value.text[0].isupper() and (" " in value.text or value.text.startswith("Pass"))
    return value.is_literal and not is_label and bool(re.search(r"[A-Za-z]", value.text))


def _is_key(name: list[str], value: _Value, is_firm: bool) -> bool:
    if _HANDLE.search("_".join(name)):
        return False
    if not _SECRET_KEY.search("_".join(name)):  # Most keys are those of a map.
        return is_firm and len(name) > 1 and len(value.text) >= 20 and is_generated(value.text)
    return is_generated(value.text) or (is_firm and _is_chosen(name, value))


def _is_chosen(name: list[str], value: _Value) -> bool:
    """People choose signing secrets and their own services' keys, as they do passwords."""
    is_letters = value.is_literal and value.text.isalpha() and len(name) > 1
    if is_letters:
        return len(value.text) >= (8 if "secret" in name else 16) and not re.search("[a-z][A-Z]", value.text)
    return len(value.text) >= 8 and name != ["auth"] and is_made_up(value.text)


def _is_token(name: list[str], value: _Value, is_firm: bool) -> bool:
    if _HANDLE.search("_".join(name)):
        return False
    if is_firm and _SECRET_KEY.search("_".join(name)) and _is_chosen(name, value):
        return True
    return is_generated(value.text) and (is_firm or len(value.text) >= 12)


def _names_service(value: str, before: str) -> bool:
    """Whether a password only repeats the name of its service or database, as `NEO4J_PASSWORD=neo4j` does.

    It hides nothing, and commands are full of it. A dictionary word is masked, since that blocks no call.
    """
    named = rf"(?i)\b{value}_|(?:image|db|database|user(?:name)?)\W{{1,4}}(?:[\w.]+/)*{value}\b"
    is_repeated = re.fullmatch(r"[a-z]+\d?[a-z]*", value) and re.search(named, before)
    return bool(is_repeated) and not (value.isalpha() and is_listed(value))


def _words(name: str) -> list[str]:
    """The words of a name, with what only its spelling says made plain."""
    if name.endswith(("lientToken", "--client-token")):  # AWS's. Vault's `client_token` is a credential.
        return ["idempotency", "token"]
    return words_of(name.replace("_PASS", "_PASSWORD") if name.endswith("_PASS") else name)


def _rules(noun: str, is_credential: Callable[[list[str], _Value, bool], bool]) -> list[ValueRule]:
    """The rules for one kind of credential: a name with this noun, a joint, and a value."""

    def rule(joint: str, *, is_firm: bool) -> ValueRule:
        named = re.compile(rf"(?i)({noun})({_SUFFIX})(?:{joint})\Z")

        def judge(folded: Visible, start: int, end: int) -> Span | None:
            before = folded.before(start, 200)
            if not is_firm and folded.text[start] not in _QUOTES and _OPERATOR.search(before[-5:]):
                return None
            if not (value := _value(folded, start, end)) or not (name := named.search(before)):
                return None
            written = re.split(r"[^\w.-]", before[: name.end(1)])[-1]
            if any(map(_ABOUT.fullmatch, words_of(name[2]))) or not is_credential(
                _words(written), value, is_firm
            ):
                return None
            return None if _names_service(value.text, before) else value.span(folded)

        bare = BARE if is_firm else _UNUSUAL
        return ValueRule(rf"(?i)(?:{noun}){_SUFFIX}(?:{joint})({_QUOTED}|{bare})", judge, overlapping=True)

    return [rule(_FIRM, is_firm=True), rule(_LOOSE, is_firm=False)]


def _login(folded: Visible, start: int, end: int) -> Span | None:
    """Judge what a command takes as its password. `docker run -u 1000:1000` names a user and a group."""
    value = _value(folded, start, end)
    if not value or (folded.text[start - 1] == ":" and not is_made_up(value.text)):
        return None
    return value.span(folded)


PASSWORDS = [
    *_rules(
        r"pass(?:wor[dt]|wd|phrase|code)|pwd|kennwort|contrase[n\xf1]a|mot de passe|wachtwoord|senha"
        r"|(?:\b|_)(?:pass|pw)|(?-i:[a-z]Pass)",
        _is_password,
    ),
    ValueRule(rf"(?:{_LOGINS})({_QUOTED}|{BARE})", _login),
    ValueRule(rf"\becho (?:-n )?({_QUOTED}|{BARE}+) ?\|[^\n|]{{0,80}}--password-stdin", _login),
]
KEYS = _rules(r"secret|key|credentials?|(?:\b|_)(?:creds|psk|auth)", _is_key)
TOKENS = _rules(r"token|_pat", _is_token)
