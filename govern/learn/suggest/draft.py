"""From good runs to the text of a policy that the loader has accepted."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache

from govern._util.documents import parse_yaml
from govern._util.patterns import fits, fits_any
from govern._util.values import Json
from govern._util.wording import counted
from govern.audit import words
from govern.audit.records import Record
from govern.engine.loading import load
from govern.errors import InputError
from govern.learn.suggest import shapes
from govern.learn.suggest.document import Draft, DraftEntry
from govern.learn.suggest.labels import SECRETS, Labels
from govern.learn.suggest.roles import Roles, only_tools
from govern.learn.suggest.rules import Rules
from govern.learn.suggest.runs import GoodRun, gather, replay
from govern.learn.suggest.schemas import Schema
from govern.learn.suggest.tools import SeenTool, tools_of
from govern.learn.suggest.trust import WHOLE, Origins
from govern.limits import Limits
from govern.policy.compiled import Policy
from govern.sensitive.detect import Detectors
from govern.sensitive.forms import Secret
from govern.sensitive.masking import Masker

MIN_RUNS = 3
_PERSONAL = ("EMAIL_ADDRESS", "PHONE_NUMBER", "US_SSN", "CREDIT_CARD", "IBAN_CODE", "API_KEY", "ACCESS_TOKEN")


@dataclass(frozen=True)
class Suggestion:
    """The text of a drafted policy, and what goes with it."""

    text: str
    #: What its reader should know before relying on it. The text has these too, as comments.
    notes: list[str]
    #: The records that could not be read.
    faults: list[InputError]


def suggest(
    records: Iterable[Record], schemas: Iterable[Schema], limits: Limits, min_runs: int = MIN_RUNS
) -> Suggestion:
    runs, blank, faults = gather(records, limits)
    if faults and len(runs) < min_runs:
        raise faults[0]
    _check_enough(runs, blank, min_runs)
    labels = Labels(runs, limits)
    is_public = _publicity(labels.secrets)
    every = tools_of(runs, schemas)
    tools = [tool for tool in every if is_public(tool.name)]
    team, origins = Roles(runs, tools, is_public), Origins(tools, is_public)
    if not team.roles:
        raise InputError("no agent in the logs has a name that a policy can hold")
    rules = Rules(runs, tools, origins, min_runs, is_public)
    families = list(_families(tools))
    unseen = [*team.unseen_tools(), *([_doubtful_reads(tools)] if families else [])]
    draft = Draft(
        extends=[SECRETS],
        data=list(labels.entries(set(team.roles), tools, is_public)),
        agents=list(team.entries()),
        tools=[*_failures(tools), *families, *(_tool(tool, origins) for tool in tools)],
        constraints=list(_with_own_ids([*unseen, *rules.entries()])),
        gaps=[*team.gaps(), *rules.gaps],
    )
    if unnamed := len(every) - len(tools):
        draft.gaps.append(f"{counted(unnamed, 'tool')} with a name that a policy cannot or must not hold.")
    if not (draft.data or any(tool.uses for tool in tools) or len(team.roles) > 1):
        raise InputError("the runs hold no answered tool call, second agent or protected value to draft from")

    notes = [f"Drafted from {counted(len(runs), 'run')}. {_held(runs, _loaded(draft, limits), limits)}"]
    if blank:
        notes.append(f"Left out {counted(blank, 'run')} whose content is missing from the log.")
    if faults:
        notes.append(f"Left out {counted(len(faults), 'record')} that could not be read.")
    if draft.gaps:
        notes.append(f"Could not draft {counted(len(draft.gaps), 'rule')}; the file's end says why.")
    draft.header = [*notes, "Read it before you enforce it: it takes every one of these runs to be good."]
    _loaded(draft, limits)
    return Suggestion(draft.text(), notes, faults)


def _check_enough(runs: list[GoodRun], blank: int, min_runs: int) -> None:
    if blank and not runs:
        raise InputError(
            f"the logs have {counted(blank, 'run')}, but none with its content; "
            "record messages, arguments and results"
        )
    if not runs:
        raise InputError("there is no run in the logs")
    if len(runs) < min_runs:
        raise InputError(
            f"too few runs to support a rule: the logs have {len(runs)} with content, and it takes "
            f"{min_runs}; record more, or lower --min-runs"
        )


def _loaded(draft: Draft, limits: Limits) -> Policy:
    if len((text := draft.text()).encode()) > limits.policy_bytes:
        raise InputError(f"the draft would be larger than the limit of {limits.policy_bytes} bytes")
    return load(parse_yaml(text, "the draft", limits.nesting), limits)


def _publicity(secrets: list[Secret]) -> Callable[[str], bool]:
    """A test for whether a name from a log may be written down."""
    masker, detectors = Masker.of(secrets), Detectors(_PERSONAL)

    @cache
    def is_public(name: str) -> bool:
        if not shapes.is_nameable(name) or detectors.find(name) or detectors.find(name.replace("_", " ")):
            return False
        # A diagnosis of "back pain" must not cost the draft its tool `transfer_back`.
        found = (name[hit.start : hit.end] for hit in masker.hits(name, None))
        return all(each.isalpha() and each != name for each in found)

    return is_public


def _failures(tools: list[SeenTool]) -> Iterator[DraftEntry]:
    texts = (use.result.content for tool in tools for use in tool.uses)
    if count := sum(isinstance(text, str) and text.startswith("Error") for text in texts):
        yield DraftEntry(
            "*", {"fails": "^Error"}, [f"{counted(count, 'result')} reported a failure in this way."]
        )


def _families(tools: list[SeenTool]) -> Iterator[DraftEntry]:
    """The next task will use a lookup that these runs did not. With schemas, it is known already."""
    if all(tool.schema for tool in tools) or not any(fits(tool.name, "*_*") for tool in tools):
        return
    support = ["A tool that no run called is taken to read if its name starts like this, and else to write."]
    for verb in sorted(words.SURELY_READS):
        if all(tool.only_looks for tool in tools if fits(tool.name, f"{verb}_*")):
            yield DraftEntry(f"{verb}_*", {"effect": "read"}, support)
            support = []


def _doubtful_reads(tools: list[SeenTool]) -> DraftEntry:
    known = [
        tool.name for tool in tools if tool.effect == "read" and fits_any(tool.name, words.DOUBTFUL_READS)
    ]
    settings = {
        "text": "Ask before using an unknown tool whose name may stand for more than a lookup.",
        "tool": list(words.DOUBTFUL_READS),
        "effect": "read",
        **only_tools(known),
    }
    return DraftEntry(
        "unseen-lookups", settings, ["Such as get_or_create, which the globs under `tools` cover."]
    )


def _tool(tool: SeenTool, origins: Origins) -> DraftEntry:
    settings: dict[str, Json] = {"effect": tool.effect}
    trust = origins.trust[tool.name]
    support = f"{counted(len(tool.uses), 'call')}." if tool.uses else "Known only from its schema."
    if trust.fields:
        settings["trusted"] = WHOLE in trust.fields or sorted(trust.fields)
        supplied = [
            f"{name or 'its result'} {count}" for name, count in sorted(trust.fields.items()) if count
        ]
        support += f" Later arguments came from: {', '.join(supplied)}." if supplied else ""
    if trust.fails:
        settings["fails"] = trust.fails  # It also matches the text of an error.
        support += " It gave only single tokens; a result with free text counts as failed."
    return DraftEntry(tool.name, settings, [support])


def _with_own_ids(entries: list[DraftEntry]) -> Iterator[DraftEntry]:
    taken: set[str] = set()
    for entry in entries:
        name = entry.name
        while name in taken:
            name += "+"
        taken.add(name)
        yield replace(entry, name=name)


def _held(runs: list[GoodRun], policy: Policy, limits: Limits) -> str:
    held, by_rule = 0, Counter[str]()
    known = {*(rule.constraint.id for rule in policy.rules), *policy.file.data}
    for judged in replay(runs, policy, limits):
        steps = [step for step in judged.report.steps if step.verdict in ("deny", "escalate")]
        held += bool(steps)
        named = (known.intersection(step.constraints) or step.drift for step in steps)
        by_rule.update(sorted({name for names in named for name in names}))
    causes = ", ".join(f"{name} in {count}" for name, count in by_rule.most_common())
    return f"Replayed, it holds {held or 'none'} of them{f': {causes}' if causes else ''}."
