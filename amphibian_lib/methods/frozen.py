"""Controls that leave the body of the network alone, and so cannot forget. They are this book's."""

from typing import ClassVar

from torch import Tensor

from amphibian_lib.methods.clipping import add_clipped
from amphibian_lib.methods.modes import statistics_held
from amphibian_lib.methods.sgd import SGD


class HeadOnly(SGD):
    """SGD on the head alone, over the features of the untrained body."""

    name = "head-only"
    #: The number of tasks in which the body learns too.
    open_tasks: ClassVar[int] = 0

    def learn(self, weights: Tensor, x: Tensor, y: Tensor) -> Tensor:
        if self.tasks_done < self.open_tasks:
            return super().learn(weights, x, y)
        s, objective = self.settings, self.gradients.on(x, y)
        for _ in range(s.glances):
            with statistics_held(self.model, True):
                loss, gradient = objective.factored(weights)
            gradient.products = {name: gradient.products[name] for name in self.gradients.head}
            add_clipped(weights, gradient, -s.lr, s.clip)
        return loss

    def treat(self, name: str) -> str:
        frozen = "left alone after the first task" if self.open_tasks else "left alone"
        return "updated" if name in self.gradients.head else frozen


class FrozenAfterFirst(HeadOnly):
    """SGD on every weight for the first task, and on the head alone from then on."""

    name = "frozen-after-first"
    open_tasks = 1
