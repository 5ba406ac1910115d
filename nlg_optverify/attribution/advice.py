"""The answer and the advice in words. No sentence here claims more than the figures prove."""

from __future__ import annotations

from nlg_optverify.attribution.grid import Cell
from nlg_optverify.attribution.phrasing import change_interval, counted, deeper_name, percent, share_interval
from nlg_optverify.attribution.statistics import MIN_BOOTSTRAP_SENTENCES
from nlg_optverify.attribution.summary import Summary

TUNE = "Tune it on a dev set, not on the test set that you report."


def answer(summary: Summary) -> list[str]:
    """What the references say, then what the deeper search says."""
    if not summary.scored:
        return ["No line could be judged, so there is no answer."]
    return [_reference_answer(summary), _deeper_answer(summary)]


def _reference_answer(summary: Summary) -> str:
    if not summary.errors:
        return f"None of the {counted(summary.scored, 'scored output')} counts as an error."
    left, search = summary.beyond_search, summary.shares["search"]
    text = (
        f"Even a perfect search would leave {left.count:,} of the {counted(summary.errors, 'error')} "
        f"({percent(left.share)}), as the references are tokenised; "
        f"in {search.count:,} ({percent(search.share)}) the search missed a reference that scores higher."
    )
    advised = {"model": "the model", "search": "the search", "constraint": "the decoding limits"}
    for verdict, part in advised.items():
        if (summary.shares[verdict].low or 0) > 0.5:
            return f"Work on {part} first. {text}"
    return f"No one cause is shown to be behind most errors. {text}"


def _deeper_answer(summary: Summary) -> str:
    deeper, settings = summary.deeper, summary.settings
    if deeper is None:
        return (
            "References witness only some search errors, and no deeper search ran, "
            "so this does not show that the search is fine."
        )
    kind = "sampled sentence" if deeper.sentences < summary.scored else "sentence"
    found = (
        f"finds better-scoring outputs for {deeper.beaten.count:,} of {counted(deeper.sentences, kind)} "
        f"({percent(deeper.beaten.share)})"
    )
    name = deeper_name(settings).capitalize()
    if not deeper.beaten.count:
        proof = "Every one of those outputs is proved to be the best."
        return f"{name} {found}. {proof if not deeper.statuses['undecided'] else 'That is no proof that none exist.'}"
    change = deeper.change
    effect = f"{name} {found} and changes BLEU on them all by {change.delta:+.2f}"
    if change.low is None:
        return f"{effect}; under {MIN_BOOTSTRAP_SENTENCES} sentences are too few to say whether that would hold."
    effect += f" (95% interval {change_interval(change)})"
    if change.is_rise:
        return f"{effect}: a better search would pay."
    return f"{effect}: {'leave the search alone' if change.is_fall else 'no sign that a better search would pay'}."


def advice(summary: Summary) -> list[str]:
    """Changes to try. One that promises BLEU is given only when the paired bootstrap supports it."""
    lines = _grid_advice(summary)
    deeper = summary.settings.deeper
    if summary.deeper and summary.deeper.change.is_rise and deeper and not summary.settings.beams:
        wider = f"--beam {deeper.beam}" if deeper.beam else "a wider --beam"
        lines.append(f"Try {wider}; nlg-optverify sweep measures it on every line. {TUNE}")
    for flag, count in summary.constraints.items():
        lines.append(f"{flag} shuts out a better-scoring reference in {counted(count, 'error')}.")
    if summary.oov.count:
        lines.append(
            f"In {counted(summary.oov.count, 'error')} ({percent(summary.oov.share)}, {share_interval(summary.oov)}) "
            "the reference holds an unknown word: there the vocabulary is at fault."
        )
    return lines


def _grid_advice(summary: Summary) -> list[str]:
    if len(summary.grid) < 2 or summary.grid[0].change.low is None:
        return []
    rises = [cell for cell in summary.grid if cell.change.is_rise]
    if not rises:
        what = "beam and length penalty of the grid" if summary.settings.beams else "length penalty"
        return [f"No other {what} raises BLEU by more than chance."]
    best = max(rises, key=lambda cell: cell.bleu)
    return [
        f"{_flags(best, summary)} gains {best.change.delta:.2f} BLEU (95% interval {change_interval(best.change)}, "
        f"allowing for the {len(summary.grid) - 1} settings tried). {TUNE}"
    ]


def _flags(cell: Cell, summary: Summary) -> str:
    search = summary.settings.search
    flags = [f"--beam {cell.beam}"] if cell.beam != search.beam else []
    if cell.lenpen != search.lenpen:
        flags.append(f"--lenpen {cell.lenpen:g}{' in place of --unnormalized' if search.unnormalized else ''}")
    return " ".join(flags)


def caveats(summary: Summary) -> list[str]:
    """What a reader must know before quoting the figures."""
    settings = summary.settings
    lines = list(settings.warnings)
    if settings.subwords:
        lines.append(
            "The text is still in subwords, so BLEU and chrF are over pieces and not comparable "
            f"with published scores. Use {settings.subwords}."
        )
    if "unproved" in summary.shares:
        lines.append(
            "The outputs came as text, and tokenising them again can lower their scores. "
            "So search errors are unproved and counted apart; give the decoder's own pieces to prove them."
        )
    return lines
