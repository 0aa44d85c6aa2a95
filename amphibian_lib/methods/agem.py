"""Averaged GEM (Chaudhry et al.), as in the La-MAML code.

With g the batch's clipped gradient and r the mean of all past tasks' clipped gradients:

    θ ← θ − lr · (g − min(g·r, 0)/(r·r) · r)

The source leaves the first task out of r by mistake, so that it projects only from the third task
on. We include it; `skip_first_task` restores the mistake.
"""

import torch
from pydantic import PositiveFloat
from torch import Tensor

from amphibian_lib.methods.clipping import add_clipped, clip_norm_
from amphibian_lib.methods.episodes import Episodic


class AGEM(Episodic):
    """Removes the part of each step that would raise the mean loss on stored samples."""

    class Settings(Episodic.Settings):
        clip: PositiveFloat | None = 2.0
        """The largest norm of each gradient."""
        skip_first_task: bool = False
        """Leave the first task unprotected, as the source does."""

    name = "agem"
    settings: Settings

    def learn(self, weights: Tensor, x: Tensor, y: Tensor) -> Tensor:
        s, past = self.settings, self.past_tasks(first=self.settings.skip_first_task)
        self.remember(x, y)
        if not past:
            return super().learn(weights, x, y)
        objective = self.gradients.on(x, y)
        g, r = map(self.gradients.scratch, ("gradient", "reference"))
        for _ in range(s.glances):
            r.zero_()
            for task in past:
                add_clipped(r, task.factored(weights)[1], 1 / len(past), s.clip)
            loss, _ = objective.gradient(weights, out=g)
            conflict = clip_norm_(g, s.clip).dot(r).clamp_(max=0)
            g.addcmul_(r, conflict / r.dot(r).clamp_(min=torch.finfo(r.dtype).tiny), value=-1)
            weights.sub_(g, alpha=s.lr)
        return loss
