"""Records with chosen scores, for testing what is drawn from records."""

import copy

from amphibian_lib.experiments.request import resolve_settings
from amphibian_lib.report import stored, tables

[TEMPLATE] = stored("paper", method="amphibian", benchmark="split-cifar100-other-order", seed=0)


def made_up(method, acc, seed=0, tasks=20, **changes):
    """A record in which task j always scores `acc` + j − 9.5, so that all 20 average `acc`."""
    record = copy.deepcopy(TEMPLATE) | {"method": method, "benchmark": "split-cifar100"}
    for settings in resolve_settings(method, "split-cifar100", changes):
        record["settings"] = {} if "batch_size" not in dict(settings) else record["settings"]
        record["settings"] |= settings.model_dump()
    matrix = [[acc + j - 9.5 if j <= i else None for j in range(20)] for i in range(20)]
    return tables.first_tasks(record | {"seed": seed, "accuracy": matrix}, tasks)
