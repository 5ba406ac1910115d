"""The demo, and t5-small against transformers. The first run downloads the model."""

import argparse
import json
import math
import shlex
from pathlib import Path

import pytest
from huggingface_support import ENGLISH, GERMAN, Family, Original, bundled, fairseq_generate, read_generated

from nlg_optverify.cli import demo
from nlg_optverify.errors import OptverifyError
from nlg_optverify.hosts.huggingface.data_bin import write_data_bin
from nlg_optverify.hosts.huggingface.tokenizer import Tokenizer, read_definition


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return demo.prepare_model(tmp_path_factory.mktemp("demo"))


def run(directory):
    parser = argparse.ArgumentParser()
    demo.add_arguments(parser)
    demo.run(parser.parse_args(["--dir", str(directory)]))


def test_every_sentence_has_two_different_references():
    rows = list(zip(ENGLISH, *map(bundled, demo.REFERENCES)))
    assert {len(bundled(name)) for name in (demo.SOURCE, *demo.REFERENCES)} == {len(set(ENGLISH))} == {100}
    assert all(all(row) and len(set(row)) == 3 for row in rows)


def test_greedy_output_of_t5_small_equals_transformers(model, tmp_path):
    sources = ENGLISH[::17]
    write_data_bin(model, sources, GERMAN[::17], tmp_path)
    lines = fairseq_generate(tmp_path, model.checkpoint, tmp_path, "--beam", 1)
    original = Original(demo.MODEL, Family("t5", None, text_prefix="translate English to German: ", start="<pad>"))
    for number, text in enumerate(sources):
        ids = original.greedy(text, 200)
        scores = original.lprobs(text, ids)[range(len(ids) + 1), [*ids, original.tokenizer.eos_token_id]]
        assert lines["H"][number][1].split() == original.tokenizer.convert_ids_to_tokens(ids)
        assert lines["D"][number][1] == original.tokenizer.decode(ids, clean_up_tokenization_spaces=False)
        assert float(lines["H"][number][0]) == pytest.approx(scores.mean().item() / math.log(2), abs=1e-5)


def test_t5_small_spells_out_control_tokens(model):
    tokenizer = Tokenizer(read_definition(model.path))
    # T5 has no piece for "<".
    assert tokenizer.decode(tokenizer.encode("a </s> <pad> <extra_id_0>")) == "a <unk>/s> <unk>pad> <unk>extra_id_0>"


def test_the_demo_reuses_the_import_and_judges_every_sentence(model, capfd, monkeypatch):
    directory, imported_at = model.path.parent, model.checkpoint.stat().st_mtime_ns
    monkeypatch.setenv("PATH", str(directory))
    monkeypatch.chdir(directory)
    run(directory)
    printed = capfd.readouterr()
    command = shlex.split(printed.out.splitlines()[0].removeprefix("$ "))
    assert Path(command[0]).name == "fairseq-generate"
    assert "--optverify" in command
    assert "BLEU" in printed.err
    assert "| INFO |" not in printed.err
    assert model.checkpoint.stat().st_mtime_ns == imported_at
    lines = (directory / "report" / "optverify-test.jsonl").read_text(encoding="utf-8").splitlines()
    records, outputs = [json.loads(line) for line in lines], read_generated(directory)["D"]
    assert [record["source"] for record in records] == ENGLISH
    assert [record["hypothesis"]["text"] for record in records] == [outputs[number][1] for number in range(100)]
    assert all(record["verdict"] != "skipped" and len(record["references"]) == 2 for record in records)


def test_a_folder_that_will_not_do_is_refused(model, tmp_path):
    (tmp_path / "source.en").write_text("The user's own text.\n")
    with pytest.raises(OptverifyError, match="would be overwritten"):
        demo.prepare_data(tmp_path, model)
    with pytest.raises(OptverifyError, match="cannot write"):
        run(tmp_path / "source.en")
    with pytest.raises(OptverifyError, match="separate paths"):
        run(tmp_path / "a,b")
