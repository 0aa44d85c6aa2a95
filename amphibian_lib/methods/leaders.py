"""FOML's first three baselines, as its appendix describes them, and plain Adam."""

from collections.abc import Hashable
from typing import Annotated, Any

from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor

from amphibian_lib.gradients import Objective
from amphibian_lib.methods.adam import Adam
from amphibian_lib.methods.buffered import Buffered
from amphibian_lib.methods.modes import buffers_kept


class OnlineAdam(Buffered):
    """Adam on the stream, never reset: FOML with no pull. This control is not in the appendix."""

    class Settings(Buffered.Settings):
        memory: Annotated[int, Field(ge=0, le=0)] = 0
        """No samples are stored."""

    name = "adam"

    def learn(self, weights: Tensor, x: Tensor, y: Tensor) -> Tensor:
        self.remember(y)  # which only counts them
        for _ in range(self.settings.glances):
            loss, gradient = self.gradients.on(x, y).gradient(weights)
            self.adam.step(weights, gradient)
        return loss


class TFS(OnlineAdam):
    """Train from scratch: each task starts from untrained weights and a fresh optimiser.

    The appendix draws new weights each time. We return to the initial ones, which any model has.
    """

    name = "tfs"
    untrained: Tensor

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.register_buffer("untrained", self.gradients.read())

    def learn(self, weights: Tensor, x: Tensor, y: Tensor) -> Tensor:
        if self.begins_task:
            weights.copy_(self.untrained)
            self.adam.reset()
            for module in self.model.modules():
                getattr(module, "reset_running_stats", lambda: None)()
        return super().learn(weights, x, y)


class TOE(Buffered):
    """Train on everything: every step is on a draw from the buffer, the present task included."""

    class Settings(Buffered.Settings):
        memory: PositiveInt | None = None
        """The most samples in the buffer, a uniform sample of the stream. `None` keeps them all."""
        growth: NonNegativeFloat = 0.2
        """Further updates a batch, for every hundred tasks: the appendix's 10 for 50 batches."""

    name = "toe"
    settings: Settings

    def learn(self, weights: Tensor, x: Tensor, y: Tensor) -> Tensor:
        self.remember(y)
        for _ in range(self._updates(len(y))):
            x, labels = self.recall(self.settings.replay)
            loss, gradient = self.gradient(self.gradients.on(x, labels), weights)
            self.adam.step(weights, gradient)
        return loss

    def gradient(self, objective: Objective, weights: Tensor) -> tuple[Tensor, Tensor]:
        return objective.gradient(weights)

    def _updates(self, batch_size: int) -> int:
        """A fraction of an update a batch becomes a whole one every few batches."""
        extra, batch = self._extra, self.samples_seen // batch_size
        return self.settings.glances + int(extra * (batch + 1) + 1e-6) - int(extra * batch + 1e-6)

    @property
    def _extra(self) -> float:
        return self.settings.growth * (self.tasks_done // 100)

    def phase(self) -> Hashable:
        # A step whose length varies is never the same twice.
        return super().phase() and (super().phase(), self._extra and self.samples_seen)


class FTL(TOE):
    """Follow the leader: fine-tune a copy of TOE's weights, for one pass over each new task."""

    name = "ftl"
    leader: Tensor

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.register_buffer("leader", self.gradients.read())
        self.fine_tuning = Adam(self.leader, self.settings.lr)

    def learn(self, weights: Tensor, x: Tensor, y: Tensor) -> Tensor:
        if self.begins_task:
            weights.copy_(self.leader)
            self.fine_tuning.reset()
        with buffers_kept(self.model):
            super().learn(self.leader, x, y)
        for _ in range(self.settings.glances):
            loss, gradient = self.gradients.on(x, y).gradient(weights)
            self.fine_tuning.step(weights, gradient)
        return loss
