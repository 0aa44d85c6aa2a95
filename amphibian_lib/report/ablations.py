"""Variants of one method side by side, including those that diverged or were not run."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from amphibian_lib.experiments.records import Record
from amphibian_lib.report.tables import MISSING, changed_settings, first_tasks, require_comparable

# A name for each variant, and the settings in which it differs from the benchmark's.
Variants = Mapping[str, Mapping[str, Any]]

RATES = "scale_init", "scale_lr"


def effects(variants: Variants, records: Sequence[Record], tasks: int) -> pd.DataFrame:
    """Each variant's ACC and BWT after `tasks` tasks, seed by seed. Longer runs are cut down."""
    runs = [_after(record, tasks) for record in records if record["tasks"] >= tasks]
    rows = {}
    for name, changes in variants.items():
        own = sorted((r for r in runs if changed_settings(r) == changes), key=lambda r: r["seed"])
        rows[name] = [
            ", ".join(_score(run, "acc") for run in own) or "not run",
            ", ".join(_score(run, "bwt", MISSING) for run in own),
            ", ".join(str(run["seed"]) for run in own),
        ]
    require_comparable([run for run in runs if changed_settings(run) in variants.values()])
    return pd.DataFrame.from_dict(rows, "index", columns=["ACC (%)", "BWT (%)", "seeds"])


def by_rates(variants: Variants, records: Sequence[Record]) -> pd.DataFrame:
    """Each variant's ACC at each pair of Amphibian's rates, from runs of one seed."""
    require_comparable(records)
    cells = [
        (*(run["settings"][rate] for rate in RATES), name, _score(run, "acc"))
        for name, changes in variants.items()
        for run in records
        if changes
        == {k: v for k, v in changed_settings(run).items() if k not in (*RATES, "evaluate_on")}
    ]
    table = pd.DataFrame(cells, columns=["λ⁰", "η", "variant", "score"])
    table = table.pivot(index=["λ⁰", "η"], columns="variant", values="score")
    return table.reindex(columns=[*variants]).sort_index(ascending=False).fillna(MISSING)


def _after(record: Record, tasks: int) -> Record:
    if len(record["accuracy"]) < tasks:  # it diverged
        return record | {"tasks": tasks}
    return first_tasks({"bwt": 0} | record, tasks)


def _score(run: Record, name: str, otherwise: str = "diverged") -> str:
    return f"{run[name]:z.1f}" if name in run else otherwise
