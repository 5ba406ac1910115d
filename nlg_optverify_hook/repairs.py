"""Which repair applies to which module. Each repair checks for itself whether it is needed."""

from __future__ import annotations

import importlib
from contextlib import AbstractContextManager, suppress
from types import ModuleType

from nlg_optverify_hook import new_python, torchscript

# Repairs are named as text, so that torch and numpy are imported no earlier than fairseq imports them.
AFTER_IMPORT = {
    "fairseq.checkpoint_utils": "checkpoints.load_through_allow_list",
    "fairseq.data.audio.audio_utils": "audio.work_without_sox",
    "fairseq.data.data_utils": "numpy_aliases.supply",
    "fairseq.data.language_pair_dataset": "numpy_aliases.supply",
    "fairseq.data.token_block_dataset": "numpy_aliases.supply",
    "fairseq.distributed.utils": "checkpoints.load_through_allow_list",
    "fairseq.models.speech_to_text.convtransformer": "fast_path.guard_conv_transformer_encoder",
    "fairseq.models.speech_to_text.s2t_transformer": "fast_path.guard_speech_encoder",
    "fairseq.models.speech_to_text.xm_transformer": "checkpoints.load_through_allow_list",
    "fairseq.models.transformer.transformer_encoder": "fast_path.guard_text_encoder",
    "fairseq.modules.dynamic_crf_layer": "numpy_aliases.supply",
    "fairseq.modules.transformer_layer": "fused_weights.drop_when_unused",
    "fairseq.tasks.translation_from_pretrained_bart": "pretrained_bart.supply_args",
    "fairseq.utils": "user_dir.find_installed_plugin",
    "hydra.core.plugins": "new_python.supply_find_module",
}


def repairs_during_import(module_name: str) -> AbstractContextManager[None]:
    if module_name.startswith("antlr4"):
        return new_python.typing_io_importable()
    if module_name == "fairseq.models.model_utils":
        return torchscript.script_leaves_functions_as_they_are()
    return new_python.dataclass_instances_as_defaults()


def repair_after_import(module: ModuleType) -> None:
    if module.__name__ in AFTER_IMPORT:
        file_name, function_name = AFTER_IMPORT[module.__name__].split(".")
        repair = getattr(importlib.import_module(f"{__package__}.{file_name}"), function_name)
        # A fork or an older release may lack the thing to be repaired, and must still import.
        with suppress(AttributeError):
            repair(module)
