"""What the training loop expects of a probe."""

from dataclasses import dataclass
from typing import Any

from amphibian_lib.data.stream import Split, Stream
from amphibian_lib.methods import Learner


@dataclass
class Probe:
    """Measures a learner during a run, and leaves its state and all random state as they were."""

    learner: Learner
    stream: Stream
    split: Split
    #: Plain values and tensors. They are saved in the run's checkpoint.
    found: list[Any]

    def before_batch(self, task: int, batch: int) -> None:
        pass

    def after_task(self, task: int) -> None:
        pass

    def result(self) -> Any:
        """What goes in the record."""
        return self.found
