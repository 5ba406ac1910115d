"""Time and peak memory as a test set grows: of a whole run, and of making its reports again."""

from __future__ import annotations

from argparse import Namespace

from harness import Workload, arguments, print_table, timed


def row(args: Namespace, lines: int) -> list[object]:
    work, beam = Workload(args, lines), f"--beam {args.beam}"
    if args.interface == "run":
        run = work.run(beam)
    else:
        run = work.plugin(beam, "--post-process sentencepiece --optverify-decoder fast")
    report = timed("nlg-optverify", "report", work.folder / args.interface, "--format html,tsv")
    figures = [run.seconds, 1000 * run.seconds / lines, round(run.megabytes), report.seconds, round(report.megabytes)]
    return [f"{lines:,}", *figures]


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--sizes", default="3000,30000,300000")
    parser.add_argument("--beam", type=int, default=1)
    parser.add_argument("--interface", choices=("run", "plugin"), default="run")
    args = parser.parse_args()
    header = ["lines", "seconds", "ms a line", "peak MB", "`report`, seconds", "`report`, peak MB"]
    print_table(header, (row(args, int(lines)) for lines in args.sizes.split(",")))


if __name__ == "__main__":
    main()
