"""A model-written toy language pair, and fairseq's real commands run on it."""

import io
import os
import random
import shutil
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import sentencepiece
from sacremoses import MosesTokenizer
from subword_nmt import apply_bpe, learn_bpe

import nlg_optverify

EXTENSIONS = Path(__file__).parent / "toy_extensions"
TEST_LINES = 24
TOLERANCE = 1e-4

# Several translations of one word make the model unsure, so that searches have something to miss.
NOUNS = {
    "dog": ["Hund", "Köter"],
    "bird": ["Vogel"],
    "man": ["Mann", "Herr", "Kerl"],
    "cook": ["Koch", "Küchenchef"],
    "king": ["König"],
    "fish": ["Fisch"],
}
ADJECTIVES = {"old": ["alte", "betagte"], "small": ["kleine", "sehr kleine"], "red": ["rote"], "very old": ["uralte"]}
VERBS = {"sleeps": ["schläft", "ruht sich aus"], "runs": ["läuft", "rennt"], "sings": ["singt"], "waits": ["wartet ab"]}
PLACES = {"here": ["hier"], "at home": ["zu Hause", "daheim"], "today": ["heute", "an diesem Tag"]}

TRANSFORMER = " ".join(
    f"--{side}-layers 2 --{side}-embed-dim 32 --{side}-ffn-embed-dim 48 --{side}-attention-heads 2"
    for side in ("encoder", "decoder")
)
TRAINING = (
    "--optimizer adam --lr 0.006 --clip-norm 1 --dropout 0 --batch-size 32 --num-workers 0 --cpu "
    "--disable-validation --no-epoch-checkpoints --no-save-optimizer-state --log-format none"
)


def sentence_pairs(count, seed):
    chance = random.Random(seed)

    def clause():
        tables = [ADJECTIVES] * chance.randint(0, 1) + [NOUNS, VERBS] + [PLACES] * chance.randint(0, 1)
        chosen = [chance.choice(list(table.items())) for table in tables]
        return " ".join(["the", *(word for word, _ in chosen)]), " ".join(
            ["der", *(chance.choice(de) for _, de in chosen)]
        )

    for _ in range(count):
        clauses = [clause() for _ in range(chance.choice([1, 1, 2]))]
        yield " and ".join(en for en, _ in clauses) + ".", " und ".join(de for _, de in clauses) + "."


def write_lines(path, lines):
    Path(path).write_bytes("".join(f"{line}\n" for line in lines).encode())
    return path


def read_lines(path):
    return Path(path).read_bytes().decode().split("\n")[:-1]


@dataclass
class Finished:
    status: int
    stdout: str
    stderr: str

    def lines(self, tag):
        """fairseq's lines of one kind, split at tabs, by id; several for an n-best list."""
        found = {}
        for line in self.stdout.split("\n"):
            if line.startswith(f"{tag}-"):
                name, *cells = line.split("\t")
                found.setdefault(int(name[2:]), []).append(cells)
        return dict(sorted(found.items()))

    def outputs(self):
        return [(float(nbest[0][0]), nbest[0][1]) for nbest in self.lines("H").values()]

    def refusal(self):
        """The one line with which a command failed."""
        errors = [line for line in self.stderr.splitlines() if ": error: " in line]
        assert self.status != 0 and len(errors) == 1 and "Traceback" not in self.stderr, self.stderr
        return errors[0]


def words(arguments):
    """Strings are split at spaces, and paths are not."""
    return [word for item in arguments for word in (item.split() if isinstance(item, str) else [str(item)])]


def call(main, name, *arguments, check=True):
    """Run a command's own entry point in this process, which saves importing torch each time."""
    before, sys.argv = sys.argv, [name, *words(arguments)]
    stdout, stderr, status = io.StringIO(), io.StringIO(), 0
    try:
        with redirect_stdout(stdout), redirect_stderr(stderr):
            main()
    except SystemExit as stop:
        status = stop.code or 0
    finally:
        sys.argv = before
    assert not (check and status), stderr.getvalue()
    return Finished(status, stdout.getvalue(), stderr.getvalue())


def fairseq(command, *arguments, check=True):
    nlg_optverify.register()
    return call(import_module(f"fairseq_cli.{command}").cli_main, f"fairseq-{command}", *arguments, check=check)


def cli(*arguments, check=True):
    return call(import_module("nlg_optverify.cli.main").main, "nlg-optverify", *arguments, check=check)


def command_line(program, *arguments):
    return [str(Path(sys.executable).with_name(program)), *words(arguments)]


def spawn(program, *arguments, **options):
    """Run an installed command as users do."""
    environment = {**os.environ, "OMP_NUM_THREADS": "1", **options.pop("env", {})}
    done = subprocess.run(command_line(program, *arguments), capture_output=True, env=environment, **options)
    return Finished(done.returncode, done.stdout.decode(), done.stderr.decode())


def generate(data, model, *arguments, check=True):
    return fairseq("generate", data, "--path", model, "--num-workers 0 --cpu --max-len-b 40", *arguments, check=check)


def optverify(data, model, directory, *arguments):
    finished = generate(data, model, "--optverify --optverify-dir", directory, *arguments)
    return finished, nlg_optverify.load(directory)


def train(data, directory, updates, *arguments):
    fairseq("train", data, TRAINING, f"--max-update {updates} --save-dir", directory, *arguments)
    return directory / "checkpoint_last.pt"


class Toy:
    """A folder laid out like a released model, with its raw text in `text/` and its data-bin in `bin/`."""

    def __init__(self, folder):
        self.folder, self.bin = folder, folder / "bin"
        self.model, self.early, self.lm = folder / "model.pt", folder / "early.pt", folder / "lm" / "checkpoint_last.pt"
        self.source, self.reference = folder / "text" / "test.en", folder / "text" / "test.de"
        self.sentencepiece = folder / "sentencepiece.model"

    def build(self):
        text = self.folder / "text"
        text.mkdir(parents=True)
        for split, count, seed in (("train", 640, 0), ("valid", 8, 1), ("test", TEST_LINES, 2)):
            for language, lines in zip(("en", "de"), zip(*sentence_pairs(count, seed))):
                write_lines(text / f"{split}.{language}", lines)
        sentencepiece.SentencePieceTrainer.train(
            input=[text / "train.en", text / "train.de"],
            model_prefix=self.folder / "sentencepiece",
            model_type="bpe",
            vocab_size=150,
            character_coverage=1.0,
            minloglevel=2,
        )
        for path in list(text.iterdir()):
            write_lines(text / f"pieces.{path.name}", self.pieces(read_lines(path)))
        symbols = [line.split("\t")[0] for line in read_lines(self.folder / "sentencepiece.vocab")[3:]]
        for name in ("dict.en.txt", "dict.de.txt"):
            write_lines(self.folder / name, (f"{symbol} 1" for symbol in symbols))
        splits = [item for split in ("train", "valid", "test") for item in (f"--{split}pref", text / f"pieces.{split}")]
        self._preprocess(self.bin, *splits)
        self._train()

    def _train(self):
        pre_norm = "--encoder-normalize-before --decoder-normalize-before --share-all-embeddings"
        train(self.bin, self.folder / "a", 120, "--arch transformer", TRANSFORMER, pre_norm).rename(self.model)
        train(self.bin, self.folder / "b", 50, "--arch transformer", TRANSFORMER).rename(self.early)
        dictionary, text = self.folder / "dict.de.txt", self.folder / "text"
        splits = ["--trainpref", text / "pieces.train.de", "--validpref", text / "pieces.valid.de"]
        fairseq("preprocess", "--only-source --srcdict", dictionary, "--destdir", self.folder / "lm-bin", *splits)
        shape = "--arch transformer_lm --decoder-layers 1 --decoder-embed-dim 16 --decoder-ffn-embed-dim 16"
        train(self.folder / "lm-bin", self.lm.parent, 20, "--task language_modeling --sample-break-mode eos", shape)

    def release(self, folder):
        """An ensemble laid out like fairseq's released WMT models, on Moses tokens and BPE codes."""
        folder.mkdir()
        splits = [(split, language) for split in ("train", "valid", "test") for language in ("en", "de")]
        tokenised = {
            (split, language): [
                MosesTokenizer(language).tokenize(line, return_str=True)
                for line in read_lines(self.folder / "text" / f"{split}.{language}")
            ]
            for split, language in splits
        }
        with (folder / "bpecodes").open("w+", encoding="utf-8") as codes:
            learn_bpe.learn_bpe(tokenised["train", "en"] + tokenised["train", "de"], codes, 60)
            codes.seek(0)
            bpe = apply_bpe.BPE(codes)
        for (split, language), lines in tokenised.items():
            write_lines(folder / f"{split}.{language}", map(bpe.process_line, lines))
        prefixes = [item for split in ("train", "valid", "test") for item in (f"--{split}pref", folder / split)]
        fairseq("preprocess", "-s en -t de --destdir", folder, *prefixes)
        train(folder, folder, 40, "--arch transformer -s en -t de", TRANSFORMER).rename(folder / "model1.pt")
        shutil.copy(folder / "model1.pt", folder / "model2.pt")

    def pieces(self, lines):
        encoder = sentencepiece.SentencePieceProcessor(model_file=str(self.sentencepiece))
        return [" ".join(pieces) for pieces in encoder.encode(list(lines), out_type=str)]

    def binarise(self, directory, sources=None, targets=None):
        """A data-bin of these lines of pieces; by default the test set's sources, and no target side."""
        directory.mkdir(parents=True, exist_ok=True)
        write_lines(directory / "text.en", self.pieces(read_lines(self.source)) if sources is None else sources)
        if targets is not None:
            write_lines(directory / "text.de", targets)
        self._preprocess(directory, "--testpref", directory / "text", "--only-source" if targets is None else "")
        return directory

    def _preprocess(self, directory, *arguments):
        dictionary = self.folder / "dict.de.txt"
        fairseq(
            "preprocess",
            "-s en -t de --srcdict",
            dictionary,
            "--destdir",
            directory,
            *arguments,
            "--tgtdict",
            dictionary,
        )
        for name in ("dict.txt", "dict.de.txt"):  # a language model reads the first
            (directory / name).write_bytes(dictionary.read_bytes())

    def verify(self, sources=None, references=None, **options):
        options = {"max_len_b": 40, "quiet": True, "cpu": True, **options}
        model = options.pop("model", self.model)
        return nlg_optverify.verify(model, sources or self.source, references or self.reference, **options)


def assert_same_records(first, second, *, deeper=True):
    """The same tokens and verdicts, and scores within the tolerance."""
    assert len(first) == len(second)
    for one, other in zip(first, second):
        assert _exact_part(one, deeper) == _exact_part(other, deeper)
        for mine, theirs in zip([one.hypothesis, *one.references], [other.hypothesis, *other.references]):
            if mine and mine.score is not None:
                assert abs(mine.score - theirs.score) < TOLERANCE


def _exact_part(record, deeper):
    sequences = [sequence and sequence.tokens for sequence in (record.hypothesis, *record.references)]
    found = (
        deeper
        and record.deeper
        and (record.deeper.status, record.deeper.hypothesis and record.deeper.hypothesis.tokens)
    )
    return record.id, record.verdict, record.reason, record.flags, record.lost_at, sequences, found


def assert_fed_back_scores(finished, report, tolerance=TOLERANCE):
    """`report` has the outputs of `finished` as its references, and must give them the search's scores."""
    outputs = finished.outputs()
    assert len(outputs) == len(report.records) > 0
    for (score, _), record in zip(outputs, report.records):
        reference = record.references[0]
        assert abs(reference.score - score) < tolerance, record
        assert reference.reachable and reference.nbest_rank == 1
        assert record.verdict == ("model" if reference.oov else "correct")
