"""What a model is told of the rules that bind its agent, and of placeholders."""

from dataclasses import dataclass

from govern._util.wording import RULES_HEADING
from govern.core.state import State
from govern.core.views import View
from govern.engine.queries import Context, Query
from govern.wire.items import UNKNOWN_MODEL

PLACEHOLDERS = (
    "Private values appear as placeholders: a name in capitals and some letters, in square brackets. "
    "A placeholder is the real value as far as you are concerned. Copy it exactly, brackets included, "
    "wherever that value belongs, in tool arguments and numeric fields too; it is replaced before use. "
    "Never make up a value or a placeholder."
)


def briefing(state: State, readers: list[str], now: float, told: str = "") -> str:
    """The briefing for an agent, which is the first of `readers`, without what it was `told` before."""
    if not state.policy.enforced:
        return ""
    rules = (f"\n* {rule.text}" for rule in state.binding(readers[0], now))
    lines = "".join(line for line in rules if f"{line}\n" not in told)
    labels = state.policy.file.data.keys()
    may_mask = labels - View.of(state, *readers).readable if labels else state.vault
    paragraphs = [PLACEHOLDERS] if may_mask and PLACEHOLDERS not in told else []
    return "\n\n".join([*paragraphs, RULES_HEADING + lines] if lines else paragraphs)


@dataclass
class Instructions(Query[str], name="instructions"):
    """The briefing for an agent and whichever model it asks, masked for everyone."""

    agent: str

    def answer(self, context: Context) -> str:
        readers = [self.agent, f"model:{UNKNOWN_MODEL}"]
        return str(context.hidden(briefing(context.state, readers, context.clock())))
