"""LwF (Li and Hoiem) and iCaRL (Rebuffi et al.), as baselines for FOML.

Its appendix gives results for both but no recipe, so these are our choices. LwF beats TOE there, so
we let it use the buffer. With p and q the predictions at temperature T of the weights at the last
boundary and of the present ones, each step on a draw from the buffer descends

    ℓ(draw) + λ · the cross-entropy of q under p

iCaRL is the same with a buffer of fixed size. It has no nearest-mean classifier, since a label here
may describe a pair, and its exemplars are a uniform sample, so tasks of one size share it equally.
"""

from typing import Any

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from amphibian_lib.gradients import Objective
from amphibian_lib.methods.leaders import TOE
from amphibian_lib.methods.learner import Batches
from amphibian_lib.methods.modes import buffers_kept


class LwF(TOE):
    """TOE that also keeps to what it predicted at the last task boundary."""

    class Settings(TOE.Settings):
        strength: NonNegativeFloat = 1.0
        """λ, the weight of the earlier predictions."""
        temperature: PositiveFloat = 2.0
        """T, which softens both predictions."""

    name = "lwf"
    settings: Settings
    teacher: Tensor

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.register_buffer("teacher", self.gradients.read())

    def gradient(self, objective: Objective, weights: Tensor) -> tuple[Tensor, Tensor]:
        if not self.tasks_done:
            return objective.gradient(weights)
        s = self.settings
        with buffers_kept(self.model):
            p = objective.masked(objective.logits(self.teacher) / s.temperature).softmax(1)

        def loss(logits: Tensor) -> Tensor:
            log_q = objective.masked(logits / s.temperature).log_softmax(1)
            return objective.cross_entropy(logits) - s.strength * (p * log_q).sum(1).mean()

        return objective.gradient(weights, loss=loss)

    def consolidate(self, data: Batches) -> None:
        super().consolidate(data)
        self.teacher.copy_(self.gradients.read())


class ICaRL(LwF):
    """LwF with a fixed number of exemplars."""

    class Settings(LwF.Settings):
        memory: PositiveInt = 25_000
        """The exemplars: 50 tasks' worth on the benchmarks of pairs."""

    name = "icarl"
