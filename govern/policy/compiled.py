"""A validated policy, arranged for the questions that each decision asks of it."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

from govern._util.documents import parse_json
from govern._util.patterns import fits_any
from govern._util.values import Path, canonical
from govern.constraints import Constraint
from govern.policy import authorizer, cedar
from govern.policy.inherit import is_delegate, settings
from govern.policy.model import PERSONAL, PolicyFile, Role, Tool, reaches
from govern.scopes import Effect

_EVERYTHING = Role(tools=["*"], delegates=["*"])
_NOTHING = Role()


@lru_cache(maxsize=4096)
def field_key(name: str) -> str:
    """`date_of_birth`, `dateOfBirth` and `Date of birth` are one field."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name)).casefold()


def field_path(keys: Iterable[str]) -> Path:
    keys = tuple(keys)
    return tuple(map(field_key, ".".join(keys).split("."))) if keys else ()


def _abbreviations(path: Path, field: str) -> list[Path]:
    """Reports head `account_number` with `Account No.`, and the other way round."""
    ending = re.search(r"(?<=\w[_ -])(?i:number|num|no|nr)$|(?<=[a-z])N(?:umber|um|o|r)$", field)
    if not ending:
        return []
    return [(*path[:-1], path[-1][: -len(ending[0])] + word) for word in ("number", "num", "no", "nr")]


def leads_through(keys: Iterable[str], fields: Iterable[Path]) -> bool:
    """Whether a path leads to or through one of some fields, at any depth."""
    path = field_path(keys)
    return any(path[:end][-len(field) :] == field for field in fields for end in range(1, len(path) + 1))


@dataclass(frozen=True, eq=False)
class Rule:
    """A constraint with its Cedar clauses."""

    constraint: Constraint
    clauses: list[cedar.Clause]
    #: Whether its scope looks at more than a call's tool and effect.
    is_selective: bool

    @classmethod
    def of(cls, constraint: Constraint, file: PolicyFile) -> Self:
        return cls(
            constraint,
            cedar.clauses(constraint, file),
            cedar.is_selected(constraint) or bool(constraint.agent),
        )


@dataclass(frozen=True)
class ToolSpec:
    """One tool's settings, with globs and defaults resolved."""

    effect: Effect
    trusted: bool | list[str]
    fails: str | None
    cost: dict[str, str | float]
    params: dict[str, Any]
    action: str
    #: The policy's rules that can apply to this tool.
    rules: list[Rule]
    settings: Tool


class Policy:
    """A validated policy, indexed for decisions."""

    def __init__(self, file: PolicyFile) -> None:
        self.file = file
        self.stored = canonical(file)
        self.digest = hashlib.sha256(self.stored).hexdigest()
        self.enforced = file.mode != "observe"
        self.rules = [Rule.of(constraint, file) for constraint in file.constraints]
        self.message_rules = [rule for rule in self.rules if rule.constraint.says]
        self.lifetimes = sorted(constraint.ttl for constraint in file.constraints if constraint.ttl)
        self.tainting = frozenset(name for name, label in file.data.items() if label.taint)
        #: For each label that has one, the field that says whose its values are.
        self.subjects = {name: label.subject for name, label in file.data.items() if label.subject}
        #: The labels for which it matters who the user is.
        self.personal = frozenset(
            name
            for name, label in file.data.items()
            if any(reader.startswith(PERSONAL) for reader in label.readers or ())
        )

        #: For the last key of each protected field: its whole path, its name as written, and its label.
        self.fields: dict[str, list[tuple[Path, str, str]]] = {}
        #: The labels of each entity to detect.
        self.entities: dict[str, list[str]] = {}
        for name, label in file.data.items():
            for field in label.fields:
                path = field_path([field])
                self.fields.setdefault(path[-1], []).append((path, field, name))
            for entity in label.detect:
                self.entities.setdefault(entity, []).append(name)
        listed = [each for same_key in self.fields.values() for each in same_key]
        for path, field, name in listed:
            for other in _abbreviations(path, field):
                if all(other != each[0] for each in listed):
                    self.fields.setdefault(other[-1], []).append((other, field, name))

        self._role_sources = {
            name: cedar.role_source(name, role) for name, role in (file.agents or {}).items()
        }
        self._default_source = cedar.role_source(None, self.role(""))
        self.tool = lru_cache(maxsize=4096)(self._tool)
        self.labels_read_by = lru_cache(maxsize=4096)(self._labels_read_by)
        #: The same for `user:self` and `role:NAME`, which no party gets by calling itself so.
        self.labels_open_to = lru_cache(maxsize=4096)(self._labels_open_to)

    @classmethod
    def from_stored(cls, stored: bytes) -> Self:
        return cls(PolicyFile.model_validate(parse_json(stored.decode())))

    def knows(self, agent: str) -> bool:
        return self.file.agents is None or agent in self.file.agents

    def role(self, agent: str) -> Role:
        return _EVERYTHING if self.file.agents is None else self.file.agents.get(agent, _NOTHING)

    def permits(self, agent: str, action: authorizer.RoleAction, target: str) -> bool:
        return authorizer.permits(self._role_sources.get(agent, self._default_source), agent, action, target)

    def may_start(self, agent: str) -> bool:
        if (root := self.role(agent).root) is not None:
            return root
        return self.knows(agent) and not is_delegate(agent, self.file.agents or {})

    def _tool(self, name: str) -> ToolSpec:
        tool = settings(self.file.tools, name)
        effect = tool.effect or "write"
        rules = [
            rule
            for rule in self.rules
            if not (constraint := rule.constraint).says
            and fits_any(name, constraint.tool or ["*"])
            and effect in (constraint.effect or [effect])
            and all(map(tool.shows, constraint.footprint_keys))
        ]
        action = cedar.action_for(name, self.file)
        return ToolSpec(
            effect, tool.trusted or False, tool.fails, tool.cost or {}, tool.params or {}, action, rules, tool
        )

    def _labels_read_by(self, reader: str) -> frozenset[str]:
        is_pretender = reader.startswith(PERSONAL) and reader not in (self.file.agents or ())
        return self._labels_open_to("*" if is_pretender else reader)

    def _labels_open_to(self, reader: str) -> frozenset[str]:
        return frozenset(
            name
            for name, label in self.file.data.items()
            if any(reaches(pattern, reader) for pattern in label.readers or ())
        )

    def cedar_source(self) -> str:
        roles = self._role_sources.values() if self.file.agents is not None else [self._default_source]
        return "\n".join([*roles, *(clause.source for rule in self.rules for clause in rule.clauses)])

    def cedar_schema(self) -> str:
        return cedar.schema_source(self.file, [clause for rule in self.rules for clause in rule.clauses])
