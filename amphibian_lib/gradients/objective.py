"""The loss on one batch as a function of the weights, for any module, through autograd."""

from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.func import functional_call

from amphibian_lib.gradients.heads import exclude, foreign_outputs
from amphibian_lib.gradients.layout import Layout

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
        # Channels-last filters would break a model that calls .view() on its activations.
        replacements = {
            self.model.get_parameter(name): view.clone(memory_format=torch.contiguous_format)
            if view.ndim == 4
            else view
            for name, view in self.layout.views(weights).items()
        }
        # Each module is listed once. Left to tie weights itself, functional_call swaps those of a
        # module that has two names twice, and then fails to put the originals back.
        parameters = {
            name: replacements[parameter]
            for prefix, module in self.model.named_modules()
            for name, parameter in module.named_parameters(prefix, False, remove_duplicate=False)
            if parameter in replacements
        }
        logits = functional_call(self.model, parameters, self.x[samples], tie_weights=False)
        return F.cross_entropy(self._masked(logits, samples), self.y[samples])

    def gradient(
        self, weights: Tensor, samples: slice = WHOLE, out: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """The loss and its gradient at `weights`. Passing `out` saves an allocation."""
        with torch.enable_grad():
            weights = weights.detach().requires_grad_()
            loss = self.loss(weights, samples)
        (gradient,) = torch.autograd.grad(loss, weights)
        return loss.detach(), gradient if out is None else out.copy_(gradient)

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

    def _masked(self, logits: Tensor, samples: slice) -> Tensor:
        if self.classes_per_task is None:
            return logits
        if self._foreign is None:
            tasks = self.y // self.classes_per_task
            self._foreign = foreign_outputs(logits.shape[1], tasks, self.classes_per_task)
        return exclude(logits, self._foreign[samples])
