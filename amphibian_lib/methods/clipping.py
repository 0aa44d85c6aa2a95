"""Gradient clipping, in place and without reading a value back from the device."""

from torch import Tensor


def clip_norm_(vector: Tensor, limit: float | None) -> Tensor:
    """Shrink `vector` to a norm of at most `limit`, as `torch.nn.utils.clip_grad_norm_` does."""
    if limit is None:
        return vector
    return vector.mul_((limit / (vector.dot(vector).sqrt() + 1e-6)).clamp_(max=1))
