"""Records as pandas tables."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import pandas as pd

from amphibian_lib.errors import InputError
from amphibian_lib.experiments.benchmarks import BENCHMARKS
from amphibian_lib.experiments.records import Record
from amphibian_lib.experiments.request import resolve_settings
from amphibian_lib.experiments.stream_settings import StreamSettings
from amphibian_lib.metrics import average_accuracy, backward_transfer
from amphibian_lib.report.published import PUBLISHED, Published

MISSING = "–"


def accuracy_table(record: Record) -> pd.DataFrame:
    """The accuracy matrix in percent, with tasks counted from 1."""
    tasks = range(1, record["tasks"] + 1)
    rows, columns = (pd.Index(tasks, name=axis) for axis in record["accuracy_axes"])
    return pd.DataFrame(record["accuracy"], rows, columns, dtype=float)


def results_table(records: Sequence[Record]) -> pd.DataFrame:
    """ACC and BWT of each run, by method and seed."""
    require_comparable(records)
    return pd.DataFrame(
        [(r["acc"], r["bwt"]) for r in records], _runs(records), ["ACC (%)", "BWT (%)"], float
    )


def settings_table(record: Record) -> pd.DataFrame:
    """Every setting, as the record states it."""
    values = {name: str(value) for name, value in record["settings"].items()}
    return pd.Series(values, name="value").rename_axis("setting").to_frame()


def time_table(records: Sequence[Record]) -> pd.DataFrame:
    """Processor minutes spent on training, and on everything else but the probes."""
    rows = []
    for record in records:
        seconds = record["provenance"]["time"]["cpu_seconds"]
        train, total = seconds["train"], sum(seconds.values()) - seconds.get("probes", 0)
        rows.append((train / 60, (total - train) / 60, 100 * (1 - train / total)))
    return pd.DataFrame(rows, _runs(records), ["training (min)", "other (min)", "other (%)"])


def training_clock(record: Record) -> str:
    """Processor time, which other work inflates least; on a GPU, where that waits, elapsed time."""
    return "seconds" if record["provenance"]["hardware"]["gpu"] else "cpu_seconds"


def training_minutes(record: Record) -> float:
    return record["provenance"]["time"][training_clock(record)]["train"] / 60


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
    paper = PUBLISHED[records[0]["benchmark"]][records[0]["method"]]
    acc, bwt = results["ACC (%)"], results["BWT (%)"]
    measured = spread(acc.mean(), acc.std(), 1), spread(bwt.mean(), bwt.std(), 2)
    rows = {
        "published": [
            spread(paper.acc, paper.acc_std, 1),
            spread(paper.bwt, paper.bwt_std, 2),
            paper.seeds,
            "",
        ],
        "measured": [*measured, len(records), paper.verdict(acc.mean())],
    }
    return pd.DataFrame.from_dict(rows, "index", columns=[*results.columns, "seeds", "verdict"])


def published_rows(record: Record) -> dict[str, Published]:
    """The paper's results by method, if the record is of its problem: all tasks, and its data."""
    rows = PUBLISHED.get(record["benchmark"], {})
    is_the_papers = (
        rows
        and record["tasks"] == BENCHMARKS[record["benchmark"]].task_count
        and record["data"]["as_published"]
        and not {"evaluate_on", "class_incremental"} & changed_settings(record).keys()
    )
    return rows if is_the_papers else {}


def follows_paper(record: Record) -> bool:
    """Whether the paper reports this very experiment: its problem, network and settings."""
    is_unchanged = not changed_settings(record) and "own_network" not in record
    return is_unchanged and record["method"] in published_rows(record)


def label(record: Record) -> str:
    """The method, with any settings that differ from the benchmark's."""
    changed = changed_settings(record)
    for name in "evaluate_on", "class_incremental", "classes_per_task", "image_size":
        changed.pop(name, None)  # every run in one table has the same
    if "own_network" in record:
        changed["network"] = record["own_network"]
    changes = ", ".join(f"{name}={value}" for name, value in changed.items())
    return f"{record['method']} ({changes})" if changes else record["method"]


def problem(record: Record) -> dict[str, Any]:
    """What must agree for two runs' scores to be compared."""
    size = record["settings"].get("classes_per_task")
    return {key: record[key] for key in ("benchmark", "protocol", "tasks")} | {
        "data": record["data"]["digest"] + (f" in tasks of {size}" if size else ""),
        "split": record["settings"]["evaluate_on"],
    }


def require_comparable(records: Sequence[Record]) -> None:
    """Refuse to put scores of different problems in one table or figure."""
    if not records:
        raise InputError("There are no records to show.")
    problems = [problem(record) for record in records]
    for key in problems[0]:
        if len(values := {json.dumps(each[key]) for each in problems}) > 1:
            raise InputError(f"These records differ in {key}: {', '.join(sorted(values))}.")


def changed_settings(record: Record) -> dict[str, object]:
    """The run's settings that the method and the benchmark alone would not have selected."""
    defaults = StreamSettings().model_dump()
    with suppress(InputError):  # a method from someone else's notebook shows all of its settings
        own_network = "own_network" in record
        for settings in resolve_settings(record["method"], record["benchmark"], {}, own_network):
            defaults |= settings.model_dump(mode="json")
    return {k: v for k, v in record["settings"].items() if k not in defaults or defaults[k] != v}


def _runs(records: Sequence[Record]) -> pd.MultiIndex:
    runs = [(label(record), record["seed"]) for record in records]
    return pd.MultiIndex.from_tuples(runs, names=["method", "seed"])


def spread(mean: float, deviation: float, decimals: int) -> str:
    """`mean ± deviation`, leaving out whichever is missing."""
    if pd.isna(mean):
        return MISSING
    return f"{mean:z.{decimals}f}" + ("" if pd.isna(deviation) else f" ± {deviation:.2f}")


def first_tasks(record: Record, tasks: int) -> Record:
    """The result that a run had after its first `tasks` tasks."""
    matrix = [row[:tasks] for row in record["accuracy"][:tasks]]
    bwt = None if record["bwt"] is None else backward_transfer(matrix)
    return record | {
        "tasks": tasks,
        "accuracy": matrix,
        "acc": average_accuracy(matrix),
        "bwt": bwt,
    }
