"""Credentials: known by a vendor's prefix, by their format, or by the name that they are given to."""

import re

from govern.sensitive.detect import named, vendors
from govern.sensitive.detect.credentials import is_blank, is_random
from govern.sensitive.detect.folding import Span, Visible
from govern.sensitive.detect.named import BARE as _BARE
from govern.sensitive.detect.rules import ValueRule

_PEM_LABEL = r"[A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
_PEM_GAP = r"(?:\s|\\[nr])"
_PEM = (
    rf"-----BEGIN {_PEM_LABEL}(?:"
    rf"(?:-{{0,4}}[^-])*-?-----END {_PEM_LABEL}"
    # Without a footer, the block lasts as long as its lines look like a key's.
    rf"|(?:{_PEM_GAP}+[A-Z][\w-]+: [^\n\\]+){{0,4}}(?:{_PEM_GAP}*[A-Za-z0-9+/=]{{20,}})+"
    r"(?:[\r\n]+[A-Za-z0-9+/=]+\s*\z)?"
    r"|[\r\n]+[A-Za-z0-9+/=]+\s*\z)"
)

_PEM_BODY = re.compile(r"[A-Za-z0-9+/]{40}|-----\s+[A-Za-z0-9+/=]{4}[A-Za-z0-9+/=\s]*(?:-----END|\Z)")


def _issued(folded: Visible, start: int, end: int) -> Span | None:
    """Refuse what documentation puts after a prefix, and words in capitals that happen to start with one."""
    key = folded.text[start:end].rstrip(".")
    if re.search(r"[xX]{12}|\A(?:ASIA|ACCA|API-)[A-Z]{17,}\Z", key):
        return None
    return start, start + len(key)


def _generated(folded: Visible, start: int, end: int) -> Span | None:
    value = folded.text[start:end]
    return (start, end) if is_random(value) and not is_blank(value) else None


def _has_password(folded: Visible, start: int, end: int) -> Span | None:
    value = folded.text[start:end]
    match = re.search(r"(?i)^[\w+:]+://[^:]*:([^/]+)@|(?:password|pwd|key)=([^;&]+)", value)
    return (start, end) if match and not is_blank(match[1] or match[2]) else None


def _has_key_body(folded: Visible, start: int, end: int) -> Span | None:
    block = folded.text[start:end].rstrip()
    return (start, start + len(block)) if _PEM_BODY.search(block) else None


RULES = {
    "API_KEY": [ValueRule(vendors.pattern(), _issued), *named.KEYS],
    "ACCESS_TOKEN": [
        ValueRule(r"\b(?:eyJ[\w-]{8,}\.[\w-]{2,}\.[\w-]*(?:\.[\w-]{8,})*|ya29\.[\w.-]{20,}[\w-])", _issued),
        ValueRule(
            r"""(?i)(?:\bbearer +|authorization["'\]]* *[:=,] *["']?(?:(?:basic|token|bot|api-?key) )?"""
            r"|[?&]sig=|cookie: (?:[\w.-]+=[^\s;]*; )*[\w.-]*(?:session|sid|auth)[\w.-]*=)"
            r"([\w+/~%-][\w+/~.%-]{6,}[\w+/~-]=*)",
            _generated,
        ),
        ValueRule(
            r"\bhttps?://([\w-]{20,})@", _generated
        ),  # A key in the place of a user, as in Sentry's address.
        *named.TOKENS,
    ],
    "PRIVATE_KEY": [ValueRule(_PEM, _has_key_body)],
    "CONNECTION_STRING": [
        ValueRule(
            r"""(?i)\b(?:jdbc:)?[a-z][a-z0-9+]*://[^\s"'/:@\x80]*:[^\s"'/\x80]+@"""
            rf"(?:\[[\w:]+\]|{_BARE}*[\w/])(?::\d+)?",
            _has_password,
        ),
        ValueRule(
            rf"(?i)\b(?:jdbc:\w+|postgres(?:ql)?|mysql)://(?:{_BARE}|;)*[?&;]password={_BARE}*[\w=!]",
            _has_password,
        ),
        ValueRule(
            r"\b(?:Data Source|(?i:server|host|driver|provider|dsn|endpoint|DefaultEndpointsProtocol))="
            r"""(?:[^;\n"'\x80]*;)+ ?(?i:password|pwd|AccountKey|SharedAccessKey)=[^\s;"'\x80]+"""
            rf"(?:;[A-Za-z][A-Za-z ]*={_BARE}+)*",
            _has_password,
        ),
    ],
    "PASSWORD": named.PASSWORDS,
}
