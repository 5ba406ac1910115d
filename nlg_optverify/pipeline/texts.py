"""What a run on raw text is asked to do. No torch, so that bad input is refused at once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from nlg_optverify.errors import OptverifyError
from nlg_optverify.options import MAX_REFERENCES, RunOptions
from nlg_optverify.report.formats import DEFAULT_FORMATS
from nlg_optverify.report.textfile import TextLines


@dataclass(frozen=True)
class Texts:
    source: TextLines
    references: Sequence[TextLines]
    hypotheses: TextLines | None = None

    def __post_init__(self) -> None:
        if not len(self.source):
            raise OptverifyError(f"{self.source.name} is empty")
        if not self.references:
            raise OptverifyError("there are no references to judge by; give --reference")
        require_references(self.references, len(self.source), self.source.name)
        if self.hypotheses is not None:
            self.hypotheses.require_length(len(self.source), self.source.name)


@dataclass(frozen=True)
class Job:
    model: str
    texts: Texts
    options: RunOptions
    formats: Sequence[str] = DEFAULT_FORMATS


def require_references(references: Sequence[TextLines], count: int, other: str) -> None:
    if len(references) > MAX_REFERENCES:
        raise OptverifyError(f"{len(references):,} references for each line are over the limit of {MAX_REFERENCES:,}")
    for reference in references:
        reference.require_length(count, other)
