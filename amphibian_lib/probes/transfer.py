"""Few-shot forward transfer: how good a start the weights are for the next task."""

import copy
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from amphibian_lib.data.stream import Split
from amphibian_lib.errors import RunError
from amphibian_lib.methods import SGD
from amphibian_lib.probes.accuracy import accuracy
from amphibian_lib.probes.probe import Probe
from amphibian_lib.seeding import draws_undone

SHOTS, STEPS = 5, 10
RATES = 0.01, 0.03, 0.1, 0.3


class FewShotTransfer(Probe):
    """Before each task, a copy of the model takes ten SGD steps on five samples of each class.

    The paper names no optimiser or rate for this. Every method gets plain SGD on all weights, so
    that only the starting weights differ. Each rate is scored on both held-out splits, so that one
    can be chosen on validation. A copy that diverges is scored as it was before its steps.
    """

    def before_batch(self, task: int, batch: int) -> None:
        if batch:
            return
        splits = self.stream.tasks[task].splits
        train = splits["train"]
        rows = np.concatenate(
            [np.flatnonzero(train.labels == label)[:SHOTS] for label in np.unique(train.labels)]
        )
        x, y = replace(train, indices=train.indices[rows], labels=train.labels[rows])[:]
        held_out: set[Split] = {"validation", self.split}
        scores = {split: list[float]() for split in sorted(held_out) if len(splits[split])}
        device = next(self.learner.model.parameters()).device
        for rate in RATES:
            with draws_undone(device):
                model = copy.deepcopy(self.learner.model)
                adapted = SGD(model, self.learner.classes_per_task, lr=rate, glances=STEPS)
                with suppress(RunError):
                    adapted.observe(x, y, task)
            for split, row in scores.items():
                score = accuracy(adapted, splits[split], task, self.stream.competing(task))
                row.append(round(score, 3))
        self.found.append(scores)

    def result(self) -> dict[str, Any]:
        splits = [split for split in self.found[0] if all(split in task for task in self.found)]
        by_split = {split: [task[split] for task in self.found] for split in splits}
        return {"shots": SHOTS, "steps": STEPS, "rates": list(RATES)} | by_split
