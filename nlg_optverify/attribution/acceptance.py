"""Narrowing the errors to those that the user counts as errors. Verdicts stay as they are."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from nlg_optverify.attribution.metrics import LOWER_IS_BETTER, METRIC_LABELS, get_metric
from nlg_optverify.attribution.records import ERRORS, Record
from nlg_optverify.attribution.settings import Acceptance, Settings
from nlg_optverify.errors import OptverifyError


def parse_acceptance(rule: str | None, error_lines: Iterable[str] | None, name: str, lines: int) -> Acceptance:
    """Read `METRIC:VALUE`, and the ids in the file `name`, for a test set of this many lines."""
    errors = None if error_lines is None else _parse_ids(error_lines, name, lines)
    if rule in (None, "none"):
        return Acceptance(errors=errors)
    metric, _, value = str(rule).lower().partition(":")
    try:
        threshold = float(value)
    except ValueError:
        threshold = -1
    if metric not in METRIC_LABELS or not 0 <= threshold <= 100:
        raise OptverifyError(
            f"cannot accept by {rule!r}: give one of {', '.join(METRIC_LABELS)} and a value from 0 to 100, like chrf:90"
        )
    return Acceptance(metric, threshold, errors)


def _parse_ids(error_lines: Iterable[str], name: str, lines: int) -> list[int]:
    ids = set()
    for number, line in enumerate(error_lines, start=1):
        text = line.partition("#")[0].strip()
        if text and not (text.isdecimal() and len(text) < 20 and int(text) < lines):
            raise OptverifyError(f"{name}, line {number}: expected one id from 0 to {lines - 1}, found {text[:40]!r}")
        if text:
            ids.add(int(text))
    return sorted(ids)


def apply_settings(records: Iterable[Record], settings: Settings) -> Iterator[Record]:
    """Set `accepted`, and measure any metric that the settings ask for and a record lacks."""
    rule = settings.acceptance
    errors = None if rule.errors is None else set(rule.errors)
    for record in records:
        if record.hypothesis is not None:
            for name in dict.fromkeys((settings.metric, rule.metric)):
                if name is not None and name not in record.statistics:
                    measure = get_metric(name, settings.bleu_tokenize).against([ref.text for ref in record.references])
                    record.statistics[name] = measure(record.hypothesis.text)
        record.accepted = record.verdict in ERRORS and (
            (errors is not None and record.id not in errors) or _is_close(record, settings)
        )
        yield record


def _is_close(record: Record, settings: Settings) -> bool:
    name, threshold = settings.acceptance.metric, settings.acceptance.threshold
    if name is None or threshold is None:
        return False
    score = round(get_metric(name, settings.bleu_tokenize, for_sentences=True).score(record.statistics[name]), 6)
    return score <= threshold if name in LOWER_IS_BETTER else score >= threshold
