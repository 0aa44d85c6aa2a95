"""The `amphibian` command."""

import argparse
import logging
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from amphibian_lib import commands
from amphibian_lib.errors import InputError, RunError


def main(argv: Sequence[str] | None = None) -> int:
    arguments = vars(_parser().parse_args(argv))
    logging.basicConfig(format="%(message)s")
    logging.getLogger("amphibian_lib").setLevel(logging.INFO)
    try:
        arguments.pop("command")(**arguments)
    except (InputError, RunError, OSError) as error:
        print(f"amphibian: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        print("amphibian: interrupted. The same command goes on from there.", file=sys.stderr)
        return 130
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("amphibian", description="Online continual learning.")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(name: str, command: Callable[..., None]) -> argparse.ArgumentParser:
        subparser = subparsers.add_parser(name, help=command.__doc__, description=command.__doc__)
        subparser.set_defaults(command=command)
        return subparser

    run, sweep = add("run", commands.run), add("sweep", commands.sweep)
    search = add("search", commands.search)
    for each in run, search:
        each.add_argument("method", help="see `amphibian list`")
        each.add_argument("benchmark", help="see `amphibian list`; or a folder of images")
        each.add_argument("--seed", type=int, default=0, metavar="N", help="default: 0")
    sweep.add_argument("--methods", nargs="+", default=[], metavar="METHOD")
    sweep.add_argument("--benchmarks", nargs="+", default=[], metavar="BENCHMARK")
    sweep.add_argument(
        "--seeds", nargs="+", type=int, metavar="N", help="default: 0; preset: 0 1 2"
    )
    sweep.add_argument("--preset", metavar="NAME", help="a table or figure; see `amphibian list`")
    sweep.add_argument("--dry-run", action="store_true", help="estimate the cost, and stop")
    for each in run, sweep, search:
        _add_run_options(each, many=each is not run)

    report = add("report", commands.report)
    report.add_argument("folder", type=Path, metavar="DIR", help="subfolders are read too")
    formats = "text", "csv", "markdown", "latex"
    report.add_argument("--format", choices=formats, default="text", help="default: text")
    chapters = add("chapters", commands.chapters)
    chapters.add_argument("folder", type=Path, metavar="DIR", help="no file in it is overwritten")
    chapters.add_argument("--student", action="store_true", help="leave out the solutions")
    add("list", commands.listing)
    return parser


def _add_run_options(parser: argparse.ArgumentParser, many: bool) -> None:
    add = parser.add_argument
    add("--tasks", type=int, metavar="N", help="stop after N tasks")
    add(
        "--set",
        dest="settings",
        type=_key_and_value,
        action="append",
        default=[],
        metavar="KEY=A,B,..." if many else "KEY=VALUE",
        help=f"{'values to try' if many else 'change a setting'}; may be repeated",
    )
    add("--data", metavar="DIR", help="default: AMPHIBIAN_DATA, else the user's cache")
    add("--out", default="runs", metavar="DIR", help="default: runs")
    add("--device", default="auto", metavar="D", help="auto, cpu, cuda or cuda:N")
    add(
        "--probe",
        dest="probes",
        action="append",
        default=[],
        metavar="NAME",
        help="also measure curves, landscapes, transfer or all; may be repeated",
    )
    if many:
        add("--workers", type=int, metavar="N", help="default: one for each core or GPU")
        add(
            "--slurm",
            nargs="*",
            type=_key_and_value,
            metavar="KEY=VALUE",
            help="run on Slurm, with these sbatch options; time is in minutes",
        )


def _key_and_value(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not KEY=VALUE")
    return key.strip(), value.strip()
