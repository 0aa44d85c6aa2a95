"""Elastic weight consolidation (Kirkpatrick et al.), as in van de Ven's code.

With Fₜ the diagonal Fisher information of task t, and θ*ₜ the weights at its end, descend

    ℓ(batch) + (λ/2) · Σₜ Σᵢ Fₜᵢ · (θᵢ − θ*ₜᵢ)²

The penalty's gradient is λ·F ⊙ (θ − θ̄), where F = Σₜ Fₜ and θ̄ is the Fₜ-weighted mean of the θ*ₜ.
So two vectors suffice for any number of tasks. Fₜ takes a second pass over the task.

The source divides Fₜ by one less than the number of samples; we take the mean. It does not clip,
but SGD diverges along any weight with lr·λ·F > 2, so we do.
"""

from typing import Any

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from amphibian_lib.gradients.fisher import diagonal_fisher
from amphibian_lib.methods.clipping import clip_norm_
from amphibian_lib.methods.learner import Batches, Learner


class EWC(Learner):
    """Ties each weight to its past values, as firmly as past predictions depended on it."""

    class Settings(Learner.Settings):
        lr: NonNegativeFloat = 0.1
        """The learning rate."""
        glances: PositiveInt = 5
        """Updates on each batch."""
        strength: NonNegativeFloat = 1000.0
        """λ, the weight of the penalty."""
        clip: PositiveFloat | None = 1.0
        """The largest norm of a gradient, the penalty's included."""

    name = "ewc"
    settings: Settings
    fisher: Tensor  # F
    anchor: Tensor  # θ̄

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for name in "fisher", "anchor":
            self.register_buffer(name, self.gradients.read().zero_())

    def learn(self, weights: Tensor, x: Tensor, y: Tensor) -> Tensor:
        s, objective = self.settings, self.gradients.on(x, y)
        gradient, drift = map(self.gradients.scratch, ("gradient", "drift"))
        for _ in range(s.glances):
            loss, _ = objective.gradient(weights, out=gradient)
            torch.sub(weights, self.anchor, out=drift)
            gradient.addcmul_(self.fisher, drift, value=s.strength)
            weights.sub_(clip_norm_(gradient, s.clip), alpha=s.lr)
        return loss

    def consolidate(self, data: Batches) -> None:
        new = diagonal_fisher(self.gradients, data)
        self.fisher += new
        self.anchor.lerp_(self.gradients.read(), torch.where(new > 0, new / self.fisher, 0))
