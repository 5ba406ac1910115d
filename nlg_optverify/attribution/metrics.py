"""BLEU, chrF, WER and ROUGE as per-sentence statistics, so that any subset is scored without reading text again.

Every number comes from sacreBLEU, jiwer or rouge-score. sacreBLEU's statistics are the ones
that its own significance tests use.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from importlib.metadata import version
from typing import Any, Protocol

from nlg_optverify.attribution.records import Counts
from nlg_optverify.errors import OptverifyError

METRIC_LABELS = {"bleu": "BLEU", "chrf": "chrF", "wer": "WER", "rouge": "ROUGE-L"}
LOWER_IS_BETTER = ("wer",)


class Metric(Protocol):
    def against(self, references: Sequence[str]) -> Callable[[str], Counts]:
        """Read a sentence's references once, to measure any number of outputs."""

    def score(self, counts: Sequence[float]) -> float:
        """The score, out of 100, of one sentence's statistics or of a sum of them."""

    def details(self, counts: Sequence[float]) -> dict[str, float]:
        """Figures that people quote beside the score."""

    def signature(self, references: int | None) -> str:
        """`references` is the number for each sentence, or None if it varies."""


class _Sacre:
    def __init__(self, metric: Any, is_bleu: bool = False) -> None:
        self._metric = metric
        self._is_bleu = is_bleu

    def against(self, references: Sequence[str]) -> Callable[[str], Counts]:
        metric = self._metric
        known = metric._extract_reference_info([metric._preprocess_segment(text) for text in references])
        return lambda text: metric._compute_segment_statistics(metric._preprocess_segment(text), known)

    def score(self, counts: Sequence[float]) -> float:
        return float(self._metric._compute_score_from_stats(list(counts)).score)

    def details(self, counts: Sequence[float]) -> dict[str, float]:
        return {"length_ratio": length_ratio(counts)} if self._is_bleu else {}

    def signature(self, references: int | None) -> str:
        self._metric.num_refs = references or -1
        return str(self._metric.get_signature())


class _WordErrorRate:
    """Edits over reference words, against the closest reference. Case and punctuation count."""

    def against(self, references: Sequence[str]) -> Callable[[str], Counts]:
        import jiwer

        def edits(reference: list[str], text: str) -> Counts:
            found = jiwer.process_words(" ".join(reference), " ".join(text.split()))
            return [found.substitutions + found.deletions + found.insertions, len(reference)]

        return lambda text: min((edits(reference.split(), text) for reference in references), key=self.score)

    def score(self, counts: Sequence[float]) -> float:
        return 100 * counts[0] / max(counts[1], 1)

    def details(self, counts: Sequence[float]) -> dict[str, float]:
        return {}

    def signature(self, references: int | None) -> str:
        return f"nrefs:{references or 'var'}|case:mixed|jiwer:{version('jiwer')}"


class _Rouge:
    """Mean F1 with stemming, against the best reference. The score is ROUGE-L."""

    KINDS = ("rouge1", "rouge2", "rougeL")

    def against(self, references: Sequence[str]) -> Callable[[str], Counts]:
        def measure(text: str) -> Counts:
            scores = _rouge_scorer().score_multi(list(references), text)
            return [*(float(scores[kind].fmeasure) for kind in self.KINDS), 1]

        return measure

    def score(self, counts: Sequence[float]) -> float:
        return self.details(counts)["rougeL"]

    def details(self, counts: Sequence[float]) -> dict[str, float]:
        return {kind: 100 * total / max(counts[-1], 1) for kind, total in zip(self.KINDS, counts)}

    def signature(self, references: int | None) -> str:
        return f"nrefs:{references or 'var'}|stem:yes|rouge-score:{version('rouge-score')}"


@cache
def _rouge_scorer() -> Any:
    from rouge_score import rouge_scorer, tokenizers

    # Left to choose its own tokeniser, it logs through absl, which takes over the root logger.
    return rouge_scorer.RougeScorer(_Rouge.KINDS, tokenizer=tokenizers.DefaultTokenizer(use_stemmer=True))


@cache
def get_metric(name: str, bleu_tokenize: str = "13a", *, for_sentences: bool = False) -> Metric:
    """`for_sentences` makes BLEU ignore n-gram orders that a short sentence lacks, as sacreBLEU advises."""
    from sacrebleu.metrics import BLEU, CHRF

    if name != "bleu":
        return _Sacre(CHRF()) if name == "chrf" else _WordErrorRate() if name == "wer" else _Rouge()
    if bleu_tokenize not in BLEU.TOKENIZERS:
        raise OptverifyError(f"sacreBLEU has no tokeniser {bleu_tokenize!r}; it has {', '.join(BLEU.TOKENIZERS)}")
    try:
        return _Sacre(BLEU(tokenize=bleu_tokenize, effective_order=for_sentences), is_bleu=True)
    except (RuntimeError, ImportError, OSError) as error:
        raise OptverifyError(f"sacreBLEU cannot load its tokeniser {bleu_tokenize}: {error}") from error


def length_ratio(bleu_counts: Sequence[float]) -> float:
    """Output words over reference words."""
    return float(bleu_counts[0] / max(bleu_counts[1], 1))


def default_bleu_tokenize(target_lang: str | None) -> str:
    """Languages written without spaces need another tokeniser. `char` needs no extra package."""
    language = (target_lang or "").lower().replace("-", "_").split("_")[0]
    return {"zh": "zh", "zho": "zh", "ja": "char", "jpn": "char"}.get(language, "13a")
