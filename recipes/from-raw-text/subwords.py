"""Learn one SentencePiece model for both languages, and split the training and dev text with it."""

import sys
from pathlib import Path

import sentencepiece

train, dev, source, target, directory, size = sys.argv[1:]
model = Path(directory, "bin", "sentencepiece.model")
model.parent.mkdir(exist_ok=True)
if not model.exists():  # a run that goes on must keep its pieces
    sentencepiece.SentencePieceTrainer.train(
        input=[f"{train}.{source}", f"{train}.{target}"],
        model_prefix=model.with_suffix(""),
        vocab_size=int(size),
        hard_vocab_limit=False,
        character_coverage=1.0,
        minloglevel=1,
    )
encoder = sentencepiece.SentencePieceProcessor(model_file=str(model))
for split, prefix in (("train", train), ("valid", dev)):
    for language in (source, target):
        with (
            open(f"{prefix}.{language}", encoding="utf-8-sig", newline="\n") as raw,
            open(f"{directory}/pieces.{split}.{language}", "w", encoding="utf-8") as pieces,
        ):
            pieces.writelines(" ".join(encoder.encode(line.strip(), out_type=str)) + "\n" for line in raw)
