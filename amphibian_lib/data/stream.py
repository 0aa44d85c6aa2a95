"""A sequence of tasks, cut into batches. Everything in it follows from the data and the seed."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from amphibian_lib.data.images import Images

Split = Literal["train", "validation", "test"]
#: What is known, and what is scored. Only in the first is the task given at test time. In the last,
#: all tasks share their labels, and past tasks are scored only at the end.
Protocol = Literal["task-incremental", "class-incremental", "online"]
Transform = Callable[[Tensor], Tensor]
Augmentation = Callable[[Tensor, np.random.Generator], Tensor]


class Draw(IntEnum):
    """Each kind of random choice has a generator of its own, so that none shifts another."""

    TASKS = 1
    SAMPLES = 2
    AUGMENTATION = 3
    HOLD_OUT = 4
    MIXING = 5
    TEST = 6


def generator(seed: int, draw: Draw, task: int = 0, batch: int = 0) -> np.random.Generator:
    return np.random.default_rng([draw, task, batch, seed])


@dataclass(frozen=True)
class Samples:
    """Some of `images`, in stream order, with their global labels."""

    images: Images
    indices: NDArray[np.int64]
    labels: NDArray[np.int64]
    transform: Transform | None = None

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, rows: slice) -> tuple[Tensor, Tensor]:
        x = self.images.floats(self.indices[rows])
        return self.transform(x) if self.transform else x, torch.tensor(self.labels[rows])

    def batches(self, size: int) -> Iterator[tuple[Tensor, Tensor]]:
        """Every sample once, without augmentation."""
        return (self[start : start + size] for start in range(0, len(self), size))


@dataclass(frozen=True)
class Task:
    classes: list[str]
    splits: dict[Split, Samples]
    #: Whether the stream's augmentation applies to it.
    augmented: bool = True


@dataclass(frozen=True)
class Stream:
    """Any batch can be made on its own, so a run can resume anywhere."""

    tasks: list[Task]
    seed: int
    batch_size: int
    augmentation: Augmentation | None
    protocol: Protocol = "task-incremental"

    @property
    def chance(self) -> float:
        """The ACC of guessing, in percent."""
        labels = [len(np.unique(task.splits["train"].labels)) for task in self.tasks]
        if self.protocol == "class-incremental":
            return 100 / sum(labels)
        return sum(100 / count for count in labels) / len(labels)

    def competing(self, latest: int) -> int | None:
        """If the task is hidden, the number of labels that compete once task `latest` has begun."""
        if self.protocol == "class-incremental":
            return 1 + int(self.tasks[latest].splits["train"].labels.max())
        return None

    def augmentation_of(self, task: int) -> Augmentation | None:
        return self.augmentation if self.tasks[task].augmented else None

    def batch_count(self, task: int) -> int:
        return -(-len(self.tasks[task].splits["train"]) // self.batch_size)

    def batch(self, task: int, index: int) -> tuple[Tensor, Tensor]:
        """A training batch, augmented once."""
        x, y = self.plain_batch(task, index)
        return self.augmented(x, task, index), y

    def plain_batch(self, task: int, index: int) -> tuple[Tensor, Tensor]:
        """A training batch, before augmentation."""
        start = index * self.batch_size
        return self.tasks[task].splits["train"][start : start + self.batch_size]

    def at(self, positions: NDArray[np.int64]) -> tuple[Tensor, Tensor]:
        """Training samples by their positions in the whole stream, before augmentation."""
        owners = self._owners(positions)
        rows = zip(owners, positions - self._starts[owners], strict=True)
        samples = (self.tasks[owner].splits["train"][row : row + 1] for owner, row in rows)
        x, y = map(torch.cat, zip(*samples, strict=True))
        return x, y

    def _owners(self, positions: NDArray[np.int64]) -> NDArray[np.intp]:
        return np.searchsorted(self._starts, positions, side="right") - 1

    @cached_property
    def _starts(self) -> NDArray[np.int64]:
        return np.cumsum([0, *(len(task.splits["train"]) for task in self.tasks)])

    def augmented(self, x: Tensor, task: int, index: int) -> Tensor:
        if (augmentation := self.augmentation_of(task)) is None:
            return x
        return augmentation(x, generator(self.seed, Draw.AUGMENTATION, task, index))


class MixedStream(Stream):
    """All tasks' training samples, shuffled together and dealt into periods of a task's size."""

    @cached_property
    def _periods(self) -> list[NDArray[np.int64]]:
        order = generator(self.seed, Draw.MIXING).permutation(self._starts[-1])
        return np.split(order, self._starts[1:-1])

    def plain_batch(self, task: int, index: int) -> tuple[Tensor, Tensor]:
        return self.at(self._positions(task, index))

    def augmented(self, x: Tensor, task: int, index: int) -> Tensor:
        """Each sample is augmented if its own task is."""
        if self.augmentation is None:
            return x
        changed = self.augmentation(x, generator(self.seed, Draw.AUGMENTATION, task, index))
        plain = [not self.tasks[t].augmented for t in self._owners(self._positions(task, index))]
        changed[plain] = x[plain]
        return changed

    def _positions(self, task: int, index: int) -> NDArray[np.int64]:
        return self._periods[task][index * self.batch_size :][: self.batch_size]
