"""What a run did before a call, for the scopes that depend on it."""

from dataclasses import dataclass

from govern.core import accountability
from govern.core.evaluation import Evaluation
from govern.core.history import Act, Call, HistoryView, Result
from govern.policy.shell.files import Files
from govern.scopes import Requested


class _Files(HistoryView):
    def __init__(self) -> None:
        self.files = Files()

    def add(self, act: Act) -> None:
        if isinstance(act, Call):
            self.files.add(act.action.footprint)
        elif isinstance(act, Result) and act.failed:
            self.files.fail(act.call.action.footprint)


@dataclass(slots=True)
class RunPast:
    """Tells a scope what the run did before a call."""

    evaluation: Evaluation

    def files(self) -> Files:
        return self.evaluation.state.history.view("files", _Files).files

    def asked(self, requested: Requested) -> bool:
        self.evaluation.evidence += (words := accountability.request(self.evaluation, requested))
        return bool(words)
