"""Falls back from torch's fused encoder layer, which fairseq calls without the mask type that torch now wants."""

from __future__ import annotations

import functools
from types import ModuleType
from typing import Any

import torch  # TorchScript compiles the wrapped source, but looks its names up in this module.


def _retry_without_fast_path(encoder_class: type, method_name: str) -> None:
    """Wait for the failure, so that a run which never meets it keeps its numbers to the last bit."""
    forward = getattr(encoder_class, method_name, None)
    if forward is None or not _layers_have_fast_path():
        return

    @functools.wraps(forward)
    def forward_with_fallback(encoder: torch.nn.Module, *args: Any, **kwargs: Any) -> Any:
        try:
            return forward(encoder, *args, **kwargs)
        except RuntimeError as error:
            fused_layers: list[Any] = [layer for layer in encoder.modules() if getattr(layer, "can_use_fastpath", 0)]
            if not fused_layers or "mask" not in str(error).lower():
                raise
        for layer in fused_layers:
            layer.can_use_fastpath = False
        return forward(encoder, *args, **kwargs)

    setattr(encoder_class, method_name, forward_with_fallback)


def _layers_have_fast_path() -> bool:
    from fairseq.modules import transformer_layer

    layer_class = getattr(transformer_layer, "TransformerEncoderLayerBase", None)
    return layer_class is not None and "can_use_fastpath" in layer_class.__init__.__code__.co_names


def guard_text_encoder(module: ModuleType) -> None:
    _retry_without_fast_path(module.TransformerEncoderBase, "forward_scriptable")


def guard_speech_encoder(module: ModuleType) -> None:
    _retry_without_fast_path(module.S2TTransformerEncoder, "_forward")


def guard_conv_transformer_encoder(module: ModuleType) -> None:
    _retry_without_fast_path(module.ConvTransformerEncoder, "forward")
