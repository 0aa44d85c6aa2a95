"""Choose a method's settings on the validation split."""

from collections.abc import Mapping
from typing import Any

from amphibian_lib.errors import InputError, RunError
from amphibian_lib.experiments.own_benchmark import identify
from amphibian_lib.experiments.request import resolve_settings
from amphibian_lib.sweeps.sweep import as_list, sweep

RATES = "scale_init", "scale_lr", "lr", "rate_init", "rate_lr", "outer_lr", "meta_lr", "inner_lr"
FACTORS = 1, 0.2, 5  # the default comes first, and so wins a tie


def search(
    method: str,
    benchmark: Any,
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    **options: Any,
) -> dict[str, Any]:
    """The settings with the highest validation ACC. The test split is never scored.

    Report with the same `seed`: where the seed makes the test split, another seed's test images
    may be among those searched on.

    Args:
        settings: Values or lists of values, as for `sweep`. If none is a list, each of the method's
            rates that is not given is tried at its default, a fifth of it, and five times it.
        options: Further arguments of `sweep`.
    """
    grid = {name: as_list(values) for name, values in (settings or {}).items()}
    if "evaluate_on" in grid:
        raise InputError("A search always scores the validation split; leave out evaluate_on.")
    if not any(len(values) > 1 for values in grid.values()):
        own_network = options.get("network") is not None
        defaults = dict(resolve_settings(method, identify(benchmark)[0], {}, own_network)[0])
        rates = {name: defaults[name] for name in RATES if defaults.get(name)}
        grid = {n: [float(f"{rate * f:.3g}") for f in FACTORS] for n, rate in rates.items()} | grid
    outcomes = sweep(method, [benchmark], seed, grid | {"evaluate_on": "validation"}, **options)
    if not (scored := [(o.record["acc"], o.job) for o in outcomes if o.record]):
        raise RunError(f"No run of the search finished. The first said: {outcomes[0].error}")
    best = max(scored, key=lambda pair: pair[0])[1]
    return {name: best.request.settings[name] for name in grid}
