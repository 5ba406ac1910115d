"""What a finished search would have returned under another length penalty.

fairseq's length penalty only reranks finished hypotheses, so no decoding is needed.
"""

from __future__ import annotations

from collections.abc import Sequence

from nlg_optverify.attribution.records import Candidate, Verdict
from nlg_optverify.attribution.settings import Scoring
from nlg_optverify.attribution.verdicts import Rival, judge

TURNING_LENPENS = [tenth / 10 for tenth in range(21)]


def outcome(nbest: Sequence[Candidate], rivals: Sequence[Rival], scoring: Scoring) -> tuple[Candidate, Verdict]:
    output = max(nbest, key=lambda candidate: scoring.score(candidate.total, candidate.length))
    return output, "correct" if output.correct else judge(output.total, output.length, rivals, scoring).verdict


def turning_lenpen(
    verdict: Verdict, nbest: Sequence[Candidate], rivals: Sequence[Rival], scoring: Scoring
) -> float | None:
    """The nearest length penalty from 0 to 2, in tenths, that gives another verdict."""
    if verdict == "model" and _stays_a_model_error(nbest, rivals):
        return None
    for lenpen in sorted(TURNING_LENPENS, key=lambda lenpen: abs(lenpen - scoring.lenpen)):
        if lenpen != scoring.lenpen and outcome(nbest, rivals, Scoring(lenpen, scoring.tolerance))[1] != verdict:
            return lenpen
    return None


def _stays_a_model_error(nbest: Sequence[Candidate], rivals: Sequence[Rival]) -> bool:
    """A shortcut for the common case: two scores cross at most once, so the ends of the range decide."""
    ends = (TURNING_LENPENS[0], TURNING_LENPENS[-1])
    output = nbest[0]
    return not any(candidate.correct for candidate in nbest) and all(
        rival.total / rival.length**lenpen < output.total / output.length**lenpen for rival in rivals for lenpen in ends
    )
