"""La-MAML (Gupta et al.) as in its authors' code, and the ablations of Amphibian's Table 3.

Each weight has a rate α. A glance shuffles the batch, runs the inner loop on it at the raw rates,
and scores every step on the batch plus a draw from the reservoir. With L the mean score and both
gradients clipped:

    α ← α − η · ∂L/∂α
    θ ← θ − max(α, 0) ⊙ ∂L/∂θ

The batch is offered to the reservoir in its first glance, after the draw. As for ER, our reservoir
is uniform, where the source's is off by one.

The Amphibian paper gives no settings for the ablations. Meta-SGD and MAML take those of the La-MAML
scripts' "sync" and "C-MAML" variants, which have the same rules, but with a memory.
"""

from typing import Annotated, Any

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor

from amphibian_lib.gradients import Layout
from amphibian_lib.methods.clipping import clip_norm_
from amphibian_lib.methods.learner import Learner
from amphibian_lib.methods.meta_step import InnerLoop


class LaMAML(Learner):
    """Learns a rate for each weight, from how its steps affect new and stored samples."""

    class Settings(Learner.Settings):
        rate_init: NonNegativeFloat = 0.1
        """α₀, the value at which every rate starts."""
        rate_lr: NonNegativeFloat = 0.3
        """η, the learning rate of the rates."""
        outer_lr: NonNegativeFloat | None = None
        """A constant rate for the weights' update, in place of max(α, 0)."""
        glances: PositiveInt = 10
        """Updates on each batch."""
        inner_steps: PositiveInt | None = 5
        """The number of parts of a batch. `None` gives one step per sample."""
        clip: PositiveFloat | None = 1.0
        """The bound on each element of an inner gradient, and on each meta-gradient's norm."""
        second_order: bool = True
        """Differentiate through the inner gradients."""
        memory: NonNegativeInt = 200
        """The most samples stored."""
        replay: PositiveInt = 10
        """Stored samples in each glance's meta-loss."""

    name = "la-maml"
    settings: Settings
    rates: Tensor  # α

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        s, layout = self.settings, self.gradients.layout
        if not s.rate_lr:  # rates that never change need no storage for each weight
            layout = Layout({name: [1] * len(shape) for name, shape in layout.shapes.items()})
        self.inner_loop = InnerLoop(self.gradients, layout, s.inner_steps, s.clip, True)
        self.register_buffer("rates", self.gradients.read().new_full([layout.size], s.rate_init))
        self.memory = self.new_memory(s.memory)

    def learn(self, weights: Tensor, x: Tensor, y: Tensor) -> Tensor:
        s, loop = self.settings, self.inner_loop
        meta_step = loop.second_order if s.second_order else loop.first_order
        for glance in range(s.glances):
            x, y = self.shuffled(x, y)
            objective = self.gradients.on(*self.memory.extend(x, y, s.replay))
            if glance == 0:
                self.memory.offer(x, y)
            loss, gradient, alignment = meta_step(objective, weights, self.rates, new=len(y))

            self.rates.add_(clip_norm_(alignment, s.clip), alpha=s.rate_lr)
            clip_norm_(gradient, s.clip)
            if s.outer_lr is None and s.rate_lr:
                weights.addcmul_(torch.clamp_min(self.rates, 0, out=alignment), gradient, value=-1)
            else:
                weights.sub_(gradient, alpha=s.rate_init if s.outer_lr is None else s.outer_lr)
        return loss

    def layer_scales(self) -> dict[str, Tensor]:
        rates = self.inner_loop.rate_layout.matrices(self.rates)
        return {name: rates[name] for name in self.gradients.matrices if self.settings.rate_lr}

    def treat(self, name: str) -> str:
        return "scaled one by one" if self.settings.rate_lr else "updated"


class LaMAMLNoRehearsal(LaMAML):
    """La-MAML whose meta-loss sees the batch alone."""

    class Settings(LaMAML.Settings):
        memory: Annotated[int, Field(ge=0, le=0)] = 0
        """No samples are stored."""

    name = "la-maml-no-rehearsal"


class MetaSGD(LaMAMLNoRehearsal):
    """Online Meta-SGD (Li et al.): the learned rates drive the inner loop alone."""

    class Settings(LaMAMLNoRehearsal.Settings):
        rate_lr: NonNegativeFloat = 0.35
        """η, the learning rate of the rates."""
        outer_lr: NonNegativeFloat | None = 0.1
        """The rate of the weights' update."""
        glances: PositiveInt = 5
        """Updates on each batch."""
        clip: PositiveFloat | None = 2.0
        """The bound on each element of an inner gradient, and on each meta-gradient's norm."""

    name = "meta-sgd"


class MAML(MetaSGD):
    """Online MAML (Finn et al.): no rate is learned."""

    class Settings(MetaSGD.Settings):
        rate_init: NonNegativeFloat = 0.075
        """The rate of the inner steps."""
        rate_lr: NonNegativeFloat = 0.0
        """η, the learning rate of the rates."""
        outer_lr: NonNegativeFloat | None = 0.075
        """The rate of the weights' update."""
        glances: PositiveInt = 2
        """Updates on each batch."""

    name = "maml"
