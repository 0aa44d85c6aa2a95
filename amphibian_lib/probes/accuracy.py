"""Accuracy on held-out samples."""

import math
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from amphibian_lib.data.stream import Samples
from amphibian_lib.methods import SLDA, Learner, PatchLDA
from amphibian_lib.methods.checks import checked_inputs

VALUES_PER_BATCH = 25 * 3 * 32 * 32  # few enough for the activations to stay in cache
FEWEST = 8
MOST_KEPT_BYTES = 2**27  # of features: enough for the test images of TinyImageNet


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


class Scorer:
    """`accuracy`, for samples that are scored again after every task."""

    def __init__(self, learner: Learner, by_task: Sequence[Samples]) -> None:
        self.learner, self.by_task = learner, by_task

    def __call__(self, task: int, classes: int | None) -> float:
        return accuracy(self.learner, self.by_task[task], task, classes)


class FeatureScorer(Scorer):
    """SLDA's features never change, so they are kept for as many tasks as there is room for."""

    learner: SLDA

    def __init__(self, learner: SLDA, by_task: Sequence[Samples]) -> None:
        super().__init__(learner, by_task)
        self._kept: dict[int, list[tuple[Tensor, Tensor]]] = {}
        self._room = MOST_KEPT_BYTES

    @torch.no_grad()
    def __call__(self, task: int, classes: int | None) -> float:
        learner, samples = self.learner, self.by_task[task]
        origin = learner.sums["origin"]
        if task not in self._kept:
            if (needed := len(samples) * origin.nbytes) > self._room:
                return super().__call__(task, classes)
            self._room -= needed
            self._kept[task] = [
                (learner.features(checked_inputs(x, learner.model)), y.to(origin.device))
                for x, y in evaluation_batches(samples)
            ]
        hits = sum(
            int((learner.narrowed(learner.scores(f), task, classes).argmax(1) == y).sum())
            for f, y in self._kept[task]
        )
        return 100 * hits / len(samples)


def scorer_for(learner: Learner, by_task: Sequence[Samples]) -> Scorer:
    if type(learner) is SLDA or type(learner) is PatchLDA:  # a subclass might train its features
        return FeatureScorer(learner, by_task)
    return Scorer(learner, by_task)
