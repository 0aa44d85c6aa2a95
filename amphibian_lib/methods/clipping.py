"""Gradient clipping, without reading a value back from the device."""

from torch import Tensor

from amphibian_lib.gradients import FactoredGradient


def shrinkage(norm: Tensor, limit: float) -> Tensor:
    """The factor that brings `norm` down to `limit`, as in `torch.nn.utils.clip_grad_norm_`."""
    return (limit / (norm + 1e-6)).clamp_(max=1)


def clip_norm_(vector: Tensor, limit: float | None) -> Tensor:
    """Shrink `vector` in place to a norm of at most `limit`."""
    return vector if limit is None else vector.mul_(shrinkage(vector.dot(vector).sqrt(), limit))


def add_clipped(
    vector: Tensor, gradient: FactoredGradient, scale: float, limit: float | None
) -> None:
    """vector ← vector + scale · gradient, with the gradient's norm clipped to `limit`."""
    gradient.add_to(vector, scale if limit is None else scale * shrinkage(gradient.norm(), limit))
