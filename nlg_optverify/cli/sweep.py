"""Verdicts and BLEU for a grid of beam sizes and length penalties, decoding once for each beam size."""

import argparse

from nlg_optverify.cli import run as run_command
from nlg_optverify.options import SweepOptions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    run_command.add_arguments(parser, SweepOptions)


def run(args: argparse.Namespace) -> None:
    run_command.run(args, sweep=True)
