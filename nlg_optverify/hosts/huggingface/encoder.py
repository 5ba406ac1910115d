"""The encoder of an imported model."""

from __future__ import annotations

from typing import Any

import torch
from fairseq.data import Dictionary
from fairseq.models import FairseqEncoder
from torch import Tensor, nn

from nlg_optverify.hosts.huggingface.architecture import Architecture, Framing
from nlg_optverify.hosts.huggingface.layers import Attention, Embedding, FeedForward, make_norm


class EncoderLayer(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.self_attention = Attention(architecture, architecture.encoder)
        self.feed_forward = FeedForward(architecture, architecture.encoder)

    def forward(self, states: Tensor, bias: Tensor) -> Tensor:
        attention = self.self_attention
        inputs = attention.enter(states)
        update = attention(inputs, *attention.keys_and_values(inputs), bias)
        return self.feed_forward(attention.leave(states, update))


class Encoder(FairseqEncoder):
    """Its output holds each sentence once, however many beams read it.

    ``states``: sentences x length x width. ``padding``: sentences x 1 x 1 x length, 0 or -inf.
    ``columns``: where each column of ``src_tokens`` lies along that length. ``sentences``: the sentence of each row.
    """

    def __init__(self, architecture: Architecture, framing: Framing, dictionary: Dictionary) -> None:
        super().__init__(dictionary)
        self.prefix, self.suffix = framing.source_prefix, framing.source_suffix
        self.room = architecture.max_positions - len(self.prefix) - len(self.suffix)
        self.embedding = Embedding(architecture, architecture.encoder)
        self.layers = nn.ModuleList(EncoderLayer(architecture) for _ in range(architecture.encoder.layers))
        self.norm = make_norm(architecture) if architecture.pre_norm else nn.Identity()

    def forward(self, src_tokens: Tensor, src_lengths: Tensor | None = None, **unused: Any) -> dict[str, Tensor]:
        tokens, real, columns = self._frame(src_tokens)
        states = self.embedding(tokens)
        padding = states.new_zeros(real.shape).masked_fill(~real, -torch.inf)[:, None, None, :]
        relative = self.embedding.attention_bias(0, tokens.size(1), causal=False)
        bias = padding if relative is None else padding + relative
        for layer in self.layers:
            states = layer(states, bias)
        sentences = torch.arange(len(tokens), device=tokens.device)
        return {"states": self.norm(states), "padding": padding, "columns": columns, "sentences": sentences}

    def _frame(self, src_tokens: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Add the hidden tokens and move all padding to the right, since positions count from the left."""
        prefix, suffix = (src_tokens.new_tensor(ids).expand(len(src_tokens), -1) for ids in (self.prefix, self.suffix))
        tokens = torch.cat([prefix, src_tokens, suffix], dim=1)
        real = tokens.ne(self.dictionary.pad())
        order = torch.sort((~real).byte(), dim=1, stable=True).indices
        columns = order.argsort(dim=1).narrow(1, len(self.prefix), src_tokens.size(1))
        order = order[:, : int(real.sum(dim=1).max())]
        return tokens.gather(1, order), real.gather(1, order), columns

    def reorder_encoder_out(self, encoder_out: dict[str, Tensor], new_order: Tensor) -> dict[str, Tensor]:
        return {**encoder_out, "sentences": encoder_out["sentences"][new_order]}

    def max_positions(self) -> int:
        return self.room
