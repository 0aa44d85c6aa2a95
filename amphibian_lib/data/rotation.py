"""Tasks that show the same classes at different angles."""

import math
from dataclasses import replace
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from amphibian_lib.data.images import Dataset
from amphibian_lib.data.stream import Task
from amphibian_lib.data.tasks import make_task


def split_by_angle(dataset: Dataset, seed: int, count: int, train_per_class: int) -> list[Task]:
    """`count` tasks around the circle, at half resolution. Each draws its own training sample."""
    tasks = []
    for index in range(count):
        degrees = 360 * index / count
        transform = partial(rotate_and_halve, degrees=degrees)
        classes = range(len(dataset.classes))
        task = make_task(dataset, seed, index, classes, transform, train_per_class)
        tasks.append(replace(task, classes=[f"{name} at {degrees:g}°" for name in task.classes]))
    return tasks


def rotate_and_halve(x: Tensor, degrees: float) -> Tensor:
    """Turn square images anticlockwise, and average each 2×2 block of pixels."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    turn = torch.tensor([[[cos, -sin, 0], [sin, cos, 0]]], dtype=x.dtype)
    grid = F.affine_grid(turn, [1, *x.shape[1:]], align_corners=False).expand(len(x), -1, -1, -1)
    return F.avg_pool2d(F.grid_sample(x, grid, align_corners=False), 2)
