"""Accuracy on held-out samples."""

from amphibian_lib.data.stream import Samples
from amphibian_lib.methods import Learner

VALUES_PER_BATCH = 25 * 3 * 32 * 32  # few enough for the activations to stay in cache


def accuracy(learner: Learner, samples: Samples, task: int) -> float:
    """The percentage of `samples` that the learner labels correctly."""
    size = max(1, VALUES_PER_BATCH // samples.images.pixels[0].size)
    hits = sum(int((learner.predict(x, task) == y).sum()) for x, y in samples.batches(size))
    return 100 * hits / len(samples)
