"""The loss on one batch as a function of the weights, for any module, through autograd."""

from collections.abc import Callable, Iterator

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.autograd.graph import disable_saved_tensors_hooks

from amphibian_lib.gradients.heads import exclude, foreign_outputs
from amphibian_lib.gradients.layout import Layout
from amphibian_lib.gradients.swapping import T, with_weights

WHOLE = slice(None)

LayerGradients = tuple[str, Tensor, Tensor | None]


class Objective:
    """Mean cross-entropy of a batch, each sample on its own task's outputs.

    Weights and gradients are flat vectors. `samples` is a slice of the batch.
    """

    def __init__(
        self, model: nn.Module, layout: Layout, x: Tensor, y: Tensor, classes_per_task: int | None
    ) -> None:
        self.model, self.layout, self.classes_per_task = model, layout, classes_per_task
        self.x, self.y = x, y
        self._foreign: Tensor | None = None

    def loss(self, weights: Tensor, samples: slice = WHOLE) -> Tensor:
        """The loss at `weights`, differentiable to any order."""
        # Checkpointed activations would be recomputed later, at the model's own weights.
        with disable_saved_tensors_hooks("Second order does not support activation checkpointing."):
            return self._at(weights, lambda: self._loss(samples))

    def gradient(
        self, weights: Tensor, samples: slice = WHOLE, out: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """The loss and its gradient at `weights`. Passing `out` saves an allocation."""
        weights = weights.detach().requires_grad_()

        def differentiate() -> tuple[Tensor, Tensor]:
            loss = self._loss(samples)
            return loss.detach(), torch.autograd.grad(loss, weights)[0]

        with torch.enable_grad():
            loss, gradient = self._at(weights, differentiate)
        return loss, gradient if out is None else out.copy_(gradient)

    def by_layer(
        self, weights: Tensor, samples: slice = WHOLE, part: slice | None = None
    ) -> tuple[Tensor, Iterator[LayerGradients]]:
        """The loss, and one parameter at a time: its name, its gradient, and that of `part`.

        `part` is a slice of the whole batch. Gradients are shaped as `Layout.matrices`. The caller
        may overwrite them, and that parameter's weights, but must be done before it takes the next.
        """
        loss, gradient = self.gradient(weights, samples)
        of_part = self.layout.matrices(self.gradient(weights, part)[1]) if part else {}
        matrices = self.layout.matrices(gradient).items()
        return loss, ((name, matrix, of_part.get(name)) for name, matrix in matrices)

    def _at(self, weights: Tensor, work: Callable[[], T]) -> T:
        return with_weights(self.model, self.layout.views(weights), work)

    def _loss(self, samples: slice) -> Tensor:
        logits = self._masked(self.model(self.x[samples]), samples)
        return F.cross_entropy(logits, self.y[samples])

    def _masked(self, logits: Tensor, samples: slice) -> Tensor:
        if self.classes_per_task is None:
            return logits
        if self._foreign is None:
            tasks = self.y // self.classes_per_task
            self._foreign = foreign_outputs(logits.shape[1], tasks, self.classes_per_task)
        return exclude(logits, self._foreign[samples])
