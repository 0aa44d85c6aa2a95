"""Scaled gradient projection (Saha and Roy), as in its authors' code.

The basis is GPM's, but a step along basis vector i is only scaled down, by 1 − λᵢ. With σᵢ the norm
of the finished task's inputs along that vector:

    λᵢ ← min(1, λᵢ + (α + 1)·σᵢ / (α·σᵢ + max σ))

A new vector starts from λᵢ = 0. Our choices for GPM hold here too.
"""

import torch
from pydantic import NonNegativeFloat
from torch import Tensor

from amphibian_lib.methods.basis import Inputs
from amphibian_lib.methods.gpm import GPM


class SGP(GPM):
    """GPM that closes each past direction only as far as it mattered."""

    class Settings(GPM.Settings):
        alpha: NonNegativeFloat = 5.0
        """α. The larger it is, the closer every λ is to 1, and SGP to GPM."""

    name = "sgp"
    settings: Settings

    def importance(self, name: str, inputs: Inputs, basis: Tensor) -> Tensor:
        alpha, sigma = self.settings.alpha, inputs.norms_along(basis)
        if sigma.any():
            sigma = (alpha + 1) * sigma / (alpha * sigma + sigma.max())
        if name in self.importances:
            sigma[: len(self.importances[name])] += self.importances[name]
        return torch.clamp(sigma, max=1)
