"""The inner loop of a meta-learner, and the gradients of its meta-loss.

With the batch B cut into parts 1..k, a rate r for each weight, and S₀ = 0:

    Sᵢ = Sᵢ₋₁ + clamp(∇ℓ(θᵢ₋₁; part i))
    θᵢ = θ₀ − r ⊙ Sᵢ
    L  = the mean of ℓ(θᵢ; B) over the scored steps: all of them, or the last alone
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from amphibian_lib.gradients import Gradients, Layout, Objective


class MetaGradients(NamedTuple):
    loss: Tensor  # L
    gradient: Tensor  # ∂L/∂θ₀
    alignment: Tensor  # −∂L/∂r


def cut(samples: int, steps: int | None) -> list[slice]:
    """At most `steps` parts of ⌈samples/steps⌉ samples. `None` gives each sample its own."""
    size = -(-samples // (steps or samples))
    return [slice(start, start + size) for start in range(0, samples, size)]


@dataclass
class InnerLoop:
    """Takes flat weights, and flat rates whose `rate_layout` broadcasts against them."""

    gradients: Gradients
    rate_layout: Layout
    steps: int | None
    clip: float | None
    score_every_step: bool

    def first_order(self, objective: Objective, weights: Tensor, rates: Tensor) -> MetaGradients:
        """Hold each Sᵢ constant. With Gᵢ = ∇ℓ(θᵢ; B), the results are mean Gᵢ and mean Gᵢ ⊙ Sᵢ."""
        fast, steps, gradient = map(self.gradients.scratch, ("fast", "steps", "meta-gradient"))
        alignment = torch.zeros_like(rates)
        start, theta, S, G = map(
            self.gradients.layout.matrices, (weights, fast, steps.zero_(), gradient.zero_())
        )
        r, A = map(self.rate_layout.matrices, (rates, alignment))
        first, *later = parts = cut(len(objective.y), self.steps)
        share = 1 / len(parts) if self.score_every_step else 1

        def step(name: str, inner: Tensor, origin: Tensor) -> None:
            S[name].add_(inner.clamp_(-self.clip, self.clip) if self.clip else inner)
            torch.addcmul(origin, r[name], inner, value=-1, out=theta[name])

        for name, inner, _ in objective.by_layer(weights, first)[1]:
            step(name, inner, start[name])
        losses = []
        for part in [*later, None]:
            if part and not self.score_every_step:
                for name, inner, _ in objective.by_layer(fast, part)[1]:
                    step(name, inner, theta[name])
                continue
            # Gᵢ and the next inner gradient are both taken at θᵢ, so they are asked for together.
            loss, layers = objective.by_layer(fast, part=part)
            losses.append(loss)
            for name, outer, next_inner in layers:
                G[name].add_(outer, alpha=share)
                A[name].add_(outer.mul_(S[name]).sum_to_size(A[name].shape), alpha=share)
                if next_inner is not None:
                    step(name, next_inner, theta[name])
        return MetaGradients(torch.stack(losses).mean(), gradient, alignment)

    @torch.enable_grad()
    def second_order(self, objective: Objective, weights: Tensor, rates: Tensor) -> MetaGradients:
        """Differentiate L exactly, through the inner gradients."""
        weights, rates = weights.detach().requires_grad_(), rates.detach().requires_grad_()
        r, like = self.rate_layout.matrices(rates), self.gradients.layout.matrices(weights)
        weight_rates = torch.cat([r[name].expand_as(like[name]).flatten() for name in like])
        fast, losses, parts = weights, [], cut(len(objective.y), self.steps)
        for part in parts:
            (inner,) = torch.autograd.grad(objective.loss(fast, part), fast, create_graph=True)
            inner = inner.clamp(-self.clip, self.clip) if self.clip else inner
            fast = fast - weight_rates * inner
            if self.score_every_step or part is parts[-1]:
                losses.append(objective.loss(fast))
        loss = torch.stack(losses).mean()
        gradient, rate_gradient = torch.autograd.grad(loss, (weights, rates))
        return MetaGradients(loss.detach(), gradient, -rate_gradient)
