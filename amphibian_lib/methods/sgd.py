"""Plain stochastic gradient descent: the reference that does nothing about forgetting."""

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from amphibian_lib.methods.clipping import clip_norm_
from amphibian_lib.methods.learner import Learner


class SGD(Learner):
    """θ ← θ − lr · ∇ℓ(θ; batch), once for each glance."""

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
            loss, gradient = objective.gradient(weights, out=self.gradients.scratch("gradient"))
            weights.sub_(clip_norm_(gradient, self.settings.clip), alpha=self.settings.lr)
        return loss
