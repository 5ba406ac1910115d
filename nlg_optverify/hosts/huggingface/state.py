"""The decoder's memory between steps: containers of tensors, none of which is ever changed in place."""

from __future__ import annotations

from typing import TypedDict

import torch
from torch import Tensor


class Sources(TypedDict):
    """What cross-attention reads. Equally many neighbouring rows form a group, which shares one copy."""

    sentences: Tensor  # groups
    padding: Tensor  # groups x 1 x 1 x length
    keys: list[Tensor]  # for each layer, groups x heads x length x head width
    values: list[Tensor]


class State(TypedDict):
    """Reordering only notes where each row's data lies. The next step fetches it, so the past is copied once."""

    sources: Sources
    groups: Tensor  # for each row, its group in sources
    order: Tensor  # for each row, its row in keys and values
    keys: list[Tensor]  # for each layer, length x rows x inner; empty before the first step
    values: list[Tensor]


def without_past(sources: Sources, rows: int) -> State:
    groups = torch.arange(len(sources["sentences"]), device=sources["sentences"].device)
    order = torch.arange(rows, device=groups.device)
    return State(sources=sources, groups=groups.repeat_interleave(rows // len(groups)), order=order, keys=[], values=[])


def reorder(state: State, new_order: Tensor) -> State:
    reordered = state.copy()
    reordered["groups"], reordered["order"] = state["groups"][new_order], state["order"][new_order]
    return reordered


def group_leaders(sentences: Tensor) -> Tensor:
    """The first row of each group, given the sentence of each row. Uneven runs leave every row on its own."""
    runs = torch.unique_consecutive(sentences, return_counts=True)[1].tolist()
    size = runs[0] if len(set(runs)) == 1 else 1
    return torch.arange(0, len(sentences), size, device=sentences.device)


def current_sources(state: State) -> Sources:
    """The sources, grouped for the rows as they are now. In beam search that changes only when a sentence ends."""
    sources = state["sources"]
    kept = state["groups"][group_leaders(sources["sentences"][state["groups"]])]
    if torch.equal(sources["sentences"][kept], sources["sentences"]):
        return sources
    return Sources(
        sentences=sources["sentences"][kept],
        padding=sources["padding"].index_select(0, kept),
        keys=[keys.index_select(0, kept) for keys in sources["keys"]],
        values=[values.index_select(0, kept) for values in sources["values"]],
    )


def append(past: Tensor, order: Tensor, fresh: Tensor) -> Tensor:
    """The rows ``order`` of ``past``, followed in time by ``fresh``. Both are length x rows x inner."""
    if torch.is_grad_enabled():  # autograd refuses out=
        return torch.cat([past.index_select(1, order), fresh])
    joined = fresh.new_empty(len(past) + len(fresh), *fresh.shape[1:])
    torch.index_select(past, 1, order, out=joined[: len(past)])
    joined[len(past) :] = fresh
    return joined
