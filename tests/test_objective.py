"""The search's own output, fed back as the reference, must get the search's score under every option."""

import math
from pathlib import Path

import pytest
from toy import EXTENSIONS, TOLERANCE, assert_fed_back_scores, assert_same_records, generate, optverify

OPTIONS = [
    "",
    "--beam 1",
    "--lenpen 0.6",
    "--lenpen -0.5",
    "--unnormalized",
    "--temperature 0.5",
    "--temperature 1.7",
    "--unkpen 2",
    "--unkpen -11",
    "ENSEMBLE",
    "LM --lm-weight 0.4",
    "LM --lm-weight -0.2",
    "--prefix-size 2",
    "--min-len 16",
    "--max-len-b 5",
    "--max-len-a 0.5 --max-len-b 1",
    "--no-repeat-ngram-size 2",
    "BLOCKING --min-len 20",
    "SUPPRESSING",
    "--match-source-len",
    "--match-source-len --prefix-size 1 --min-len 7 --lenpen 2",
    "--print-alignment",
    "--left-pad-target --left-pad-source",
    "ENSEMBLE LM --lm-weight 0.3 --temperature 1.3 --unkpen 1 --lenpen 1.4 --prefix-size 1 --min-len 8",
    "ENSEMBLE BLOCKING --unnormalized --temperature 0.8 --max-len-b 9 --min-len 6 --beam 8",
]


def arguments(toy, options):
    """The model, and the flags, that a row of OPTIONS stands for."""
    spelt = {
        "ENSEMBLE": [],
        "LM": ["--lm-path", toy.lm],
        "BLOCKING": ["--task blocking --user-dir", EXTENSIONS],
        "SUPPRESSING": ["--task suppressing --user-dir", EXTENSIONS],
    }
    model = Path(f"{toy.model}:{toy.early}") if "ENSEMBLE" in options else toy.model
    return model, [item for word in options.split() for item in spelt.get(word, [word])]


@pytest.mark.parametrize("options", OPTIONS)
def test_fed_back_output_gets_the_score_of_the_search(options, toy, tmp_path):
    model, flags = arguments(toy, options)
    plain = generate(toy.bin, model, *flags)
    fed_back = toy.binarise(tmp_path / "bin", targets=[pieces for _, pieces in plain.outputs()])
    _, report = optverify(fed_back, model, tmp_path / "report", *flags)
    assert_fed_back_scores(plain, report)
    for record, [[scores]] in zip(report.records, plain.lines("P").values()):
        assert record.references[0].token_scores == pytest.approx([float(s) for s in scores.split()], abs=2e-4)


def test_the_options_above_do_change_what_is_searched(toy):
    def outputs(options):
        model, flags = arguments(toy, options)
        return [pieces for _, pieces in generate(toy.bin, model, *flags).outputs()]

    assert any("<unk>" in pieces for pieces in outputs("--unkpen -11"))
    assert outputs("BLOCKING --min-len 20") != outputs("--min-len 20")
    assert not any("▁und" in pieces.split() for pieces in outputs("SUPPRESSING"))


def test_half_precision_agrees_within_its_tolerance(toy, tmp_path):
    plain = generate(toy.bin, toy.model, "--fp16")
    fed_back = toy.binarise(tmp_path / "bin", targets=[pieces for _, pieces in plain.outputs()])
    _, report = optverify(fed_back, toy.model, tmp_path / "report", "--fp16")
    assert "dtype:fp16" in report.signature
    assert_fed_back_scores(plain, report, tolerance=report.settings.tolerance / 4)


def test_bfloat16_turns_no_verdict_but_by_a_tie(toy):
    full, brain = toy.verify(), toy.verify(bf16=True)
    assert brain.settings.search.dtype == "bf16" and brain.settings.decoder == "fairseq"
    for one, other in zip(full.records, brain.records):
        assert one.references[0].score == pytest.approx(other.references[0].score, abs=brain.settings.tolerance)
        if one.hypothesis.tokens == other.hypothesis.tokens:
            assert one.verdict == other.verdict or "near_tie" in other.flags


def test_runner_up_as_reference_is_a_model_error_by_the_gap_in_the_nbest_list(toy, tmp_path):
    nbests = generate(toy.bin, toy.model, "--lenpen 0.6 --nbest 5").lines("H").values()
    fed_back = toy.binarise(tmp_path / "bin", targets=[nbest[2][1] for nbest in nbests])
    _, report = optverify(fed_back, toy.model, tmp_path / "report", "--lenpen 0.6")
    for record, nbest in zip(report.records, nbests):
        assert record.margin == pytest.approx(float(nbest[2][0]) - float(nbest[0][0]), abs=TOLERANCE)
        assert (record.verdict, record.references[0].nbest_rank, record.lost_at) == ("model", 3, None)


def test_references_score_as_with_score_reference_at_the_defaults(toy, tmp_path):
    scored = generate(toy.bin, toy.model, "--score-reference").outputs()
    _, report = optverify(toy.bin, toy.model, tmp_path)
    assert [record.references[0].score for record in report.records] == pytest.approx([s for s, _ in scored], abs=1e-4)
    assert all(math.isfinite(record.margin) for record in report.records)


def test_batch_size_changes_no_verdict(toy, tmp_path):
    reports = [
        optverify(toy.bin, toy.early, tmp_path / size, f"--beam 2 --batch-size {size}")[1] for size in ("1", "7", "64")
    ]
    assert reports[0].counts["search"] and reports[0].counts["model"]
    assert len({report.signature for report in reports}) == 1
    for report in reports[1:]:
        assert_same_records(reports[0].records, report.records)


def test_signature_holds_the_batching_when_it_sets_the_length_limit(toy, tmp_path):
    flags = "--max-len-a 0.7 --max-len-b 0 --batch-size"
    alone, together = (optverify(toy.bin, toy.model, tmp_path / size, flags, size)[1] for size in ("1", "64"))
    assert alone.signature != together.signature
    assert len({record.max_len for record in together.records}) == 1 < len({record.max_len for record in alone.records})
    assert alone.counts["constraint"] > together.counts["constraint"]
