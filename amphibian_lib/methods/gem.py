"""Gradient episodic memory (Lopez-Paz and Ranzato), as in the La-MAML code.

With g the batch's gradient and the rows of G those of the past tasks, each clipped: if any entry of
Gg is negative,

    v = argmin ½·vᵀ(GGᵀ + 0.001·I)v + vᵀGg    over v ≥ margin
    θ ← θ − lr · (g + Gᵀv)

and otherwise θ ← θ − lr · g. The sum is not clipped again.
"""

import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor

from amphibian_lib.methods.clipping import shrinkage
from amphibian_lib.methods.episodes import Episodic
from amphibian_lib.methods.quadratic import minimise_nonnegative

RIDGE = 1e-3


class GEM(Episodic):
    """Bends each step so that it raises the loss of no past task's stored samples."""

    class Settings(Episodic.Settings):
        clip: PositiveFloat | None = 5.0
        """The largest norm of each gradient."""
        margin: NonNegativeFloat = 0.5
        """The least weight of each past task's gradient in a corrected step."""

    name = "gem"
    settings: Settings

    def learn(self, weights: Tensor, x: Tensor, y: Tensor) -> Tensor:
        s, past = self.settings, self.past_tasks()
        self.remember(x, y)
        if not past:
            return super().learn(weights, x, y)
        objectives = [*past, self.gradients.on(x, y)]
        gradients = self.gradients.scratch("tasks", len(self.rings))[: len(objectives)]
        for _ in range(s.glances):
            for objective, row in zip(objectives, gradients, strict=True):
                loss, _ = objective.gradient(weights, out=row)
            # The step is a sum of the rows, and their inner products alone decide its weights.
            inner = (gradients @ gradients.T).double()
            norms = inner.diagonal().sqrt()
            clipped = shrinkage(norms, s.clip) if s.clip else torch.ones_like(norms)
            mix = clipped * corrected(clipped[:, None] * inner * clipped, s.margin)
            weights.addmv_(gradients.T, mix.to(weights.dtype), alpha=-s.lr)
        return loss


def corrected(inner: Tensor, margin: float) -> Tensor:
    """(v, 1), from the inner products of the rows of G and, last, g."""
    GG, Gg = inner[:-1, :-1], inner[:-1, -1]
    P = GG + RIDGE * torch.eye(len(Gg), dtype=GG.dtype, device=GG.device)
    v = margin + minimise_nonnegative(P, Gg + margin * P.sum(1))
    return torch.cat([v * (Gg < 0).any(), v.new_ones(1)])
