"""Time a short run of every method through Python, the command and papermill.

The image benchmarks are cut to a few images of each class, so that their two tasks show what
start-up and task ends cost. It needs a system with symbolic links.
"""

import argparse
import json
import os
import tempfile
from pathlib import Path
from typing import Any

import torch
from interfaces import commands, measure
from timing import save

from amphibian_lib.experiments.benchmarks import BENCHMARKS
from amphibian_lib.experiments.provenance import describe_environment
from amphibian_lib.methods import METHODS

TIMED = "digits", "split-cifar100", "imagenette-84"
#: Image folder → the images to keep of each class, for two batches a task.
KEPT = {"cifar100": 4, "imagenette2-320": 10}
TASKS = 2
REFUSED = "imagenette-84", "primed-amphibian"  # it takes no ResNet
#: These hold BatchNorm's statistics after the first task, and two batches leave those far off.
CLIPPED = {("imagenette-84", "gpm"), ("imagenette-84", "sgp")}


def link_a_few(data: Path, sample: Path) -> None:
    for name, count in KEPT.items():
        for folder in (data / name).glob("*/*/"):
            (target := sample / folder.relative_to(data)).mkdir(parents=True)
            for image in sorted(folder.iterdir())[:count]:
                (target / image.name).symlink_to(image.absolute())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help=f"holds the image folders {' and '.join(KEPT)}")
    parser.add_argument("--benchmarks", nargs="+", choices=TIMED, default=TIMED)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=sorted(METHODS))
    parser.add_argument("--save", type=Path, metavar="FILE", help="add the figures to this JSON")
    given = parser.parse_args()
    results: dict[str, dict[str, Any]] = {}
    if given.save and given.save.exists():
        earlier, now = json.loads(given.save.read_text()), describe_environment(torch.device("cpu"))
        for key in "hardware", "versions":  # the file has one label for all of its rows
            if earlier[key] != now[key]:
                parser.error(f"{given.save} has the {key} {earlier[key]}, not {now[key]}.")
        results = earlier["runs"]
    with tempfile.TemporaryDirectory() as sample:
        link_a_few(given.data, Path(sample))
        os.environ["AMPHIBIAN_DATA"] = sample
        for benchmark in given.benchmarks:
            rows = results.setdefault(benchmark, {})
            BENCHMARKS[benchmark].load(Path(sample))  # so that no timing includes decoding
            for method in given.methods:
                if (benchmark, method) == REFUSED:
                    continue
                settings = {"clip": 2.0} if (benchmark, method) in CLIPPED else {}
                ways = commands(method, benchmark, TASKS, **settings)
                rows[method] = {name: measure(words) for name, words in ways.items()}
                print(benchmark, method, rows[method], flush=True)
    if given.save:
        save(given.save, {"tasks": TASKS, "runs": results})


if __name__ == "__main__":
    main()
