"""The settings of each method on each of the paper's benchmarks: its Table A.3, as data.

Whatever the table leaves out, such as clipping and replay sizes, is the method's default.
"""

from typing import Any

_PROJECTION = {"lr": 0.1, "threshold": 0.98, "threshold_step": 0.001, "samples": 120, "glances": 5}

SPLIT_CIFAR100: dict[str, dict[str, Any]] = {
    "er": {"lr": 0.03, "glances": 10, "memory": 200},
    "gem": {"lr": 0.03, "glances": 2, "memory": 200},
    "agem": {"lr": 0.03, "glances": 2, "memory": 200},
    "mer": {"lr": 0.1, "beta": 0.1, "gamma": 1.0, "glances": 10, "memory": 200},
    "derpp": {"lr": 0.03, "glances": 10, "alpha": 0.2, "beta": 0.5, "memory": 200},
    "cls-er": {
        "lr": 0.05,
        "glances": 10,
        "stable_rate": 0.5,
        "plastic_rate": 0.5,
        "strength": 0.1,
        "memory": 200,
    },
    "la-maml": {"rate_init": 0.1, "rate_lr": 0.3, "glances": 10, "memory": 200},
    "ewc": {"lr": 0.1, "strength": 1000, "glances": 5},
    "si": {"optimiser": "adam", "lr": 0.001, "strength": 100, "glances": 5},
    "gpm": _PROJECTION,
    "sgp": _PROJECTION | {"alpha": 5},
    "ncl": {"lr": 0.1, "prior": 2250, "glances": 5},
    "amphibian": {"scale_init": 0.5, "scale_lr": 1.0, "glances": 5},
}
