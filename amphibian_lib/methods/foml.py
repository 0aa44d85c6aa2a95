"""FOML (Rajasegaran, Finn and Levine): online meta-learning without task boundaries.

Online weights φ predict, and are never reset. Meta-weights θ only anchor them. For batch j:

    φʲ = φʲ⁻¹ − α₁·∇_φ [ℓ(φʲ⁻¹; batch) + β₁‖φʲ⁻¹ − θ‖²]
    θ ← θ − α₂·∇_θ [ℓ(φʲ; B) + β₂·Σₖ‖θ − φʲ⁻ᵏ‖²]        k = 0..K, and B is drawn from the buffer

Adam takes both steps. ℓ(φʲ; B) depends on θ through the pull in the last K online steps.

We had the paper's appendix and pictures of its algorithm, but not its text or code. K = 10 and the
form of the β₂ term are recalled. These are our choices: θ starts at φ; the K steps are re-run with
the present θ, from the φ and Adam state of K steps ago; Adam's denominator, and φ in the β₂ term,
count as constants; and the Reptile form has the opposite sign to the printed one, which repels θ.

So is the online Adam's ε = 2α₁β₁. A weight with no gradient but the pull has the rate α₁/ε. At the
usual ε of 1e-8, each step would overshoot θ 2,000-fold, and the meta-gradient would overflow.
"""

from collections.abc import Hashable
from typing import Any, Literal, Self

import torch
from pydantic import NonNegativeFloat, PositiveInt, model_validator
from torch import Tensor

from amphibian_lib.gradients import Objective
from amphibian_lib.gradients.objective import WHOLE, Pullback
from amphibian_lib.host import from_host
from amphibian_lib.memory import Window
from amphibian_lib.methods.adam import EPSILON, MOMENTUM, Adam, adam_rates, adam_step
from amphibian_lib.methods.buffered import Buffered
from amphibian_lib.methods.learner import Batches
from amphibian_lib.methods.modes import buffers_kept
from amphibian_lib.validation import Fraction


class FOML(Buffered):
    """Learns what to pull online learning towards, so that it goes on fitting the past."""

    class Settings(Buffered.Settings):
        lr: NonNegativeFloat = 0.001
        """α₁, the rate of the online weights."""
        meta_lr: NonNegativeFloat = 0.001
        """α₂, the rate of the meta-weights."""
        beta1: NonNegativeFloat = 0.01
        """β₁, the pull of φ towards θ."""
        beta2: NonNegativeFloat = 0.001
        """β₂, the pull of θ towards φ."""
        steps: PositiveInt = 10
        """K, the online steps that the meta-gradient passes through."""
        optimiser: Literal["adam", "sgd"] = "adam"
        """What takes the online steps. With `"sgd"`, the meta-gradient is exact."""
        meta_update: Literal["second_order", "reptile"] = "second_order"
        """`"reptile"` is θ ← θ + α₂·(φ − θ), and reads no buffer."""
        keep: Fraction = 1.0
        """The share of the stream that enters the buffer. A full buffer keeps the latest."""
        stream_noise: NonNegativeFloat = 0.0
        """The variance of Gaussian noise on the batches of the online steps."""
        buffer_noise: NonNegativeFloat = 0.0
        """The variance of Gaussian noise on each draw from the buffer."""
        boundaries: bool = False
        """Use task boundaries, to draw all of B from one task. The appendix does not say how."""

        @model_validator(mode="after")
        def _tasks_stay_whole(self) -> Self:
            if self.boundaries and self.memory is not None:
                raise ValueError("boundaries needs the whole buffer, memory=None")
            return self

    name = "foml"
    settings: Settings
    anchor: Tensor  # θ
    norms: Tensor  # of the meta-gradient's two terms, at the last step

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        weights = self.gradients.read()
        self.register_buffer("anchor", weights)
        self.register_buffer("norms", weights.new_zeros(2))
        self.epsilon = max(EPSILON, 2 * self.settings.lr * self.settings.beta1)
        self.meta_adam = Adam(weights, self.settings.meta_lr)
        #: For each of the last K steps: its batch, and φ and Adam's state before it.
        self.window = Window(self.settings.steps, weights)

    def learn(self, weights: Tensor, x: Tensor, y: Tensor) -> Tensor:
        s, adam = self.settings, self.adam
        self.remember(y, s.keep, latest=True)
        x = self._noisy(x, s.stream_noise)
        for _ in range(s.glances):
            if s.meta_update == "second_order":
                self.window.push(x, y, weights, adam.moments, adam.count)
            loss, gradient = self.gradients.on(x, y).gradient(weights)
            self._online_step(weights, gradient, adam.moments, adam.count)
            if s.meta_update == "reptile":
                self.anchor.lerp_(weights, s.meta_lr)
            elif len(self.buffer) and s.meta_lr:
                with buffers_kept(self.model):
                    self._meta_step(weights)
        return loss

    def _online_step(self, phi: Tensor, gradient: Tensor, moments: Tensor, count: Tensor) -> None:
        s = self.settings
        gradient.add_(phi - self.anchor, alpha=2 * s.beta1)
        if s.optimiser == "adam":
            adam_step(phi, gradient, moments, count, s.lr, self.epsilon)
        else:
            phi.sub_(gradient, alpha=s.lr)

    def _meta_step(self, phi: Tensor) -> None:
        s = self.settings
        x, y = self.recall(s.replay, one_task=s.boundaries)
        through = self.meta_gradient(self.gradients.on(self._noisy(x, s.buffer_noise), y))
        recent = [phi, *(step[2] for step in self.window)]
        pull = 2 * s.beta2 * (len(recent) * self.anchor - sum(recent))
        self.norms.copy_(torch.stack([through.norm(), pull.norm()]))
        self.meta_adam.step(self.anchor, through.add_(pull))

    def meta_gradient(self, objective: Objective) -> Tensor:
        """∇_θ of `objective` at the end of the re-run steps.

        Going back, v is the gradient by φ, and u that by a step's gradient, with its sign changed.
        θ entered that step as −2β₁θ, and φ as ∇ℓ(φ) + 2β₁φ.
        """
        s, steps, uses_adam = self.settings, [*self.window], self.settings.optimiser == "adam"
        path: list[tuple[Tensor | float, Pullback | None]] = []
        phi, moments, count = (state.clone() for state in steps[0][2:])
        for x, y, *_ in steps:
            batch, gradient, pullback = self.gradients.on(x, y), torch.empty_like(phi), None
            if path:
                pullback, phi = batch.inner_gradient(phi, WHOLE, gradient), phi.clone()
            else:  # the first step starts from a constant
                batch.gradient(phi, out=gradient)
            self._online_step(phi, gradient, moments, count)
            rates = adam_rates(moments, count, s.lr, self.epsilon) if uses_adam else s.lr
            path.append((rates, pullback))

        _, v = objective.gradient(phi)
        u, total = torch.zeros_like(v), torch.zeros_like(v)
        momentum = MOMENTUM if uses_adam else 0
        while path:
            rates, pullback = path.pop()
            u.lerp_(rates * v, 1 - momentum)
            total.add_(u, alpha=2 * s.beta1)
            if pullback:
                pullback(u, 0, v.sub_(u, alpha=2 * s.beta1))
        return total

    def _noisy(self, x: Tensor, variance: float) -> Tensor:
        if not variance:
            return x
        shape, dtype = x.shape, x.dtype
        [noise] = from_host(
            lambda: [torch.randn(shape, dtype=dtype, generator=self.generator)], x.device
        )
        return x + variance**0.5 * noise

    def consolidate(self, data: Batches) -> None:
        if self.settings.boundaries:
            super().consolidate(data)

    def diagnostics(self) -> dict[str, float]:
        return dict(zip(("meta_gradient", "meta_pull"), self.norms.tolist(), strict=True))

    def phase(self) -> Hashable:
        shapes = tuple(step[0].shape for step in self.window)
        return super().phase() and (shapes, len(self.buffer) > 0)

    def sample_budget(self, batch_size: int) -> int | None:
        memory = self.settings.memory
        return None if memory is None else memory + self.settings.steps * batch_size
