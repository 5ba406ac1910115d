"""The decoder of an imported model. Teacher forcing and stepping are the same code, from an empty or a saved state."""

from __future__ import annotations

from typing import Any

import torch
from fairseq.data import Dictionary
from fairseq.models import FairseqIncrementalDecoder
from torch import Tensor, nn
from torch.nn import functional

from nlg_optverify.hosts.huggingface.architecture import Architecture, Framing
from nlg_optverify.hosts.huggingface.layers import Attention, Embedding, FeedForward, empty_linear, make_norm
from nlg_optverify.hosts.huggingface.state import (
    Sources,
    State,
    append,
    current_sources,
    group_leaders,
    reorder,
    without_past,
)


class DecoderLayer(nn.Module):
    def __init__(self, architecture: Architecture, index: int) -> None:
        super().__init__()
        self.index = index
        self.self_attention = Attention(architecture, architecture.decoder)
        self.cross_attention = Attention(architecture, architecture.decoder)
        self.feed_forward = FeedForward(architecture, architecture.decoder)

    def read_past(self, states: Tensor, state: State, bias: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        """The new states, and this layer's keys and values up to and including them."""
        attention = self.self_attention
        inputs = attention.enter(states)
        keys, values = attention.key(inputs).transpose(0, 1), attention.value(inputs).transpose(0, 1)
        if state["keys"]:
            keys = append(state["keys"][self.index], state["order"], keys)
            values = append(state["values"][self.index], state["order"], values)
        update = attention(inputs, *(attention.split_heads(cache.transpose(0, 1)) for cache in (keys, values)), bias)
        return attention.leave(states, update), keys, values

    def read_source(self, states: Tensor, sources: Sources) -> Tensor:
        keys, values = sources["keys"][self.index], sources["values"][self.index]
        update = self.cross_attention(self._grouped(states, sources), keys, values, sources["padding"])
        return self.cross_attention.leave(states, update.view_as(states))

    def source_weights(self, states: Tensor, sources: Sources) -> Tensor:
        """rows x target length x source length, averaged over the heads"""
        keys = sources["keys"][self.index]
        weights = self.cross_attention.weights(self._grouped(states, sources), keys, sources["padding"])
        return weights.mean(dim=1).view(*states.shape[:2], -1)

    def _grouped(self, states: Tensor, sources: Sources) -> Tensor:
        """The rows of a group query their source together, as if they were one long row."""
        return self.cross_attention.enter(states).reshape(len(sources["sentences"]), -1, states.size(-1))


class Decoder(FairseqIncrementalDecoder):
    def __init__(self, architecture: Architecture, framing: Framing, dictionary: Dictionary) -> None:
        super().__init__(dictionary)
        shape = architecture.decoder
        self.context = framing.decoder_context
        self.room = architecture.max_positions - len(self.context) + 1
        self.output_scale = architecture.output_scale
        self.need_attn = False
        self.embedding = Embedding(architecture, shape)
        self.layers: Any = nn.ModuleList(DecoderLayer(architecture, index) for index in range(shape.layers))
        self.norm = make_norm(architecture) if architecture.pre_norm else nn.Identity()
        self.output_projection = empty_linear(architecture.width, shape.vocabulary_size, bias=True)

    def forward(
        self,
        prev_output_tokens: Tensor,
        encoder_out: dict[str, Tensor],
        incremental_state: dict[str, Any] | None = None,
        features_only: bool = False,
        **unused: Any,
    ) -> tuple[Tensor, dict[str, Any]]:
        features, extra = self.extract_features(prev_output_tokens, encoder_out, incremental_state)
        return (features if features_only else self.output_layer(features)), extra

    def extract_features(
        self,
        prev_output_tokens: Tensor,
        encoder_out: dict[str, Tensor],
        incremental_state: dict[str, Any] | None = None,
        **unused: Any,
    ) -> tuple[Tensor, dict[str, Any]]:
        """Features for every position, or with an incremental state for the last one."""
        state = self.get_incremental_state(incremental_state, "state") or self._initial_state(encoder_out)
        start = len(state["keys"][0]) if state["keys"] else 0
        context = prev_output_tokens.new_tensor(self.context).expand(len(prev_output_tokens), -1)
        tokens = torch.cat([context, prev_output_tokens[:, 1:]], dim=1)[:, start:]
        states, state, weights = self._advance(tokens, start, state)
        wanted = prev_output_tokens.size(1) if incremental_state is None else 1
        self.set_incremental_state(incremental_state, "state", state)
        if weights is not None:
            weights = self._by_source_column(weights[:, -wanted:], encoder_out)
        return self.norm(states[:, -wanted:]) * self.output_scale, {"attn": [weights]}

    def output_layer(self, features: Tensor, **unused: Any) -> Tensor:
        return self.output_projection(features)

    def _initial_state(self, encoder_out: dict[str, Tensor]) -> State:
        rows = encoder_out["sentences"]
        sentences = rows[group_leaders(rows)]
        states = encoder_out["states"][sentences]
        pairs = [layer.cross_attention.keys_and_values(states) for layer in self.layers]
        sources = Sources(
            sentences=sentences,
            padding=encoder_out["padding"][sentences],
            keys=[keys.contiguous() for keys, _ in pairs],
            values=[values.contiguous() for _, values in pairs],
        )
        return without_past(sources, len(rows))

    def _advance(self, tokens: Tensor, start: int, state: State) -> tuple[Tensor, State, Tensor | None]:
        sources, weights = current_sources(state), None
        after = without_past(sources, len(tokens))
        states = self.embedding(tokens, start)
        bias = self.embedding.attention_bias(start, start + tokens.size(1), causal=True)
        for layer in self.layers:
            states, keys, values = layer.read_past(states, state, bias)
            after["keys"].append(keys)
            after["values"].append(values)
            if self.need_attn and layer is self.layers[-1]:
                weights = layer.source_weights(states, sources)
            states = layer.feed_forward(layer.read_source(states, sources))
        return states, after, weights

    @staticmethod
    def _by_source_column(weights: Tensor, encoder_out: dict[str, Tensor]) -> Tensor:
        columns = encoder_out["columns"][encoder_out["sentences"]]
        # Columns of padding that the encoder cut off lie beyond the last weight.
        padded = functional.pad(weights, (0, columns.size(1)))
        return padded.gather(2, columns[:, None, :].expand(-1, weights.size(1), -1))

    def reorder_incremental_state(self, incremental_state: dict[str, Any], new_order: Tensor) -> None:
        state = self.get_incremental_state(incremental_state, "state")
        if state:
            self.set_incremental_state(incremental_state, "state", reorder(state, new_order))

    def reorder_incremental_state_scripting(self, incremental_state: dict[str, Any], new_order: Tensor) -> None:
        # The inherited method searches every submodule for state, at every step.
        self.reorder_incremental_state(incremental_state, new_order)

    def make_generation_fast_(self, need_attn: Any = False, **unused: Any) -> None:
        self.need_attn = bool(need_attn)

    def max_positions(self) -> int:
        return self.room
