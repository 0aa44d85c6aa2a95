"""The paper's Eq. 10. Entry [i][j] of a matrix is the accuracy on task j after learning task i."""

from collections.abc import Sequence

import numpy as np

AccuracyMatrix = Sequence[Sequence[float | None]]


def average_accuracy(accuracy: AccuracyMatrix) -> float:
    """ACC: the mean accuracy over all tasks, after the last one."""
    return float(np.array(accuracy, dtype=float)[-1].mean())


def backward_transfer(accuracy: AccuracyMatrix) -> float:
    """BWT: the mean change on each earlier task since it was learned. Zero for a single task."""
    matrix = np.array(accuracy, dtype=float)
    changes = (matrix[-1] - matrix.diagonal())[:-1]
    return float(changes.mean()) if changes.size else 0.0


def online_errors(accuracy: AccuracyMatrix) -> list[float]:
    """FOML's measure: the error on each task just after it was learned."""
    return (100 - np.array(accuracy, dtype=float).diagonal()).tolist()
