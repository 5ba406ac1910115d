"""The fast `Stepper`.

Keys and values are written once, to the next free slots of a pool, and a hypothesis is a list of slots.
So reordering a beam moves integers, hypotheses share their ancestors, and all rows of a sentence share its source.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from nlg_optverify.decoding.objective import Objective
from nlg_optverify.decoding.stepper import Scores
from nlg_optverify.hosts.fast.kernels import Lookup, attend_in_sequences
from nlg_optverify.hosts.fast.network import Network

ENCODER_TOKENS = 2048  # at once: more would leave the CPU's cache
BRANCHING_BYTES = 2**21  # of the pool, for each depth of an exact search


class _Pool:
    """Self-attention keys and values: layers x 2 x heads x slots x width."""

    def __init__(self, network: Network, slots: int) -> None:
        decoder = network.decoder
        self.memory = torch.empty(len(decoder.layers), 2, decoder.heads, slots, decoder.width // decoder.heads)

    def reserve(self, used: int, more: int) -> None:
        old = self.memory
        if used + more > old.size(3):
            self.memory = torch.empty(*old.shape[:3], 2 * (used + more), old.size(4))
            self.memory[:, :, :, :used] = old[:, :, :, :used]


class _State(NamedTuple):
    pool: _Pool
    used: int  # slots; later ones belong to states that came from this one, and are written over
    paths: Tensor  # rows x steps
    sentences: Tensor
    source: Lookup


class FastStepper:
    forced_tokens = 1024

    def __init__(self, network: Network, source_tokens: Tensor, encoded: Tensor | None, objective: Objective) -> None:
        """`encoded` (sentences x positions x width) saves encoding `source_tokens` where fairseq has done so."""
        self._network, self._objective = network, objective
        decoder = network.decoder
        padding = source_tokens == network.encoder.pad
        self._source_bias = torch.zeros(padding.shape).masked_fill_(padding, -math.inf)
        rows = self._encode(source_tokens, ~padding) if encoded is None else encoded.reshape(padding.numel(), -1)
        # For each layer, keys and values: heads x (sentences * positions) x width.
        self._source = [
            [
                part(rows).view(len(rows), decoder.heads, -1).transpose(0, 1).contiguous()
                for part in layer.source_projections
            ]
            for layer in decoder.layers
        ]
        slot_bytes = 8 * len(decoder.layers) * decoder.width
        self.branching_rows = min(512, max(32, BRANCHING_BYTES // slot_bytes))

    def _encode(self, tokens: Tensor, real: Tensor) -> Tensor:
        def encode(tokens: Tensor, positions: Tensor, bias: Tensor) -> Tensor:
            def attend(_: int, projections: Tensor) -> Tensor:
                return attend_in_sequences(projections.unflatten(0, tokens.shape).unbind(2), bias=bias)

            return self._network.encoder(tokens.reshape(-1), positions.reshape(-1), attend)

        count = max(1, ENCODER_TOKENS // tokens.size(1))
        parts = (part.split(count) for part in (tokens, real.cumsum(dim=1), self._source_bias))
        return torch.cat([encode(*part) for part in zip(*parts)])

    def step(self, state: Any, parents: Tensor | None, sentences: Tensor, history: Tensor) -> tuple[Any, Scores]:
        decoder, count = self._network.decoder, len(sentences)
        pool, used = (_Pool(self._network, 256 * count), 0) if state is None else (state.pool, state.used)
        pool.reserve(used, count)
        slots = torch.arange(used, used + count)[:, None]
        paths = slots if state is None else torch.cat([state.paths.index_select(0, parents), slots], dim=1)
        own = Lookup.of(paths, decoder.heads, pool.memory.size(3))
        same_sentences = state is not None and torch.equal(state.sentences, sentences)
        source = state.source if same_sentences else self._source_lookup(sentences)

        def attend_self(layer: int, projections: Tensor) -> Tensor:
            memory = pool.memory[layer]
            memory[:, :, used : used + count] = projections[:, 1:].permute(1, 2, 0, 3)
            return own.attend(projections[:, 0], memory)

        def attend_source(layer: int, queries: Tensor) -> Tensor:
            return source.attend(queries, self._source[layer])

        features = decoder(history[:, -1], history.size(1), attend_self, attend_source)
        return _State(pool, used + count, paths, sentences, source), self._scores(features)

    def _source_lookup(self, sentences: Tensor) -> Lookup:
        bias = self._source_bias
        paths = sentences[:, None] * bias.size(1) + torch.arange(bias.size(1))
        return Lookup.of(paths, self._network.decoder.heads, bias.numel(), bias[sentences])

    def force(self, sentences: Tensor, history: Tensor) -> Scores:
        bias = self._source_bias

        def attend_self(_: int, projections: Tensor) -> Tensor:
            return attend_in_sequences(projections.unflatten(0, history.shape).unbind(2), bias=None)

        def attend_source(layer: int, queries: Tensor) -> Tensor:
            keys, values = (
                part.unflatten(1, bias.shape).index_select(1, sentences).permute(1, 2, 0, 3)
                for part in self._source[layer]
            )
            return attend_in_sequences((queries.unflatten(0, history.shape), keys, values), bias[sentences])

        positions = torch.arange(1, history.size(1) + 1).repeat(len(history))
        return self._scores(self._network.decoder(history.reshape(-1), positions, attend_self, attend_source))

    def _scores(self, features: Tensor) -> Scores:
        def scores(rows: slice | Tensor) -> Tensor:
            logits = self._objective.temper(self._network.output(features[rows]))
            return torch.log_softmax(logits, dim=1, out=logits)

        return scores
