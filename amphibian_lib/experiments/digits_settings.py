"""Each method's settings on `digits`: one glance, and the best of `results/digits-tuning/`.

Replay sizes were fixed beforehand: a batch's worth, the whole memory for GEM and A-GEM, and few
enough for MER to finish in seconds.
"""

from typing import Any

_CHOSEN: dict[str, dict[str, Any]] = {
    "amphibian": {},
    "sgd": {"lr": 0.3},
    "joint": {"lr": 0.1},
    "er": {"lr": 0.3, "replay": 10},
    "gem": {"lr": 0.3, "per_task": 20},
    "agem": {"lr": 0.3, "per_task": 20},
    "mer": {"beta": 0.1, "replay": 2},
    "derpp": {"lr": 0.3},
    "cls-er": {"lr": 0.3, "decay": 0.9},
    "la-maml": {"rate_init": 0.3},
    "la-maml-no-rehearsal": {"rate_init": 0.3},
    "meta-sgd": {"outer_lr": 0.3},
    "maml": {"outer_lr": 0.3},
    "ewc": {"lr": 1.0, "strength": 10},
    "si": {"lr": 0.01, "strength": 10},
    "gpm": {"lr": 0.3, "threshold": 0.9},
    "sgp": {"lr": 0.3, "threshold": 0.9},
    "ncl": {"lr": 0.3, "prior": 50},
}
DIGITS = {method: chosen | {"glances": 1} for method, chosen in _CHOSEN.items()}

#: Not tuned: the same, at rates that ten classes on one head can bear.
SPLIT_DIGITS = {
    method: {k: min(v, 0.1) if k in ("lr", "outer_lr", "rate_init") else v for k, v in s.items()}
    for method, s in DIGITS.items()
}

#: The stream is short, so FOML and its baselines all take five times the appendix's rates.
RAINBOW_DIGITS = SPLIT_DIGITS | {
    **{method: {"lr": 0.005} for method in ("adam", "tfs", "toe", "ftl", "lwf")},
    "foml": {"lr": 0.005, "meta_lr": 0.005},
    "ftml": {"lr": 0.0025, "inner_lr": 0.005},
    "icarl": {"lr": 0.005, "memory": 7 * 250},
}
