"""``--bpe huggingface``: the tokeniser of an imported model."""

# fairseq reads the types of a config's fields, so annotations are not postponed here.
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Optional

from fairseq.data.encoders import register_bpe
from fairseq.dataclass import FairseqDataclass
from fairseq.utils import split_paths
from omegaconf import II

from nlg_optverify.errors import OptverifyError
from nlg_optverify.hosts.huggingface import REGISTERED_NAME
from nlg_optverify.hosts.huggingface.tokenizer import Tokenizer, read_definition


@dataclass
class HuggingFaceBpeConfig(FairseqDataclass):
    huggingface_dir: Optional[str] = field(
        default=None, metadata={"help": "the folder that import-hf wrote (default: the folder of --path)"}
    )
    huggingface_checkpoint: Optional[str] = II("common_eval.path")


@register_bpe(REGISTERED_NAME, dataclass=HuggingFaceBpeConfig)
class HuggingFaceBpe(Tokenizer):
    @classmethod
    def build_bpe(cls, cfg: Any) -> "HuggingFaceBpe":
        if cfg.huggingface_dir:
            return cls(read_definition(Path(cfg.huggingface_dir)))
        checkpoints = cfg.huggingface_checkpoint
        # Built from a namespace, a config keeps the interpolation as text.
        if not checkpoints or checkpoints == HuggingFaceBpeConfig.huggingface_checkpoint:
            raise OptverifyError(f"--bpe {REGISTERED_NAME} needs --huggingface-dir, the folder that import-hf wrote")
        return cls(read_definition(Path(split_paths(checkpoints)[0]).parent))
