"""Accuracy on held-out samples."""

from amphibian_lib.data.stream import Samples
from amphibian_lib.methods import Learner

BATCH_SIZE = 25  # small enough for the activations to stay in cache


def accuracy(learner: Learner, samples: Samples, task: int) -> float:
    """The percentage of `samples` that the learner labels correctly."""
    hits = sum(int((learner.predict(x, task) == y).sum()) for x, y in samples.batches(BATCH_SIZE))
    return 100 * hits / len(samples)
