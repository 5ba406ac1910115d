"""The two operations where the time goes: products with weights, and attention over a cache that never moves."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

SMALL_PRODUCT = 2**19  # multiplications; below this, calling oneDNN costs more than it saves


@cache
def _has_onednn() -> bool:
    return torch.backends.mkldnn.is_available() and hasattr(torch.ops.mkldnn, "_reorder_linear_weight")


class Linear:
    """One product for one or more `nn.Linear` of the same input.

    oneDNN is twice as fast as the default BLAS on some CPUs. `packed` keeps a copy of the weights
    in oneDNN's own layout, which pays when there are few rows.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None, packed: bool) -> None:
        self._bias = None if bias is None else bias.detach()
        self._plain = self._weight = weight.detach()
        self._most_plain_rows = SMALL_PRODUCT // weight.numel() if _has_onednn() else math.inf
        if packed and _has_onednn():
            self._weight = torch.ops.mkldnn._reorder_linear_weight(self._plain, 64)
            if not self._most_plain_rows:
                del self._plain

    @classmethod
    def of(cls, *layers: nn.Linear, packed: bool) -> Linear:
        weight = torch.cat([layer.weight for layer in layers]) if len(layers) > 1 else layers[0].weight
        return cls(weight, torch.cat([layer.bias for layer in layers]), packed)

    def __call__(self, rows: Tensor) -> Tensor:
        if rows.size(0) <= self._most_plain_rows:
            return functional.linear(rows, self._plain, self._bias)
        return torch.ops.mkldnn._linear_pointwise.default(rows, self._weight, self._bias, "none", [], "")


def rounded_rows(count: int) -> int:
    """oneDNN compiles and keeps a kernel for each number of rows, so only a few numbers are used."""
    unit = max(4, 1 << max(0, count.bit_length() - 4))
    return count if count < 4 else -(-count // unit) * unit


def with_rounded_rows(rows: Tensor) -> Tensor:
    """Repeats the last row."""
    spare = rounded_rows(len(rows)) - len(rows)
    return torch.cat([rows, rows[-1:].expand(spare, *rows.shape[1:])]) if spare else rows


class Lookup(NamedTuple):
    """Which slots of a memory each query reads, as a sparse pattern that every layer shares."""

    pattern: Tensor  # CSR, (rows * heads) x the memory's vectors; its values are added to the attention logits
    vectors: Tensor
    starts: Tensor

    @classmethod
    def of(cls, paths: Tensor, heads: int, slots: int, bias: Tensor | None = None) -> Lookup:
        """`paths` and `bias` are rows x positions, and each path is in rising order."""
        rows, length = paths.shape
        vectors = ((paths * heads)[:, None, :] + torch.arange(heads)[:, None]).view(-1)
        starts = torch.arange(0, len(vectors) + 1, length)
        values = torch.zeros(len(vectors)) if bias is None else bias[:, None].expand(-1, heads, -1).reshape(-1)
        pattern = torch.sparse_csr_tensor(
            starts, vectors, values, (rows * heads, slots * heads), check_invariants=False
        )
        return cls(pattern, vectors, starts[:-1])

    def attend(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        """`queries` is rows x heads x width; `keys` and `values` are slots x heads x width."""
        rows, heads, width = queries.shape
        logits = torch.sparse.sampled_addmm(
            self.pattern, queries.reshape(-1, width), keys.view(-1, width).t(), alpha=width**-0.5
        ).values()
        weights = logits.view(rows * heads, -1).softmax(dim=1).view(-1)
        return torch.embedding_bag(values.view(-1, width), self.vectors, self.starts, False, 0, False, weights)[0].view(
            rows, -1
        )


def log_softmax_of_bits(logits: Tensor) -> Tensor:
    """Natural log-probabilities from logits in base 2, in place. `exp2` is three times as fast as `exp`."""
    sums = torch.exp2(logits).sum(dim=1, keepdim=True)
    lowest, highest = sums.aminmax()
    if lowest.item() > 1e-20 and highest.item() < 1e30:
        return torch.add(sums.log_().neg_(), logits, alpha=math.log(2), out=logits)
    return torch.log_softmax(logits.mul_(math.log(2)), dim=1)  # it takes out the maximum first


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
