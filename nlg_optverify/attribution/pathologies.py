"""The known ways in which an output goes wrong, whatever its verdict."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence

from nlg_optverify.attribution.records import Hypothesis, Reference

COPY_OVERLAP = 0.8  # words in both over words in either
REPEATED_SHARE = 0.3  # of an output's token trigrams


def pathologies(output: Hypothesis, source: str, references: Sequence[Reference], max_len: int | None) -> list[str]:
    """The flags of an output. What a reference does too is no pathology."""
    scored = [reference for reference in references if reference.tokens]
    empty = not output.text.strip()
    found = {
        "empty": empty,
        "short": not empty and 2 * (len(output.tokens) - 1) < min(len(ref.tokens) - 1 for ref in scored),
        "copy": _copies(output.text, source) and not any(_copies(ref.text, source) for ref in scored),
        "repetition": _repeats(output.tokens) and not any(_repeats(ref.tokens) for ref in scored),
        "max_len": max_len is not None and len(output.tokens) > max_len,
    }
    return [flag for flag, present in found.items() if present]


def _copies(text: str, source: str) -> bool:
    words, source_words = (set(re.findall(r"\w+", side.casefold())) for side in (text, source))
    return bool(words) and len(words & source_words) >= COPY_OVERLAP * len(words | source_words)


def _repeats(tokens: Sequence[str]) -> bool:
    trigrams = Counter(zip(tokens, tokens[1:], tokens[2:]))
    repeats = sum(trigrams.values()) - len(trigrams)
    return repeats >= max(2, REPEATED_SHARE * sum(trigrams.values()))
