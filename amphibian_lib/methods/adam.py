"""Adam on flat vectors, with its state in tensors that the caller keeps."""

from typing import Any

from torch import Tensor, nn
from torch.optim.adam import adam

MOMENTUM, DECAY, EPSILON = 0.9, 0.999, 1e-8
_OPTIONS: dict[str, Any] = {"weight_decay": 0, "amsgrad": False, "maximize": False, "fused": True}


def adam_step(
    weights: Tensor,
    gradient: Tensor,
    moments: Tensor,
    count: Tensor,
    lr: float,
    eps: float = EPSILON,
) -> None:
    """Advance `weights`, the two `moments` and the `count` of steps, in place."""
    counted = count.float()
    state = [weights], [gradient], [moments[0]], [moments[1]], list[Tensor](), [counted]
    adam(*state, lr=lr, beta1=MOMENTUM, beta2=DECAY, eps=eps, **_OPTIONS)
    count.copy_(counted)


def adam_rates(moments: Tensor, count: Tensor, lr: float, eps: float) -> Tensor:
    """D such that the step just taken was −D ⊙ the first moment."""
    deviation = (moments[1] / (1 - DECAY**count)).sqrt_().add_(eps)
    return deviation.reciprocal_().mul_(lr / (1 - MOMENTUM**count))


class Adam(nn.Module):
    """That state, for weights like `like`."""

    moments: Tensor
    count: Tensor

    def __init__(self, like: Tensor, lr: float) -> None:
        super().__init__()
        self.lr = lr
        self.register_buffer("moments", like.new_zeros(2, len(like)))
        self.register_buffer("count", like.new_zeros(()))

    def step(self, weights: Tensor, gradient: Tensor) -> None:
        adam_step(weights, gradient, self.moments, self.count, self.lr)

    def reset(self) -> None:
        self.moments.zero_()
        self.count.zero_()
