"""Rainbow-MNIST: white digits on seven colours, at two sizes and four angles."""

from functools import partial
from itertools import product

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from amphibian_lib.data.images import Dataset
from amphibian_lib.data.stream import Draw, Samples, Split, Task, generator

COLOURS = {
    "red": (255, 0, 0),
    "orange": (255, 127, 0),
    "yellow": (255, 255, 0),
    "green": (0, 255, 0),
    "blue": (0, 0, 255),
    "indigo": (75, 0, 130),
    "violet": (148, 0, 211),
}
Look = tuple[str, str, int]
LOOKS: list[Look] = [*product(COLOURS, ("full", "half"), (0, 90, 180, 270))]
FEW_LOOKS: list[Look] = [*product(COLOURS, ["full"], (0, 90))]


def rainbow_tasks(
    dataset: Dataset,
    seed: int,
    looks: list[Look],
    train: int,
    held_out: int,
    variable: bool = False,
) -> list[Task]:
    """One task for each look, in the seed's order. All tasks share the ten labels.

    No training image is in two tasks, unless each task has a `variable` set of 5 to 10 digits.
    """
    random = generator(seed, Draw.TASKS)
    looks = [looks[index] for index in random.permutation(len(looks))]
    kept, spare = np.split(random.permutation(len(dataset.train)), [len(looks) * train])
    pools: dict[Split, np.ndarray] = {"train": kept, "validation": spare}
    pools["test"] = random.permutation(len(dataset.test))
    tasks = []
    for index, (colour, size, degrees) in enumerate(looks):
        random, splits = generator(seed, Draw.SAMPLES, index), {}
        digits = np.sort(random.permutation(10)[: random.integers(5, 11) if variable else 10])
        paint = partial(painted, colour=colour, half=size == "half", degrees=degrees)
        for split, pool in pools.items():
            images = dataset.test if split == "test" else dataset.train
            wanted = train if split == "train" else held_out
            pool = np.roll(pool, -index * wanted)  # a small pool is dealt more than once
            chosen = pool[np.isin(images.labels[pool], digits)][:wanted]
            splits[split] = Samples(images, chosen, images.labels[chosen], paint)
        tasks.append(Task([f"{digit} on {colour}, {size}, {degrees}°" for digit in digits], splits))
    return tasks


def painted(x: Tensor, colour: str, half: bool, degrees: int) -> Tensor:
    if half:
        x = F.pad(F.avg_pool2d(x, 2), [x.shape[-1] // 4] * 4)
    background = torch.tensor(COLOURS[colour]).view(3, 1, 1) / 255
    return background + (1 - background) * x.rot90(degrees // 90, (2, 3))
