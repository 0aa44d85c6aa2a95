"""Meta-experience replay (Riemer et al., Algorithm 1), as in the La-MAML code.

It works sample by sample. A round takes single-sample SGD steps on the new sample and then on a
draw from the reservoir, which lead from θ to θ′, and keeps a fraction of the way:

    θ ← θ + β·(θ′ − θ)

After all rounds, the same is done with γ from the weights before the sample, which is then offered
to the reservoir. We read the glances of the Amphibian paper's Table A.3 as these rounds. As for ER,
our reservoir is uniform, where the source's is off by one.
"""

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from amphibian_lib.methods.er import ER
from amphibian_lib.validation import Fraction


class MER(ER):
    """Replay inside Reptile, which favours weights at which the samples' gradients agree."""

    class Settings(ER.Settings):
        lr: NonNegativeFloat = 0.1
        """α, the rate of the single-sample steps."""
        clip: PositiveFloat | None = 10.0
        """The largest norm of a gradient."""
        replay: PositiveInt = 25
        """Stored samples in each round."""
        beta: Fraction = 0.1
        """β, the share of a round that is kept."""
        gamma: Fraction = 1.0
        """γ, the share of a sample's rounds that is kept."""

    name = "mer"
    settings: Settings

    def learn(self, weights: Tensor, x: Tensor, y: Tensor) -> Tensor:
        s, total = self.settings, weights.new_zeros(())
        before, fast = map(self.gradients.scratch, ("before", "fast"))
        for sample in zip(x.split(1), y.split(1), strict=True):
            before.copy_(weights)
            for _ in range(s.glances):
                fast.copy_(weights)
                xs, ys = self.memory.extend(*sample, s.replay)
                ones = zip(xs.split(1), ys.split(1), strict=True)
                total += [self.step(self.gradients.on(*one), fast) for one in ones][0]
                weights.lerp_(fast, s.beta)
            weights.lerp_(before, 1 - s.gamma)
            self.memory.offer(*sample)
        return total / (len(y) * s.glances)
