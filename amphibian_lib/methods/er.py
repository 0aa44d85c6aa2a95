"""Experience replay (Chaudhry et al.), as in the La-MAML code.

Each glance is a clipped SGD step on the batch together with a fresh draw from a reservoir. The
batch is offered to the reservoir after its last glance.

The source admits sample n with probability M/(n + 1). We use M/n, for a uniform reservoir.
"""

from typing import Any

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor

from amphibian_lib.methods.sgd import SGD


class ER(SGD):
    """SGD on each batch plus a few stored samples."""

    class Settings(SGD.Settings):
        glances: PositiveInt = 10
        """Updates on each batch."""
        clip: PositiveFloat | None = 2.0
        """The largest norm of a gradient."""
        memory: NonNegativeInt = 200
        """The most samples stored."""
        replay: PositiveInt = 1
        """Stored samples added to each glance."""

    name = "er"
    settings: Settings

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.memory = self.new_memory(self.settings.memory)

    def learn(self, weights: Tensor, x: Tensor, y: Tensor) -> Tensor:
        for _ in range(self.settings.glances):
            both = self.memory.extend(x, y, self.settings.replay)
            loss = self.step(self.gradients.on(*both), weights)
        self.memory.offer(x, y)
        return loss
