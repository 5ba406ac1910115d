"""Turn a Hugging Face encoder-decoder into a checkpoint that fairseq-generate loads."""

from __future__ import annotations

import argparse
import shlex
import sys
from pathlib import Path

from nlg_optverify.hosts import huggingface
from nlg_optverify.hosts.huggingface.folder import ModelFolder, import_model


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="a name on the Hugging Face hub, or a local folder")
    parser.add_argument("dir", metavar="DIR", type=Path, help="where the checkpoint, dictionaries and tokeniser go")
    parser.add_argument("--prompt", metavar="TEXT", help='put before every source, as T5 expects; "" for none')
    parser.add_argument("--source-lang", "-s", metavar="CODE", help="in the model's spelling: en, en_XX, eng_Latn")
    parser.add_argument("--target-lang", "-t", metavar="CODE", help="multilingual models need both languages")


def run(args: argparse.Namespace) -> None:
    folder = import_model(
        args.name, args.dir, prompt=args.prompt, source_lang=args.source_lang, target_lang=args.target_lang
    )
    print(f"Imported {args.name} as {folder.checkpoint}.")
    print("To encode and binarise your source.txt and reference.txt, and then translate and verify:\n")
    print("\n".join(f"  {command}" for command in next_commands(folder)))


def next_commands(folder: ModelFolder) -> list[str]:
    source, target = folder.source_lang, folder.target_lang
    encode = shlex.join([sys.executable, "-m", huggingface.__name__, str(folder.path)])
    dictionaries = ["--srcdict", str(folder.dictionary(source)), "--tgtdict", str(folder.dictionary(target))]
    return [
        f"{encode} source source.txt > pieces.{source}",
        f"{encode} target reference.txt > pieces.{target}",
        f"fairseq-preprocess -s {source} -t {target} --testpref pieces --destdir data-bin {shlex.join(dictionaries)}",
        f"fairseq-generate data-bin --path {shlex.quote(str(folder.checkpoint))} --bpe {huggingface.REGISTERED_NAME} "
        "--scoring sacrebleu --user-dir nlg_optverify --optverify --optverify-references reference.txt",
    ]
