"""import-hf as a user meets it: the files, the printed commands and the refusals."""

import argparse
import json
import os
import resource
import shutil
import subprocess
import sys
import sysconfig

import pytest
import torch
import transformers
from huggingface_support import FAMILIES, GERMAN, SOURCES, fairseq_generate, save_tiny_model

from nlg_optverify.cli import import_hf
from nlg_optverify.errors import OptverifyError
from nlg_optverify.hosts import huggingface
from nlg_optverify.hosts.huggingface.data_bin import write_data_bin
from nlg_optverify.hosts.huggingface.folder import import_model


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    root = tmp_path_factory.mktemp("originals")

    def saved(name):
        if not (root / name).exists():
            save_tiny_model(FAMILIES[name], root / name)
        return str(root / name)

    return saved


@pytest.fixture(scope="module")
def bart(tiny, tmp_path_factory):
    """An imported model, with a data-bin in its parent folder."""
    folder = import_model(tiny("bart"), tmp_path_factory.mktemp("bart") / "model")
    write_data_bin(folder, SOURCES, GERMAN[: len(SOURCES)], folder.path.parent)
    return folder


def run(*arguments):
    parser = argparse.ArgumentParser()
    import_hf.add_arguments(parser)
    import_hf.run(parser.parse_args([*map(str, arguments)]))


def refusal(*arguments):
    with pytest.raises(OptverifyError) as caught:
        run(*arguments)
    assert "\n" not in str(caught.value)
    return str(caught.value)


def edited_copy(original, folder, **settings):
    shutil.copytree(original, folder)
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps({**config, **settings}))
    return folder


def test_the_printed_commands_lead_to_a_report(tiny, tmp_path, capsys):
    (tmp_path / "source.txt").write_text("\ufeff" + "\r\n".join(SOURCES), encoding="utf-8")
    (tmp_path / "reference.txt").write_text("\n".join(GERMAN[: len(SOURCES)]) + "\n", encoding="utf-8")
    run(tiny("marian"), tmp_path / "my model", "-s", "en", "-t", "de")
    assert sorted(os.listdir(tmp_path / "my model")) == ["bpe.json", "dict.de.txt", "dict.en.txt", "model.pt"]
    commands = [line for line in capsys.readouterr().out.splitlines() if line.startswith("  ")]
    environment = {**os.environ, "PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]}
    script = " && ".join(commands) + " --max-len-b 30 --optverify-deeper none"
    result = subprocess.run(script, shell=True, cwd=tmp_path, env=environment, capture_output=True, encoding="utf-8")
    assert result.returncode == 0, result.stderr
    assert f"S-0\t{SOURCES[0]}\n" in result.stdout
    (records,) = tmp_path.glob("optverify/*/optverify-test.jsonl")
    references = [json.loads(line)["references"][0] for line in records.read_text(encoding="utf-8").splitlines()]
    assert [reference["text"] for reference in references] == GERMAN[: len(SOURCES)]
    # Marian splits German with a model of its own, whether the reference comes as text or in the data-bin.
    pieces = (tmp_path / "pieces.de").read_text(encoding="utf-8").splitlines()
    assert [reference["tokens"][:-1] for reference in references] == [line.split() for line in pieces]


def test_the_checkpoint_is_plain_data_and_equals_the_model_in_memory(tiny, bart, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pretrained = huggingface.load_pretrained(tiny("bart"))
    assert not os.listdir(tmp_path)
    assert not pretrained.model.training
    assert pretrained.bpe is pretrained.model.text_bpe()
    saved = torch.load(bart.checkpoint, weights_only=True)["model"]
    torch.testing.assert_close(dict(saved), dict(pretrained.model.state_dict()), atol=0, rtol=0)
    tables = "encoder.embedding.tokens", "decoder.embedding.tokens", "decoder.output_projection.weight"
    assert len({saved[name].data_ptr() for name in tables}) == 1


def test_weights_stored_in_half_precision_come_back_in_fp32(tiny, tmp_path):
    half = shutil.copytree(tiny("m2m-100"), tmp_path / "half")
    transformers.AutoModelForSeq2SeqLM.from_pretrained(half).half().save_pretrained(half)
    model = huggingface.load_pretrained(str(half), source_lang="en", target_lang="de").model
    assert {parameter.dtype for parameter in model.parameters()} == {torch.float32}


def test_identity_holds_what_moves_the_scores(tiny):
    def identity(name, **options):
        return huggingface.load_pretrained(tiny(name), **options).model.identity

    assert identity("t5", prompt="a") != identity("t5", prompt="b")
    pairs = [("en", "de"), ("en", "fr"), ("fr", "de")]
    assert len({identity("m2m-100", source_lang=source, target_lang=target) for source, target in pairs}) == 3
    assert identity("bart") == identity("bart", source_lang="article", target_lang="summary")


def test_t5_takes_its_prompt_from_the_config(tiny, tmp_path):
    tasks = {"translation_en_to_de": {"prefix": "in German: "}, "summarization": {"prefix": "in short: "}}
    model = edited_copy(tiny("t5"), tmp_path / "t5", task_specific_params=tasks)
    assert huggingface.load_pretrained(str(model), source_lang="en", target_lang="de").model.prompt == "in German: "
    for languages in ([], ["-s", "de", "-t", "en"]):
        message = refusal(model, tmp_path / "out", *languages)
        assert all(part in message for part in ('"in German: "', '"in short: "', '--prompt ""', "en to de"))


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("m2m-100", [], "needs --source-lang"),
        ("m2m-100", ["-s", "en"], "needs --target-lang"),
        ("nllb", ["-s", "eng_Latn", "-t", "de"], "--target-lang de is unknown to this model (it knows deu_Latn"),
        ("marian-multilingual", [], "needs --target-lang (it knows de, fr"),
        ("bart", ["--prompt", "word " * 100], "--prompt leaves no room"),
    ],
)
def test_wrong_options_are_refused_and_leave_nothing(tiny, tmp_path, name, options, expected):
    assert expected in refusal(tiny(name), tmp_path / "out", *options)
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"model_type": "gpt2", "is_encoder_decoder": False}, "is not an encoder-decoder"),
        ({"model_type": "led"}, "is not supported"),
        ({"model_type": "unheard-of"}, "cannot load the config"),
        ({"activation_function": "tanh"}, "activation tanh"),
        ({"decoder_layers": 4}, "lacks 26 of"),
    ],
)
def test_other_networks_are_refused(tiny, tmp_path, settings, expected):
    assert expected in refusal(edited_copy(tiny("bart"), tmp_path / "edited", **settings), tmp_path / "out")


def test_a_network_that_we_misread_is_refused(tiny, tmp_path):
    # M2M-100 counts positions from its padding id, which every published model has at 1.
    edited = edited_copy(tiny("m2m-100"), tmp_path / "edited", pad_token_id=0)
    assert "nats off transformers" in refusal(edited, tmp_path / "out", "-s", "en", "-t", "de")


def test_missing_and_broken_files_are_refused(tiny, tmp_path):
    assert "there is no folder" in refusal(tmp_path / "absent", tmp_path / "out")
    assert "no config.json" in refusal(tmp_path, tmp_path / "out")
    broken = shutil.copytree(tiny("bart"), tmp_path / "broken")
    (broken / "model.safetensors").write_bytes(b"cut short")
    assert "cannot load the weights" in refusal(broken, tmp_path / "out")
    for file in broken.iterdir():
        if file.is_file() and file.name != "config.json":
            file.unlink()
    assert "tokeniser" in refusal(broken, tmp_path / "out")


def test_a_name_that_cannot_be_fetched_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert "check the name and the connection" in refusal("nobody/no-such-model", tmp_path / "out")


def test_a_bad_folder_is_found_before_the_model_is_read(bart, tmp_path):
    before = bart.checkpoint.read_bytes()
    assert "exists already" in refusal(tmp_path / "absent", bart.path)
    assert bart.checkpoint.read_bytes() == before
    assert "cannot write" in refusal(tmp_path / "absent", bart.checkpoint / "below-a-file")
    assert "splits paths" in refusal(tmp_path / "absent", tmp_path / "a:b")


def test_a_failed_write_leaves_nothing(tiny, bart, tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (bart.checkpoint.stat().st_size // 2, limits[1]))
    try:
        message = refusal(tiny("bart"), tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "cannot write" in message
    assert not os.listdir(tmp_path)


def test_a_missing_extra_is_named(tiny, tmp_path, monkeypatch):
    original = tiny("bart")
    monkeypatch.setitem(sys.modules, "transformers", None)
    assert "nlg_optverify[hf]" in refusal(original, tmp_path / "out")


def test_only_the_conversion_imports_transformers(bart):
    script = f"""
import sys
import nlg_optverify.cli.demo, nlg_optverify.cli.import_hf
assert "torch" not in sys.modules
from nlg_optverify.hosts.huggingface import register
register()
register()
from fairseq.checkpoint_utils import load_model_ensemble
(model,), _ = load_model_ensemble([{str(bart.checkpoint)!r}], {{"data": {str(bart.path)!r}}})
assert model.text_bpe().encode("Hello")
assert "transformers" not in sys.modules
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_another_dictionary_is_refused(bart, tmp_path):
    write_data_bin(bart, SOURCES, SOURCES, tmp_path)
    lines = (tmp_path / "dict.tgt.txt").read_text(encoding="utf-8").splitlines(keepends=True)
    (tmp_path / "dict.tgt.txt").write_text("".join(reversed(lines)), encoding="utf-8")
    with pytest.raises(OptverifyError, match="--tgtdict"):
        fairseq_generate(tmp_path, bart.checkpoint, tmp_path)


def test_a_checkpoint_on_its_own_needs_the_folder_for_bpe(bart, tmp_path):
    alone = shutil.copy(bart.checkpoint, tmp_path)
    with pytest.raises(OptverifyError, match=r"bpe\.json"):
        fairseq_generate(bart.path.parent, alone, tmp_path)
    lines = fairseq_generate(bart.path.parent, alone, tmp_path, "--huggingface-dir", bart.path, "--max-len-b", 3)
    assert lines["S"][0] == [SOURCES[0]]


def test_batches_and_an_ensemble_of_copies_change_no_output(bart, tmp_path):
    def hypotheses(path, *flags):
        return fairseq_generate(bart.path.parent, path, tmp_path, "--max-len-b", 12, "--temperature", 0.7, *flags)["H"]

    together = hypotheses(bart.checkpoint)
    for other in (hypotheses(bart.checkpoint, "--batch-size", 1), hypotheses(f"{bart.checkpoint}:{bart.checkpoint}")):
        for number, (score, symbols) in together.items():
            assert (float(other[number][0]), other[number][1]) == (pytest.approx(float(score), abs=1e-5), symbols)


def test_alignment_weights_are_those_of_transformers(tiny):
    pretrained = huggingface.load_pretrained(tiny("bart"))
    pretrained.model.make_generation_fast_(need_attn=True)
    # This BART's ids are already in fairseq's order.
    found = pretrained.model(torch.tensor([[1, 1, 9, 8, 2], [7, 6, 5, 9, 2]]), None, torch.tensor([[2, 30]] * 2))
    network = transformers.AutoModelForSeq2SeqLM.from_pretrained(tiny("bart"), attn_implementation="eager")
    output = network(torch.tensor([[0, 9, 8, 2]]), decoder_input_ids=torch.tensor([[2, 0, 30]]), output_attentions=True)
    expected = output.cross_attentions[-1].mean(dim=1)[0, 1:, 1:]
    torch.testing.assert_close(found[1]["attn"][0][0], torch.nn.functional.pad(expected, (2, 0)))


def test_print_alignment_points_into_the_visible_source(bart, tmp_path):
    lines = fairseq_generate(bart.path.parent, bart.checkpoint, tmp_path, "--print-alignment", "--max-len-b", 5)
    assert len(lines["A"]) == len(SOURCES)
    assert all(fields[0] for fields in lines["A"].values())
