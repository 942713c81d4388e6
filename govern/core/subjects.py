"""Learn whose the values are, and keep a call to one person's."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from govern._util.values import Json, spelled
from govern.core.changes import Learned, Owned
from govern.core.evaluation import Breach, Evaluation
from govern.events import Protect, Start, ToolResult
from govern.sensitive.fields import owned_in
from govern.sensitive.forms import Secret
from govern.sensitive.owners import Basis, Owners, Ownership, Personal, key_of
from govern.sensitive.subjects import NOBODY, People

#: A word of a value may be traced to any of those who share it, so this many likely owners are tried.
_CANDIDATES = 8


def learn(evaluation: Evaluation, columns: Sequence[str]) -> None:
    """Take in whose the event's values are. Each new value of a label with a subject gets an entry."""
    event, found = evaluation.event, list[Ownership]()
    if isinstance(event, Protect):
        found += _in_records(evaluation, event.record, (), Basis.RECORD, label=event.label)
    elif isinstance(event, ToolResult) or vars(event).get("data") is not None:
        source = Basis.RECORD if isinstance(event, ToolResult) and event.verified else Basis.CLAIM
        found += _in_records(evaluation, event.content, columns, source)
    if isinstance(event, Start) and event.user and event.verified and evaluation.state.start in (None, event):
        user = frozenset([event.user.id])
        found += _in_records(evaluation, event.user.model_dump(), (), Basis.RECORD, user)
    found += unowned(evaluation, (each for each in evaluation.lessons if isinstance(each, Learned)))
    teach(evaluation, found)


def unowned(evaluation: Evaluation, lessons: Iterable[Learned]) -> Iterator[Ownership]:
    """An entry without owners for each value, so that no later claim can be the first."""
    for lesson in lessons:
        secrets = (each for each in lesson.secrets if each.label in evaluation.policy.subjects)
        yield from (Ownership(*key_of(secret), (), Basis.CLAIM) for secret in secrets)


def teach(evaluation: Evaluation, found: Iterable[Ownership]) -> None:
    if new := evaluation.owners.new(found):
        if evaluation.owners is evaluation.state.owners:  # The state changes only with a stored step.
            evaluation.owners = Owners(evaluation.owners)
        evaluation.owners.add(new)
        evaluation.lessons.append(Owned(new))


def _in_records(
    evaluation: Evaluation,
    content: Json,
    columns: Sequence[str],
    source: Basis,
    around: People = NOBODY,
    label: str | None = None,
) -> Iterator[Ownership]:
    policy, masker = evaluation.policy, evaluation.masker
    detecting = {name for name in policy.subjects if policy.file.data[name].detect}
    for labels, path, leaf, people, secrets in owned_in(policy, content, columns, around, label):
        names = tuple(_named(evaluation, person) for person in people)
        for secret in secrets:
            if masker.vault.spelled_as(secret.text):
                yield Ownership(*key_of(secret), names, source)
        if names and not detecting.isdisjoint(labels):
            for hit in masker.hits(spelled(leaf), path):
                if hit.secret.label in detecting and hit.secret.label in labels and not hit.partial:
                    yield Ownership(*key_of(hit.secret), names, min(source, Basis.DOCUMENT))


def _named(evaluation: Evaluation, person: str) -> str:
    """A subject's field may be protected itself, and so come back as a placeholder."""
    secret = evaluation.masker.vault.secret(person) if person[0] == "[" else None
    return secret.text if secret else person


def one_subject(evaluation: Evaluation) -> Breach | None:
    """How a call fails to be about one person; None if someone owns all its values that have a subject."""
    masker, owners, content = evaluation.masker, evaluation.owners, evaluation.event.content
    everything = masker.deliver(content, masker.vault.labels)

    def owned(secrets: Iterable[Secret]) -> list[People]:
        return list(filter(None, map(owners.of, dict.fromkeys(map(key_of, secrets)))))

    groups = owned([*everything.written, *everything.restored, *everything.withheld])
    if not groups or frozenset.intersection(*groups):
        return None
    own = frozenset(evaluation.policy.subjects)
    for person, _ in Counter(person for group in groups for person in sorted(group)).most_common(_CANDIDATES):
        reader = Personal(masker.vault.labels - own, own, person, owners)
        theirs = masker.deliver(content, reader)
        if not owned(each for each in (*theirs.masked, *theirs.refused) if not reader.owns(each)):
            return None
    return Breach("holds values of more than one person, against", "Make one call for each person.")
