"""Online runs, which are judged by the error on each task as soon as it has been seen."""

from collections.abc import Sequence

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from amphibian_lib.experiments.records import Record
from amphibian_lib.metrics import online_errors
from amphibian_lib.report.figures import colours
from amphibian_lib.report.tables import label, require_comparable, training_clock


def errors(records: Sequence[Record], window: int = 1) -> pd.DataFrame:
    """By run and task: the mean error over the last `window` tasks, and the minutes so far."""
    require_comparable(records)
    runs = []
    for record in records:
        error = pd.Series(online_errors(record["accuracy"]))
        seconds = record["provenance"]["time"]["training_after_each_task"][training_clock(record)]
        columns = {
            "method": label(record),
            "seed": record["seed"],
            "tasks seen": error.index + 1,
            "error (%)": error.rolling(window).mean(),
            "minutes": np.divide(seconds, 60),
        }
        runs.append(pd.DataFrame(columns).dropna())
    return pd.concat(runs, ignore_index=True)


def error_table(records: Sequence[Record], after: Sequence[int], window: int) -> pd.DataFrame:
    """The mean over seeds of the windowed error `after` so many tasks: FOML's Tables 1, 3 and 4."""
    found = errors(records, window)
    found = found[found["tasks seen"].isin(after)]
    return found.pivot_table("error (%)", "method", "tasks seen", sort=False)


def by_halves(records: Sequence[Record]) -> pd.DataFrame:
    """The mean over seeds of the error on each half of the stream. A middle task is in neither."""
    require_comparable(records)
    half = (tasks := records[0]["tasks"]) // 2
    table = error_table(records, [half, tasks], half)
    return table.set_axis(["first half (%)", "second half (%)"], axis=1)


def _mean_curves(records: Sequence[Record], window: int) -> pd.DataFrame:
    found = errors(records, window).drop(columns="seed")
    return found.groupby(["method", "tasks seen"], sort=False).mean().reset_index("tasks seen")


def first_reaching(records: Sequence[Record], target: float, window: int) -> pd.DataFrame:
    """The tasks seen, error and minutes when each method's mean error first falls to `target`.

    A method that never gets there has no row.
    """
    means = _mean_curves(records, window)
    return means[means["error (%)"] <= target].groupby("method", sort=False).first()


def time_table(records: Sequence[Record], targets: Sequence[float], window: int) -> pd.DataFrame:
    """Training seconds for a task, and until the mean error first reaches each target: its Table 2.

    A target that is never reached is missing.
    """
    last = _mean_curves(records, window).groupby("method", sort=False).last()
    columns = {"per task": last["minutes"] / last["tasks seen"]}
    for target in targets:
        columns[f"to {target:g}%"] = first_reaching(records, target, window)["minutes"]
    return 60 * pd.DataFrame(columns, last.index).rename_axis(columns="seconds")


def plot_errors(records: Sequence[Record], window: int = 1) -> Axes:
    """Error against tasks seen. The line is the mean over seeds, and the band their range."""
    found, (_, axes) = errors(records, window), plt.subplots()
    style = {"palette": colours(found["method"]), "errorbar": ("pi", 100), "ax": axes}
    sns.lineplot(found, x="tasks seen", y="error (%)", hue="method", style="method", **style)
    sns.move_legend(axes, "center left", bbox_to_anchor=(1, 0.5), title=None, frameon=False)
    axes.set_ylim(bottom=0)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return axes
