"""The layers of fairseq's Transformer over flat rows. Callers supply the attention, which is all that differs."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch
from fairseq.modules import SinusoidalPositionalEmbedding
from torch import Tensor
from torch.nn import functional

from nlg_optverify.decoding.stepper import padded_width
from nlg_optverify.hosts.fast.kernels import Linear

# Takes the layer's number and its projections: rows x 3 x heads x width for self-attention
# (queries, keys, values), rows x heads x width for cross-attention. Gives rows x (heads * width).
Attention = Callable[[int, Tensor], Tensor]


class _Norm:
    def __init__(self, norm: Any) -> None:
        self._arguments = (norm.normalized_shape, norm.weight, norm.bias, norm.eps)

    def __call__(self, rows: Tensor) -> Tensor:
        return torch.layer_norm(rows, *self._arguments)


class _Layer:
    def __init__(self, layer: Any, number: int, packed: bool) -> None:
        own, cross = layer.self_attn, getattr(layer, "encoder_attn", None)
        self._number, self._heads, self._norm_first = number, own.num_heads, layer.normalize_before
        self._self_in = Linear.of(own.q_proj, own.k_proj, own.v_proj, packed=packed)
        self._self_out, self._self_norm = Linear.of(own.out_proj, packed=packed), _Norm(layer.self_attn_layer_norm)
        if cross is not None:
            self._cross_in = Linear.of(cross.q_proj, packed=packed)
            self._cross_out = Linear.of(cross.out_proj, packed=packed)
            self._cross_norm = _Norm(layer.encoder_attn_layer_norm)
            self.source_projections = [Linear.of(part, packed=False) for part in (cross.k_proj, cross.v_proj)]
        self._up, self._down = Linear.of(layer.fc1, packed=packed), Linear.of(layer.fc2, packed=packed)
        self._activation = torch.relu_ if layer.activation_fn is functional.relu else layer.activation_fn
        self._final_norm = _Norm(layer.final_layer_norm)

    def __call__(self, rows: Tensor, attend_self: Attention, attend_source: Attention | None) -> Tensor:
        number, count, heads = self._number, len(rows), self._heads
        rows = self._residual(
            rows,
            self._self_norm,
            lambda x: self._self_out(attend_self(number, self._self_in(x).view(count, 3, heads, -1))),
        )
        if attend_source is not None:
            rows = self._residual(
                rows,
                self._cross_norm,
                lambda x: self._cross_out(attend_source(number, self._cross_in(x).view(count, heads, -1))),
            )
        return self._residual(rows, self._final_norm, lambda x: self._down(self._activation(self._up(x))))

    def _residual(self, rows: Tensor, norm: _Norm, block: Callable[[Tensor], Tensor]) -> Tensor:
        return block(norm(rows)).add_(rows) if self._norm_first else norm(block(rows).add_(rows))


class Stack:
    """An encoder or a decoder, from tokens to final features."""

    def __init__(self, module: Any, packed: bool) -> None:
        self.layers = [_Layer(layer, number, packed) for number, layer in enumerate(module.layers)]
        self.heads, self.width = module.layers[0].self_attn.num_heads, module.embed_tokens.embedding_dim
        self.pad: int = module.padding_idx
        self._embedding, self._scale = module.embed_tokens.weight, module.embed_scale
        self._positions = _position_table(module)
        self._first_norm = module.layernorm_embedding and _Norm(module.layernorm_embedding)
        self._last_norm = module.layer_norm and _Norm(module.layer_norm)

    def __call__(
        self, tokens: Tensor, positions: Tensor | int, attend_self: Attention, attend_source: Attention | None = None
    ) -> Tensor:
        """`positions` counts from 1, one for each of the flat `tokens` or one for all."""
        rows = self._embedding.index_select(0, tokens).mul_(self._scale)
        if self._positions is not None:
            rows += self._positions[self.pad + positions]
        if self._first_norm:
            rows = self._first_norm(rows)
        for layer in self.layers:
            rows = layer(rows, attend_self, attend_source)
        return self._last_norm(rows) if self._last_norm else rows


def _position_table(module: Any) -> Tensor | None:
    positions = module.embed_positions
    if not isinstance(positions, SinusoidalPositionalEmbedding):
        return positions and positions.weight
    size = module.padding_idx + 2 + module.max_positions()
    return positions.get_embedding(size, positions.embedding_dim, module.padding_idx)


class Network:
    """A model's weights, laid out once for every batch."""

    def __init__(self, model: Any) -> None:
        self.encoder = Stack(model.encoder, packed=False)
        self.decoder = Stack(model.decoder, packed=True)
        weight = model.decoder.output_projection.weight
        spare = padded_width(len(weight)) - len(weight)
        bias = functional.pad(weight.new_zeros(len(weight)), (0, spare), value=-math.inf)
        self.output = Linear(functional.pad(weight, (0, 0, 0, spare)), bias, packed=True)
