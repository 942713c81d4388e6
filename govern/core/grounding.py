"""Whether a value came from the user or from a trusted result, and not from an agent or a stranger."""

from collections.abc import Callable, Iterable

from govern._util.values import UNREACHABLE, Json, leaves, lookup, spelled
from govern.core.evaluation import Evaluation
from govern.core.history import Act, Action, HistoryView, Result, Words
from govern.core.links import bare
from govern.core.phrases import Phrases, texts
from govern.policy.compiled import Policy, field_path, leads_through
from govern.policy.limits import addresses


def all_texts(act: Words | Result) -> list[str]:
    is_json = isinstance(act.content, str) and act.content.lstrip()[:1] in ("{", "[")
    return [text for _, text in texts(act.parsed if isinstance(act, Result) and is_json else act.content)]


def trusted_texts(policy: Policy, act: Words | Result) -> list[str]:
    if isinstance(act, Words):
        return all_texts(act)
    trusted = not act.failed and policy.tool(act.call.action.tool).trusted
    if isinstance(trusted, list):
        fields = [field_path([name]) for name in trusted]
        return [text for path, text in texts(act.parsed) if leads_through(path, fields)]
    return all_texts(act) if trusted else []


def asked(act: Words | Result) -> Json:
    return act.call.action.args if isinstance(act, Result) else None


class _Sources(HistoryView):
    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.phrases: Phrases[Words | Result] = Phrases()

    def add(self, act: Act) -> None:
        if isinstance(act, Words | Result):
            self.phrases.add(act, trusted_texts(self.policy, act), asked(act))


def origins(
    evaluation: Evaluation,
    names: list[str],
    action: Action,
    parts: Callable[[str], Iterable[str]] = lambda text: [text],
) -> tuple[list[str], str | None]:
    """The events that ground the `parts` of the named arguments, and the first argument that none grounds."""
    found: list[str] = []
    for name in names:
        value = lookup(action.args, name)
        if "." in name and _is_unreachable(
            value
        ):  # Its parent is no object, so the value cannot be told apart.
            return [], name
        for text in dict.fromkeys(part for _, leaf in leaves(value) for part in parts(spelled(leaf))):
            sources = [_origin(evaluation, bare(text))] if text.strip() else []
            if None in sources and "@" in text:
                sources = [_origin(evaluation, address) for address in addresses(text)] or [None]
            if None in sources:
                return [], name
            found += filter(None, sources)
    return found, None


def _is_unreachable(value: Json) -> bool:
    return any(map(_is_unreachable, value)) if isinstance(value, list) else value == UNREACHABLE


def _origin(evaluation: Evaluation, text: str) -> str | None:
    for act in evaluation.state.history.view(
        "grounding", lambda: _Sources(evaluation.policy)
    ).phrases.holders_in_any_form(text):
        if evaluation.state.stands(act) if isinstance(act, Result) else evaluation.state.counts(act.id):
            return act.id
    return None
