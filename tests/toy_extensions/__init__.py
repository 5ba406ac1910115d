"""A user's own `--user-dir`: it brings tasks and models, and imports the plugin."""

import json
import os
import signal

import torch
from fairseq import search
from fairseq.models import (
    FairseqDecoder,
    FairseqEncoder,
    FairseqEncoderDecoderModel,
    register_model,
    register_model_architecture,
)
from fairseq.sequence_generator import SequenceGenerator
from fairseq.tasks import register_task
from fairseq.tasks.translation import TranslationConfig, TranslationTask

import nlg_optverify  # noqa: F401


class TableEncoder(FairseqEncoder):
    def forward(self, src_tokens, src_lengths=None):
        return {"word": src_tokens[:, -2]}

    def reorder_encoder_out(self, encoder_out, new_order):
        return {"word": encoder_out["word"][new_order]}


class TableDecoder(FairseqDecoder):
    """Looks up P(next | last source word, prefix). What the table leaves out is nearly impossible, but for the end."""

    def __init__(self, dictionary, table):
        super().__init__(dictionary)
        self.table = table
        self.unused = torch.nn.Parameter(torch.zeros(1))

    def forward(self, prev_output_tokens, encoder_out=None):
        words = self.dictionary
        probabilities = torch.full((*prev_output_tokens.shape, len(words)), 1e-9)
        for row, tokens in enumerate(prev_output_tokens.tolist()):
            table = self.table[words[int(encoder_out["word"][row])]]
            for step in range(len(tokens)):
                prefix = " ".join(words[token] for token in tokens[1 : step + 1])
                for word, probability in table.get(prefix, {"</s>": 1}).items():
                    probabilities[row, step, words.index(word)] = probability
        return probabilities.log(), None

    def max_positions(self):
        return 100


@register_model("table")
class TableModel(FairseqEncoderDecoderModel):
    @classmethod
    def build_model(cls, args, task):
        return cls(TableEncoder(task.source_dictionary), TableDecoder(task.target_dictionary, json.loads(args.table)))


@register_model_architecture("table", "table")
def table_architecture(args):
    pass


def task_that(name, change):
    """Register plain translation, but with `change(generator)` applied."""

    def build_generator(self, models, args, **options):
        generator = TranslationTask.build_generator(self, models, args, **options)
        change(generator)
        return generator

    register_task(name, dataclass=TranslationConfig)(
        type(name, (TranslationTask,), {"build_generator": build_generator})
    )


class PlainBlocker(torch.nn.Module):
    """What fairseq's CUDA extension does."""

    no_repeat_ngram_size = 2

    def forward(self, tokens, lprobs, bsz, beam_size, step):
        for row, history in enumerate(tokens[:, : step + 1].tolist()):
            for first, second in zip(history, history[1:]):
                if first == history[-1]:
                    lprobs[row, second] = -torch.inf
        return lprobs


class RewardingSearch(search.BeamSearch):
    """Adds a word reward that the plugin cannot know of."""

    def step(self, step, lprobs, *rest):
        return super().step(step, lprobs + 0.05, *rest)


class CensoringSearch(search.BeamSearch):
    """Bars a word that the plugin cannot know of."""

    def step(self, step, lprobs, *rest):
        lprobs[:, :, self.censored] = -torch.inf
        return super().step(step, lprobs, *rest)


class OwnGenerator(SequenceGenerator):
    pass


def censor(generator):
    generator.search = CensoringSearch(generator.tgt_dict)
    generator.search.censored = generator.tgt_dict.index("▁der")


def suppress(generator):
    generator.token_indices_to_suppress = torch.tensor([generator.tgt_dict.index("▁und")])


def starve(generator):
    """Teacher forcing really runs out of memory on more than three sentences."""

    def allocate(layer, inputs):
        length, rows, _ = inputs[0].shape
        if length > 1 and rows > 3:
            torch.empty(2**60, dtype=torch.uint8)

    generator.model.single_model.decoder.layers[0].register_forward_pre_hook(allocate)


def die(generator):
    """Send this process a signal at the batch that the environment names."""
    encoder, batches = generator.model.single_model.encoder, iter(range(10**6))

    def count(*_):
        if next(batches) == int(os.environ.get("DIE_AT", -1)):
            os.kill(os.getpid(), signal.SIGKILL)

    encoder.layers[0].register_forward_pre_hook(count)


task_that("blocking", lambda generator: setattr(generator, "repeat_ngram_blocker", PlainBlocker()))
task_that("rewarding", lambda generator: setattr(generator, "search", RewardingSearch(generator.tgt_dict)))
task_that("subclassed", lambda generator: setattr(generator, "__class__", OwnGenerator))
task_that("censoring", censor)
task_that("suppressing", suppress)
task_that("starving", starve)
task_that("dying", die)


@register_task("own_start", dataclass=TranslationConfig)
class OwnStartTask(TranslationTask):
    def inference_step(self, generator, models, sample, prefix_tokens=None, constraints=None):
        with torch.no_grad():
            return generator.generate(models, sample, prefix_tokens=prefix_tokens, bos_token=self.tgt_dict.bos())
