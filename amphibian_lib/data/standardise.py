"""Inputs with zero mean and unit deviation in each channel."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from amphibian_lib.data.stream import Samples, Stream
from amphibian_lib.errors import InputError
from amphibian_lib.host import from_host

#: The mean and the deviation of each channel.
Statistics = tuple[Sequence[float], Sequence[float]]
MOST_VALUES = 5000 * 3 * 32 * 32  # in the sample that statistics are taken from


def statistics(stream: Stream) -> Statistics:
    """Those of each task's first training images, as the stream shows them."""
    splits = [task.splits["train"] for task in stream.tasks]
    if splits[0].images.pixels.dtype != np.uint8:
        raise InputError("standardise applies to images. Standardise your own tensors yourself.")
    count = min(5000, max(100, MOST_VALUES // splits[0][:1][0].numel()))
    pixels = torch.cat([split[: -(-count // len(splits))][0] for split in splits]).flatten(0, -4)
    return pixels.mean((0, 2, 3)).tolist(), pixels.std((0, 2, 3)).tolist()


def standardised(stream: Stream, by: Statistics) -> Stream:
    """The same stream, standardised after any augmentation."""
    mean, deviation = torch.tensor(by)[..., None, None]
    deviation = deviation.where(deviation > 0, 1)

    def scale(x: Tensor) -> Tensor:
        return (x - mean) / deviation

    def augment(x: Tensor, random: np.random.Generator) -> Tensor:
        assert stream.augmentation
        shift, unit = from_host(lambda: [mean, deviation], x.device)  # x may be on a GPU
        return (stream.augmentation(x * unit + shift, random) - shift) / unit

    def scaled(samples: Samples) -> Samples:
        first = samples.transform
        return replace(samples, transform=lambda x: scale(first(x) if first else x))

    tasks = [
        replace(task, splits={name: scaled(samples) for name, samples in task.splits.items()})
        for task in stream.tasks
    ]
    return replace(stream, tasks=tasks, augmentation=stream.augmentation and augment)
