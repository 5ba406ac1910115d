"""Every interface beside plain `fairseq-generate`, on few lines and long ones, at narrow and wide beams."""

from __future__ import annotations

from argparse import Namespace

from harness import Workload, arguments, print_table

# Lines, how many sentences make a line, and the beam.
CASES = "10:1:5,1000:1:1,500:1:5,100:1:100,100:5:5"


def row(args: Namespace, case: str) -> list[object]:
    lines, args.join, beam = map(int, case.split(":"))
    work = Workload(args, lines)
    flags = f"--beam {beam} --batch-size {min(64, max(1, 800 // beam))} --post-process sentencepiece"
    plain = work.generate(flags).seconds
    ours = [
        work.plugin(flags),
        work.plugin(flags, "--optverify-decoder fast"),
        work.run(f"--beam {beam}"),
        work.python(beam=beam),
    ]
    return [f"{lines:,}", args.join, beam, plain, *(timing.seconds / plain for timing in ours)]


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--cases", default=CASES, help="LINES:JOIN:BEAM,... (default: %(default)s)")
    args = parser.parse_args()
    header = ["lines", "sentences in each", "beam", "plain, seconds", "plugin", "plugin, fast", "`run`", "Python"]
    print_table(header, (row(args, case) for case in args.cases.split(",")))


if __name__ == "__main__":
    main()
