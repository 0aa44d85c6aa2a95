"""Task heads: task t owns outputs t·c to t·c + c − 1, for c classes per task."""

import torch
from torch import Tensor


def mask_other_tasks(logits: Tensor, tasks: Tensor, classes_per_task: int) -> Tensor:
    """Give no probability to outputs outside each sample's task."""
    owners = torch.arange(logits.shape[1], device=logits.device) // classes_per_task
    return logits.masked_fill(owners != tasks.view(-1, 1), torch.finfo(logits.dtype).min)
