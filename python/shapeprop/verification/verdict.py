"""What `verify` returns."""

from dataclasses import dataclass, field
from typing import Literal

from shapeprop.analysis import Located
from shapeprop.verification.inputs import Arrays, Sizes

Status = Literal["passed", "failed", "inconclusive"]


@dataclass(frozen=True)
class Origin(Located):
    """The operator that makes the first value of the model that the file does not compute."""

    def __str__(self) -> str:
        module = f" in {self.module}" if self.module else ""
        return f"the result of {self.op}{module}{f' at {self.source}' if self.source else ''}"


@dataclass(frozen=True)
class Run:
    #: Those of its first call.
    sizes: Sizes
    status: Status
    detail: str
    #: The kind of input values, such as "normal", "large" or "example".
    values: str = ""
    #: Those of the call that failed, in the form that `example` takes.
    inputs: Arrays | None = field(default=None, repr=False, compare=False)
    origin: Origin | None = None


@dataclass(frozen=True)
class Verification:
    runs: list[Run]
    #: What the runs have left unchecked, a sentence each.
    gaps: list[str] = field(default_factory=list)

    @property
    def failure(self) -> Run | None:
        return next((run for run in self.runs if run.status == "failed"), None)

    @property
    def status(self) -> Status:
        if self.failure:
            return "failed"
        compared = any(run.status == "passed" for run in self.runs)
        return "passed" if compared and not self.gaps else "inconclusive"
