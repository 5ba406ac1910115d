"""Runs fairseq's own commands on toy data, each in a new interpreter, so that the start-up hook repairs them."""

import os
import random
import subprocess
import sys

WORDS = ["red", "green", "blue", "cat", "dog", "bird", "runs", "sleeps"]
SENTENCE_COUNT = 6
TINY_DECODER = "--decoder-layers 1 --decoder-embed-dim 16 --decoder-ffn-embed-dim 16 --decoder-attention-heads 2"
TINY_ENCODER = TINY_DECODER.replace("decoder", "encoder")
TINY_TRANSFORMER = f"{TINY_ENCODER} {TINY_DECODER}"
ONE_EPOCH = "--optimizer adam --lr 0.001 --max-epoch 1 --batch-size 3 --num-workers 0 --cpu --no-epoch-checkpoints"
SHORT_SEARCH = "--beam 2 --max-len-b 4 --batch-size 6 --num-workers 0 --cpu"


def python(*arguments, cwd=None, check=True, **environment):
    result = subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=cwd,
        env={**os.environ, "OMP_NUM_THREADS": "1", **environment},
        capture_output=True,
        text=True,
    )
    assert not check or result.returncode == 0, result.stdout[-2000:] + result.stderr[-4000:]
    return result


def fairseq(command, arguments, cwd, **options):
    """Like the console script `fairseq-COMMAND`, which keeps the working directory off the import path."""
    script = f"import sys; del sys.path[0]; from fairseq_cli.{command} import cli_main; cli_main()"
    return python("-c", script, *arguments.split(), cwd=cwd, **options)


def sentences(seed):
    """Of different lengths, so that batches are padded."""
    choose = random.Random(seed).choices
    return [" ".join(choose(WORDS, k=length + 4)) for length in range(SENTENCE_COUNT)]


def write_dictionary(path):
    path.write_text("".join(f"{word} 1\n" for word in WORDS))


def preprocess(folder):
    for seed, language in enumerate(["en", "de"]):
        (folder / f"text.{language}").write_text("\n".join(sentences(seed)) + "\n")
    write_dictionary(folder / "dict.txt")
    splits = "--trainpref text --validpref text --testpref text"
    fairseq("preprocess", f"-s en -t de {splits} --srcdict dict.txt --joined-dictionary --destdir bin", folder)
    return folder / "bin"


def hypotheses(result):
    return sorted(line for line in result.stdout.splitlines() if line.startswith("H-"))
