"""The rows of `comparison.summary` as figures."""

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from amphibian_lib.report.figures import PALETTE, colours


def plot_against_published(rows: pd.DataFrame) -> Axes:
    """Each method's published ACC, the range that counts as reproduced, and the measured ACC."""
    rows = rows.dropna(subset="published_acc").sort_values("published_acc")
    _, axes = plt.subplots(figsize=(6, 1.2 + 0.27 * len(rows)))
    low, width = rows["published_acc"] - rows["tolerance"], 2 * rows["tolerance"]
    axes.barh(rows.index, width, 0.6, low, color="0.85", label="counts as reproduced")
    axes.plot(
        rows["published_acc"], rows.index, "|", color="black", markersize=11, label="published"
    )
    axes.plot(rows["acc"], rows.index, "o", color=PALETTE[0], label="measured")
    axes.use_sticky_edges = False
    axes.set(xlabel="ACC (%)")
    axes.figure.legend(loc="outside lower center", ncols=3, frameon=False, columnspacing=1)
    return axes


def plot_costs(rows: pd.DataFrame) -> None:
    """Each method's extra memory and training time, as multiples of Amphibian's."""
    costs = rows[["extra_bytes", "training_minutes"]].dropna().astype(float)
    costs = (costs / costs.loc["amphibian"]).sort_values("extra_bytes")
    _, pair = plt.subplots(1, 2, sharey=True, figsize=(6, 1 + 0.27 * len(costs)))
    palette = [colours([name])[name] for name in costs.index]
    for axes, column, name in zip(pair, costs, ("extra memory", "training time"), strict=True):
        values = costs[column]
        labels = [f"{value:.0f}" if value >= 10 else f"{value:.2g}" for value in values]
        axes.bar_label(axes.barh(costs.index, values, color=palette), labels, padding=3)
        axes.set(xlabel=f"{name}\n(Amphibian's is 1)", xlim=(0, 1.3 * values.max()))
        axes.xaxis.set_major_locator(NullLocator())
        axes.grid(False)
