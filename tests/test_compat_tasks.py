"""fairseq's tasks and architectures train and generate under the start-up hook."""

import importlib.util

import numpy as np
import pytest
import soundfile
from compat_support import (
    ONE_EPOCH,
    SENTENCE_COUNT,
    SHORT_SEARCH,
    TINY_DECODER,
    TINY_TRANSFORMER,
    fairseq,
    hypotheses,
    preprocess,
    sentences,
    write_dictionary,
)

FCONV = "--encoder-embed-dim 8 --decoder-embed-dim 8 --encoder-layers [(8,3)]*2 --decoder-layers [(8,3)]*2"
LSTM = "--encoder-embed-dim 8 --decoder-embed-dim 8 --decoder-out-embed-dim 8"
TRANSLATION_SETUPS = {
    # name: (task options, training options)
    "post-norm transformer": ("", f"--arch transformer {TINY_TRANSFORMER} --num-batch-buckets 2 --max-tokens 99"),
    "fconv": ("", f"--arch fconv {FCONV}"),
    "lstm": ("", f"--arch lstm {LSTM}"),
    "mbart": (
        "--task translation_from_pretrained_bart --langs en,de -s en -t de",
        f"--arch mbart_base {TINY_TRANSFORMER}",
    ),
    "multilingual": (
        "--task multilingual_translation --lang-pairs en-de --decoder-langtok",
        f"--arch multilingual_transformer {TINY_TRANSFORMER}",
    ),
    "multi simple epoch": (
        "--task translation_multi_simple_epoch --lang-pairs en-de --decoder-langtok",
        f"--arch transformer {TINY_TRANSFORMER}",
    ),
}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return preprocess(tmp_path_factory.mktemp("compat"))


@pytest.mark.parametrize("setup", TRANSLATION_SETUPS)
def test_translation_trains_and_generates(setup, data, tmp_path):
    task, training = TRANSLATION_SETUPS[setup]
    fairseq("train", f"{data} {task} {training} {ONE_EPOCH}", tmp_path)
    generation = f"{data} {task} -s en -t de --path checkpoints/checkpoint_last.pt {SHORT_SEARCH}"
    assert len(hypotheses(fairseq("generate", generation, tmp_path))) == SENTENCE_COUNT


@pytest.fixture(scope="module")
def monolingual_data(data):
    splits = "--trainpref text.de --validpref text.de --testpref text.de"
    fairseq("preprocess", f"--only-source {splits} --srcdict dict.txt --destdir lm-bin", data.parent)
    return data.parent / "lm-bin"


def test_language_model_trains_scores_and_fuses(data, monolingual_data, tmp_path):
    task = f"{monolingual_data} --task language_modeling --sample-break-mode eos"
    fairseq("train", f"{task} --arch transformer_lm {TINY_DECODER} {ONE_EPOCH} --save-dir lm", tmp_path)
    scoring = fairseq("eval_lm", f"{task} --path lm/checkpoint_last.pt --batch-size 3 --cpu", tmp_path)
    assert "Perplexity" in scoring.stdout + scoring.stderr

    fairseq("train", f"{data} --arch lstm {LSTM} {ONE_EPOCH}", tmp_path)
    write_dictionary(data / "dict.txt")
    fusion = f"{data} --path checkpoints/checkpoint_last.pt --lm-path lm/checkpoint_last.pt --lm-weight 0.5"
    assert len(hypotheses(fairseq("generate", f"{fusion} {SHORT_SEARCH}", tmp_path))) == SENTENCE_COUNT


def test_hydra_train(monolingual_data, tmp_path):
    overrides = (
        f"task=language_modeling task.data={monolingual_data} model=transformer_lm model.decoder_layers=1 "
        "model.decoder_embed_dim=16 model.decoder_ffn_embed_dim=16 optimizer=adam dataset.batch_size=3 "
        f"dataset.num_workers=0 optimization.max_update=1 common.cpu=true checkpoint.save_dir={tmp_path} "
        "distributed_training.distributed_world_size=1"
    )
    fairseq("hydra_train", overrides, tmp_path)
    assert (tmp_path / "checkpoint_last.pt").is_file()


def write_speech_data(folder, suffix):
    random = np.random.default_rng(0)
    rows = ["id\taudio\tn_frames\ttgt_text"]
    for index, sentence in enumerate(sentences(0)):
        frames, path = 20 + 4 * index, folder / f"{index}{suffix}"
        if suffix == ".npy":
            np.save(path, random.normal(size=(frames, 80)).astype("float32"))
        else:
            soundfile.write(path, random.uniform(-0.5, 0.5, 160 * frames + 240), 16000)
        rows.append(f"{index}\t{path}\t{frames}\t{sentence}")
    for split in ("train", "valid", "test"):
        (folder / f"{split}.tsv").write_text("\n".join(rows) + "\n")
    write_dictionary(folder / "dict.txt")
    (folder / "config.yaml").write_text("vocab_filename: dict.txt\ntransforms:\n  '*': [utterance_cmvn]\n")


@pytest.mark.parametrize(
    ("suffix", "architecture"),
    [(".npy", "s2t_transformer --conv-channels 16"), (".wav", "convtransformer")],
)
def test_speech_to_text_trains_and_generates(suffix, architecture, tmp_path):
    if suffix == ".wav" and importlib.util.find_spec("torchaudio") is None:
        pytest.skip("conda-forge's fairseq comes without torchaudio")
    write_speech_data(tmp_path, suffix)
    task = f"{tmp_path} --task speech_to_text"
    fairseq("train", f"{task} --arch {architecture} {TINY_TRANSFORMER} {ONE_EPOCH}", tmp_path)
    result = fairseq("generate", f"{task} --path checkpoints/checkpoint_last.pt {SHORT_SEARCH}", tmp_path)
    assert len(hypotheses(result)) == SENTENCE_COUNT


def test_audio_is_mixed_normalised_and_resampled(tmp_path):
    from fairseq.data.audio.audio_utils import get_waveform

    def tone(rate):
        return np.sin(2 * np.pi * 440 * np.arange(rate) / rate)

    soundfile.write(tmp_path / "stereo.wav", np.stack([0.4 * tone(8000), 0.2 * tone(8000)], axis=1), 8000)
    waveform, rate = get_waveform(str(tmp_path / "stereo.wav"), output_sample_rate=16000, normalize_volume=True)
    assert rate == 16000
    np.testing.assert_allclose(waveform[0, 200:-200], 0.75 * tone(16000)[200:-200], atol=0.01)
