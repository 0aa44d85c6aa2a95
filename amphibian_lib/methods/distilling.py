"""What DER++ and CLS-ER share, following the CLS-ER code."""

from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from amphibian_lib.gradients import Objective
from amphibian_lib.methods.er import ER


class Distilling(ER):
    """Stores samples as they were before augmentation, and augments each draw afresh.

    The source has no glances; we store a batch after its last one. Draws are without replacement.
    Neither it nor the Amphibian paper gives their size, so ten is our choice.

    The source trains on the logits of all tasks and masks only when testing. We mask in training
    too, as every other method here does; `all_outputs` undoes that.
    """

    class Settings(ER.Settings):
        clip: PositiveFloat | None = None
        """The largest norm of a gradient."""
        replay: PositiveInt = 10
        """Stored samples in each draw."""
        all_outputs: bool = False
        """Train on the outputs of all tasks, as the source does."""
        augment_replay: bool = True
        """As the source does. `False` stores and replays the augmented sample, as ER does."""

    settings: Settings

    def draw(self) -> list[Tensor]:
        x, *rest = self.memory.draw(self.settings.replay, replace=False)
        return [self.augment(x) if self.settings.augment_replay else x, *rest]

    def store(self, x: Tensor, *rest: Tensor) -> None:
        self.memory.offer(self.original if self.settings.augment_replay else x, *rest)

    def on(self, x: Tensor, y: Tensor) -> Objective:
        return self.gradients.on(x, y, self.settings.all_outputs)
