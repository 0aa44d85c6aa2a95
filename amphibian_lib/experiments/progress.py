"""How far a run has come, and where its time went."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Progress:
    """Plain values and tensors only, so that a checkpoint loads without unpickling objects."""

    #: The next batch of the task in hand.
    batch: int = 0
    #: One row for each finished task.
    accuracy: list[list[float | None]] = field(default_factory=list)
    #: What each probe has found so far.
    probes: dict[str, list[Any]] = field(default_factory=dict)
    #: Phase → time, summed over every start of the run.
    seconds: dict[str, float] = field(default_factory=dict)
    cpu_seconds: dict[str, float] = field(default_factory=dict)
    #: Both of those for training, after each task.
    training_so_far: list[tuple[float, float]] = field(default_factory=list)
    #: Each different environment in which the run was started.
    environments: list[dict[str, Any]] = field(default_factory=list)

    @property
    def task(self) -> int:
        return len(self.accuracy)

    @contextmanager
    def timing(self, phase: str) -> Iterator[None]:
        wall, cpu = time.perf_counter(), time.process_time()
        yield
        self.add_time({phase: time.perf_counter() - wall}, {phase: time.process_time() - cpu})

    def add_time(self, seconds: dict[str, float], cpu_seconds: dict[str, float]) -> None:
        for totals, more in (self.seconds, seconds), (self.cpu_seconds, cpu_seconds):
            for phase, duration in more.items():
                totals[phase] = totals.get(phase, 0) + duration
