"""Turn one of transformers' tokenisers into two vocabularies and a definition for ``tokenizer.Tokenizer``."""

from __future__ import annotations

import base64
import json
from typing import Any

from nlg_optverify.errors import OptverifyError
from nlg_optverify.hosts.huggingface.vocabulary import Vocabulary, read_vocabulary


def read_vocabularies(tokenizer: Any, source_size: int, target_size: int) -> tuple[Vocabulary, Vocabulary]:
    # M2M-100 keeps its languages outside the vocabulary.
    ids = {**tokenizer.get_vocab(), **getattr(tokenizer, "lang_token_to_id", {})}
    target_ids = tokenizer.target_encoder if getattr(tokenizer, "separate_vocabs", False) else ids
    source = read_vocabulary(tokenizer, ids, source_size)
    if (target_ids, target_size) == (ids, source_size):
        return source, source
    return source, read_vocabulary(tokenizer, target_ids, target_size)


def export_definition(tokenizer: Any, source: Vocabulary, target: Vocabulary) -> str:
    sides = {"source": {"symbols": source.text_symbols, **_splitter(tokenizer, "spm_source", source)}}
    if hasattr(tokenizer, "spm_target"):
        sides["target"] = {"symbols": target.text_symbols, **_splitter(tokenizer, "spm_target", target)}
    return json.dumps(sides, ensure_ascii=False)


def _splitter(tokenizer: Any, marian_attribute: str, vocabulary: Vocabulary) -> dict[str, Any]:
    if hasattr(tokenizer, "backend_tokenizer"):
        pipeline = json.loads(tokenizer.backend_tokenizer.to_str())
        return {"tokenizers": _without_control(pipeline, vocabulary.control_pieces)}
    for attribute in (marian_attribute, "sp_model"):
        if hasattr(tokenizer, attribute):
            return {"sentencepiece": base64.b64encode(getattr(tokenizer, attribute).serialized_model_proto()).decode()}
    raise OptverifyError(f"cannot import {type(tokenizer).__name__}: it uses neither tokenizers nor SentencePiece")


def _without_control(pipeline: dict[str, Any], control: frozenset[str]) -> dict[str, Any]:
    """A pipeline that spells out a literal "</s>" like any other word, and adds and cuts nothing."""
    model = pipeline["model"]
    if model["type"] == "Unigram":
        # The lattice would match these pieces. No word holds a space, and the scores stay, since they price unknowns.
        model["vocab"] = [[f" {piece}" if piece in control else piece, score] for piece, score in model["vocab"]]
    elif model["type"] == "BPE":
        model["merges"] = [pair for pair in model["merges"] if "".join(pair).replace(" ", "") not in control]
        model["dropout"] = None
    added = [token for token in pipeline["added_tokens"] if token["content"] not in control]
    return {**pipeline, "added_tokens": added, "post_processor": None, "truncation": None, "padding": None}
