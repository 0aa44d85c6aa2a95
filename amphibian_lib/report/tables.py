"""Records as pandas tables."""

import json
from collections.abc import Sequence
from contextlib import suppress

import pandas as pd

from amphibian_lib.errors import InputError
from amphibian_lib.experiments.benchmarks import BENCHMARKS, StreamSettings
from amphibian_lib.experiments.records import Record
from amphibian_lib.experiments.request import resolve_settings
from amphibian_lib.report.published import TABLE_1


def accuracy_table(record: Record) -> pd.DataFrame:
    """The accuracy matrix in percent, with tasks counted from 1."""
    tasks = range(1, record["tasks"] + 1)
    rows, columns = (pd.Index(tasks, name=axis) for axis in record["accuracy_axes"])
    return pd.DataFrame(record["accuracy"], rows, columns, dtype=float)


def results_table(records: Sequence[Record]) -> pd.DataFrame:
    """ACC and BWT of each run, by method and seed."""
    require_comparable(records)
    return pd.DataFrame(
        [(r["acc"], r["bwt"]) for r in records], _runs(records), ["ACC (%)", "BWT (%)"]
    )


def settings_table(record: Record) -> pd.DataFrame:
    """Every setting, as the record states it."""
    values = {name: str(value) for name, value in record["settings"].items()}
    return pd.Series(values, name="value").rename_axis("setting").to_frame()


def time_table(records: Sequence[Record]) -> pd.DataFrame:
    """Processor minutes spent on training and on everything else."""
    rows = []
    for record in records:
        seconds = record["provenance"]["time"]["cpu_seconds"]
        train, total = seconds["train"], sum(seconds.values())
        rows.append((train / 60, (total - train) / 60, 100 * (1 - train / total)))
    return pd.DataFrame(rows, _runs(records), ["training (min)", "other (min)", "other (%)"])


def beside_published(records: Sequence[Record]) -> pd.DataFrame:
    """One method's mean over seeds, beside the paper's. Only runs at the paper's protocol fit."""
    results = results_table(records)
    if others := [label(r) for r in records if not follows_paper(r)]:
        raise InputError(
            f"A run of {others[0]} differs from the paper in its tasks, data or settings, "
            "so it cannot stand beside the published result."
        )
    if len({r["method"] for r in records}) > 1 or results.index.has_duplicates:
        raise InputError("Give the runs of one method, with each seed once.")
    paper = TABLE_1[records[0]["benchmark"], records[0]["method"]]
    acc, bwt = results["ACC (%)"], results["BWT (%)"]
    verdict = "reproduced" if abs(acc.mean() - paper.acc) <= paper.tolerance else "not reproduced"
    rows = {
        "published": [
            f"{paper.acc:.1f} ± {paper.acc_std:.2f}",
            f"{paper.bwt:.2f} ± {paper.bwt_std:.2f}",
            paper.seeds,
            "",
        ],
        "measured": [_spread(acc, 1), _spread(bwt, 2), len(records), verdict],
    }
    return pd.DataFrame.from_dict(rows, "index", columns=[*results.columns, "seeds", "verdict"])


def follows_paper(record: Record) -> bool:
    """Whether the paper reports this very experiment: all tasks, its data, its settings."""
    return (
        (record["benchmark"], record["method"]) in TABLE_1
        and record["tasks"] == BENCHMARKS[record["benchmark"]].task_count
        and record["data"]["as_published"]
        and not _changed_settings(record)
    )


def label(record: Record) -> str:
    """The method, with any settings that differ from the benchmark's."""
    changes = ", ".join(f"{name}={value}" for name, value in _changed_settings(record).items())
    return f"{record['method']} ({changes})" if changes else record["method"]


def require_comparable(records: Sequence[Record]) -> None:
    """Refuse to put scores of different problems in one table or figure."""
    if not records:
        raise InputError("There are no records to show.")
    problems = [
        {key: record[key] for key in ("benchmark", "protocol", "tasks")}
        | {"data": record["data"]["digest"], "split": record["settings"]["evaluate_on"]}
        for record in records
    ]
    for key in problems[0]:
        if len(values := {json.dumps(problem[key]) for problem in problems}) > 1:
            raise InputError(f"These records differ in {key}: {', '.join(sorted(values))}.")


def _changed_settings(record: Record) -> dict[str, object]:
    defaults = StreamSettings().model_dump()
    with suppress(InputError):  # a method from someone else's notebook shows all of its settings
        defaults |= resolve_settings(record["method"], record["benchmark"], {})[0].model_dump()
    return {k: v for k, v in record["settings"].items() if k not in defaults or defaults[k] != v}


def _runs(records: Sequence[Record]) -> pd.MultiIndex:
    runs = [(label(record), record["seed"]) for record in records]
    return pd.MultiIndex.from_tuples(runs, names=["method", "seed"])


def _spread(values: "pd.Series[float]", decimals: int) -> str:
    mean = f"{values.mean():.{decimals}f}"
    return f"{mean} ± {values.std():.2f}" if len(values) > 1 else mean
