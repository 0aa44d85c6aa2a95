"""Accuracy on held-out samples."""

import math
from collections.abc import Iterator

from torch import Tensor

from amphibian_lib.data.stream import Samples
from amphibian_lib.methods import Learner

VALUES_PER_BATCH = 25 * 3 * 32 * 32  # few enough for the activations to stay in cache
FEWEST = 8


def evaluation_batches(samples: Samples) -> Iterator[tuple[Tensor, Tensor]]:
    return samples.batches(
        max(FEWEST, VALUES_PER_BATCH // math.prod(samples.images.pixels.shape[1:]))
    )


def accuracy(learner: Learner, samples: Samples, task: int, classes: int | None = None) -> float:
    """The percentage of `samples` that the learner labels correctly."""
    hits = sum(
        int((learner.predict(x, task, classes) == y).sum()) for x, y in evaluation_batches(samples)
    )
    return 100 * hits / len(samples)
