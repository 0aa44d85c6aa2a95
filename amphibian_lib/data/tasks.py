"""Ways to turn one data set into a sequence of tasks."""

from collections.abc import Callable, Sequence
from random import Random

import numpy as np
from numpy.typing import NDArray

from amphibian_lib.data.images import Dataset
from amphibian_lib.data.stream import Draw, Samples, Split, Task, Transform, generator

VALIDATION_SHARE = 0.1


def authors_classes(count: int, seed: int) -> list[int]:
    """The order that the code of Amphibian and of La-MAML draws, with Python's own generator."""
    order = list(range(count))
    Random(seed).shuffle(order)
    return order


def other_classes(count: int, seed: int) -> list[int]:
    """An order that is as random as the authors', and independent of it."""
    return generator(seed, Draw.TASKS).permutation(count).tolist()


def split_by_class(
    dataset: Dataset,
    seed: int,
    classes_per_task: int,
    order: Callable[[int, int], list[int]] = authors_classes,
) -> list[Task]:
    """Disjoint groups of classes, in an order drawn from the seed."""
    groups = np.reshape(order(len(dataset.classes), seed), (-1, classes_per_task)).tolist()
    return [make_task(dataset, seed, index, classes) for index, classes in enumerate(groups)]


def make_task(
    dataset: Dataset,
    seed: int,
    index: int,
    classes: Sequence[int],
    transform: Transform | None = None,
    train_per_class: int | None = None,
) -> Task:
    """Task number `index`, whose classes take the next global labels."""
    random = generator(seed, Draw.SAMPLES, index)
    chosen: dict[Split, list[NDArray[np.int64]]] = {"train": [], "validation": [], "test": []}
    for label in classes:
        # Drawn by class, so that tasks which share a class hold out the same images.
        members = generator(seed, Draw.HOLD_OUT, label).permutation(dataset.train.of_class(label))
        held_out, kept = np.split(members, [round(VALIDATION_SHARE * len(members))])
        chosen["train"].append(random.permutation(kept)[:train_per_class])
        chosen["validation"].append(held_out)
        chosen["test"].append(dataset.test.of_class(label))

    splits = {}
    for split, groups in chosen.items():
        labels = np.repeat(np.arange(len(classes)) + index * len(classes), [*map(len, groups)])
        order = random.permutation(len(labels))
        images = dataset.test if split == "test" else dataset.train
        splits[split] = Samples(images, np.concatenate(groups)[order], labels[order], transform)
    return Task([dataset.classes[label] for label in classes], splits)
