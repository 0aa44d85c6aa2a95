"""Ways to turn one data set into a sequence of tasks."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from random import Random

import numpy as np
from numpy.typing import NDArray

from amphibian_lib.data.images import Dataset, Images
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
    validation_share: float = VALIDATION_SHARE,
) -> list[Task]:
    """Disjoint groups of classes, in an order drawn from the seed."""
    sizes = task_sizes(len(dataset.classes), classes_per_task)
    groups = np.split(order(len(dataset.classes), seed), np.cumsum(sizes)[:-1])
    return [
        make_task(dataset, seed, index, classes.tolist(), None, None, max(sizes), validation_share)
        for index, classes in enumerate(groups)
    ]


def task_sizes(classes: int, per_task: int) -> list[int]:
    """The last task takes what is left. A lone class, which nothing could get wrong, joins it."""
    sizes = [per_task] * (classes // per_task) + [classes % per_task]
    return sizes if sizes[-1] > 1 else [*sizes[:-2], sum(sizes[-2:])]


def split_each_set(dataset: Dataset, seed: int) -> list[Task]:
    """5-Datasets: each set of ten classes in turn, as five tasks. CIFAR-10 alone is augmented."""

    def order(count: int, seed: int) -> list[int]:
        return [
            first + label for first in range(0, count, 10) for label in authors_classes(10, seed)
        ]

    tasks = split_by_class(dataset, seed, 2, order)
    return [replace(task, augmented=task.classes[0].startswith("cifar")) for task in tasks]


def split_class(
    images: Images, label: int, seed: int, share: float = VALIDATION_SHARE, fewest: int = 0
) -> list[NDArray[np.int64]]:
    """The indices held out, and those kept. Tasks that share a class hold out the same images."""
    members = generator(seed, Draw.HOLD_OUT, label).permutation(images.of_class(label))
    return np.split(members, [max(fewest, round(share * len(members)))])


def make_task(
    dataset: Dataset,
    seed: int,
    index: int,
    classes: Sequence[int],
    transform: Transform | None = None,
    train_per_class: int | None = None,
    head_size: int | None = None,
    validation_share: float = VALIDATION_SHARE,
) -> Task:
    """Task number `index`, whose classes take the first labels of its head."""
    random, given = generator(seed, Draw.SAMPLES, index), dataset.validation
    chosen: dict[Split, list[NDArray[np.int64]]] = {"train": [], "validation": [], "test": []}
    for label in classes:
        share = validation_share if given is None else 0
        held_out, kept = split_class(dataset.train, label, seed, share)
        chosen["train"].append(random.permutation(kept)[:train_per_class])
        chosen["validation"].append(held_out if given is None else given.of_class(label))
        chosen["test"].append(dataset.test.of_class(label))

    splits, own_labels = {}, np.arange(len(classes)) + index * (head_size or len(classes))
    sources = dataset.train, dataset.train if given is None else given, dataset.test
    for (split, groups), images in zip(chosen.items(), sources, strict=True):
        labels = np.repeat(own_labels, [*map(len, groups)])
        order = random.permutation(len(labels))
        splits[split] = Samples(images, np.concatenate(groups)[order], labels[order], transform)
    return Task([dataset.classes[label] for label in classes], splits)
