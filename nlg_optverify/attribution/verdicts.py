"""The rule that turns scores into a verdict."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from nlg_optverify.attribution.records import Reference, Verdict
from nlg_optverify.attribution.settings import Scoring


class Rival(NamedTuple):
    """A scored reference, in a form that holds under every length penalty."""

    position: int  # in the record's references
    total: float
    length: int
    reachable: bool


class Judgement(NamedTuple):
    verdict: Verdict
    reference: int  # position of the reference that decided it
    margin: float
    near_tie: bool


def rivals_of(references: Sequence[Reference], scoring: Scoring) -> list[Rival]:
    return [
        Rival(position, scoring.total(ref.score, len(ref.tokens)), len(ref.tokens), ref.reachable)
        for position, ref in enumerate(references)
        if ref.score is not None
    ]


def judge(total: float, length: int, rivals: Sequence[Rival], scoring: Scoring) -> Judgement:
    """Attribute the error of an output that equals no reference. A tie is a model error."""
    score = scoring.score(total, length)
    margins = [(scoring.score(rival.total, rival.length) - score, rival) for rival in rivals]
    margins.sort(key=lambda pair: -pair[0])
    ahead = [(margin, rival) for margin, rival in margins if margin > scoring.slack(length, rival.length)]
    near_tie = any(abs(margin) <= scoring.slack(length, rival.length) for margin, rival in margins)
    for margin, rival in ahead:
        if rival.reachable:
            return Judgement("search", rival.position, margin, False)
    margin, rival = (ahead or margins)[0]
    return Judgement("constraint" if ahead else "model", rival.position, margin, near_tie)
