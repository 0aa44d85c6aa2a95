"""Each method's settings for a user's own data or network.

Amphibian's rates are the best of `results/own-defaults/`. The other methods keep their defaults, or
the named benchmark's settings. Those that take unclipped SGD steps are clipped, lest they diverge.
"""

from amphibian_lib.experiments.benchmark import MethodSettings

_UNCLIPPED = "sgd joint derpp cls-er gpm sgp ncl head-only frozen-after-first"

SAFE: MethodSettings = {
    "amphibian": {"scale_init": 0.1, "scale_lr": 0.1},
    **{name: {"clip": 2.0} for name in _UNCLIPPED.split()},
}
