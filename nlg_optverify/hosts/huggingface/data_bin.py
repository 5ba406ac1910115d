"""Binarise a small test set for an imported model, without starting fairseq-preprocess."""

from __future__ import annotations

import shutil
from collections.abc import Iterable
from pathlib import Path

from fairseq.data import Dictionary, indexed_dataset

from nlg_optverify.hosts.huggingface.folder import ModelFolder
from nlg_optverify.hosts.huggingface.tokenizer import Tokenizer, read_definition


def write_data_bin(model: ModelFolder, sources: Iterable[str], targets: Iterable[str], destination: Path) -> None:
    tokenizer = Tokenizer(read_definition(model.path))
    sides = {
        model.source_lang: map(tokenizer.encode, sources),
        model.target_lang: map(tokenizer.for_target().encode, targets),
    }
    destination.mkdir(parents=True, exist_ok=True)
    for language, lines in sides.items():
        dictionary = Dictionary.load(str(shutil.copy(model.dictionary(language), destination)))
        prefix = destination / f"test.{model.source_lang}-{model.target_lang}.{language}"
        builder = indexed_dataset.make_builder(f"{prefix}.bin", impl="mmap", vocab_size=len(dictionary))
        for line in lines:
            builder.add_item(dictionary.encode_line(line, add_if_not_exist=False))
        builder.finalize(f"{prefix}.idx")
