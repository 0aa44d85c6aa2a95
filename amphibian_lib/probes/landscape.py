"""An old task's loss on a plane through the weights after three tasks (the paper's Figure 6)."""

from typing import Any

import torch
from torch import Tensor

from amphibian_lib.methods.modes import buffers_kept, in_mode
from amphibian_lib.probes.accuracy import evaluation_batches
from amphibian_lib.probes.probe import Probe

POINTS = 13  # along each side of the grid
MARGIN = 0.3  # around the trajectory, as a share of its extent


class LossLandscapes(Probe):
    """Keeps the weights after each task, and maps two planes when the run ends.

    With 20 tasks these are the paper's: task 1 through tasks 1, 10 and 20, and task 5 through 5, 15
    and 20. The trajectory does not lie in a plane, so its true loss and its distance are kept too.
    That loss uses each task's own BatchNorm statistics, and the plane uses those of its first task.
    """

    def after_task(self, task: int) -> None:
        state = self.learner.gradients.read(), *self.learner.model.buffers()
        self.found.append([tensor.to("cpu", copy=True) for tensor in state])

    def result(self) -> list[dict[str, Any]]:
        last = len(self.found)
        planes = {(1, last // 2, last), (max(last // 4, 1), 3 * last // 4, last)}
        return [self._map(*tasks) for tasks in sorted(planes) if tasks[0] < tasks[1] < tasks[2]]

    def _map(self, first: int, middle: int, last: int) -> dict[str, Any]:
        states = self.found[first - 1 :]
        (origin, *buffers), trajectory = states[0], [state[0] for state in states]
        sides = torch.stack([trajectory[task - first] - origin for task in (middle, last)], 1)
        axes, triangle = torch.linalg.qr(sides.double())
        axes = (axes * triangle.diagonal().sign()).to(origin)
        path = torch.stack([(weights - origin) @ axes for weights in trajectory])
        xs, ys = (
            torch.linspace(low - MARGIN * (high - low), high + MARGIN * (high - low), POINTS)
            for low, high in zip(path.amin(0).tolist(), path.amax(0).tolist(), strict=True)
        )
        batches = [*evaluation_batches(self.stream.tasks[first - 1].splits[self.split])]
        grid = [
            [self._loss(batches, origin + x * axes[:, 0] + y * axes[:, 1], *buffers) for x in xs]
            for y in ys
        ]
        away = [(w - origin - axes @ at).norm() for w, at in zip(trajectory, path, strict=True)]
        return {
            "task": first,
            "through": [first, middle, last],
            "x": _rounded(xs),
            "y": _rounded(ys),
            "loss": grid,
            "path_x": _rounded(path[:, 0]),
            "path_y": _rounded(path[:, 1]),
            "path_distance": _rounded(torch.stack(away)),
            "path_loss": [self._loss(batches, *state) for state in states],
        }

    def _loss(
        self, batches: list[tuple[Tensor, Tensor]], weights: Tensor, *buffers: Tensor
    ) -> float:
        model, total = self.learner.model, 0.0
        weights = weights.to(next(model.parameters()))
        with in_mode(model, training=False), buffers_kept(model):
            for buffer, value in zip(model.buffers(), buffers, strict=True):
                buffer.copy_(value)
            for x, y in batches:
                objective = self.learner.gradients.on(x.to(weights.device), y.to(weights.device))
                total += float(objective.cross_entropy(objective.logits(weights), reduction="sum"))
        return round(total / sum(len(y) for _, y in batches), 4)


def _rounded(values: Tensor) -> list[float]:
    return [float(f"{value:.5g}") for value in values.tolist()]
