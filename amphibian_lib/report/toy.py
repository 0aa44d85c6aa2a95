"""The two-weight example that runs through the derivation chapters, and its figures.

The model predicts θ·x. A sample is a row (x₁, x₂, y), a batch is four rows, and a task is a
float64 tensor of 60 batches. The seed sets the order within each batch and the noise on y.
"""

from collections.abc import Mapping, Sequence

import matplotlib.pyplot as plt
import numpy as np
import torch
import torch.nn.functional as F
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from torch import Tensor, nn

from amphibian_lib.report.figures import COLOURS, PALETTE, SPARE_COLOURS

BATCHES, NOISE = 60, 0.02
WIDTH = 4.6  # inches: at this width, the labels can still be read on a phone
INNER, OUTER, UPDATE = PALETTE[4], "black", COLOURS["amphibian"]
MARKERS = "os^Dv"


def tasks(seed: int) -> list[Tensor]:
    """In task 1, x₁ is large and irrelevant. In task 2, the two inputs are equal."""
    first = [(2, 0.5, 1), (-2, 0.5, 1), (2, -0.5, -1), (-2, -0.5, -1)]
    second = [(0.5, 0.5, 2), (-0.5, -0.5, -2)] * 2
    return [_task(first, [0, seed]), _task(second, [1, seed])]


def rival_task(seed: int) -> Tensor:
    """Another second task, which only the first weight can learn."""
    return _task([(0.5, 0, 1), (-0.5, 0, -1)] * 2, [2, seed])


def _task(samples: Sequence[Sequence[float]], seed: list[int]) -> Tensor:
    random = np.random.default_rng(seed)
    batches = np.stack([random.permutation(np.array(samples, float)) for _ in range(BATCHES)])
    batches[..., 2] += random.uniform(-NOISE, NOISE, batches.shape[:2])
    return torch.from_numpy(batches)


def split(samples: Tensor) -> tuple[Tensor, Tensor]:
    """The inputs and the targets of a sample, a batch or a whole task, with a row per sample."""
    rows = samples.reshape(-1, 3)
    return rows[:, :2], rows[:, 2]


def loss(theta: Tensor, samples: Tensor) -> Tensor:
    """Half the mean squared error."""
    x, y = split(samples)
    return (x @ theta - y).square().mean() / 2


def logistic_loss(theta: Tensor, samples: Tensor) -> Tensor:
    """The cross-entropy of predicting the sign of y. Its curvature varies with θ."""
    x, y = split(samples)
    return -F.logsigmoid(y.sign() * (x @ theta)).mean()


def classifier(theta: Tensor) -> nn.Module:
    """A module with logits (0, θ·x). On `labelled` samples, its loss is `logistic_loss`."""
    layer = nn.Linear(2, 1, bias=False, dtype=theta.dtype)
    layer.weight.detach().copy_(theta)
    return nn.Sequential(layer, nn.ConstantPad1d((1, 0), 0.0))


def labelled(samples: Tensor) -> tuple[Tensor, Tensor]:
    """The inputs, and a label that is 1 where the target is positive."""
    x, y = split(samples)
    return x, (y > 0).long()


def plot_paths(stream: Sequence[Tensor], paths: Mapping[str, Tensor]) -> Axes:
    """Paths of the weights over task 1's contours and the line on which task 2 is solved."""
    axes = _plane((-2.4, 3.0), (-0.4, 4.6))
    levels = [0.03, 0.125, 0.5, 2, 8]
    contours = axes.contour(*_surface(axes, stream[0]), levels, colors=[PALETTE[0]], linewidths=0.8)
    axes.clabel(contours, levels[2:], fmt="%g", fontsize=10)
    axes.plot([], [], color=PALETTE[0], linewidth=0.8, label="loss of task 1")
    x, y = split(stream[1])
    solution = torch.linalg.pinv(x) @ y
    ends = (solution + x[0].flip(0) * x.new_tensor([[-20, 20], [20, -20]])).T
    axes.plot(*ends, "--", color=PALETTE[1], label="task 2 solved")
    for index, (name, path) in enumerate(paths.items()):
        colour = COLOURS.get(name.lower(), ("0.25", INNER)[index % 2])
        axes.plot(*path.T, ".-", color=colour, markersize=4, label=name)
        axes.plot(*path[-1], "*", color=colour, markersize=14)
    _legend(axes)
    return axes


def plot_inner_loop(batch: Tensor, path: Tensor) -> Axes:
    """The inner loop's points θ₀..θₖ over the contours of the whole batch's loss."""
    axes = _inner_loop(batch, path, "inner steps")
    _legend(axes)
    return axes


def plot_glance(
    batch: Tensor, path: Tensor, unchanged: Tensor, updated: Tensor, scales: Tensor
) -> Axes:
    """An inner loop, and where the outer step lands at the old scales and at the new `scales`."""
    axes = _inner_loop(batch, path, "1. inner steps")
    downhill = -torch.func.grad(loss)(path[-1], batch)
    _arrow(axes, path[-1], path[-1] + 0.3 * downhill / downhill.norm(), OUTER, "2. direction of −G")
    axes.plot([], [], " ", label="3. λ = ({:.2f}, {:.2f})".format(*scales).replace("-", "−"))
    _arrow(axes, path[0], updated, UPDATE, "4. the update")
    _arrow(axes, path[0], unchanged, "0.6", "at the old scales")
    _legend(axes)
    return axes


def plot_vectors(vectors: Mapping[str, Tensor], verdicts: Sequence[str]) -> Axes:
    """Gradients as arrows, each with its two components, and a verdict on each axis."""
    _, axes = plt.subplots(figsize=(WIDTH, 3.6))
    for (name, vector), colour in zip(vectors.items(), [INNER, OUTER, *PALETTE], strict=False):
        a, b = vector.tolist()
        _arrow(axes, torch.zeros(2), vector, colour, name)
        axes.plot([a, a, 0], [0, b, b], ":", color=colour)
    axes.axhline(0, color="0.4", linewidth=1)
    axes.axvline(0, color="0.4", linewidth=1)
    axes.set(xlabel=f"along e₁: {verdicts[0]}", ylabel=f"along e₂: {verdicts[1]}")
    axes.margins(0.15)
    axes.grid(False)
    _legend(axes)
    return axes


def plot_curves(
    x: ArrayLike, curves: Mapping[str, ArrayLike], xlabel: str, ylabel: str, log: bool = False
) -> Axes:
    """Named curves over one x. With `log`, both axes are logarithmic."""
    _, axes = plt.subplots(figsize=(WIDTH, 3.6))
    x = np.asarray(x)
    for index, (name, y) in enumerate(curves.items()):
        marker = MARKERS[index] if len(x) < 15 else None
        style = ["-", "--", "-.", ":"][index % 4]
        axes.plot(x, np.asarray(y), style, color=SPARE_COLOURS[index], marker=marker, label=name)
    axes.set(xlabel=xlabel, ylabel=ylabel)
    if log:
        axes.set(xscale="log", yscale="log")
        axes.minorticks_off()
        for axis in axes.xaxis, axes.yaxis:
            axis.set_major_formatter(_power_of_ten)  # the default needs mathtext, which is off
    else:
        axes.axhline(0, color="0.4", linewidth=1)
    _legend(axes)
    return axes


def plot_scales(history: Tensor) -> Axes:
    """Both scales over two tasks, from a row for the start and one for each batch."""
    curves = {"λ₁": history[:, 0], "λ₂": history[:, 1]}
    axes = plot_curves(range(len(history)), curves, "batches seen", "scale")
    axes.axvline(BATCHES, color="0.4", linestyle=":")
    axes.margins(y=0.15)
    for position, name in (0.25, "task 1"), (0.75, "task 2"):
        axes.text(position, 0.98, name, ha="center", va="top", transform=axes.transAxes)
    return axes


def _inner_loop(batch: Tensor, path: Tensor, label: str) -> Axes:
    axes = _plane((-0.8, 0.8), (-0.14, 0.9))
    axes.contour(*_surface(axes, batch), 10, colors=[PALETTE[0]], linewidths=0.6, alpha=0.6)
    axes.plot(*path.T, "o-", color=INNER, label=label)
    for index, point in enumerate(path.tolist()):
        name, side = f"θ{chr(ord('₀') + index)}", 1 if point[0] > 0 else -1
        offset = (12 * side, -12 if index % 2 else 4) if index else (0, -16)
        axes.annotate(name, point, offset, textcoords="offset points", ha="center")
    return axes


def _plane(first: tuple[float, float], second: tuple[float, float]) -> Axes:
    _, axes = plt.subplots(figsize=(WIDTH, 4.2))
    axes.set(xlim=first, ylim=second, xlabel="weight w₁", ylabel="weight w₂")
    axes.grid(False)
    return axes


def _surface(axes: Axes, samples: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    ticks = [torch.linspace(*ends, 81).double() for ends in (axes.get_xlim(), axes.get_ylim())]
    values = torch.vmap(loss, (0, None))(torch.cartesian_prod(*ticks), samples)
    return ticks[0], ticks[1], values.view(81, 81).T


def _arrow(axes: Axes, start: Tensor, end: Tensor, colour: object, name: str) -> None:
    style = {"arrowstyle": "-|>", "color": colour, "linewidth": 2, "shrinkA": 0, "shrinkB": 0}
    (a, b), (c, d) = start.tolist(), end.tolist()
    axes.annotate("", (c, d), (a, b), arrowprops=style)
    axes.plot([], [], color=colour, linewidth=2, label=name)


def _power_of_ten(value: float, _: float) -> str:
    return "10" + str(round(np.log10(value))).translate(str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹"))


def _legend(axes: Axes) -> None:
    axes.figure.legend(loc="outside lower center", ncols=2, frameon=False, columnspacing=1)
