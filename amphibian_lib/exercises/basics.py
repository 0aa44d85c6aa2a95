"""Checks for the exercises on scores, SGD and gradient space."""

import numpy as np
import torch

from amphibian_lib.exercises.marking import Answer, call, close, require


def peak_forgetting(answer: Answer) -> None:
    def score(*rows: list[float | None]) -> torch.Tensor:
        return call(answer, np.array(rows, dtype=float), shape=())

    fading = score([90, None, None], [75, 80, None], [60, 70, 95])
    require(fading > 0, "Unlike BWT, this measure is positive when tasks are forgotten.")
    require(close(fading, 20), "Average over the old tasks. The last has had no time to fade.")
    late = score([50, None, None], [86, 80, None], [60, 70, 95])
    require(close(late, 18), "A task can peak after it was learned. Look down its whole column.")
    rising = score([50, None, None], [54, 60, None], [60, 70, 95])
    require(close(rising, -8), "The peak is taken before the last row, so a gain is negative.")


def sgd_limit(answer: Answer) -> None:
    theta, x, y = torch.randn(6), torch.randn(3, 6), torch.randn(3)
    noisy = torch.cat([x, x]), torch.cat([y, y + 1])
    for inputs, targets in (x, y), noisy:
        try:
            end = call(answer, theta, inputs, targets, shape=(6,))
        except torch.linalg.LinAlgError:  # type: ignore[attr-defined]
            end = theta
        require(
            close(inputs.T @ (inputs @ end - targets), 0),
            "The gradient is not zero there. Both xᵀx and xxᵀ may be singular.",
        )
        unreachable = torch.linalg.svd(x).Vh[3:]
        require(
            close(unreachable @ (end - theta), 0),
            "That is a minimum, but not the one reached from theta. Which directions can a "
            "gradient never move along?",
        )


def step_in_a_basis(answer: Answer) -> None:
    G, scales = torch.randn(3, 5), torch.rand(5)
    hints = (
        "With the standard basis, this must be the chapter's step, sign included.",
        "The standard basis works. In another, the directions are the columns of `basis`, and the "
        "step must be turned back into the weights' own coordinates.",
    )
    bases = torch.eye(5), torch.linalg.qr(torch.randn(5, 5)).Q
    for basis, hint in zip(bases, hints, strict=True):
        step = call(answer, G, basis, scales, shape=(3, 5))
        for direction, scale in zip(basis.T, scales, strict=True):
            require(close(step @ direction, -scale * G @ direction), hint)


CHECKS = {
    "peak-forgetting": peak_forgetting,
    "sgd-limit": sgd_limit,
    "step-in-a-basis": step_in_a_basis,
}
