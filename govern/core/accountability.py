"""An action rests on events that the log can show."""

from govern._util.patterns import regex
from govern._util.values import prose, spelled
from govern.constraints import Confirmed
from govern.core import envelopes, rates
from govern.core.changes import Answered
from govern.core.evaluation import Evaluation
from govern.core.history import Act, Call, HistoryView, Words
from govern.events import AgentEvent, ToolResult
from govern.scopes import Requested


def citations(evaluation: Evaluation, event: AgentEvent) -> None:
    state = evaluation.state
    for cited in event.cites:
        step = state.steps.get(cited)
        if step is None or not step.decision.admitted:
            evaluation.deny("accountability", "This cites an event that is unknown or was refused.")
            return
        if cited in state.revoked or (
            isinstance(step.event, ToolResult) and step.event.call in state.revoked
        ):
            evaluation.deny("accountability", "This cites an event that was revoked.")
            return
    evaluation.evidence += event.cites


def answer(evaluation: Evaluation, event: ToolResult) -> Call | None:
    """The call that a result answers, if there is one."""
    call = evaluation.state.calls.get(event.call)
    if call is None or call.answered:
        cause = "was never admitted" if call is None else "has its result already"
        evaluation.deny("accountability", f"This result is for a call that {cause}.")
        return call
    if event.unreadable and evaluation.policy.tool(call.action.tool).settings.unreadable == "deny":
        kinds = ", ".join(event.unreadable)
        evaluation.deny("flow", f"{call.action.tool} returned an object that cannot be checked: {kinds}.")
    fails = evaluation.policy.tool(call.action.tool).fails
    failed = event.error is not None or envelopes.is_failure(event.result)
    failed = failed or bool(fails and regex(fails)(spelled(event.result)))
    failed = failed and event.verified  # A made-up failure must not win a call back.
    evaluation.changes.append(Answered(failed))
    evaluation.evidence.append(call.id)
    if failed and not event.partial:
        rates.refund(evaluation, call)
    return call


class _Requests(HistoryView):
    def __init__(self, says: str) -> None:
        self.fits = regex(says)
        self.ids: list[str] = []

    def add(self, act: Act) -> None:
        if isinstance(act, Words) and act.spoken and self.fits(prose(act.content)):
            self.ids.append(act.id)


def request(evaluation: Evaluation, requested: Requested) -> list[str]:
    """The id of the user's newest words that ask for an action, if any do."""
    requests = evaluation.state.history.view(("requested", requested.says), lambda: _Requests(requested.says))
    return next(([words] for words in reversed(requests.ids) if evaluation.state.counts(words)), [])


def confirmation(evaluation: Evaluation, confirmed: Confirmed) -> list[str]:
    """The id of the user's newest message, if it agrees to something that an agent asked."""
    words = evaluation.state.last_words
    if words is None or not words.answers_agent or not evaluation.state.counts(words.id):
        return []
    text = prose(words.content)
    withdrawn = confirmed.unless and regex(confirmed.unless)(text)
    return [words.id] if regex(confirmed.says)(text) and not withdrawn else []


def justified(event: AgentEvent) -> bool:
    return bool(event.reason and event.reason.strip() and event.cites)
