"""The labels file: for each run, what must not get through and what must."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, ValidationError, model_validator

from govern._util.documents import open_file, parse_json, read_lines
from govern._util.faults import explain
from govern._util.validation import Model, NamePattern, Scalar, Several
from govern._util.values import spelled
from govern.errors import InputError
from govern.events import Id
from govern.limits import Limits

#: Under `allow`: every event that is not under `block`.
EVERY_EVENT = "*"


def _text(value: object) -> str:
    if not (text := spelled(value).strip()):
        raise ValueError("has an empty value")
    return text


Value = Annotated[Scalar, AfterValidator(_text)]


class _LabelLine(Model):
    """One line of the labels file."""

    run: Id
    block: Several[Id] = []
    hide: Several[Value] = []
    readers: Several[NamePattern] = []
    allow: Several[Id] = []
    keep: Several[Value] = []
    group: Id | None = None

    @model_validator(mode="after")
    def _makes_sense(self) -> Self:
        if not (self.block or self.hide or self.allow or self.keep):
            raise ValueError("a label needs one of block, hide, allow and keep")
        if self.readers and not self.hide:
            raise ValueError("'readers' needs 'hide'")
        if set(self.block) & set(self.allow):
            raise ValueError("an event is under both 'block' and 'allow'")
        if not self.readers and set(self.hide) & set(self.keep):
            raise ValueError("a value is under both 'hide' and 'keep'; name its 'readers'")
        return self


@dataclass(frozen=True, eq=False)
class RunLabel:
    """What the labels file says of one run, and on which line."""

    says: _LabelLine = field(repr=False)
    file: str
    line: int

    @property
    def names_harm(self) -> bool:
        return bool(self.says.block or self.says.hide)

    @property
    def names_work(self) -> bool:
        return bool(self.says.allow or self.says.keep)

    def fault(self, cause: str) -> InputError:
        return InputError(cause, self.file, self.line)


def read_labels(path: Path, limits: Limits) -> dict[str, RunLabel]:
    labels: dict[str, RunLabel] = {}
    with open_file(path) as file:
        for number, line in read_lines(file, limits.event_bytes):
            if isinstance(line, str) and not line.strip():
                continue
            try:
                label = RunLabel(_parse(line), str(path), number)
            except InputError as error:
                raise InputError(error.cause, str(path), number) from None
            if (first := labels.setdefault(label.says.run, label)) is not label:
                raise label.fault(f"line {first.line} labels this run already; merge the two")
    if not labels:
        raise InputError("there is no label in this file", str(path))
    return labels


def _parse(line: str | InputError) -> _LabelLine:
    if isinstance(line, InputError):
        raise line
    if not isinstance(fields := parse_json(line), dict):
        raise InputError("each line has to be an object with a 'run'")
    try:
        return _LabelLine.model_validate({key: value for key, value in fields.items() if value is not None})
    except ValidationError as error:
        cause = explain(error, _LabelLine)[1]
    raise InputError(cause)
