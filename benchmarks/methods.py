"""Time a glance of each baseline on Split CIFAR-100, beside its floor and another implementation.

Each method first sees a little of earlier tasks, so that it is timed as in the middle of a run.
The implementations are then timed in turn, round after round, on one thread and the same batches.
"""

import argparse
import pkgutil
import statistics
from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from timing import Floor, count_flops, milliseconds, save

from amphibian_lib.data.sources import data_folder
from amphibian_lib.data.stream import Stream
from amphibian_lib.experiments.benchmarks import BENCHMARKS
from amphibian_lib.experiments.request import resolve_settings
from amphibian_lib.methods import METHODS
from amphibian_lib.report.published import PUBLISHED

NAME = "split-cifar100"
BENCHMARK = BENCHMARKS[NAME]
#: Three past tasks fill every replay draw. These methods, or their sources, slow with each task.
PAST_TASKS = {"gem": 10, "agem": 10, "ewc": 10}
#: Batches handed over at the end of a past task, and of the timed one.
PAST_BATCHES = {"gpm": 12, "sgp": 12}
TIMED_BATCHES = 24
LOOK_AT_TASK = "ewc", "gpm", "sgp", "ncl"
#: Row → its method, and changes to the paper's settings.
ROWS: dict[str, tuple[str, dict[str, Any]]] = {
    **{name: (name, {}) for name in ("sgd", *PUBLISHED[NAME]) if name != "amphibian"},
    # Wide bases, as late in a run. They slow our projection, and not the sources'.
    **{name: (name, {"threshold": 0.9999, "threshold_step": 0}) for name in ("gpm", "sgp")},
    "mer": ("mer", {"glances": 1}),  # one round for each sample is 260 steps already
    "ncl, linear layers only": ("ncl", {"convolutions": False}),  # as in the source
}

Peer = Callable[[str, dict[str, Any]], Any]


def measure(row: str, stream: Stream, rounds: int, peer: Peer | None) -> dict[str, Any]:
    """Milliseconds for a glance in each round, and for one end of a task."""
    name, changes = ROWS[row]
    past = PAST_TASKS.get(name, 3)
    settings = dict(resolve_settings(name, NAME, changes)[0])
    learners = {"ours": METHODS[name](BENCHMARK.network(), BENCHMARK.classes_per_task, **settings)}
    if peer and (other := peer(name, settings)) is not None:
        learners["peer"] = other

    def task_data(task: int, batches: int) -> list[Any]:
        return [*islice(stream.tasks[task].splits["train"].batches(stream.batch_size), batches)]

    for learner in learners.values():
        for task in range(past):
            learner.observe(*stream.batch(task, 0), task)
            learner.end_task(task_data(task, PAST_BATCHES.get(name, 1)))
        learner.observe(*stream.batch(past, 0), past)

    step = partial(learners["ours"].observe, *stream.batch(past, 1), past)
    flops, floor = count_flops(step), Floor()
    times: dict[str, list[float]] = {key: [] for key in ("floor", *learners)}
    for index in range(rounds):
        batch = stream.batch(past, index + 2)
        times["floor"].append(floor.milliseconds(flops))
        for key, learner in learners.items():
            times[key].append(milliseconds(partial(learner.observe, *batch, past)))
    data = task_data(past, TIMED_BATCHES)
    glances = settings["glances"]
    return {
        "glance": {key: [round(ms / glances, 2) for ms in each] for key, each in times.items()},
        "end_task": {
            key: round(milliseconds(partial(learner.end_task, data)))
            for key, learner in learners.items()
            if name in LOOK_AT_TASK
        },
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--methods", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--data", type=Path, metavar="DIR", help="as for `amphibian run`")
    parser.add_argument(
        "--peer",
        type=pkgutil.resolve_name,
        metavar="MODULE:FACTORY",
        help="also time other implementations: FACTORY(method, settings) returns None, or an "
        "object with observe(x, y, task) and end_task(batches)",
    )
    parser.add_argument("--save", type=Path, metavar="FILE", help="write every timing as JSON")
    given = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    stream = BENCHMARK.stream(BENCHMARK.load(data_folder(given.data)), seed=0)
    results = {}
    for row in given.methods:
        results[row] = measure(row, stream, given.rounds, given.peer)
        medians = {key: statistics.median(each) for key, each in results[row]["glance"].items()}
        glance = ", ".join(f"{key} {ms:.1f}" for key, ms in medians.items())
        print(f"{row}: a glance: {glance}; a task's end: {results[row]['end_task']} (ms)")
    if given.save:
        save(given.save, {"end_samples": TIMED_BATCHES * stream.batch_size, "methods": results})


if __name__ == "__main__":
    main()
