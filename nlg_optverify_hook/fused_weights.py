"""Lets fairseq's main branch load 0.12.2's Transformers, whose encoder layers hold a second copy of their weights."""

from __future__ import annotations

from types import ModuleType
from typing import Any

FUSED_COPIES = [f"{part}_{kind}" for part in ("in_proj", "out_proj", "fc1", "fc2") for kind in ("weight", "bias")]


def drop_when_unused(transformer_layer: ModuleType) -> None:
    layer_class: Any = getattr(transformer_layer, "TransformerEncoderLayerBase", None)
    if layer_class is None or "_load_from_state_dict" in vars(layer_class):
        return

    def load_from_state_dict(layer: Any, state_dict: dict[str, Any], prefix: str, *args: Any, **kwargs: Any) -> None:
        for name in FUSED_COPIES:
            if not hasattr(layer, name):
                state_dict.pop(prefix + name, None)
        super(layer_class, layer)._load_from_state_dict(state_dict, prefix, *args, **kwargs)

    layer_class._load_from_state_dict = load_from_state_dict
