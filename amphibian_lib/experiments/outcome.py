"""From a run's measurements to the results in its record."""

from datetime import UTC, datetime

from amphibian_lib.experiments.progress import Progress
from amphibian_lib.experiments.records import Record
from amphibian_lib.methods import Learner
from amphibian_lib.metrics import average_accuracy, backward_transfer
from amphibian_lib.probes.footprint import footprint

#: A run is near chance if it has covered less than this share of the way from chance to 100%.
NEAR_CHANCE = 1 / 8


def summarise(progress: Progress, learner: Learner, chance: float) -> Record:
    matrix = _square(progress.accuracy)
    acc = average_accuracy(matrix)
    notes = []
    if acc < chance + NEAR_CHANCE * (100 - chance):
        notes.append(
            f"The run ended at or near chance: ACC is {acc:.1f}%, and chance {chance:.1f}%."
        )
        if layers := learner.active_scales():
            shares = ", ".join(f"{layer} {share:.0%}" for layer, share in layers.items())
            notes.append(f"Scales still active in each layer: {shares}.")
    if len(progress.environments) > 1:
        notes.append(
            "The run was resumed with other code, hardware or threads, "
            "so it need not equal an unbroken one."
        )
    return {
        "acc": acc,
        "bwt": None if learner.mixes_tasks else backward_transfer(matrix),
        "chance": chance,
        "notes": notes,
        "accuracy_axes": ["after learning task", "measured on task"],
        "accuracy": matrix,
        "memory": footprint(learner),
    }


def where_it_stopped(progress: Progress) -> Record:
    """For a run that diverged: the batch, counted from 1, and the rows of the finished tasks."""
    stopped = {"task": progress.task + 1, "batch": progress.batch + 1}
    return {"stopped": stopped, "accuracy": _square(progress.accuracy)}


def time_taken(progress: Progress) -> Record:
    return {
        "finished": datetime.now(UTC).isoformat(timespec="seconds"),
        "seconds": {phase: round(s, 2) for phase, s in progress.seconds.items()},
        "cpu_seconds": {phase: round(s, 2) for phase, s in progress.cpu_seconds.items()},
        "training_after_each_task": {
            clock: [round(times[index], 2) for times in progress.training_so_far]
            for index, clock in enumerate(("seconds", "cpu_seconds"))
        },
    }


def _square(rows: list[list[float | None]]) -> list[list[float | None]]:
    return [[*row, *[None] * (len(rows) - len(row))] for row in rows]
