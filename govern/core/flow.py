"""Protected values reach their readers and nobody else."""

from collections.abc import Iterable, Mapping, Sequence

from govern._util.faults import suggestion
from govern._util.values import Json, dumps
from govern.core import subjects
from govern.core.changes import Learned, Tainted
from govern.core.evaluation import Evaluation, Finding
from govern.core.state import State
from govern.events import (
    MEMORY,
    USER,
    AgentEvent,
    Constrain,
    Delegate,
    Event,
    ModelResponse,
    Start,
    ToolCall,
)
from govern.policy.compiled import Policy
from govern.policy.limits import within
from govern.policy.model import PRIVATE, ROLE, SELF
from govern.scopes import Limit
from govern.sensitive.detection import Detections
from govern.sensitive.fields import secrets_in_fields, split_record
from govern.sensitive.forms import Secret
from govern.sensitive.masking import Delivery, Masker
from govern.sensitive.owners import Owners, Personal
from govern.sensitive.placeholders import of_any_run
from govern.sensitive.vault import Vault


def wording(event: Event) -> list[Json]:
    """Each part of an event in which the detectors have to look."""
    fields = vars(event)
    parts = [event.content, *map(fields.get, ("reason", "stance", "key", "tool", "note"))]
    if not fields.get("to", USER).isalpha():
        parts.append(fields["to"])
    if event.type in ("start", "delegate", "constrain"):
        parts += _terms(event)
    return list(filter(None, parts))


def _terms(event: Event) -> list[Json]:
    """The words of an event that grants or constrains."""
    parts: list[Json] = []
    if isinstance(event, Start | Delegate):
        parts += [event.tools, list(event.args), *map(_named, event.args.values())]
    if isinstance(event, Start) and event.user:
        parts.append(event.user.model_dump())
    if isinstance(event, Start | Constrain):
        for constraint in event.constraints if isinstance(event, Start) else [event.constraint]:
            parts += [constraint.text, _named(constraint.args), _named(constraint.when)]
    return parts


def _named(limits: Mapping[str, Limit] | None) -> dict[str, Json]:
    """The values that some limits name. A pattern is left out: `*@clinic.example` is nobody's address."""

    def values(limit: Limit | None) -> list[Json]:
        return [limit.equals, *(limit.one_of or ()), *values(limit.not_)] if limit else []

    return {name: values(limit) for name, limit in (limits or {}).items()}


def learn(evaluation: Evaluation, detections: Detections) -> None:
    """Take in an event's protected values. A refused event teaches them too: it is in the log."""
    event = evaluation.event
    if event.type == "protect":
        secrets, public = split_record(evaluation.policy, event.record, event.allow, event.label)
        teach(evaluation, secrets)
        if public:  # This loosens protection, so a refused event does not do it.
            evaluation.changes.append(Learned([], public))
        if event.label not in (None, PRIVATE, *evaluation.policy.file.data):
            advice = suggestion(event.label or "", evaluation.policy.file.data)
            evaluation.deny(
                "flow", f"The policy has no such label, so nobody may read these values{advice or '.'}"
            )
    elif evaluation.policy.fields and (event.type == "tool_result" or vars(event).get("data") is not None):
        teach(
            evaluation,
            secrets_in_fields(evaluation.policy, event.content, evaluation.state.columns(evaluation.event)),
        )
    if event.type == "start" and event.user:
        teach(evaluation, secrets_in_fields(evaluation.policy, event.user.model_dump()))
    if detections and (
        detected := evaluation.masker.learn(evaluation.policy, detections, evaluation.state.public)
    ):
        evaluation.lessons.append(Learned(detected))
    if evaluation.policy.subjects:
        subjects.learn(evaluation, evaluation.state.columns(evaluation.event))


def teach(evaluation: Evaluation, secrets: Iterable[Secret]) -> None:
    if new := evaluation.masker.vault.unknown(secrets):
        evaluation.masker.vault = evaluation.masker.vault.learning(new)
        evaluation.lessons.append(Learned(new))


def readable(state: State, readers: Sequence[str], owners: Owners | None = None) -> frozenset[str]:
    """What every one of the readers may read: whole labels, and for the run's user also their own values."""
    labels = state.policy.labels_read_by
    if not (state.policy.personal and USER in readers and (user := state.user)):
        return labels(readers[0]) if len(readers) == 1 else frozenset.intersection(*map(labels, readers))
    others = [labels(reader) for reader in readers if reader != USER]
    whole = read_by_roles(state.policy, user.roles).intersection(*others)
    own = state.policy.labels_open_to(SELF).intersection(*others) - whole
    return Personal(whole, own, user.id, owners or state.owners) if own else whole


def readable_in(
    state: State, event: Event, readers: Sequence[str], owners: Owners | None = None
) -> frozenset[str]:
    """What an event may hold for its readers.

    A model's answer goes to its agent, but an app shows it as it comes. So where it matters who the user
    is, an answer that is meant for them holds only what they may read too.
    """
    found = readable(state, readers, owners)
    if not (state.policy.personal and isinstance(event, ModelResponse) and event.addressee == USER):
        return found
    shown = readable(state, [*readers, USER], owners)
    whole = found.difference(state.policy.personal).union(shown)
    return Personal(whole, shown.own, shown.person, shown.owners) if isinstance(shown, Personal) else whole


def read_by_roles(policy: Policy, roles: Iterable[str]) -> frozenset[str]:
    """The labels that a person with some roles may read whole."""
    return policy.labels_read_by(USER).union(*(policy.labels_open_to(ROLE + role) for role in roles))


def unread_taint(taint: frozenset[str], reader: frozenset[str]) -> frozenset[str]:
    """The part of a taint that is not for a reader. A user's own is, while the run has nobody else's."""
    unread = taint - reader
    if isinstance(reader, Personal):
        return unread.difference(
            label for label in unread & reader.own if reader.owners.are_all(reader.person, label)
        )
    return unread


def carry(
    evaluation: Evaluation,
    content: Json,
    recipients: Sequence[str],
    *,
    through: Sequence[str] = (),
    taint: frozenset[str] = frozenset(),
) -> Delivery:
    """Give content to its recipients. `through` also have to be readers, and `taint` comes with it."""
    delivery = Delivery(content)
    if evaluation.masker.vault:
        labels_read = readable_in(
            evaluation.state, evaluation.event, [*recipients, *through], evaluation.owners
        )
        delivery = evaluation.masker.deliver(content, labels_read, evaluation.state.columns(evaluation.event))
        mentions = delivery.mentions
        if evaluation.event.type == "model_response" and len(delivery.masked) < len(delivery.written):
            # A framework keeps these words with every value masked, and may resume in another process.
            mentions = [*mentions, *evaluation.masker.deliver(content, ()).mentions]
        if mentions and (new := evaluation.masker.vault.unknown(mentions)):
            evaluation.lessons.append(Learned(new))
    if evaluation.event.type == "tool_call":
        _check_placeholders(evaluation, evaluation.event, delivery)
    if delivery.masked:
        labels, target = tuple(sorted({secret.label for secret in delivery.masked})), " and ".join(recipients)
        if evaluation.event.type == "tool_call":
            cause = f"{evaluation.event.tool} may not receive {_listed(labels)} data; leave those values out."
            evaluation.findings.append(Finding("deny", "flow", cause, labels))
        else:
            cause = f"Placeholders stand for the {_listed(labels)} data that {target} may not read."
            evaluation.findings.append(Finding("rewrite", "flow", cause, labels))
    if (evaluation.policy.tainting or taint) and content not in ("", {}, [], None):
        _spread(evaluation, delivery, recipients, taint)
    return delivery


def _check_placeholders(evaluation: Evaluation, call: ToolCall, delivery: Delivery) -> None:
    """No tool gets a placeholder that was made up, and none that writes files gets one unresolved."""
    vault, settings = evaluation.masker.vault, evaluation.policy.tool(call.tool).settings
    writes_files = bool(settings.writes or settings.patch or settings.shell)
    refuses = settings.placeholders == "refuse" or (writes_files and not settings.placeholders)
    if not (vault or refuses):
        return
    text = dumps(call.args).decode().replace("\\n", " ")
    made_up = vault.made_up(text) + vault.damaged(text)
    if refuses:  # One from an earlier run, as a resumed session holds, stands for a real value too.
        made_up += (each for each in of_any_run(text, evaluation.policy) if not vault.secret(each))
    if made_up:
        cause = "This run never issued that placeholder; copy the one that you were given, letter for letter"
        evaluation.deny("flow", cause, made_up[0])
    if delivery.withheld and refuses:
        cause = (
            f"{call.tool} would get a placeholder in place of the real value, which it may not read. "
            "Leave that value as it is, and change only the text around it"
        )
        labels = tuple(sorted({secret.label for secret in delivery.withheld}))
        quote = vault.placeholder(delivery.withheld[0])
        evaluation.findings.append(Finding("deny", "flow", cause, labels, quote))


def hosted(evaluation: Evaluation, agent: str, model: str, tool: str) -> None:
    unread = readable(evaluation.state, [agent, f"model:{model}"]) - evaluation.policy.labels_read_by(
        f"tool:{tool}"
    )
    if unread:
        cause = "A tool that the provider runs has to be a reader of all that the model reads."
        evaluation.findings.append(Finding("deny", "flow", cause, tuple(sorted(unread))))


def marks(evaluation: Evaluation, delivery: Delivery) -> frozenset[str]:
    """The tainting labels that the author of some content has seen."""
    event = evaluation.event
    if (
        not isinstance(event, AgentEvent)
        or event.agent == USER
        or event.type in ("memory_read", "model_response")
    ):
        return frozenset()
    # What is restored for an agent's model, the agent has seen.
    seen = [*delivery.written, *(delivery.restored if event.type == "model_request" else ())]
    return evaluation.state.taint.get(event.agent, frozenset()) | _tainting(evaluation, seen)


def _spread(
    evaluation: Evaluation, delivery: Delivery, recipients: Sequence[str], taint: frozenset[str]
) -> None:
    author = vars(evaluation.event).get("agent")
    if own := marks(evaluation, delivery):
        assert isinstance(author, str)
        evaluation.lessons += _marking(evaluation, author, own)
        own = frozenset() if _is_released(evaluation, author, delivery) else own
    for recipient in recipients:
        carried = taint if recipient == author else taint | own
        reader = readable(evaluation.state, [recipient], evaluation.owners)
        if unread := tuple(sorted(unread_taint(carried, reader))):
            cause = f"This may paraphrase {_listed(unread)} data, which {recipient} may not read."
            evaluation.findings.append(Finding("escalate", "flow", cause, unread))
        if recipient not in (USER, MEMORY) and not recipient.startswith(("tool:", "model:")):
            shown = {*delivery.written, *delivery.restored}
            if evaluation.policy.enforced:  # Otherwise the recipient gets the original.
                shown.difference_update(delivery.masked)
            evaluation.changes += _marking(evaluation, recipient, carried | _tainting(evaluation, shown))


def _is_released(evaluation: Evaluation, author: str, delivery: Delivery) -> bool:
    """Whether an agent returns one of the fixed answers that its role releases."""
    limit, answer = evaluation.policy.role(author).releases, evaluation.event.content
    if evaluation.event.type != "return" or limit is None or not isinstance(answer, str | int | float):
        return False
    if _tainting(evaluation, [*delivery.written, *delivery.restored]):
        return False
    return within(limit, answer.strip() if isinstance(answer, str) else answer, evaluation.state.cwd)


def _tainting(evaluation: Evaluation, secrets: Iterable[Secret]) -> frozenset[str]:
    return evaluation.policy.tainting.intersection(secret.label for secret in secrets)


def _marking(evaluation: Evaluation, agent: str, labels: frozenset[str]) -> list[Tainted]:
    new = labels.difference(evaluation.state.taint.get(agent, ()))
    return [Tainted(agent, sorted(new))] if new else []


def _listed(labels: Sequence[str]) -> str:
    return " and ".join(labels)


def told(policy: Policy, vault: Vault, agent: str, content: Json) -> Json:
    """Govern's own words to an agent. They never hold a tainting value, since they would not mark it."""
    return Masker(vault).deliver(content, policy.labels_read_by(agent) - policy.tainting).content
