"""Each method's settings for a user's own data or network.

Amphibian's rates are the best of `results/own-defaults/`. The other methods keep their settings for
Split CIFAR-100, and those that the paper leaves unclipped are clipped, since they can diverge.
"""

from amphibian_lib.experiments.benchmark import MethodSettings

_UNCLIPPED = "sgd joint derpp cls-er gpm sgp ncl head-only frozen-after-first"

SAFE: MethodSettings = {
    "amphibian": {"scale_init": 0.1, "scale_lr": 0.1},
    **{name: {"clip": 2.0} for name in _UNCLIPPED.split()},
}
