"""The two operations where the time goes: products with weights, and attention over a cache that never moves."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

# oneDNN compiles a kernel for each number of rows, and keeps it. Rounding up bounds their number.
ROW_MULTIPLE = 16


@cache
def _has_onednn() -> bool:
    return torch.backends.mkldnn.is_available() and hasattr(torch.ops.mkldnn, "_reorder_linear_weight")  # type: ignore[no-untyped-call]


class Linear:
    """One product for one or more `nn.Linear` of the same input.

    oneDNN is twice as fast as the default BLAS on some CPUs. `packed` keeps a copy of the weights
    in oneDNN's own layout, which pays when there are few rows.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None, packed: bool) -> None:
        self._bias = None if bias is None else bias.detach()
        self._weight = weight.detach()
        if packed and _has_onednn():
            self._weight = torch.ops.mkldnn._reorder_linear_weight(self._weight, 64)

    @classmethod
    def of(cls, *layers: nn.Linear, packed: bool) -> Linear:
        weight = torch.cat([layer.weight for layer in layers]) if len(layers) > 1 else layers[0].weight
        return cls(weight, torch.cat([layer.bias for layer in layers]), packed)

    def __call__(self, rows: Tensor) -> Tensor:
        if not _has_onednn():
            return functional.linear(rows, self._weight, self._bias)
        return torch.ops.mkldnn._linear_pointwise(rows, self._weight, self._bias, "none", [], "")  # type: ignore[no-any-return]


class Lookup(NamedTuple):
    """Which cache slots each query reads, as a sparse pattern that every layer shares."""

    pattern: Tensor  # CSR, (heads * rows) x (heads * capacity); its values are added to the attention logits
    slots: Tensor
    starts: Tensor

    @classmethod
    def of(cls, paths: Tensor, heads: int, capacity: int, bias: Tensor | None = None) -> Lookup:
        """`paths` and `bias` are rows x positions, and each path is in rising order."""
        rows, length = paths.shape
        slots = (paths + torch.arange(0, heads * capacity, capacity)[:, None, None]).view(-1)
        starts = torch.arange(0, len(slots) + 1, length)
        values = torch.zeros(len(slots)) if bias is None else bias.expand(heads, -1, -1).reshape(-1)
        shape = (heads * rows, heads * capacity)
        return cls(torch.sparse_csr_tensor(starts, slots, values, shape, check_invariants=False), slots, starts[:-1])

    def attend(self, queries: Tensor, memory: Sequence[Tensor] | Tensor) -> Tensor:
        """`queries` is rows x heads x width; `memory` is keys and values, each heads x capacity x width."""
        rows, heads, width = queries.shape
        keys, values = memory[0].view(-1, width), memory[1].view(-1, width)
        by_head = queries.transpose(0, 1).reshape(-1, width)
        logits = torch.sparse.sampled_addmm(self.pattern, by_head, keys.t(), alpha=width**-0.5).values()
        weights = logits.view(heads * rows, -1).softmax(dim=1).view(-1)
        mixed = torch.embedding_bag(values, self.slots, self.starts, False, 0, False, weights)[0]
        return mixed.view(heads, rows, width).transpose(0, 1).reshape(rows, -1)


def warm_up() -> None:
    """Spend torch's one-time notice that sparse tensors are in beta, which users can do nothing about."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        Lookup.of(torch.zeros((1, 1), dtype=torch.long), 1, 1)


def attend_in_sequences(projections: Sequence[Tensor], bias: Tensor | None) -> Tensor:
    """Dense attention. Queries, keys and values are sequences x positions x heads x width. No `bias` means causal."""
    mask = None if bias is None else bias[:, None, None, :]
    queries, keys, values = (part.transpose(1, 2) for part in projections)
    mixed = functional.scaled_dot_product_attention(queries, keys, values, mask, is_causal=bias is None)
    return mixed.transpose(1, 2).flatten(2).flatten(0, 1)
