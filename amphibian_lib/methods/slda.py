"""Streaming linear discriminant analysis on untrained features. This control is the book's.

It keeps each class's count n and sum of features, and the sum of f·fᵀ over all samples. From them
come the class means μ, and the covariance Σ about them that all classes share. With Σ shrunk to
Σ + s·mean(diag Σ)·I, class c scores

    μ_cᵀ·Σ⁻¹·f − ½·μ_cᵀ·Σ⁻¹·μ_c

Sums do not depend on the order of their terms, so the order of the tasks does not matter. The
inputs are normalised by statistics of the first `warm_up` samples. Those move the features, so the
sums restart at each batch until then. It reads each batch as it was before augmentation.
"""

from collections.abc import Hashable
from typing import Any, Literal

import torch
import torch.nn.functional as F
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from amphibian_lib.errors import InputError
from amphibian_lib.gradients.matmul import add_matmul_, matmul
from amphibian_lib.gradients.recording import Call
from amphibian_lib.memory import TensorStore
from amphibian_lib.methods.learner import Learner
from amphibian_lib.methods.modes import in_mode

MOST_FEATURES = 16_384  # whose covariance takes 1 GB
POOLED = 4


class SLDA(Learner):
    """A closed-form head on the features of a network that is never trained."""

    class Settings(Learner.Settings):
        features: Literal["network", "whitened"] = "network"
        """The inputs of the first linear layer; or the first convolution alone, on whitened
        patches, after a ReLU, average pooling to 4×4 and a square root."""
        shrinkage: PositiveFloat = 0.3
        """s, which keeps the covariance invertible."""
        warm_up: PositiveInt = 100
        """The samples whose statistics normalise the inputs."""
        floor: PositiveFloat = 0.01
        """Added to each variance of the patches before whitening, as a share of their mean."""

    name = "slda"
    settings: Settings

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        kind = nn.Conv2d if self.settings.features == "whitened" else nn.Linear
        self._layers = [m for m in self.model.modules() if isinstance(m, kind)]
        if not self._layers or getattr(self._layers[0], "groups", 1) != 1:
            raise InputError(f"features={self.settings.features} needs a plain {kind.__name__}.")
        self.inputs, self.sums = (TensorStore(self.gradients.read()) for _ in range(2))
        self._solved: tuple[int, Tensor, Tensor] | None = None

    def learn(self, weights: Tensor, x: Tensor, y: Tensor) -> Tensor:
        warming = self.samples_seen < self.settings.warm_up
        if warming and x.is_floating_point():
            self._watch_inputs(self.original)
        f, sums = self.features(self.original), self.sums
        if warming:
            if f.shape[1] > MOST_FEATURES:
                raise InputError(f"slda takes {MOST_FEATURES:,} features, not {f.shape[1]:,}.")
            sums["origin"] = f.mean(0)  # sums about a nearby point lose less to rounding
            sums["n"] = f.new_zeros(self._outputs or 0)
            sums["f"] = f.new_zeros(len(sums["n"]), f.shape[1])
            sums["ff"] = f.new_zeros(f.shape[1], f.shape[1])
        f = f - sums["origin"]
        sums["n"].index_add_(0, y, f.new_ones(len(y)))
        sums["f"].index_add_(0, y, f)
        sums["ff"].addmm_(f.T, f)
        return f.square().mean()  # it descends no loss, but an overflow should stop the run

    def logits(self, x: Tensor) -> Tensor:
        if "n" not in self.sums:
            return torch.zeros_like(self.model(x))
        if self._solved is None or self._solved[0] != self.samples_seen:
            self._solved = self.samples_seen, *self._solve()
        directions, offsets = (part.to(self.sums.like) for part in self._solved[1:])
        return matmul(self.features(x) - self.sums["origin"], directions, bias=offsets)

    def features(self, x: Tensor) -> Tensor:
        if self.settings.features == "network":
            if "mean" in self.inputs:
                x = ((x.movedim(1, -1) - self.inputs["mean"]) * self.inputs["scale"]).movedim(-1, 1)
            return self._linear_inputs(x).flatten(1)
        convolution = self._layers[0]
        filters = convolution.weight.movedim(1, -1).flatten(1)
        patches = self._patches(x) - self.inputs["mean"]
        maps = patches @ (self.inputs["scale"] @ filters.T)
        maps = maps.relu_().view(len(x), -1, self._width(x), len(filters)).movedim(-1, 1)
        return F.adaptive_avg_pool2d(maps, POOLED).flatten(1).sqrt_()

    def _watch_inputs(self, x: Tensor) -> None:
        """Update the mean, and the scale that gives the inputs unit variance or whitens patches."""
        whitens, store = self.settings.features == "whitened", self.inputs
        rows = (self._patches(x) if whitens else x.movedim(1, -1)).flatten(0, -2)
        rows = F.pad(rows, (0, 1), value=1)
        moments = rows.T @ rows if whitens else torch.stack([rows.square().sum(0), rows.sum(0)])
        store["moments"] = moments + store["moments"] if "moments" in store else moments
        moments = store["moments"][:, :-1] / store["moments"][-1, -1]
        store["mean"] = mean = moments[-1]
        if whitens:
            variances, axes = torch.linalg.eigh(moments[:-1] - mean.outer(mean))
            variances = variances.clamp(min=0) + self.settings.floor * variances.mean() + 1e-12
            store["scale"] = (axes * variances.rsqrt()) @ axes.T
        else:
            variances = moments[0] - mean.square()
            store["scale"] = torch.where(variances > 1e-8, variances.rsqrt(), 1)

    def _solve(self) -> tuple[Tensor, Tensor]:
        n, total = self.sums["n"], self.sums["f"]
        means = total / n.clamp(min=1)[:, None]
        covariance = add_matmul_(self.sums["ff"].clone(), means.T, total, alpha=-1).div_(n.sum())
        diagonal = covariance.diagonal()
        diagonal += self.settings.shrinkage * diagonal.mean().abs() + 1e-6
        directions = torch.linalg.solve(covariance, means.T)
        offsets = -(means.T * directions).sum(0) / 2
        return directions, offsets.where(n > 0, torch.finfo(offsets.dtype).min / 2)

    def _patches(self, x: Tensor) -> Tensor:
        if x.ndim != 4 or x.shape[1] != self._layers[0].weight.shape[1]:
            raise InputError("features=whitened needs a network that starts with a convolution.")
        return Call("", self._layers[0], x, x).rows()

    def _width(self, x: Tensor) -> int:
        return self._layers[0](x[:1]).shape[-1]

    def _linear_inputs(self, x: Tensor) -> Tensor:
        seen: list[Tensor] = []
        hooks = [
            layer.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
            for layer in self._layers
        ]
        try:
            with in_mode(self.model, training=False):
                self.model(x)
        finally:
            for hook in hooks:
                hook.remove()
        return seen[0]

    def treat(self, name: str) -> str:
        return "left alone"

    def phase(self) -> Hashable:
        return super().phase() and (min(self.samples_seen, self.settings.warm_up),)

    def set_extra_state(self, state: dict[str, Any]) -> None:
        super().set_extra_state(state)
        self._solved = None
