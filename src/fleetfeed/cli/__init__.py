"""The `fleetfeed` command."""

import argparse
import json
import os
import re
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from fleetfeed import __version__
from fleetfeed.cli.launch import launch
from fleetfeed.errors import FleetFeedError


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
    demo.add_argument(
        "--trainer", action="store_true", help="be one of the trainers, under another launcher"
    )

    health = commands.add_parser("health", help="ask a trainer's health service")
    health.add_argument("address", help="host:port")
    health.add_argument("--service", default="", help='"fleet" also needs the fleet to be whole')

    _add_inspect(commands.add_parser("inspect", help="summarise data files, and find bad lines"))

    cache = commands.add_parser("cache", help="list or clear a cache_dir")
    cache.add_argument("folder", type=Path)
    cache.add_argument("--clear", action="store_true", help="remove every entry")

    options = parser.parse_args(argv)
    if options.command == "launch":
        if not os.path.exists(options.script[0]):
            launcher.error(f"there is no script {options.script[0]!r}")
        return launch(options.n, [sys.executable, *options.script])
    try:
        actions = {"demo": _demo, "health": _health, "inspect": _inspect, "cache": _cache}
        return actions[options.command](options)
    except BrokenPipeError:
        # Our reader has left, as `head` does. Python would fail again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except FleetFeedError as error:
        print(f"fleetfeed {options.command}: {error}", file=sys.stderr)
        return 2 if options.command == "inspect" else 1


def _demo(options: argparse.Namespace) -> int:
    from fleetfeed.cli import demo

    if options.trainer:
        return demo.run_trainer(options.rows)
    return demo.run_demo(options.n, options.rows)


def _health(options: argparse.Namespace) -> int:
    from fleetfeed.cli.probe import require_healthy

    require_healthy(options.address, options.service)
    print("SERVING")
    return 0


def _cache(options: argparse.Namespace) -> int:
    from fleetfeed.cli import caches

    print((caches.clear if options.clear else caches.listing)(options.folder), flush=True)
    return 0


def _add_inspect(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", help="files, globs, directories or URLs")
    parser.add_argument("--format", help="the data_format (default: recognised)")
    parser.add_argument(
        "--slot",
        action="append",
        default=[],
        type=_slot,
        metavar="NAME:TYPE[:WIDTH]",
        help="int64, float32, time, string or hashed; dense with a width (default: inferred)",
    )
    parser.add_argument("--desc", help="a Paddle descriptor that has the slots")
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        type=_setting,
        metavar="NAME=VALUE",
        help="any other setting of a dataset, such as list_separator=,",
    )
    parser.add_argument("--trainers", type=_positive, default=1, help="for the memory estimate")
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument("--html", metavar="FILE", help="also draw the files' profile as a page")


def _inspect(options: argparse.Namespace) -> int:
    """The status is 1 if there are bad lines, and 2 if the files could not be read."""
    from fleetfeed import QueueDataset, Slot
    from fleetfeed.cli import inspection

    settings = {"thread_num": os.cpu_count(), "data_feed_desc": options.desc, **dict(options.set)}
    if options.format:
        settings["data_format"] = options.format
    slots = [
        Slot(name, "int64" if kind == "hashed" else kind, shape, hashed=kind == "hashed")
        for name, kind, shape in options.slot
    ]
    dataset = QueueDataset()
    dataset.init(use_var=slots or None, **settings)
    infer_format = "data_format" not in settings
    report = inspection.inspect(
        options.files, dataset._settings, infer_format, options.trainers, options.html
    )
    text = json.dumps(report, indent=2) if options.json else inspection.as_text(report)
    print(text.encode(errors="backslashreplace").decode(), flush=True)
    return int(report["bad_lines"] > 0)


def _slot(text: str) -> tuple[str, str, list[int] | None]:
    if not (match := re.fullmatch(r"(.+):(int64|float32|time|string|hashed)(?::([0-9]+))?", text)):
        raise argparse.ArgumentTypeError(
            f"expected a slot like tags:int64 or dense:float32:13: {text!r}"
        )
    return match[1], match[2], [int(match[3])] if match[3] else None


def _setting(text: str) -> tuple[str, object]:
    """A value that is not JSON is a string."""
    name, equals, value = text.partition("=")
    if not equals or name == "use_var":
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, not {text!r}")
    try:
        return name, json.loads({"True": "true", "False": "false"}.get(value, value))
    except ValueError:
        return name, value


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a positive integer, not {text!r}")
    return int(text)
