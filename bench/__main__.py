"""Time Grebe and its peers side by side, check that they agree, and print a Markdown table."""

import argparse
import sys
from fnmatch import fnmatch

from bench import report
from bench.cases import CASES
from bench.runner import run_apart, stop_on_sigterm
from bench.workspace import Options


def parse() -> argparse.Namespace:
    cases = "\n".join(f"  {name:<18}{(case.__doc__ or '').splitlines()[0]}" for name, case in CASES.items())
    parser = argparse.ArgumentParser(
        "python -m bench",
        description=__doc__,
        epilog=f"cases:\n{cases}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("patterns", nargs="*", default=["*"], help="cases to run, like take or 'flight-*'; all by default")
    add("--rows", type=int, default=1_000_000, help="rows of the main table; other sizes scale with it")
    add("--dim", type=int, default=768, help="floats in a vector")
    add("--rounds", type=int, help="timed rounds, in place of each case's own number")
    add("--rebuild", metavar="PATTERN", default="", help="data sets to make anew, like 'grebe*' or '*'")
    add("--every-index", action="store_true", help="search large tables by graphs and other slow builds too")
    add("--profile", action="store_true", help="leave CPU profiles of the Go API in .bench/profiles")
    add("--verbose", "-v", action="store_true", help="show the time of every setting tried")
    args = parser.parse_args()
    if args.rows < 10_000 or args.dim < 1 or (args.rounds is not None and args.rounds < 1):
        parser.error("--rows must be at least 10000, and --dim and --rounds positive")
    for pattern in args.patterns:
        if not any(fnmatch(name, pattern) for name in CASES):
            parser.error(f"no case matches {pattern!r}; the cases are {', '.join(CASES)}")
    return args


def main() -> None:
    args = parse()
    stop_on_sigterm()
    options = Options(args.rows, args.dim, args.rounds, args.profile, args.verbose, args.every_index)
    options.discard(args.rebuild)
    print(report.heading(options), flush=True)
    chosen = [name for name in CASES if any(fnmatch(name, pattern) for pattern in args.patterns)]
    if failed := [name for name in chosen if not run_apart(name, options)]:
        sys.exit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
