"""Fetch the parts of a model through transformers, and say in one line what went wrong."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import torch

from nlg_optverify.errors import OptverifyError
from nlg_optverify.hosts.huggingface.extra import first_line, require
from nlg_optverify.hosts.huggingface.weights import BART_FAMILIES, T5_FAMILIES

FAMILIES = T5_FAMILIES + BART_FAMILIES


def load_config(name: str) -> Any:
    path = Path(name)
    if path.exists() and not (path / "config.json").is_file():
        raise OptverifyError(f"{name} is not the folder of a Hugging Face model: it has no config.json")
    if not path.exists() and (path.is_absolute() or name.startswith(".")):
        raise OptverifyError(f"there is no folder {name}")
    config = _load("AutoConfig", "config", name)
    if config.model_type not in FAMILIES:
        kind = "is not supported" if getattr(config, "is_encoder_decoder", False) else "is not an encoder-decoder"
        raise OptverifyError(f"{name} ({config.model_type}) {kind}; these can be imported: {', '.join(FAMILIES)}")
    return config


def load_tokenizer(name: str) -> Any:
    tokenizer = _load("AutoTokenizer", "tokeniser", name)
    # Where the files are missing, transformers 5 makes up a tokeniser of special tokens and a word boundary.
    if len(set(tokenizer.get_vocab()).difference(tokenizer.all_special_tokens)) <= 1:
        raise OptverifyError(f"{name} has no tokeniser files: save the tokeniser beside the model")
    return tokenizer


def load_network(name: str) -> Any:
    # transformers 5 defaults to the stored precision; 4 defaults to fp32, and spells the option differently.
    precision = {} if require("transformers").__version__.startswith("4.") else {"dtype": torch.float32}
    network, loading = _load("AutoModelForSeq2SeqLM", "weights", name, output_loading_info=True, **precision)
    missing = sorted(loading["missing_keys"])
    if missing:
        raise OptverifyError(f"{name} lacks {len(missing)} of an encoder-decoder's weights, such as {missing[0]}")
    return network.eval()


def _load(auto_class: str, part: str, name: str, **options: Any) -> Any:
    loader = getattr(require("transformers"), auto_class)
    try:
        return loader.from_pretrained(name, trust_remote_code=False, **options)
    except Exception as error:  # the hub, its HTTP client and each file format raise their own kinds
        advice = "" if Path(name).exists() else "; check the name and the connection to the hub"
        raise OptverifyError(f"cannot load the {part} of {name}: {first_line(error).rstrip('.')}{advice}") from error
