"""A few numbers that change when a method's arithmetic does.

They come from sixty samples with no augmentation, so they miss what only more would reach, such as
a full memory.
"""

from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from typing import Any

import numpy as np
import torch
from torch import Tensor

from amphibian_lib.errors import RunError
from amphibian_lib.methods import Learner
from amphibian_lib.networks import strided_network
from amphibian_lib.seeding import seeded

TASKS, CLASSES, SAMPLES = 3, 2, 10
INPUT_SIZES = 8, 1  # one batch large enough to be clipped, and one not


def fingerprint(method: type[Learner], settings: dict[str, Any]) -> list[float]:
    """After each of three tiny tasks in float64, a fixed projection of the change in weights.

    Settings that diverge on these tasks give fewer numbers; they may still suit the real ones.
    """
    outcome = []
    with seeded(0), suppress(RunError):
        model = strided_network((2, 4, 4), (3,), (6,), TASKS * CLASSES).double()
        source = count()
        for parameter in model.parameters():
            parameter.detach().copy_(0.7 * _noise(source, *parameter.shape))
        learner = method(model, CLASSES, **settings)
        start = torch.nn.utils.parameters_to_vector(model.parameters()).detach()
        direction = _noise(source, len(start))
        for task in range(TASKS):
            y = torch.arange(SAMPLES) % CLASSES + task * CLASSES
            batches = [(size * _noise(source, SAMPLES, 2, 4, 4), y) for size in INPUT_SIZES]
            for x, y in batches:
                learner.observe(x, y, task)
            learner.end_task(batches)
            change = torch.nn.utils.parameters_to_vector(model.parameters()).detach() - start
            projection = change @ direction
            if method.logits is not Learner.logits:  # what it has learned is not in the weights
                with torch.no_grad():
                    projection += (
                        learner(x, task).softmax(1)[:, task * CLASSES] @ direction[:SAMPLES]
                    )
            outcome.append(float(f"{projection:.6g}"))
    return outcome


def alike(one: list[float], other: list[float]) -> bool:
    """Whether two fingerprints differ by no more than rounding."""
    return len(one) == len(other) and np.allclose(one, other, rtol=2e-5, atol=0)


def _noise(source: Iterator[int], *shape: int) -> Tensor:
    """Values in [−1, 1] from integer arithmetic, the same under every version of torch."""
    values = [
        pow(3, 100 + next(source), 65537) / 32768 - 1 for _ in range(torch.Size(shape).numel())
    ]
    return torch.tensor(values, dtype=torch.float64).view(shape)
