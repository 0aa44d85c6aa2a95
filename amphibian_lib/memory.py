"""What learners keep between steps, beyond tensors of a fixed shape."""

from typing import Any

import torch
from torch import Tensor, nn


class TensorStore(nn.Module):
    """Named tensors whose number and shapes depend on the data, saved and moved as buffers.

    `like` gives the device and precision at which they are loaded, and follows `.to()`.
    """

    like: Tensor

    def __init__(self, like: Tensor) -> None:
        super().__init__()
        self.register_buffer("like", like.new_empty(0), persistent=False)

    def __contains__(self, name: str) -> bool:
        return self._key(name) in self._buffers

    def __getitem__(self, name: str) -> Tensor:
        return getattr(self, self._key(name))

    def __setitem__(self, name: str, tensor: Tensor) -> None:
        # Dense, so that a tensor multiplies to the same bits before and after it is saved.
        self.register_buffer(self._key(name), tensor.contiguous())

    @staticmethod
    def _key(name: str) -> str:
        return f"/{name.replace('.', '/')}"  # a buffer's name may hold no dot

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *args: Any) -> None:
        self._buffers = {"like": self.like}
        for key, saved in state.items():
            if key.startswith(f"{prefix}/"):
                dtype = self.like.dtype if saved.is_floating_point() else saved.dtype
                empty = self.like.new_empty(saved.shape, dtype=dtype)
                self.register_buffer(key.removeprefix(prefix), empty)
        super()._load_from_state_dict(state, prefix, *args)


class Memory(TensorStore):
    """At most `capacity` past samples. Each is a row of several tensors: x, y, and any others.

    Which slots are written and read depends on `generator` alone, never on the samples' values.
    """

    def __init__(self, capacity: int, like: Tensor, generator: torch.Generator) -> None:
        super().__init__(like)
        self.capacity, self.generator = capacity, generator
        self.seen = 0

    def __len__(self) -> int:
        return min(self.seen, self.capacity)

    def offer(self, *batch: Tensor) -> None:
        """Reservoir sampling: every sample offered so far is equally likely to be held."""
        for sample in zip(*batch, strict=True):
            slot = self.seen
            if slot >= self.capacity:
                slot = int(torch.randint(self.seen + 1, (), generator=self.generator))
            self._put(slot, sample)

    def push(self, *batch: Tensor) -> None:
        """A ring: hold the latest samples."""
        for sample in zip(*batch, strict=True):
            self._put(self.seen % max(self.capacity, 1), sample)

    def clear(self) -> None:
        self.seen = 0

    def samples(self) -> list[Tensor]:
        """Everything held."""
        return [self[str(field)][: len(self)] for field in range(len(self._buffers) - 1)]

    def draw(self, count: int, replace: bool) -> list[Tensor]:
        """`count` samples at random, or as many as are held if that is fewer."""
        held = len(self)
        if replace:
            slots = torch.randint(held, (min(count, held),), generator=self.generator)
        else:
            slots = torch.randperm(held, generator=self.generator)[:count]
        return [field[slots] for field in self.samples()]

    def extend(self, x: Tensor, y: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """The batch, followed by a draw with replacement."""
        if not len(self):
            return x, y
        past_x, past_y = self.draw(count, replace=True)
        return torch.cat([x, past_x]), torch.cat([y, past_y])

    def get_extra_state(self) -> int:
        return self.seen

    def set_extra_state(self, state: int) -> None:
        self.seen = state

    def _put(self, slot: int, sample: tuple[Tensor, ...]) -> None:
        if slot < self.capacity:
            for field, value in enumerate(sample):
                if str(field) not in self:
                    self[str(field)] = value.new_zeros(self.capacity, *value.shape)
                self[str(field)][slot] = value
        self.seen += 1
