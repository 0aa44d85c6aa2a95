"""The `amphibian` command."""

import argparse
import logging
import sys
from collections.abc import Sequence
from pathlib import Path

from amphibian_lib.errors import InputError, RunError


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    logging.basicConfig(format="%(message)s")
    logging.getLogger("amphibian_lib").setLevel(logging.INFO)
    try:
        arguments.command(arguments)
    except (InputError, RunError, OSError) as error:
        print(f"amphibian: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        print("amphibian: interrupted. The same command goes on from there.", file=sys.stderr)
        return 130
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("amphibian", description="Online continual learning.")
    commands = parser.add_subparsers(required=True, metavar="{run,report,list}")
    run = commands.add_parser("run", help="train a method on a benchmark and write its record")
    run.set_defaults(command=_run)
    run.add_argument("method", help="see `amphibian list`")
    run.add_argument("benchmark", help="see `amphibian list`; or a folder of images")
    run.add_argument("--seed", type=int, default=0, metavar="N", help="default: 0")
    run.add_argument("--tasks", type=int, metavar="N", help="stop after N tasks")
    run.add_argument(
        "--set",
        type=_key_and_value,
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="change a setting; may be repeated",
    )
    run.add_argument("--data", metavar="DIR", help="default: AMPHIBIAN_DATA, else the user's cache")
    run.add_argument("--out", default="runs", metavar="DIR", help="default: runs")
    run.add_argument("--device", default="auto", metavar="D", help="auto, cpu, cuda or cuda:N")
    run.add_argument(
        "--probe",
        dest="probes",
        action="append",
        metavar="NAME",
        help="also measure curves, landscapes, transfer or all; may be repeated",
    )
    report = commands.add_parser("report", help="compare the records in a folder")
    report.set_defaults(command=_report)
    report.add_argument("folder", type=Path, metavar="DIR", help="subfolders are read too")
    report.add_argument(
        "--format",
        choices=("text", "csv", "markdown", "latex"),
        default="text",
        help="default: text",
    )
    listing = commands.add_parser("list", help="show the methods, their settings, the benchmarks")
    listing.set_defaults(command=_list)
    return parser


def _key_and_value(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not KEY=VALUE")
    return key.strip(), value.strip()


# The commands import the library themselves, so that --help does not wait for torch.


def _run(given: argparse.Namespace) -> None:
    from amphibian_lib.experiments.records import headline
    from amphibian_lib.experiments.runs import run

    names = "seed", "tasks", "data", "out", "device", "probes"
    options = {name: getattr(given, name) for name in names}
    print(headline(run(given.method, given.benchmark, settings=dict(given.set), **options)))


def _report(given: argparse.Namespace) -> None:
    from amphibian_lib.report.export import report

    sys.stdout.flush()
    # UTF-8 even where a redirected stream would default to a code page.
    sys.stdout.buffer.write(report(given.folder, given.format).encode())


def _list(_: argparse.Namespace) -> None:
    from amphibian_lib.experiments.benchmarks import BENCHMARKS
    from amphibian_lib.experiments.stream_settings import OwnSettings
    from amphibian_lib.methods import METHODS
    from amphibian_lib.validation import Validated

    def show(title: str, settings: type[Validated]) -> None:
        print(title)
        for name, field in settings.model_fields.items():
            print(f"  {f'{name}={field.default}':<24}{field.description or ''}")

    for name, method in METHODS.items():
        show(f"Method {name}", method.Settings)
    show("The stream (the last four only where they apply)", OwnSettings)
    for name, benchmark in BENCHMARKS.items():
        print(f"Benchmark {name}: {benchmark.summary}")
        for method_name, chosen in benchmark.settings.items():
            print(f"  {method_name:<24}{' '.join(f'{k}={v}' for k, v in chosen.items())}")
