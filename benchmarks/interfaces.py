"""Time the same run through Python, the command and papermill, with each one's peak memory."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
import torch

from amphibian_lib.experiments.provenance import describe_environment

NOTEBOOK = Path(__file__).parents[1] / "notebooks" / "experiment.ipynb"


def commands(method: str, benchmark: str, tasks: int, **settings: float) -> dict[str, list[str]]:
    call = f"run({method!r}, {benchmark!r}, tasks={tasks}, settings={settings})"
    options = ["--tasks", str(tasks), *(f"--set={key}={value}" for key, value in settings.items())]
    parameters = {"method": method, "benchmark": benchmark, "tasks": tasks, "settings": settings}
    return {
        "Python": ["-c", f"from amphibian_lib import run; {call}"],
        "command": ["-m", "amphibian_lib", "run", method, benchmark, *options],
        "papermill": ["-m", "papermill", str(NOTEBOOK), "out.ipynb", "-y", json.dumps(parameters)],
    }


def measure(arguments: list[str]) -> dict[str, float]:
    """Seconds, and the largest resident size of the process and its children together."""
    with tempfile.TemporaryDirectory() as folder:
        start, peak = time.perf_counter(), 0
        process = psutil.Popen(
            [sys.executable, *arguments],
            cwd=folder,
            env=os.environ | {"OMP_NUM_THREADS": "1"},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            time.sleep(0.02)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, arguments)
        return {"seconds": round(time.perf_counter() - start, 1), "peak MB": round(peak / 1e6)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", nargs="?", default="digits")
    parser.add_argument("--tasks", type=int, default=10)
    parser.add_argument("--save", type=Path, metavar="FILE", help="write the figures as JSON")
    given = parser.parse_args()
    results = {}
    ways = {"import torch": ["-c", "import torch"]}
    for name, arguments in (ways | commands("amphibian", given.benchmark, given.tasks)).items():
        results[name] = measure(arguments)
        print(f"{name:<14}{results[name]['seconds']:8.1f} s {results[name]['peak MB']:6} MB")
    if given.save:
        torch.set_num_threads(1)
        run = {"benchmark": given.benchmark, "tasks": given.tasks, "interfaces": results}
        given.save.write_text(json.dumps(describe_environment(torch.device("cpu")) | run) + "\n")


if __name__ == "__main__":
    main()
