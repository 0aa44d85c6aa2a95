"""Accuracy on held-out samples."""

from collections.abc import Iterator

from torch import Tensor

from amphibian_lib.data.stream import Samples
from amphibian_lib.methods import Learner

VALUES_PER_BATCH = 25 * 3 * 32 * 32  # few enough for the activations to stay in cache


def evaluation_batches(samples: Samples) -> Iterator[tuple[Tensor, Tensor]]:
    return samples.batches(max(1, VALUES_PER_BATCH // samples.images.pixels[0].size))


def accuracy(learner: Learner, samples: Samples, task: int) -> float:
    """The percentage of `samples` that the learner labels correctly."""
    hits = sum(int((learner.predict(x, task) == y).sum()) for x, y in evaluation_batches(samples))
    return 100 * hits / len(samples)
