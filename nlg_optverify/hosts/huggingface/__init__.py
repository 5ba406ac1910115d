"""Hugging Face encoder-decoders as plain fairseq translation models.

Only the conversion needs transformers. Importing this package loads neither it nor torch.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from nlg_optverify.hosts.huggingface.pretrained import Pretrained

# What fairseq knows both the architecture and the --bpe by.
REGISTERED_NAME = "huggingface"


def register() -> None:
    """Make the architecture and ``--bpe huggingface`` known to fairseq. Idempotent, as importing is."""
    importlib.import_module(f"{__name__}.bpe")
    importlib.import_module(f"{__name__}.model")


def load_pretrained(
    name: str, *, prompt: str | None = None, source_lang: str | None = None, target_lang: str | None = None
) -> Pretrained:
    """Convert a model of the hub, or of a local folder, in memory."""
    from nlg_optverify.hosts.huggingface.pretrained import convert

    return convert(name, prompt=prompt, source_lang=source_lang, target_lang=target_lang)
