"""Dark experience replay, DER++ (Buzzega et al.), as in the CLS-ER code.

With two independent draws (x′, z′) and (x″, y″) from the reservoir, each glance descends

    ℓ(batch) + α · MSE(f(x′), z′) + β · ℓ(x″, y″)

z′ are the logits that a sample had just before the last glance at its batch, when it was stored.
"""

import torch
from pydantic import NonNegativeFloat
from torch import Tensor

from amphibian_lib.methods.distilling import Distilling


class DERPP(Distilling):
    """Replays stored samples against both their labels and the logits that they once had."""

    class Settings(Distilling.Settings):
        alpha: NonNegativeFloat = 0.2
        """α, the weight of the stored logits."""
        beta: NonNegativeFloat = 0.5
        """β, the weight of the stored labels."""

    name = "derpp"
    settings: Settings

    def learn(self, weights: Tensor, x: Tensor, y: Tensor) -> Tensor:
        for _ in range(self.settings.glances):
            loss, logits = self._glance(weights, x, y)
        self.store(x, y, logits)
        return loss

    def _glance(self, weights: Tensor, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        s, new, replays, seen = self.settings, slice(len(y)), len(self.memory) > 0, []
        if replays:
            (x1, y1, z1), (x2, y2, _) = self.draw(), self.draw()
            first, second = slice(len(y), -len(y2)), slice(-len(y2), None)
            x, y = torch.cat([x, x1, x2]), torch.cat([y, y1, y2])
        objective = self.on(x, y)

        def loss(logits: Tensor) -> Tensor:
            seen.append(logits[new].detach())
            total = objective.cross_entropy(logits[new], new)
            if replays:
                total = total + s.alpha * objective.squared_error(logits[first], z1, first)
                total = total + s.beta * objective.cross_entropy(logits[second], second)
            return total

        return self.step(objective, weights, loss), seen[0]
