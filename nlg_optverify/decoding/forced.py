"""Forced decoding: the objective's score of sequences that we already have."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from nlg_optverify.decoding.objective import Limits, Objective
from nlg_optverify.decoding.stepper import Ensemble, rows_at_once


class Scored(NamedTuple):
    """A whole sequence, in natural logarithms."""

    tokens: list[int]  # from the first scored token to the end token
    token_scores: list[float]
    score: float
    excluded_by: str | None = None  # the flag whose mask was lifted to score it


def force(model: Ensemble, limits: Limits, sequences: Sequence[tuple[int, list[int]]]) -> list[Scored]:
    """Score each (sentence, tokens) with the masks lifted, and name the first mask that would bar it."""
    scored: dict[int, Scored] = {}
    for group in _groups([len(tokens) for _, tokens in sequences], model.forced_tokens):
        scored.update(zip(group, _force_group(model, limits, [sequences[index] for index in group])))
    return [scored[index] for index in range(len(sequences))]


def _groups(lengths: Sequence[int], most_tokens: int) -> Iterator[list[int]]:
    """Indices of sequences of like length, so that little is padding."""
    group: list[int] = []
    for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
        if group and (len(group) + 1) * lengths[group[0]] > most_tokens:
            yield group
            group = []
        group.append(index)
    if group:
        yield group


def _force_group(model: Ensemble, limits: Limits, group: Sequence[tuple[int, list[int]]]) -> list[Scored]:
    objective, device = model.objective, limits.source_lengths.device
    width = len(group[0][1])
    rows = [[limits.start, *tokens] + [objective.pad] * (width - len(tokens)) for _, tokens in group]
    padded = torch.tensor(rows, device=device)
    sentences = torch.tensor([sentence for sentence, _ in group], device=device)
    targets = padded[:, 1:].contiguous()
    # No position sees a later one, so any real token can fill the rows, and the model needs no padding mask.
    history = padded[:, :-1].masked_fill(targets == objective.pad, objective.unk)

    scores = model.force(sentences, history)
    token_scores = torch.zeros(targets.shape, device=device)
    positions = (targets.view(-1) != objective.pad).nonzero(as_tuple=True)[0]
    for chunk in positions.split(rows_at_once(objective.vocab_size, device.type)):
        token_scores.view(-1)[chunk] = scores(chunk).gather(1, targets.view(-1, 1)[chunk]).view(-1)
    excluded_by = _meet_masks(objective, limits, sentences, history, targets, token_scores)

    results = []
    for row, ((_, tokens), own) in enumerate(zip(group, token_scores.tolist())):
        own = own[: len(tokens)]
        results.append(Scored(tokens, own, objective.score(sum(own), len(tokens)), excluded_by.get(row)))
    return results


def _meet_masks(
    objective: Objective, limits: Limits, sentences: Tensor, history: Tensor, targets: Tensor, token_scores: Tensor
) -> dict[int, str]:
    """Walk the rows through the search's masks. Returns the first flag that bars each, and zeroes free endings."""
    excluded_by: dict[int, str] = {}
    for step, taken in enumerate(targets.t()):
        free = objective.free_endings(limits, sentences, step)
        if free is not None:
            ended = free[taken[free] == objective.eos]
            token_scores[ended, step] = 0
            taken = taken.index_fill(0, ended, objective.pad)
        for mask in objective.masks(limits, sentences, history[:, : step + 1]):
            own = taken[mask.rows]
            barred = (own != mask.tokens if mask.only else own == mask.tokens) & (own != objective.pad)
            for row in mask.rows[barred].tolist():
                excluded_by.setdefault(row, mask.flag)
    return excluded_by
