"""What FOML and its baselines share: a buffer that may hold the whole stream."""

from collections.abc import Hashable
from typing import Any

import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt
from torch import Tensor

from amphibian_lib.host import from_host
from amphibian_lib.memory import Memory
from amphibian_lib.methods.adam import Adam
from amphibian_lib.methods.learner import Batches, Learner


class Buffered(Learner):
    """With an `archive`, the buffer holds positions in the stream. Without one, it holds copies.

    It lives on the host, and holds samples as they were before any augmentation.
    """

    class Settings(Learner.Settings):
        lr: NonNegativeFloat = 0.001
        """Adam's learning rate."""
        glances: PositiveInt = 1
        """Updates for each batch."""
        memory: NonNegativeInt | None = None
        """The most samples in the buffer. `None` keeps them all."""
        replay: PositiveInt = 10
        """Samples in each draw from the buffer."""

    settings: Settings

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        weights = self.gradients.read()
        self.adam = Adam(weights, self.settings.lr)
        self.buffer = Memory(self.settings.memory, weights[:0].cpu(), self.generator)
        #: The samples that the buffer had been given at each task boundary.
        self.starts = [0]

    def remember(self, y: Tensor, share: float = 1, latest: bool = False) -> None:
        """Offer a random `share` of the batch. A full buffer keeps a sample, or the `latest`."""
        count, copies = len(y), None if self.archive else (self.original.cpu(), y.cpu())

        def work() -> list[Tensor]:
            fields = copies or [torch.arange(count) + self.samples_seen]
            kept = torch.rand(count, generator=self.generator) < share
            (self.buffer.push if latest else self.buffer.offer)(*(field[kept] for field in fields))
            return []

        from_host(work, y.device)

    def recall(self, count: int, tasks: int | None = None) -> list[Tensor]:
        """(x, y) from the buffer: drawn from all of it, or from that many of its tasks in turn."""

        def work() -> list[Tensor]:
            fields = self.buffer.rows(self._slots(count, tasks))
            return [*self.archive(*fields)] if self.archive else fields

        return from_host(work, self.adam.count.device)

    def _slots(self, count: int, tasks: int | None) -> Tensor:
        if tasks is None:
            return torch.randint(len(self.buffer), (count,), generator=self.generator)
        ends = [*self.starts, self.buffer.seen][: len(self.starts) + (not self.begins_task)]
        slots = []
        for task in torch.randint(len(ends) - 1, (tasks,), generator=self.generator).tolist():
            order = torch.randperm(ends[task + 1] - ends[task], generator=self.generator)
            slots.append(ends[task] + order[torch.arange(count // tasks) % len(order)])
        return torch.cat(slots)

    @property
    def begins_task(self) -> bool:
        """Whether the buffer has been given nothing since the last boundary."""
        return self.buffer.seen == self.starts[-1]

    def consolidate(self, data: Batches) -> None:
        if not self.begins_task:
            self.starts.append(self.buffer.seen)

    def phase(self) -> Hashable:
        return (self.begins_task, self.tasks_done > 0) if self.archive else None

    def get_extra_state(self) -> dict[str, Any]:
        return super().get_extra_state() | {"starts": [*self.starts]}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        super().set_extra_state(state)
        self.starts = [*state["starts"]]
