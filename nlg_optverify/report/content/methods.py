"""The methods paragraph: what was done in this run, in words that a paper can take over."""

from __future__ import annotations

from collections.abc import Collection
from typing import Union

from nlg_optverify.attribution.comparison import Comparison
from nlg_optverify.attribution.phrasing import counted, deeper_name, length_normalisation
from nlg_optverify.attribution.settings import Settings
from nlg_optverify.attribution.statistics import MAX_GROUPS, RESAMPLES
from nlg_optverify.attribution.summary import Summary
from nlg_optverify.report.content import works
from nlg_optverify.report.content.blocks import Cited, Work
from nlg_optverify.report.content.statements import acceptance_statement

Parts = list[Union[str, Work]]

_RULE = (
    "An output that equals a reference, and holds no unknown word, is correct. Any other is a search error if a "
    "reference that the search could have returned scores strictly higher, a constraint error if only references "
    "that the decoding settings exclude do, and otherwise a model error, ties included. "
)


def run_methods(summary: Summary) -> Cited:
    settings = summary.settings
    changes = [cell.change for cell in summary.grid] + ([summary.deeper.change] if summary.deeper else [])
    parts: Parts = [*_test(settings), *_decoder(settings), _objective(settings), _RULE]
    parts += [f"Scores tie within a tolerance of {settings.tolerance:g} bits per token. "]
    parts += [f"{acceptance_statement(summary)} Shares of the errors have 95% Wilson intervals ", works.WILSON, ". "]
    parts += ["References witness only some search errors in the sense of exact decoding ", works.STAHLBERG]
    parts += [f", so their count is a lower bound. {_deeper(summary)}", *_metrics(summary.metrics)]
    if summary.grid:
        parts.append("Other length penalties rerank the finished hypotheses, as they do in fairseq. ")
    if any(change.low is not None for change in changes):
        parts += _bootstrap(summary.scored)
    return Cited(parts)


def comparison_methods(comparison: Comparison) -> Cited:
    parts: Parts = [*_test(comparison.a), "Each run scores references and outputs by its own objective. ", _RULE]
    parts += [f"Tests are paired, over the {counted(comparison.paired, 'line')} that both runs scored. "]
    parts += ["Counts of verdicts are compared by the exact two-sided form of McNemar's test ", works.MCNEMAR, ". "]
    if comparison.scores is not None:
        parts.append("The outputs' scores are compared by an exact two-sided sign test. ")
    parts += _metrics(comparison.metrics)
    if any(metric.change.low is not None for metric in comparison.metrics.values()):
        parts += _bootstrap(comparison.paired)
    parts.append(
        "No p-value is corrected for the number of tests. They reflect the choice of sentences, "
        "not the variation between training runs."
    )
    return Cited(parts)


def _test(settings: Settings) -> Parts:
    tool = f", as implemented in nlg_optverify {settings.version}. "
    return ["Errors were attributed by the Optimization Verification test ", works.NG, tool]


def _decoder(settings: Settings) -> Parts:
    if settings.hypotheses:
        retokenised = " They came as text and were tokenised again, so search errors are unproved."
        caution = retokenised if settings.hypotheses == "text" else ""
        return ["The outputs came from another decoder and were scored with fairseq ", works.FAIRSEQ, f".{caution} "]
    search = "fairseq's beam search" if settings.decoder == "fairseq" else "a reimplementation of fairseq's beam search"
    return [f"The outputs came from {search} ", works.FAIRSEQ, f", with a beam of {settings.search.beam}. "]


def _objective(settings: Settings) -> str:
    search = settings.search
    terms = {
        f"a temperature of {search.temperature:g}": search.temperature != 1,
        f"an unknown-word penalty of {search.unkpen:g}": search.unkpen != 0,
        f"a language model of weight {search.lm_weight}": search.lm_weight is not None,
    }
    extras = " and ".join(term for term, used in terms.items() if used)
    return (
        "References were force-decoded and scored like outputs: by the sum of the tokens' log-probabilities in base 2, "
        f"end token included{f', with {extras}' if extras else ''}, {length_normalisation(search.lenpen)}. "
    )


def _deeper(summary: Summary) -> str:
    plan = summary.settings.deeper
    if plan is None or summary.deeper is None:
        return "No deeper search looked for others. "
    sample = f", sampled at random with seed {plan.seed}" if plan.sample < summary.settings.lines else ""
    budget = f", expanding at most {plan.budget:,} prefixes for each" if plan.budget else ""
    sentences = counted(summary.deeper.sentences, "sentence")
    return f"{deeper_name(summary.settings).capitalize()} looked for others in {sentences}{sample}{budget}. "


def _metrics(names: Collection[str]) -> Parts:
    parts: Parts = []
    if "bleu" in names:
        parts += [
            "BLEU ",
            works.BLEU,
            " and chrF ",
            works.CHRF,
            " were computed with sacreBLEU ",
            works.SACREBLEU,
            ". ",
        ]
    if "rouge" in names:
        parts += ["ROUGE ", works.ROUGE, " is the mean F1 from rouge-score, with stemming. "]
    if "wer" in names:
        parts.append("WER is jiwer's, and counts case and punctuation. ")
    return parts


def _bootstrap(sentences: int) -> Parts:
    groups = (
        f"; sets of over {MAX_GROUPS:,} sentences are resampled in that many groups" if sentences > MAX_GROUPS else ""
    )
    method = "Changes in a metric have 95% intervals from a paired bootstrap "
    return [method, works.KOEHN, f" of {RESAMPLES:,} resamples{groups}. "]
