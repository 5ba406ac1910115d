"""Watching a beam search, fairseq's or ours, to see where each reference leaves the beam."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

from torch import Tensor

Cause = Literal["pruned", "eos_rank", "stopped", "barred"]


class Candidates(NamedTuple):
    """The best continuations of each sentence's beam, best first: sentences x (2 * beam)."""

    totals: Tensor
    tokens: Tensor
    beams: Tensor


class Loss(NamedTuple):
    step: int
    rank: int | None  # from 1, among every continuation of every hypothesis in the beam
    cause: Cause


class ReferenceTracker:
    """Follows references until they are lost, which is early for most, so it costs little."""

    def __init__(self, references: Sequence[Sequence[list[int] | None]], beam: int, eos: int) -> None:
        self._beam, self._eos = beam, eos
        self._followed = {
            sentence: [(position, tokens) for position, tokens in enumerate(own) if tokens]
            for sentence, own in enumerate(references)
        }
        # For each sentence, by position. It holds the last step seen, so a finished reference has one too.
        self.losses: list[dict[int, Loss]] = [{} for _ in references]

    def observe(
        self, sentences: Sequence[int], history: Tensor, totals: Tensor, lprobs: Tensor, candidates: Candidates
    ) -> None:
        """One step. `history` (from the start token), `totals` and `lprobs` are sentences x hypotheses x ..."""
        step = history.size(2) - 1
        for row, sentence in enumerate(sentences):
            followed = self._followed.pop(sentence, None)
            if not followed:
                continue
            prefixes = history[row, :, 1:].tolist()
            ranked = list(zip(candidates.beams[row].tolist(), candidates.tokens[row].tolist()))
            for position, tokens in followed:
                if tokens[:step] not in prefixes:
                    continue
                loss = self._place(
                    step, (prefixes.index(tokens[:step]), tokens[step]), ranked, totals[row], lprobs[row]
                )
                self.losses[sentence][position] = loss
                if loss.cause != "barred" and step + 1 < len(tokens):
                    self._followed.setdefault(sentence, []).append((position, tokens))

    def _place(
        self, step: int, own: tuple[int, int], ranked: list[tuple[int, int]], totals: Tensor, lprobs: Tensor
    ) -> Loss:
        """The loss that this continuation is, should the search not come back to it."""
        score = lprobs[own]
        if not score.item() > -math.inf:
            return Loss(step, None, "barred")
        ends = own[1] == self._eos
        if own not in ranked:
            better = int((lprobs + totals[:, None] > score + totals[own[0]]).count_nonzero())
            return Loss(step, max(better, len(ranked)) + 1, "eos_rank" if ends else "pruned")
        index = ranked.index(own)
        if ends:
            return Loss(step, index + 1, "stopped" if index < self._beam else "eos_rank")
        unfinished_ahead = sum(token != self._eos for _, token in ranked[:index])
        return Loss(step, index + 1, "stopped" if unfinished_ahead < self._beam else "pruned")
