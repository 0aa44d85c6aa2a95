"""Amphibian and Amphibian-β (Saha and Roy), as the authors' code computes them.

One glance at a batch, with scales λ and λ₊ = max(λ, 0):

    G, A = ∂L/∂θ and −∂L/∂λ₊ of the meta-loss L, from an inner loop at rates λ₊    Eqs. 5, 6, 8
    λ ← λ + η·A                                                                    Eq. 9
    θ ← θ − λ₊ ⊙ G − β·(θ − θ*)                                                    Eqs. 4, 11

θ* is the weights at the last task boundary. The β term starts with the second task and leaves
the head out. Where the code departs from the printed Algorithm 1, a setting restores the print.
"""

from typing import Annotated, Any, Literal

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from amphibian_lib.methods.clipping import clip_norm_
from amphibian_lib.methods.learner import Batches, Learner
from amphibian_lib.methods.meta_step import InnerLoop
from amphibian_lib.methods.scales import ScaleLayout


class Amphibian(Learner):
    """Learns a rate for each gradient direction, from how well a batch's samples agree on it."""

    class Settings(Learner.Settings):
        scale_init: NonNegativeFloat = 0.5
        """λ⁰, the value at which every scale starts."""
        scale_lr: NonNegativeFloat = 1.0
        """η, the learning rate of the scales."""
        glances: PositiveInt = 5
        """Updates on each batch."""
        inner_steps: PositiveInt | None = 5
        """k, the number of parts of a batch. As printed: `None`, one step per sample."""
        beta: Annotated[float, Field(ge=0, le=1)] = 0.0
        """β, the pull towards the weights at the end of the previous task."""
        shuffle: bool = True
        """Reorder the batch before each glance. As printed: `False`."""
        meta_loss: Literal["mean", "last"] = "mean"
        """Average the meta-loss over the inner steps. As printed: `"last"`, at θₖ alone."""
        inner_clip: PositiveFloat | None = 1.0
        """The bound on each element of an inner gradient. As printed: `None`."""
        outer_clip: PositiveFloat | None = 1.0
        """The bound on the norm of G, and of each of the two groups in A. As printed: `None`."""
        head_scales: Literal["per_weight", "per_input"] = "per_weight"
        """How the head's weights are scaled. As printed: `"per_input"`, like any layer."""
        second_order: bool = False
        """Differentiate through the inner gradients. The paper and its code do not (Eq. A.16)."""

    name = "amphibian"
    settings: Settings
    scale_vector: Tensor  # λ
    anchor: Tensor  # θ*
    pull: Tensor  # β once a task has ended, and zero before

    def __init__(self, model: nn.Module, *args: Any, **kwargs: Any) -> None:
        super().__init__(model, *args, **kwargs)
        s, weights = self.settings, self.gradients.read()
        per_weight = self.gradients.head if s.head_scales == "per_weight" else []
        by_input = [name for name in self.gradients.matrices if name not in per_weight]
        self.scale_layout = ScaleLayout(self.gradients.layout, by_input)
        self.inner_loop = InnerLoop(
            self.gradients, self.scale_layout, s.inner_steps, s.inner_clip, s.meta_loss == "mean"
        )
        self.register_buffer(
            "scale_vector", weights.new_full([self.scale_layout.size], s.scale_init)
        )
        if s.beta:
            self.register_buffer("anchor", weights)
            self.register_buffer("pull", weights.new_zeros(()))

    def learn(self, weights: Tensor, x: Tensor, y: Tensor) -> Tensor:
        s, scales, matrices = self.settings, self.scale_vector, self.gradients.layout.matrices
        meta_step = self.inner_loop.second_order if s.second_order else self.inner_loop.first_order
        for _ in range(s.glances):
            if s.shuffle:
                order = torch.randperm(len(y), generator=self.generator)
                x, y = x[order], y[order]
            loss, gradient, alignment = meta_step(self.gradients.on(x, y), weights, scales.relu())

            clip_norm_(gradient, s.outer_clip)
            for group in self.scale_layout.groups(alignment):
                clip_norm_(group, s.outer_clip)
            # Straight through the ReLU, so that a negative scale can recover.
            scales.add_(alignment, alpha=s.scale_lr)

            if s.beta:
                weights.addcmul_(self._drift(weights), self.pull, value=-1)
            theta, G = matrices(weights), matrices(gradient)
            for name, rates in self.scale_layout.matrices(scales.relu()).items():
                theta[name].addcmul_(rates, G[name], value=-1)
        return loss

    def end_task(self, data: Batches = ()) -> None:
        if self.settings.beta:
            self.anchor.copy_(self.gradients.read())
            self.pull.fill_(self.settings.beta)

    @property
    def scales(self) -> dict[str, Tensor]:
        """A copy of λ for each parameter; a layer's are in `weight.flatten(1)` column order."""
        return self.scale_layout.named(self.scale_vector)

    def active_scales(self) -> dict[str, float]:
        scales = self.scales
        return {
            name.removesuffix(".weight"): int((scales[name] > 0).sum()) / scales[name].numel()
            for name in self.gradients.matrices
        }

    def _drift(self, weights: Tensor) -> Tensor:
        drift = torch.sub(weights, self.anchor, out=self.gradients.scratch("drift"))
        views = self.gradients.layout.views(drift)
        for name in self.gradients.head:
            views[name].zero_()
        return drift
