"""Records as seaborn figures, in one style."""

from collections.abc import Iterable, Sequence
from itertools import cycle

import matplotlib.pyplot as plt
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from amphibian_lib.data.stream import Stream
from amphibian_lib.experiments.records import Record
from amphibian_lib.report.tables import accuracy_table, label, require_comparable

Colour = tuple[float, float, float]

PALETTE = sns.color_palette("colorblind")
#: There are more methods than safe colours, so those that a chapter draws together differ.
COLOURS = {
    method: PALETTE[index]
    for index, methods in enumerate(
        [
            "gpm er meta-sgd foml",
            "ewc gem maml ftl",
            "amphibian",
            "sgd",
            "la-maml ftml",
            "si agem toe",
            "ncl mer la-maml-no-rehearsal icarl",
            "joint adam",
            "cls-er tfs",
            "sgp derpp lwf",
        ]
    )
    for method in methods.split()
}
#: For lines that are not methods. Amphibian and SGD appear throughout, so theirs are kept back.
SPARE_COLOURS = [c for c in PALETTE if c not in (COLOURS["amphibian"], COLOURS["sgd"])]


def use_style() -> None:
    """The book's look. Figures are narrow enough to read on a phone, and labels stay text."""
    sizes = {"figure.figsize": (6, 3.4), "figure.dpi": 110, "figure.constrained_layout.use": True}
    sns.set_theme(style="whitegrid", palette=PALETTE, rc=sizes | {"text.parse_math": False})


def colours(labels: Iterable[str]) -> dict[str, Colour]:
    """Each method's own colour, unless an earlier label has it; then a spare one."""
    chosen: dict[str, Colour] = {}
    for name in (names := list(dict.fromkeys(labels))):
        if name in COLOURS and COLOURS[name] not in chosen.values():
            chosen[name] = COLOURS[name]
    spare = cycle([c for c in SPARE_COLOURS if c not in chosen.values()] or PALETTE)
    return {name: chosen.get(name) or next(spare) for name in names}


def plot_samples(stream: Stream, tasks: int = 5, samples: int = 10) -> None:
    """The start of the first batch of each of the first tasks."""
    tasks = min(tasks, len(stream.tasks))
    _, rows = plt.subplots(tasks, figsize=(6, 0.65 * tasks), squeeze=False)
    for task, axes in enumerate(rows[:, 0]):
        images = stream.batch(task, 0)[0][:samples]
        axes.imshow(images.permute(2, 0, 3, 1).flatten(1, 2), cmap="gray_r")
        axes.set(xticks=[], yticks=[])
        axes.set_ylabel(f"task {task + 1}", rotation=0, ha="right", va="center")


def plot_matrices(records: Sequence[Record]) -> None:
    """Each run's accuracy matrix, on one colour scale."""
    require_comparable(records)
    figure, row = plt.subplots(1, len(records), sharey=True, squeeze=False)
    for axes, record in zip(row[0], records, strict=True):
        every = -(-record["tasks"] // 10)
        ticks = {"xticklabels": every, "yticklabels": every}
        table = accuracy_table(record)
        sns.heatmap(table, vmin=0, vmax=100, cmap="viridis", cbar=False, ax=axes, **ticks)
        axes.set_title(f"{label(record)}, seed {record['seed']}", wrap=True)
        axes.tick_params(labelrotation=0)
        axes.grid(False)
        axes.label_outer()
    figure.colorbar(row[0, 0].collections[0], ax=row[0], label="accuracy (%)")


def plot_accuracy(records: Sequence[Record], task: int | None = None) -> Axes:
    """Accuracy as tasks go by: on one `task` (counted from 1), or the mean over those seen.

    With several seeds, the line is their mean and the band their range.
    """
    require_comparable(records)
    measure = "mean accuracy so far (%)" if task is None else f"accuracy on task {task} (%)"
    curves = []
    for record in records:
        table = accuracy_table(record)
        curve = table.mean(axis=1) if task is None else table[task]
        curves.append(curve.rename(measure).reset_index().assign(method=label(record)))
    palette = colours(map(label, records))
    axes = _plot_lines(pd.concat(curves, ignore_index=True), measure, "method", palette)
    axes.axhline(records[0]["chance"], color="grey", linestyle=":", label="chance")
    axes.legend(**({"loc": "center left", "bbox_to_anchor": (1, 0.5)} if len(palette) > 3 else {}))
    return axes


def plot_active_scales(records: Sequence[Record]) -> Axes:
    """The share of each layer's scales that are positive, as tasks go by."""
    require_comparable(records)
    measure = "active scales (%)"
    rows = [
        {"after learning task": task, "layer": layer, measure: 100 * share}
        for record in records
        for task, layers in enumerate(record["probes"]["active_scales"], 1)
        for layer, share in layers.items()
    ]
    axes = _plot_lines(pd.DataFrame(rows), measure, "layer", "colorblind")
    sns.move_legend(axes, "center left", bbox_to_anchor=(1, 0.5), frameon=False)
    return axes


def _plot_lines(points: pd.DataFrame, measure: str, group: str, palette: object) -> Axes:
    _, axes = plt.subplots()
    sns.lineplot(
        points,
        x="after learning task",
        y=measure,
        hue=group,
        style=group,
        markers=True,
        dashes=False,
        palette=palette,
        errorbar=("pi", 100),
        ax=axes,
    )
    axes.set_ylim(-3, 103)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return axes
