"""Read a network of transformers: its architecture, and its weights under the names of our blocks."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from nlg_optverify.errors import OptverifyError
from nlg_optverify.hosts.huggingface.architecture import Architecture, StackShape
from nlg_optverify.hosts.huggingface.layers import ACTIVATIONS
from nlg_optverify.hosts.huggingface.vocabulary import Vocabulary

T5_FAMILIES = ("t5", "mt5")
BART_FAMILIES = ("bart", "mbart", "marian", "m2m_100")  # NLLB is an m2m_100
# Relative positions set no limit, but fairseq wants a number.
UNLIMITED_POSITIONS = 100_000

NamedTensors = Iterator[tuple[str, Tensor]]


def read_architecture(network: Any, source: Vocabulary, target: Vocabulary) -> Architecture:
    config, table = network.config, network.get_decoder().embed_tokens.weight
    sizes = len(source.dictionary), len(target.dictionary)
    settings = _t5_settings(config, *sizes) if config.model_type in T5_FAMILIES else _bart_settings(config, *sizes)
    if settings["activation"] not in ACTIVATIONS:
        raise OptverifyError(f"cannot import the activation {settings['activation']}, only {', '.join(ACTIVATIONS)}")
    return Architecture(
        width=config.d_model,
        tied_source=source is target and torch.equal(network.get_encoder().embed_tokens.weight, table),
        tied_output=torch.equal(network.lm_head.weight, table),
        **settings,
    )


def _t5_settings(config: Any, source_size: int, target_size: int) -> dict[str, Any]:
    # Up to transformers 4, tying implied scaling. mT5 never scales.
    scaled = config.model_type == "t5" and getattr(config, "scale_decoder_outputs", config.tie_word_embeddings)
    return {
        "encoder": StackShape(config.num_layers, config.num_heads, config.d_kv, config.d_ff, source_size),
        "decoder": StackShape(config.num_decoder_layers, config.num_heads, config.d_kv, config.d_ff, target_size),
        "activation": config.dense_act_fn,
        "gated": config.is_gated_act,
        "biases": False,
        "rms_norm": True,
        "norm_epsilon": config.layer_norm_epsilon,
        "pre_norm": True,
        "embedding_norm": False,
        "embedding_scale": 1.0,
        "output_scale": config.d_model**-0.5 if scaled else 1.0,
        "max_positions": UNLIMITED_POSITIONS,
        "max_distance": config.relative_attention_max_distance,
    }


def _bart_settings(config: Any, source_size: int, target_size: int) -> dict[str, Any]:
    def shape(layers: int, heads: int, feed_forward_width: int, size: int) -> StackShape:
        return StackShape(layers, heads, config.d_model // heads, feed_forward_width, size)

    return {
        "encoder": shape(config.encoder_layers, config.encoder_attention_heads, config.encoder_ffn_dim, source_size),
        "decoder": shape(config.decoder_layers, config.decoder_attention_heads, config.decoder_ffn_dim, target_size),
        "activation": config.activation_function,
        "gated": False,
        "biases": True,
        "rms_norm": False,
        "norm_epsilon": 1e-5,
        "pre_norm": config.model_type in ("mbart", "m2m_100"),
        "embedding_norm": config.model_type in ("bart", "mbart"),
        "embedding_scale": config.d_model**0.5 if config.scale_embedding else 1.0,
        "output_scale": 1.0,
        "max_positions": config.max_position_embeddings,
        "max_distance": 0,
    }


def read_weights(network: Any, architecture: Architecture, source: Vocabulary, target: Vocabulary) -> dict[str, Tensor]:
    """The rows of the token tables move to fairseq's order here, once, so that decoding maps no ids."""
    encoder, decoder = network.get_encoder(), network.get_decoder()
    read_stack = _t5_stack if network.config.model_type in T5_FAMILIES else _bart_stack
    weights = {
        f"{side}.{name}": tensor
        for side, stack in (("encoder", encoder), ("decoder", decoder))
        for name, tensor in read_stack(stack, architecture)
    }
    table = target.arrange(decoder.embed_tokens.weight, 0.0)
    output = network.lm_head.weight
    bias = getattr(network, "final_logits_bias", output.new_zeros(len(output))).flatten()
    return {
        **weights,
        "decoder.embedding.tokens": table,
        "encoder.embedding.tokens": table
        if architecture.tied_source
        else source.arrange(encoder.embed_tokens.weight, 0.0),
        "decoder.output_projection.weight": table if architecture.tied_output else target.arrange(output, 0.0),
        # A symbol that only fairseq has gets probability 0, so the softmax runs over the model's own vocabulary.
        "decoder.output_projection.bias": target.arrange(bias, -torch.inf),
    }


def _named(prefix: str, **modules: Any) -> NamedTensors:
    for name, module in modules.items():
        if module is not None:
            yield from module.named_parameters(prefix=prefix + name)


def _t5_stack(stack: Any, architecture: Architecture) -> NamedTensors:
    reach = architecture.max_distance
    # The middle row holds every distance from -reach to reach; beyond them the bias stays the same.
    square = stack.block[0].layer[0].SelfAttention.compute_bias(2 * reach + 1, 2 * reach + 1)
    yield "embedding.positions", square[0, :, reach]
    yield from _named("", norm=stack.final_layer_norm)
    for index, block in enumerate(stack.block):
        *attending, last = block.layer
        for name, sublayer in zip(("self_attention", "cross_attention"), attending):
            prefix = f"layers.{index}.{name}."
            heads = sublayer.SelfAttention if name == "self_attention" else sublayer.EncDecAttention
            # T5 does not divide its scores by the root of the head width, and our attention does.
            yield prefix + "query.weight", heads.q.weight * heads.key_value_proj_dim**0.5
            yield from _named(prefix, key=heads.k, value=heads.v, output=heads.o, norm=sublayer.layer_norm)
        dense = last.DenseReluDense
        expand, gate = (dense.wi_0, dense.wi_1) if architecture.gated else (dense.wi, None)
        prefix = f"layers.{index}.feed_forward."
        yield from _named(prefix, expand=expand, gate=gate, contract=dense.wo, norm=last.layer_norm)


def _bart_stack(stack: Any, architecture: Architecture) -> NamedTensors:
    positions = stack.embed_positions
    table = positions.weights if hasattr(positions, "weights") else positions.weight
    yield "embedding.positions", table.narrow(0, getattr(positions, "offset", 0), architecture.max_positions)
    yield from _named("embedding.", norm=stack.layernorm_embedding if architecture.embedding_norm else None)
    yield from _named("", norm=stack.layer_norm if architecture.pre_norm else None)
    for index, layer in enumerate(stack.layers):
        for name, theirs in (("self_attention", "self_attn"), ("cross_attention", "encoder_attn")):
            if hasattr(layer, theirs):
                heads, prefix = getattr(layer, theirs), f"layers.{index}.{name}."
                yield from _named(prefix, query=heads.q_proj, key=heads.k_proj, value=heads.v_proj)
                yield from _named(prefix, output=heads.out_proj, norm=getattr(layer, f"{theirs}_layer_norm"))
        prefix = f"layers.{index}.feed_forward."
        yield from _named(prefix, expand=layer.fc1, contract=layer.fc2, norm=layer.final_layer_norm)
