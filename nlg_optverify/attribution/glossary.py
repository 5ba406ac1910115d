"""Every flag, reason and cause that a record can hold, with its meaning in plain words."""

FLAGS = {
    "near_tie": "a reference's score is within the tolerance of the output's",
    "oov": "the deciding reference holds a word that the vocabulary lacks",
    "unproved": "the output came as text, and its own tokens may have scored higher than ours",
    "empty": "the output is empty",
    "short": "the output has under half the tokens of the shortest reference",
    "copy": "the output is a copy of the source",
    "repetition": "the output repeats itself, and no reference does",
    "max_len": "the output was cut at the length limit",
    "unknown_word": "the output holds the unknown-word token",
    "lenpen": "another length penalty would turn the verdict",
}

# The flags that make an output useless whatever the reference says.
DEGENERATE = ("empty", "short", "copy", "repetition")

SKIP_REASONS = {
    "empty_reference": "the reference is empty",
    "empty_source": "the source is empty",
    "source_too_long": "the source is longer than the model takes",
    "reference_too_long": "the reference is longer than the model takes",
    "output_too_long": "the given output is longer than the model takes",
    "control_symbol": "the reference or the given output holds a control symbol",
    "prefix_covers_reference": "the prefix holds the whole reference, so nothing was searched",
    "no_output": "the settings leave the search no output",
    "nan": "the model gave a score that is not a number",
    "dropped": "the task left this line out of its batches",
}

LOSS_CAUSES = {
    "pruned": "other continuations filled the beam",
    "eos_rank": "its end token ranked too low to finish it",
    "stopped": "the search had enough finished hypotheses and stopped first",
    "barred": "the settings bar this token here",
}
