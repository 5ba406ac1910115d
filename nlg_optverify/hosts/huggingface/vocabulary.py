"""A model's vocabulary, in fairseq's order and with names that survive its text formats."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

import torch
from fairseq.data import Dictionary
from torch import Tensor

from nlg_optverify.errors import OptverifyError

# T5's sentinels and Marian's target languages, which not every tokeniser marks as special.
UNMARKED_CONTROL = re.compile(r"▁?<extra_id_\d+>|>>\w+<<")


@dataclass(frozen=True)
class Vocabulary:
    dictionary: Dictionary
    model_ids: list[int | None]  # for each dictionary index; None for a special symbol that the model lacks
    text_symbols: dict[str, str]  # the pieces that text may produce, and their symbols
    control_pieces: frozenset[str]

    def index(self, model_id: int) -> int:
        if model_id not in self.model_ids:
            raise OptverifyError(f"the model needs token {model_id}, which is beyond its vocabulary")
        return self.model_ids.index(model_id)

    def arrange(self, rows: Tensor, missing: float) -> Tensor:
        """A table with a row for each of the model's tokens, in the order of the dictionary."""
        arranged = rows[[model_id or 0 for model_id in self.model_ids]]
        arranged[torch.tensor([model_id is None for model_id in self.model_ids])] = missing
        return arranged


def read_vocabulary(tokenizer: Any, ids: dict[str, int], size: int) -> Vocabulary:
    """``size`` is the model's: it may have rows that the tokeniser lacks (T5), or lack some of its pieces (BART)."""
    pieces = {model_id: piece for piece, model_id in ids.items() if model_id < size}
    special = [tokenizer.bos_token or "<s>", tokenizer.pad_token, tokenizer.eos_token, tokenizer.unk_token]
    model_ids = [ids[piece] if ids.get(piece, size) < size else None for piece in special]
    known = [model_id for model_id in model_ids if model_id is not None]
    if len(set(known)) < len(known):
        raise OptverifyError(f"fairseq needs distinct start, padding, end and unknown tokens, but they are {special}")
    control = frozenset(
        [*filter(None, special), *tokenizer.all_special_tokens, *filter(UNMARKED_CONTROL.fullmatch, ids)]
        + [token.content for token in tokenizer.added_tokens_decoder.values() if token.special]
    )
    dictionary, text_symbols = Dictionary(), {}
    for model_id in sorted(set(range(size)).difference(known)):
        piece = pieces.get(model_id)
        symbol = _free_symbol(piece or f"<unused_{model_id}>", dictionary)
        dictionary.add_symbol(symbol)
        model_ids.append(model_id)
        if piece and piece not in control:
            text_symbols[piece] = symbol
    return Vocabulary(dictionary, model_ids, text_symbols, control)


def _free_symbol(piece: str, dictionary: Dictionary) -> str:
    """fairseq splits lines at any white space, and a dictionary holds no symbol twice."""
    symbol = re.sub(r"\s", lambda space: f"<U+{ord(space[0]):04X}>", piece)
    while symbol in dictionary:
        symbol += "'"
    return symbol
