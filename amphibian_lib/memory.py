"""What learners keep between steps, beyond tensors of a fixed shape."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn

from amphibian_lib.host import from_host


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
    """At most `capacity` past samples, or all of them if that is `None`.

    Each is a row of several tensors: x, y, and any others. Which slots are written and read depends
    on `generator` alone, never on the samples' values.
    """

    SMALL = 1024

    def __init__(self, capacity: int | None, like: Tensor, generator: torch.Generator) -> None:
        super().__init__(like)
        self.capacity, self.generator = capacity, generator
        self.seen = 0

    def __len__(self) -> int:
        return self.seen if self.capacity is None else min(self.seen, self.capacity)

    def offer(self, *batch: Tensor) -> None:
        """Reservoir sampling: every sample offered so far is equally likely to be held."""
        self._put(batch, lambda: int(torch.randint(self.seen + 1, (), generator=self.generator)))

    def push(self, *batch: Tensor) -> None:
        """A ring: hold the latest samples."""
        self._put(batch, lambda: self.seen % (self.capacity or 1))

    def clear(self) -> None:
        self.seen = 0

    def samples(self) -> list[Tensor]:
        """Everything held."""
        return self.rows(slice(len(self)))

    def rows(self, slots: Tensor | slice) -> list[Tensor]:
        return [self[str(field)][slots] for field in range(len(self._buffers) - 1)]

    def draw(self, count: int, replace: bool) -> list[Tensor]:
        """`count` samples at random, or as many as are held if that is fewer."""

        def slots() -> list[Tensor]:
            held = len(self)
            if replace:
                return [torch.randint(held, (min(count, held),), generator=self.generator)]
            return [torch.randperm(held, generator=self.generator)[:count]]

        return self.rows(*from_host(slots, self.like.device))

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

    def _put(self, batch: tuple[Tensor, ...], slot_when_full: Callable[[], int]) -> None:
        count = len(batch[0])

        def plan() -> list[Tensor]:
            """Which sample goes to which slot. Repeating an entry keeps the shapes fixed."""
            writes = {}
            for sample in range(count):
                slot = slot_when_full() if len(self) == self.capacity else self.seen
                self.seen += 1
                if slot < len(self):
                    writes[slot] = sample
            entries = [*writes.items()] or [(0, 0)]
            table = torch.tensor((entries * count)[:count], dtype=torch.long).view(-1, 2)
            return [*table.T, torch.tensor(bool(writes))]

        slots, samples, any_kept = from_host(plan, self.like.device)
        if len(self) and count:
            for field, values in enumerate(batch):
                stored = self._room_for(str(field), values)
                stored[slots] = torch.where(any_kept, values[samples], stored[slots])

    def _room_for(self, field: str, values: Tensor) -> Tensor:
        """A small store is made whole. A large one doubles, so that it costs only what it holds."""
        held = self[field] if field in self else values[:0]
        if len(held) < len(self):
            size = max(2 * len(self), self.SMALL)
            spare = min(size, self.capacity or size) - len(held)
            self[field] = torch.cat([held, values.new_zeros(spare, *values.shape[1:])])
        return self[field]


class Window(TensorStore):
    """Copies of the last `length` entries, oldest first. An entry is several tensors."""

    def __init__(self, length: int, like: Tensor) -> None:
        super().__init__(like)
        self.length = length

    def __iter__(self) -> Iterator[list[Tensor]]:
        entries: dict[str, list[Tensor]] = {}
        for name, tensor in self.named_buffers():
            entries.setdefault(name.partition("-")[0], []).append(tensor)
        return iter([*entries.values()][1:])  # the first is `like`

    def push(self, *entry: Tensor) -> None:
        """Entries move along in place, so that a captured step finds each where it did before."""
        entries = [*self, [*entry]]
        first = 0 if len(entries) > self.length else len(entries) - 1
        for place, tensors in enumerate(entries[-self.length :][first:], first):
            for field, tensor in enumerate(tensors):
                name = f"{place}-{field}"
                if name in self and self[name].shape == tensor.shape:
                    self[name].copy_(tensor)
                else:
                    self[name] = tensor.clone()
