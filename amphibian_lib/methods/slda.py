"""Streaming linear discriminant analysis on untrained features. This control is the book's.

It keeps each class's count n and sum of features, and the sum of f·fᵀ over all samples. From them
come the class means μ, and the covariance Σ about them that all classes share. With Σ shrunk to
Σ + s·mean(diag Σ)·I, class c scores

    μ_cᵀ·Σ⁻¹·f − ½·μ_cᵀ·Σ⁻¹·μ_c

The first batch's statistics normalise the inputs, and the features never change after it. Sums do
not depend on the order of their terms, so neither does the result on that of the later batches.
It reads each batch as it was before augmentation.
"""

from collections.abc import Hashable
from typing import Any, Literal

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from amphibian_lib.errors import InputError
from amphibian_lib.gradients.matmul import add_matmul_, matmul
from amphibian_lib.memory import TensorStore
from amphibian_lib.methods.features import linear_inputs, pooled_responses, whitening_filters
from amphibian_lib.methods.learner import Learner

MOST_FEATURES = 16_384  # whose covariance takes 1 GB


class SLDA(Learner):
    """A closed-form head on features that are never trained."""

    class Settings(Learner.Settings):
        features: Literal["network", "whitened"] = "network"
        """The inputs of the network's first linear layer; or the responses of random 3×3 filters to
        whitened patches, after a ReLU, average pooling and a square root."""
        shrinkage: PositiveFloat = 0.3
        """s, which keeps the covariance invertible."""
        filters: PositiveInt = 160
        """The number of those filters. This and the rest apply to `"whitened"` alone."""
        stride: PositiveInt = 2
        """The step between patches."""
        pooled: PositiveInt = 4
        """The side of the grid that the responses are averaged to."""
        mirror: bool = False
        """Average the features of each image and of its mirror image."""
        floor: PositiveFloat = 0.01
        """Added to each variance of the patches before whitening, as a share of their mean."""

    name = "slda"
    settings: Settings

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.inputs, self.sums = (TensorStore(self.gradients.read()) for _ in range(2))
        self._solved: tuple[int, Tensor, Tensor] | None = None

    def learn(self, weights: Tensor, x: Tensor, y: Tensor) -> Tensor:
        sums = self.sums
        if not self.samples_seen:
            self._begin(self.original)
        f = self.features(self.original) - sums["origin"]
        sums["n"].index_add_(0, y, f.new_ones(len(y)))
        sums["f"].index_add_(0, y, f)
        sums["ff"].addmm_(f.T, f)
        return f.square().mean()  # it descends no loss, but an overflow should stop the run

    def logits(self, x: Tensor) -> Tensor:
        if not self.samples_seen:
            return torch.zeros_like(self.model(x))
        return self.scores(self.features(x))

    def scores(self, features: Tensor) -> Tensor:
        if self._solved is None or self._solved[0] != self.samples_seen:
            self._solved = self.samples_seen, *self._solve()
        directions, offsets = (part.to(self.sums.like) for part in self._solved[1:])
        return matmul(features - self.sums["origin"], directions, bias=offsets)

    def features(self, x: Tensor) -> Tensor:
        s, inputs = self.settings, self.inputs
        if s.features == "network":
            if "scale" in inputs:
                x = ((x.movedim(1, -1) - inputs["mean"]) * inputs["scale"]).movedim(-1, 1)
            return linear_inputs(self.model, x)
        views = torch.cat([x, x.flip(-1)]) if s.mirror else x
        f = pooled_responses(views, inputs["filters"], inputs["bias"], s.stride, s.pooled)
        return f.unflatten(0, (-1, len(x))).mean(0)

    def _begin(self, x: Tensor) -> None:
        s, inputs, sums = self.settings, self.inputs, self.sums
        if s.features == "whitened":
            inputs["filters"], inputs["bias"] = whitening_filters(
                x, s.filters, s.floor, self.generator
            )
        elif x.is_floating_point():
            variances, inputs["mean"] = torch.var_mean(x.movedim(1, -1).flatten(0, -2), 0, False)
            inputs["scale"] = torch.where(variances > 1e-8, variances.rsqrt(), 1)
        f = self.features(x)
        if f.shape[1] > MOST_FEATURES:
            raise InputError(f"slda takes {MOST_FEATURES:,} features, not {f.shape[1]:,}.")
        sums["origin"] = f.mean(0)  # sums about a nearby point lose less to rounding
        sums["n"] = f.new_zeros(self._outputs or 0)
        sums["f"] = f.new_zeros(len(sums["n"]), f.shape[1])
        sums["ff"] = f.new_zeros(f.shape[1], f.shape[1])

    def _solve(self) -> tuple[Tensor, Tensor]:
        n, total = self.sums["n"], self.sums["f"]
        means = total / n.clamp(min=1)[:, None]
        covariance = add_matmul_(self.sums["ff"].clone(), means.T, total, alpha=-1).div_(n.sum())
        diagonal = covariance.diagonal()
        diagonal += self.settings.shrinkage * diagonal.mean().abs() + 1e-6
        directions = torch.linalg.solve(covariance, means.T)
        offsets = -(means.T * directions).sum(0) / 2
        return directions, offsets.where(n > 0, torch.finfo(offsets.dtype).min / 2)

    def treat(self, name: str) -> str:
        return "left alone"

    def phase(self) -> Hashable:
        return super().phase() and (self.samples_seen > 0,)

    def set_extra_state(self, state: dict[str, Any]) -> None:
        super().set_extra_state(state)
        self._solved = None
