"""Amphibian and Amphibian-β (Saha and Roy), as the authors' code computes them.

One glance at a batch, with scales λ and λ₊ = max(λ, 0):

    G, A = ∂L/∂θ and −∂L/∂λ₊ of the meta-loss L, from an inner loop at rates λ₊    Eqs. 5, 6, 8
    λ ← λ + η·A                                                                    Eq. 9
    θ ← θ − λ₊ ⊙ G − β·(θ − θ*)                                                    Eqs. 4, 11

θ* is the weights at the last task boundary. The β term starts with the second task and leaves
the head out. Where the code departs from the printed Algorithm 1, a setting restores the print.
"""

from collections.abc import Hashable
from typing import Any, Literal

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from amphibian_lib.methods.clipping import clip_norm_
from amphibian_lib.methods.learner import Batches, Learner
from amphibian_lib.methods.meta_step import InnerLoop
from amphibian_lib.methods.scales import ScaleLayout
from amphibian_lib.validation import Fraction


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
        beta: Fraction = 0.0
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
        layer_scales: Literal["per_input", "per_weight"] = "per_input"
        """How the other layers' weights are scaled. `"per_weight"` is an ablation."""
        straight_through: bool = True
        """Let a negative scale recover. `False`, an ablation, takes max(λ, 0)'s true gradient."""
        accumulate: bool = True
        """Sum the alignments over all glances. `False`, an ablation, sets λ ← λ⁰ + η·A."""

    name = "amphibian"
    settings: Settings
    scale_vector: Tensor  # λ
    anchor: Tensor  # θ*
    pull: Tensor  # β once a task has ended, and zero before

    def __init__(self, model: nn.Module, *args: Any, **kwargs: Any) -> None:
        super().__init__(model, *args, **kwargs)
        s, weights = self.settings, self.gradients.read()
        by_input = [
            name
            for name in self.gradients.matrices
            if (s.head_scales if name in self.gradients.head else s.layer_scales) == "per_input"
        ]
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
                x, y = self.shuffled(x, y)
            loss, gradient, alignment = meta_step(self.gradients.on(x, y), weights, scales.relu())

            if not s.straight_through:
                alignment *= scales > 0
            clip_norm_(gradient, s.outer_clip)
            for group in self.scale_layout.groups(alignment):
                clip_norm_(group, s.outer_clip)
            if not s.accumulate:
                scales.fill_(s.scale_init)
            scales.add_(alignment, alpha=s.scale_lr)

            if s.beta:
                weights.addcmul_(self._drift(weights), self.pull, value=-1)
            theta, G = matrices(weights), matrices(gradient)
            for name, rates in self.scale_layout.matrices(scales.relu()).items():
                theta[name].addcmul_(rates, G[name], value=-1)
        return loss

    def consolidate(self, data: Batches) -> None:
        if self.settings.beta:
            self.anchor.copy_(self.gradients.read())
            self.pull.fill_(self.settings.beta)

    @property
    def scales(self) -> dict[str, Tensor]:
        """A copy of λ for each parameter; a layer's are in `weight.flatten(1)` column order."""
        return self.scale_layout.named(self.scale_vector)

    def layer_scales(self) -> dict[str, Tensor]:
        scales = self.scale_layout.matrices(self.scale_vector)
        return {name: scales[name] for name in self.gradients.matrices}

    def phase(self) -> Hashable:
        return super().phase() and ()  # no task boundary changes the step

    def treat(self, name: str) -> str:
        return "scaled by input" if name in self.scale_layout.by_input else "scaled one by one"

    def _drift(self, weights: Tensor) -> Tensor:
        drift = torch.sub(weights, self.anchor, out=self.gradients.scratch("drift"))
        views = self.gradients.layout.views(drift)
        for name in self.gradients.head:
            views[name].zero_()
        return drift
