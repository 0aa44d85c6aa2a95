"""What GEM and A-GEM share: the last few samples of each task.

The source drops the part of a batch that runs past the end of its ring, and we wrap around. The two
agree when the batch size divides `per_task`, as it does on Split CIFAR-100.
"""

from typing import Any, Self

from pydantic import NonNegativeInt, PositiveInt, model_validator
from torch import Tensor, nn

from amphibian_lib.gradients import Objective
from amphibian_lib.memory import Memory
from amphibian_lib.methods.learner import Batches
from amphibian_lib.methods.sgd import SGD


class Episodic(SGD):
    """Keeps a ring of samples for each task. Once the memory is full, the oldest task goes."""

    class Settings(SGD.Settings):
        glances: PositiveInt = 2
        """Updates on each batch."""
        memory: NonNegativeInt = 200
        """The most samples stored."""
        per_task: PositiveInt = 10
        """Samples stored for each task: its latest."""

        @model_validator(mode="after")
        def _holds_a_past_task(self) -> Self:
            if 0 < self.memory < 2 * self.per_task:
                raise ValueError("memory must be at least twice per_task, to hold a past task")
            return self

    settings: Settings

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        s = self.settings
        self.rings = [self.new_memory(s.per_task) for _ in range(s.memory // s.per_task)]
        self.rings = self.rings or [self.new_memory(0)]
        self.memory = nn.ModuleList(self.rings)

    def ring(self, task: int) -> Memory:
        return self.rings[task % len(self.rings)]

    def remember(self, x: Tensor, y: Tensor) -> None:
        self.ring(self.tasks_done).push(x, y)

    def past_tasks(self, first: int = 0) -> list[Objective]:
        """The loss on the stored samples of each finished task, from task `first` on."""
        tasks = range(max(first, self.tasks_done + 1 - len(self.rings)), self.tasks_done)
        held = (ring.samples() for ring in map(self.ring, tasks) if len(ring))
        return [self.gradients.on(x, y) for x, y in held]

    def consolidate(self, data: Batches) -> None:
        self.ring(self.tasks_done + 1).clear()
