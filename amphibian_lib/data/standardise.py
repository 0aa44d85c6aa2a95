"""Inputs with zero mean and unit deviation in each channel."""

from dataclasses import replace

import numpy as np
from torch import Tensor

from amphibian_lib.data.images import Images
from amphibian_lib.data.stream import Samples, Stream


def standardised(stream: Stream, train: Images) -> Stream:
    """The same stream, standardised by the statistics of `train` after any augmentation."""
    every = max(1, len(train.labels) // 5000)
    pixels = train.floats(np.arange(0, len(train.labels), every))
    mean, deviation = pixels.mean((0, 2, 3), keepdim=True), pixels.std((0, 2, 3), keepdim=True)
    deviation = deviation.where(deviation > 0, 1)

    def scale(x: Tensor) -> Tensor:
        return (x - mean.to(x)) / deviation.to(x)

    def augment(x: Tensor, random: np.random.Generator) -> Tensor:
        assert stream.augmentation
        return scale(stream.augmentation(x * deviation.to(x) + mean.to(x), random))

    def scaled(samples: Samples) -> Samples:
        first = samples.transform
        return replace(samples, transform=lambda x: scale(first(x) if first else x))

    tasks = [
        replace(task, splits={name: scaled(samples) for name, samples in task.splits.items()})
        for task in stream.tasks
    ]
    return replace(stream, tasks=tasks, augmentation=stream.augmentation and augment)
