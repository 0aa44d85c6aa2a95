"""Natural continual learning (Kao et al.), as in van de Ven's code.

A layer's weights and bias form one matrix W, whose posterior has the precision A ⊗ G and the mean
W*. They start at A = G = I/√P and W* = 0. Each glance is a natural-gradient step:

    W ← W − (lr/P) · (G⁻¹·∇ℓ·A⁻¹ + W − W*)

At the end of a task, its Kronecker-factored Fisher information is added to (A, G), and W* ← W.

The source treats linear layers alone. It leaves convolutions to plain SGD, and its CIFAR-100
scripts pretrain and freeze them. The Amphibian paper reports no forgetting for NCL, so we protect
them too; `convolutions=False` does not. The head is one layer for all tasks, as in the source. Any
other parameter gets plain SGD. The source adds 1e-10 to the factors before inverting them. They are
never below I/√P, so we do not.
"""

from typing import Any

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from amphibian_lib.gradients import Product
from amphibian_lib.gradients.fisher import kronecker_fisher
from amphibian_lib.gradients.matmul import matmul
from amphibian_lib.gradients.recording import matrix_layers
from amphibian_lib.memory import TensorStore
from amphibian_lib.methods.clipping import add_clipped
from amphibian_lib.methods.learner import Batches, Learner

Factors = tuple[Tensor, Tensor]


class NCL(Learner):
    """Both pulls towards the past solution and steps little where that solution is certain."""

    class Settings(Learner.Settings):
        lr: NonNegativeFloat = 0.1
        """The learning rate on the first task."""
        glances: PositiveInt = 5
        """Updates on each batch."""
        prior: PositiveFloat = 2250.0
        """P, the prior's variance in units of one task's evidence. Table A.3 calls it p_w⁻²."""
        convolutions: bool = True
        """Protect convolutions as well as linear layers."""
        free_head: bool = False
        """Leave the head to plain SGD, as GPM does, so that old tasks do not slow a new one's."""
        clip: PositiveFloat | None = None
        """The largest norm of G⁻¹·∇ℓ·A⁻¹/P."""

    name = "ncl"
    settings: Settings
    anchor: Tensor  # W*

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.register_buffer("anchor", self.gradients.read().zero_())
        self.A, self.G, self.inverse_A, self.inverse_G = (
            TensorStore(self.anchor) for _ in range(4)
        )
        self.protected = {
            name: self.gradients.biases.get(name)
            for layer, name in matrix_layers(self.model).items()
            if self.settings.convolutions or isinstance(layer, nn.Linear)
            if not (self.settings.free_head and name in self.gradients.head)
        }

    def learn(self, weights: Tensor, x: Tensor, y: Tensor) -> Tensor:
        s, objective = self.settings, self.gradients.on(x, y)
        W, anchor = map(self.gradients.layout.matrices, (weights, self.anchor))
        for _ in range(s.glances):
            loss, gradient = objective.factored(weights)
            for name, bias in self.protected.items():
                if name in self.A:  # until then, G⁻¹·∇ℓ·A⁻¹/P is ∇ℓ
                    self._precondition(gradient.products, name, bias)
                for part in filter(None, (name, bias)):
                    W[part].lerp_(anchor[part], s.lr / s.prior)
            add_clipped(weights, gradient, -s.lr, s.clip)
        return loss

    def consolidate(self, data: Batches) -> None:
        root = self.settings.prior**0.5
        for name, (new_A, new_G) in kronecker_fisher(self.gradients, data, self.protected).items():
            if name not in self.A:
                self.A[name], self.G[name] = (
                    m.new_ones(len(m)).diag() / root for m in (new_A, new_G)
                )
            self.A[name], self.G[name] = kronecker_sum((self.A[name], self.G[name]), (new_A, new_G))
            for inverses, factor in (self.inverse_A, self.A[name]), (self.inverse_G, self.G[name]):
                inverses[name] = torch.linalg.inv(root * factor.double()).to(factor)
        self.anchor.copy_(self.gradients.read())

    def treat(self, name: str) -> str:
        return "projected" if name in (*self.protected, *self.protected.values()) else "updated"

    def _precondition(self, products: dict[str, Product], name: str, bias: str | None) -> None:
        left, right = products[name].with_bias(products[bias]) if bias else products[name]
        right = matmul(right, self.inverse_A[name])
        products[name] = Product(left, right).after(self.inverse_G[name])
        if bias:
            products[name], products[bias] = products[name].split_bias()


def kronecker_sum(old: Factors, new: Factors) -> Factors:
    """The source's stand-in for the sum of two Kronecker products: (A + A′/π, G + π·G′)."""
    (A, G), (new_A, new_G) = old, new
    if not (new_A.trace() > 0 and new_G.trace() > 0):
        return old  # the new product is zero
    pi = (G.trace() / A.trace()).sqrt() * new_A.trace().sqrt() / new_G.trace().sqrt()
    return A + new_A / pi, G + pi * new_G
