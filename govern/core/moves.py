"""Move an open run to another policy. What it has spent, counted and learned stays."""

from collections.abc import Iterator
from dataclasses import replace

from govern.core import amendments, flow, subjects
from govern.core.changes import Applied, Ended, Grant, Learned
from govern.core.evaluation import Evaluation
from govern.core.state import State
from govern.events import Apply, Delegate
from govern.policy.compiled import Policy
from govern.sensitive.masking import Masker


def obstacle(state: State, policy: Policy) -> str | None:
    """Why a run cannot be moved to a policy."""
    if state.stopped or not state.start:
        return "This run is not open."
    if state.policy.enforced and not policy.enforced:
        return "This run is enforced, and a policy that only observes would free its agents."
    return None


def move(evaluation: Evaluation, event: Apply) -> None:
    old = evaluation.state
    policy = next(each for each in evaluation.shared.policies() if each.digest == event.policy)
    if cause := obstacle(old, policy):
        evaluation.deny("authority", cause)
        return
    evaluation.state, evaluation.policy = old.under(policy, evaluation.now), policy
    evaluation.masker = Masker(evaluation.state.vault)
    evaluation.lessons.append(Applied(policy.digest))
    if (policy.file.data, policy.file.tools) != (old.policy.file.data, old.policy.file.tools):
        _learn_again(evaluation)
    evaluation.changes += [Ended(grant.key, "revoked") for grant in _unwarranted(evaluation.state)]
    amendments.amend(evaluation, policy.digest)


def _learn_again(evaluation: Evaluation) -> None:
    """The agents have seen values that only the new policy protects, and may pass them on."""
    steps = evaluation.state.steps.values()
    for event in (step.event for step in steps if step.event):
        earlier = replace(evaluation, event=event, lessons=[], changes=[], findings=[])
        flow.learn(earlier, {})
        evaluation.owners = earlier.owners
        evaluation.lessons += earlier.lessons
    learned = (change for step in steps for change in step.changes if isinstance(change, Learned))
    subjects.teach(evaluation, subjects.unowned(evaluation, learned))


def _unwarranted(state: State) -> Iterator[Grant]:
    """The open grants that the policy would not have given. A run that only observed has kept them all."""
    for grant in (grant for held in state.grants.open.values() for grant in held.values()):
        origin = state.steps[grant.event].event
        if isinstance(origin, Delegate):
            has_source = grant.parent is not None and grant.parent not in state.grants.ended
            if not (has_source and state.policy.permits(origin.agent, "delegate", grant.agent)):
                yield grant
        elif not (state.start and state.start.id == grant.event and state.policy.may_start(grant.agent)):
            yield grant
