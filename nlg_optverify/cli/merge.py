"""Join the shards of a run into one report."""

import argparse
from pathlib import Path

from nlg_optverify.report.merge import find_shards, merge
from nlg_optverify.report.terminal import format_ending


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", metavar="DIR", nargs="+", type=Path, help="folders of shards, or their JSON files")
    parser.add_argument("--dir", type=Path, help="where the report goes (default: beside the first shard)")


def run(args: argparse.Namespace) -> None:
    shards = [shard for path in args.paths for shard in find_shards(path)]
    print(format_ending(merge(shards, args.dir or shards[0].parent)))
