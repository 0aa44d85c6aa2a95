"""Checks on what a user hands to a learner."""

from typing import Annotated

import torch
from pydantic import BeforeValidator, NonNegativeInt, PositiveInt
from torch import Tensor, nn

from amphibian_lib.errors import InputError
from amphibian_lib.validation import Validated


class Heads(Validated):
    """How a model's outputs are shared out, and the task in hand."""

    classes_per_task: PositiveInt | None = None
    task: Annotated[
        NonNegativeInt | None, BeforeValidator(lambda t: t.tolist() if torch.is_tensor(t) else t)
    ] = None

    def labels(self, outputs: int) -> range:
        """The labels that the task owns."""
        size, task = self.classes_per_task, self.task
        if size is None:
            return range(outputs)
        if task is None or task * size >= outputs:
            raise InputError(
                f"With {outputs} outputs and {size} classes per task, "
                f"task must be 0 to {(outputs - 1) // size}, not {task}."
            )
        return range(outputs)[task * size : (task + 1) * size]


def checked_inputs(x: Tensor, model: nn.Module) -> Tensor:
    """`x` on the model's device."""
    weight = next(model.parameters())
    x = torch.as_tensor(x, device=weight.device)
    if x.is_floating_point() and x.dtype != weight.dtype:
        raise InputError(f"The batch is {x.dtype}, but the model is {weight.dtype}.")
    if not x.isfinite().all():
        raise InputError("The batch's inputs hold NaN or infinity.")
    return x


def checked_original(original: Tensor, x: Tensor, model: nn.Module) -> Tensor:
    original = checked_inputs(original, model)
    if len(original) != len(x):
        raise InputError(f"The batch has {len(x)} samples, but its original has {len(original)}.")
    return original


def checked_labels(y: Tensor, x: Tensor) -> Tensor:
    """`y` as long integers, on the device of `x`."""
    y = torch.as_tensor(y, device=x.device)
    if y.shape != x.shape[:1] or not y.numel() or y.is_floating_point():
        raise InputError(
            "A batch needs at least one sample, and one integer label for each; "
            f"x has shape {tuple(x.shape)}, and y has shape {tuple(y.shape)} and {y.dtype}."
        )
    return y.long()


def checked_logits(output: object) -> Tensor:
    if not isinstance(output, Tensor) or output.ndim != 2:
        found = tuple(output.shape) if isinstance(output, Tensor) else type(output).__name__
        raise InputError(f"The model must return logits of shape (samples, outputs), not {found}.")
    return output


def require_labels_of_task(y: Tensor, heads: Heads, outputs: int) -> None:
    labels = heads.labels(outputs)
    if strays := sorted({label for label in y.tolist() if label not in labels}):
        raise InputError(
            f"Labels are global, and must be {labels[0]} to {labels[-1]} here ({heads}); "
            f"found {strays}."
        )
