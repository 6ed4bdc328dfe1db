"""The `fleetfeed` command."""

import argparse
import os
import sys
from collections.abc import Sequence

from fleetfeed import __version__
from fleetfeed.launch import launch


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="fleetfeed", allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"fleetfeed {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    launcher = commands.add_parser("launch", help="run a script as N trainers on this machine")
    launcher.add_argument("-n", type=_positive, required=True, help="the number of trainers")
    launcher.add_argument(
        "script", nargs=argparse.PARSER, metavar="script.py", help="the script and its arguments"
    )

    demo = commands.add_parser("demo", help="shuffle generated, skewed data among local trainers")
    demo.add_argument("-n", type=_positive, default=4, help="the number of trainers (default: 4)")
    demo.add_argument(
        "--rows", type=_positive, default=400_000, help="instances in all (default: 400000)"
    )

    options = parser.parse_args(argv)
    if options.command == "demo":
        from fleetfeed.demo import run_demo

        return run_demo(options.n, options.rows)
    if not os.path.exists(options.script[0]):
        launcher.error(f"there is no script {options.script[0]!r}")
    return launch(options.n, [sys.executable, *options.script])


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a positive integer, not {text!r}")
    return int(text)
