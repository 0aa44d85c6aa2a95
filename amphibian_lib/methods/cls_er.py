"""Complementary learning systems replay, CLS-ER (Arani et al.), as in its authors' code.

Beside the working weights θ there are two running averages of them, a plastic and a stable one. A
replayed sample's target z is the logits of whichever gives its label more probability. Each glance
descends

    ℓ(batch ∪ replay) + λ · MSE(f(replay), z)

After glance n, with d = min(n/(n + 1), decay), each average has its own probability of

    average ← d · average + (1 − d) · θ

The source has no glances, and counts batches for n.

The stable average is the one that predicts, so it is the one kept in the user's model. The source
gives each copy its own BatchNorm statistics; here the three share the model's.
"""

from functools import partial
from typing import Any

import torch
from pydantic import NonNegativeFloat
from torch import Tensor

from amphibian_lib.host import from_host, known_on_host
from amphibian_lib.methods.distilling import Distilling
from amphibian_lib.validation import Fraction


class CLSER(Distilling):
    """Replays stored samples against the logits of a fast and a slow average of the network."""

    class Settings(Distilling.Settings):
        lr: NonNegativeFloat = 0.05
        """The learning rate."""
        strength: NonNegativeFloat = 0.1
        """λ, the weight of the averages' logits."""
        stable_rate: Fraction = 0.5
        """The probability that a glance updates the stable average."""
        plastic_rate: Fraction = 0.5
        """The probability that a glance updates the plastic average."""
        decay: Fraction = 0.999
        """The most of an average that an update keeps."""

    name = "cls-er"
    settings: Settings
    working: Tensor
    plastic: Tensor
    glances_done: Tensor

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.register_buffer("working", self.gradients.read())
        self.register_buffer("plastic", self.gradients.read())
        self.register_buffer("glances_done", self.working.new_zeros((), dtype=torch.long))

    def learn(self, weights: Tensor, x: Tensor, y: Tensor) -> Tensor:
        s, stable = self.settings, weights
        for _ in range(s.glances):
            loss = self._glance(stable, x, y)
            n = self.glances_done.add_(1).to(weights.dtype)
            share = (n + 1).reciprocal_().clamp_(min=1 - s.decay)  # 1 − d
            for average, rate in (self.plastic, s.plastic_rate), (stable, s.stable_rate):
                [updates] = from_host(partial(self._happens, rate), y.device)
                if known_on_host(updates) is not False:
                    average.lerp_(self.working, share * updates)
        self.store(x, y)
        return loss

    def _happens(self, probability: float) -> list[Tensor]:
        return [torch.rand((), generator=self.generator, dtype=torch.float64) < probability]

    def _glance(self, stable: Tensor, x: Tensor, y: Tensor) -> Tensor:
        if not len(self.memory):
            return self.step(self.on(x, y), self.working)
        past_x, past_y = self.draw()
        replay, past = self.on(past_x, past_y), slice(len(y), None)
        slow, fast = replay.logits(stable), replay.logits(self.plastic)
        of_slow, of_fast = (replay.cross_entropy(z, reduction="none") for z in (slow, fast))
        targets = torch.where((of_slow < of_fast)[:, None], slow, fast)
        both = self.on(torch.cat([x, past_x]), torch.cat([y, past_y]))

        def loss(z: Tensor) -> Tensor:
            consistency = both.squared_error(z[past], targets, past)
            return both.cross_entropy(z) + self.settings.strength * consistency

        return self.step(both, self.working, loss)
