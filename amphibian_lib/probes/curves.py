"""How fast each task is learned."""

from typing import Any

from amphibian_lib.probes.accuracy import accuracy
from amphibian_lib.probes.probe import Probe

BATCHES = 5


class LearningCurves(Probe):
    """The accuracy on the task in hand, before its first batch and after every fifth."""

    def before_batch(self, task: int, batch: int) -> None:
        if batch == 0:
            self.found.append([])
        if batch % BATCHES == 0:
            samples = self.stream.tasks[task].splits[self.split]
            score = accuracy(self.learner, samples, task, self.stream.competing(task))
            self.found[-1].append(round(score, 3))

    def result(self) -> dict[str, Any]:
        return {"samples_between": BATCHES * self.stream.batch_size, "accuracy": self.found}
