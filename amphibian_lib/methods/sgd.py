"""The two references: plain SGD on the stream, and the same on all tasks shuffled together."""

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from amphibian_lib.gradients import Loss, Objective
from amphibian_lib.methods.clipping import add_clipped
from amphibian_lib.methods.learner import Learner


class SGD(Learner):
    """θ ← θ − lr · ∇ℓ(θ; batch), once for each glance. It does nothing about forgetting."""

    class Settings(Learner.Settings):
        lr: NonNegativeFloat = 0.03
        """The learning rate."""
        glances: PositiveInt = 1
        """Updates on each batch."""
        clip: PositiveFloat | None = None
        """The largest norm of a gradient."""

    name = "sgd"
    settings: Settings

    def learn(self, weights: Tensor, x: Tensor, y: Tensor) -> Tensor:
        objective = self.gradients.on(x, y)
        for _ in range(self.settings.glances):
            loss = self.step(objective, weights)
        return loss

    def step(self, objective: Objective, weights: Tensor, loss: Loss | None = None) -> Tensor:
        """One clipped step down ℓ, or down another `loss` of the logits. Returns its value."""
        value, gradient = objective.factored(weights, loss)
        add_clipped(weights, gradient, -self.settings.lr, self.settings.clip)
        return value


class Joint(SGD):
    """SGD on one pass over all tasks' samples, shuffled together. It has nothing to forget."""

    name = "joint"
    mixes_tasks = True
