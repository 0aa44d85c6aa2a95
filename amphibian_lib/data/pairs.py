"""Tasks that ask whether two images share a class. A sample is indexed by (image, channel, …)."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from amphibian_lib.data.images import Dataset
from amphibian_lib.data.stream import Draw, Samples, Split, Task, generator
from amphibian_lib.data.tasks import split_class
from amphibian_lib.errors import InputError

PAIRS: dict[Split, int] = {"train": 500, "validation": 200, "test": 200}
CLASSES, MOST_CLASSES, CARRIED = 5, 10, 3


def pair_tasks(dataset: Dataset, seed: int, count: int, variable: bool = False) -> list[Task]:
    """Each task keeps three classes of the one before, and draws the rest. Half its pairs match."""
    if len(dataset.classes) < 2 * (MOST_CLASSES if variable else CLASSES):
        raise InputError(f"{len(dataset.classes)} classes are too few for tasks of pairs.")

    @cache
    def members(label: int) -> dict[Split, NDArray[np.int64]]:
        held_out, kept = split_class(dataset.train, label, seed, fewest=2)
        found = kept, held_out, dataset.test.of_class(label)
        if min(map(len, found)) < 2:
            raise InputError(f"The class {dataset.classes[label]!r} has too few images for pairs.")
        return dict(zip(PAIRS, found, strict=True))

    tasks, classes = [], list[int]()
    for index in range(count):
        random = generator(seed, Draw.TASKS, index)
        size = random.integers(CLASSES, MOST_CLASSES + 1) if variable else CLASSES
        drawn = random.choice(len(dataset.classes), len(classes) + size, replace=False).tolist()
        new = [label for label in drawn if label not in classes]
        classes = [*random.permutation(classes)[:CARRIED].tolist(), *new][:size]
        splits = {}
        for split, pairs in PAIRS.items():
            images = dataset.test if split == "test" else dataset.train
            groups = [members(label)[split] for label in classes]
            splits[split] = Samples(images, *_pairs(groups, pairs, random))
        tasks.append(Task([dataset.classes[label] for label in classes], splits))
    return tasks


def _pairs(
    groups: list[NDArray[np.int64]], count: int, random: np.random.Generator
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Pairs of indices, and 1 where they match. No image is paired with itself."""
    sizes = np.array([*map(len, groups)])
    same = random.permutation(count) % 2
    first = random.integers(len(groups), size=count)
    second = (first + (1 - same) * random.integers(1, len(groups), count)) % len(groups)
    one = random.integers(sizes[first])
    other = np.where(same, one + random.integers(1, sizes[first]), random.integers(sizes[second]))
    starts = np.cumsum(sizes) - sizes
    rows = np.stack([starts[first] + one, starts[second] + other % sizes[second]], 1)
    return np.concatenate(groups)[rows], same
