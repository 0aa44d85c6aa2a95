"""Scratch tensors that outlive a step. Fresh ones cost a page fault for every 4 KB, every step."""

from torch import Tensor


class Workspace:
    """Named scratch tensors. They hold no state: each keeps whatever its last user left in it."""

    def __init__(self) -> None:
        self._tensors: dict[tuple[object, ...], Tensor] = {}

    def get(self, name: str, like: Tensor) -> Tensor:
        """The tensor for `name`, with the shape, type and device of `like`."""
        key = name, like.shape, like.dtype, like.device
        if key not in self._tensors:
            self._tensors[key] = like.new_empty(like.shape)
        return self._tensors[key]
