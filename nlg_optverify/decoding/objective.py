"""The objective that fairseq's beam search maximises. References, outputs and every search pass through it.

Scores here are natural logarithms. At step t, from 0, a token's score is

    log mean over models of softmax(logits / temperature)  +  lm_weight * log p_LM  -  unkpen if it is unknown

and a sequence's is the sum over its L tokens, the end token included, divided by L ** lenpen.
Masks bar tokens without renormalising the others.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor


@dataclass(frozen=True)
class Limits:
    """The part of the objective that belongs to one batch."""

    start: int  # the token before the first, which is not scored
    max_len: int  # most tokens before the end token
    source_lengths: Tensor  # sentences
    prefix: Tensor | None = None  # sentences x steps; padding leaves a step free

    def select(self, sentences: Tensor) -> Limits:
        prefix = None if self.prefix is None else self.prefix[sentences]
        return replace(self, source_lengths=self.source_lengths[sentences], prefix=prefix)


class Mask(NamedTuple):
    """At one step, row `rows[i]` may not take `tokens[i]` or, with `only`, any other token."""

    flag: str
    rows: Tensor
    tokens: Tensor
    only: bool = False


@dataclass(frozen=True)
class Objective:
    vocab_size: int
    pad: int
    unk: int
    eos: int
    lenpen: float = 1.0  # 0 with --unnormalized
    temperature: float = 1.0
    unkpen: float = 0.0
    lm_weight: float = 0.0
    min_len: int = 1
    no_repeat_ngram_size: int = 0
    suppressed: tuple[int, ...] = ()
    ends_by_source_len: bool = False  # --match-source-len: no output is longer than its source
    ends_at_source_len: bool = False  # its search strategy: none is shorter, and ending there is free

    @property
    def scores_can_rise(self) -> bool:
        return self.unkpen < 0 or self.lm_weight < 0

    def score(self, total: float, length: int) -> float:
        return float(total / length**self.lenpen)

    def temper(self, logits: Tensor) -> Tensor:
        return logits if self.temperature == 1 else logits / self.temperature

    def fuse(self, models: Sequence[Tensor], lm: Tensor | None) -> Tensor:
        """Token scores before any mask, from each model's log-probabilities (rows x vocabulary). May reuse them."""
        lprobs = models[0]
        if len(models) > 1:
            lprobs = torch.logsumexp(torch.stack(list(models)), dim=0) - math.log(len(models))
        if lm is not None:
            lprobs += lm * self.lm_weight
            lprobs[:, self.vocab_size :] = -math.inf
        if self.unkpen:
            lprobs[:, self.unk] -= self.unkpen
        return lprobs

    def masks(self, limits: Limits, sentences: Tensor, history: Tensor) -> Iterator[Mask]:
        """What the settings bar after each row of `history` (rows x steps so far, from the start token)."""
        step = history.size(1) - 1

        def end_token(flag: str, rows: Tensor | None = None, only: bool = False) -> Mask:
            rows = _indices(torch.ones_like(sentences) if rows is None else rows)
            return Mask(flag, rows, torch.full_like(rows, self.eos), only)

        if self.ends_by_source_len:
            yield end_token("--match-source-len", step >= limits.source_lengths[sentences], only=True)
        if self.ends_at_source_len:
            yield end_token("--match-source-len", step < limits.source_lengths[sentences])
        if step >= limits.max_len:
            yield end_token("--max-len-b", only=True)
        if limits.prefix is not None and step < min(limits.prefix.size(1), limits.max_len):
            forced = limits.prefix[sentences, step]
            rows = _indices(forced != self.pad)
            yield Mask("--prefix-size", rows, forced[rows], only=True)
        else:
            if step < self.min_len:
                yield end_token("--min-len")
            for token in self.suppressed:
                yield Mask(
                    "tokens_to_suppress", _indices(torch.ones_like(sentences)), torch.full_like(sentences, token)
                )
        if self.no_repeat_ngram_size:
            yield Mask("--no-repeat-ngram-size", *repeating_tokens(history, self.no_repeat_ngram_size))

    def free_endings(self, limits: Limits, sentences: Tensor, step: int) -> Tensor | None:
        """The rows whose end token scores 0, whatever the model and the masks say."""
        return _indices(step >= limits.source_lengths[sentences]) if self.ends_at_source_len else None

    def constrain(self, lprobs: Tensor, limits: Limits, sentences: Tensor, history: Tensor) -> Tensor:
        """Apply the masks to `lprobs`, in place. A NaN may remain: searches read it as minus infinity."""
        lprobs[:, self.pad] = -math.inf
        for mask in self.masks(limits, sentences, history):
            if mask.only:
                kept = lprobs[mask.rows, mask.tokens]
                lprobs.index_fill_(0, mask.rows, -math.inf)
                lprobs[mask.rows, mask.tokens] = kept
            else:
                lprobs[mask.rows, mask.tokens] = -math.inf
        free = self.free_endings(limits, sentences, history.size(1) - 1)
        if free is not None:
            lprobs[free, self.eos] = 0
        return lprobs


def repeating_tokens(history: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """The rows, and their next tokens, that would repeat an n-gram of `history`."""
    length = history.size(1)
    if length < size:
        return history.new_empty(0), history.new_empty(0)
    ngrams = history.unfold(1, size, 1)
    context = history[:, None, length - size + 1 :]
    rows, starts = (ngrams[:, :, :-1] == context).all(dim=2).nonzero(as_tuple=True)
    return rows, ngrams[rows, starts, -1]


def _indices(condition: Tensor) -> Tensor:
    return condition.nonzero(as_tuple=True)[0]
