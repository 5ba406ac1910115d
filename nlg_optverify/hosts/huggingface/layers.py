"""The blocks that the encoder and the decoder share. Inference only, so there is no dropout.

transformers' own decoders keep their state in cache objects that change in place, and whose interface changes between
releases. A search that forks its state needs plain tensors, so the weights run in these blocks instead.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from nlg_optverify.hosts.huggingface.architecture import Architecture, StackShape

# By transformers' names.
ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": functional.relu,
    "gelu": functional.gelu,
    "gelu_new": partial(functional.gelu, approximate="tanh"),
    "gelu_pytorch_tanh": partial(functional.gelu, approximate="tanh"),
    "silu": functional.silu,
    "swish": functional.silu,
}


def empty_linear(inputs: int, outputs: int, bias: bool) -> nn.Linear:
    """Weights are always loaded afterwards, and drawing random ones first would take seconds."""
    layer: nn.Linear = nn.utils.skip_init(nn.Linear, inputs, outputs, bias=bias)
    return layer


class RmsNorm(nn.Module):
    def __init__(self, width: int, eps: float) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))
        self.eps = eps

    def forward(self, states: Tensor) -> Tensor:
        exact = states.float()  # the squares overflow in fp16
        return self.weight * (exact * torch.rsqrt(exact.square().mean(-1, keepdim=True) + self.eps)).type_as(states)


def make_norm(architecture: Architecture) -> nn.Module:
    return (RmsNorm if architecture.rms_norm else nn.LayerNorm)(architecture.width, eps=architecture.norm_epsilon)


class Sublayer(nn.Module):
    """A residual block, normalised on the way in or on the way out."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.norm = make_norm(architecture)
        self.pre_norm = architecture.pre_norm

    def enter(self, states: Tensor) -> Tensor:
        return self.norm(states) if self.pre_norm else states

    def leave(self, states: Tensor, update: Tensor) -> Tensor:
        return states + update if self.pre_norm else self.norm(states + update)


class FeedForward(Sublayer):
    def __init__(self, architecture: Architecture, shape: StackShape) -> None:
        super().__init__(architecture)
        width, inner, bias = architecture.width, shape.feed_forward_width, architecture.biases
        self.expand = empty_linear(width, inner, bias)
        self.gate = empty_linear(width, inner, bias) if architecture.gated else None
        self.contract = empty_linear(inner, width, bias)
        self.activation = ACTIVATIONS[architecture.activation]

    def forward(self, states: Tensor) -> Tensor:
        inputs = self.enter(states)
        inner = self.activation(self.expand(inputs))
        if self.gate is not None:
            inner = inner * self.gate(inputs)
        return self.leave(states, self.contract(inner))


class Attention(Sublayer):
    """Multi-head attention. The caller holds the keys and values, so that it can cache them."""

    def __init__(self, architecture: Architecture, shape: StackShape) -> None:
        super().__init__(architecture)
        width, inner, bias = architecture.width, shape.heads * shape.head_width, architecture.biases
        self.heads = shape.heads
        self.query = empty_linear(width, inner, bias)
        self.key = empty_linear(width, inner, bias)
        self.value = empty_linear(width, inner, bias)
        self.output = empty_linear(inner, width, bias)

    def split_heads(self, states: Tensor) -> Tensor:
        """rows x length x inner -> rows x heads x length x head width"""
        return states.unflatten(-1, (self.heads, -1)).transpose(1, 2)

    def keys_and_values(self, states: Tensor) -> tuple[Tensor, Tensor]:
        return self.split_heads(self.key(states)), self.split_heads(self.value(states))

    def weights(self, inputs: Tensor, keys: Tensor, bias: Tensor | None) -> Tensor:
        scores = self.split_heads(self.query(inputs)) * keys.size(-1) ** -0.5 @ keys.transpose(2, 3)
        return (scores if bias is None else scores + bias).softmax(-1)

    def forward(self, inputs: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None) -> Tensor:
        if hasattr(functional, "scaled_dot_product_attention"):
            mixed = functional.scaled_dot_product_attention(self.split_heads(self.query(inputs)), keys, values, bias)
        else:  # torch 1
            mixed = self.weights(inputs, keys, bias) @ values
        return self.output(mixed.transpose(1, 2).flatten(2))


class Embedding(nn.Module):
    """Tokens and their positions. Both kinds of position come as tables, so no family's formula is repeated here."""

    def __init__(self, architecture: Architecture, shape: StackShape) -> None:
        super().__init__()
        self.scale = architecture.embedding_scale
        self.max_distance = architecture.max_distance
        self.tokens = nn.Parameter(torch.empty(shape.vocabulary_size, architecture.width))
        if self.max_distance:
            self.positions = nn.Parameter(torch.empty(shape.heads, 2 * self.max_distance + 1))
        else:
            self.positions = nn.Parameter(torch.empty(architecture.max_positions, architecture.width))
        self.norm = make_norm(architecture) if architecture.embedding_norm else nn.Identity()

    def forward(self, tokens: Tensor, start: int = 0) -> Tensor:
        states = functional.embedding(tokens, self.tokens) * self.scale
        if not self.max_distance:
            states = states + self.positions.narrow(0, start, tokens.size(1))
        return self.norm(states)

    def attention_bias(self, start: int, end: int, causal: bool) -> Tensor | None:
        """What self-attention adds for the queries start..end and the keys 0..end: 1 x heads x queries x keys."""
        masked = causal and end - start > 1
        if not (masked or self.max_distance):
            return None
        steps = torch.arange(end, device=self.positions.device)
        distance = steps - steps[start:, None]
        if self.max_distance:
            bias = self.positions[:, distance.clamp(-self.max_distance, self.max_distance) + self.max_distance]
        else:
            bias = self.positions.new_zeros(1, *distance.shape)
        return (bias.masked_fill(distance > 0, -torch.inf) if masked else bias).unsqueeze(0)
