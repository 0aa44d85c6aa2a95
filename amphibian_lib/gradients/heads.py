"""Task heads: task t owns outputs t·c to t·c + c − 1, for c classes per task."""

import torch
from torch import Tensor


def foreign_outputs(outputs: int, tasks: Tensor, classes_per_task: int) -> Tensor:
    """For each of `tasks`, which outputs belong to other tasks."""
    return torch.arange(outputs, device=tasks.device) // classes_per_task != tasks.view(-1, 1)


def exclude(logits: Tensor, foreign: Tensor) -> Tensor:
    """Give the `foreign` outputs no probability. Unlike −∞, this value keeps gradients finite."""
    return logits.masked_fill(foreign, torch.finfo(logits.dtype).min)
