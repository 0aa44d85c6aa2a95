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

    def recall(self, count: int, one_task: bool = False) -> tuple[Tensor, Tensor]:
        """A draw, augmented afresh. The two halves of a draw from `one_task` are disjoint."""

        def work() -> list[Tensor]:
            held, random = len(self.buffer), self.generator
            slots = (
                self._of_a_task(count)
                if one_task
                else torch.randint(held, (count,), generator=random)
            )
            fields = self.buffer.rows(slots)
            return [*self.archive(*fields)] if self.archive else fields

        x, y = from_host(work, self.adam.count.device)
        return self.augment(x), y

    def _of_a_task(self, count: int) -> Tensor:
        ends = self.starts if self.begins_task else [*self.starts, self.buffer.seen]
        task = int(torch.randint(len(ends) - 1, (), generator=self.generator))
        order = ends[task] + torch.randperm(ends[task + 1] - ends[task], generator=self.generator)
        pools = order.chunk(2)  # a task of a single sample has only one
        halves = zip((pools[0], pools[-1]), torch.arange(count).tensor_split(2), strict=True)
        return torch.cat([pool[places % len(pool)] for pool, places in halves])

    @property
    def begins_task(self) -> bool:
        """Whether the buffer has been given nothing since the last boundary."""
        return self.buffer.seen == self.starts[-1]

    def consolidate(self, data: Batches) -> None:
        if not self.begins_task:
            self.starts.append(self.buffer.seen)

    def phase(self) -> Hashable:
        return super().phase() and (self.begins_task, self.tasks_done > 0) if self.archive else None

    def get_extra_state(self) -> dict[str, Any]:
        return super().get_extra_state() | {"starts": [*self.starts]}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        super().set_extra_state(state)
        self.starts = [*state["starts"]]
