"""The loss on one batch, for models that are a `Stack`."""

from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from amphibian_lib.gradients.layout import Layout, Matrices
from amphibian_lib.gradients.objective import WHOLE, LayerGradients, Objective
from amphibian_lib.gradients.stack import Stack
from amphibian_lib.gradients.workspace import Workspace


class TunedObjective(Objective):
    """The same gradients as `Objective`, from fewer passes and less memory traffic."""

    def __init__(
        self,
        model: nn.Module,
        layout: Layout,
        x: Tensor,
        y: Tensor,
        classes_per_task: int | None,
        stack: Stack,
        workspace: Workspace,
    ) -> None:
        super().__init__(model, layout, x.detach(), y, classes_per_task)
        self.stack, self.workspace = stack, workspace

    def gradient(
        self, weights: Tensor, samples: slice = WHOLE, out: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        out = torch.empty_like(weights) if out is None else out
        loss, names = self._backpropagate(weights, samples, self.layout.matrices(out), None, {})
        for _ in names:
            pass
        return loss, out

    def by_layer(
        self, weights: Tensor, samples: slice = WHOLE, part: slice | None = None
    ) -> tuple[Tensor, Iterator[LayerGradients]]:
        out, part_out = (self._shared_memory(purpose, weights) for purpose in ("all", "part"))
        loss, names = self._backpropagate(weights, samples, out, part, part_out)
        return loss, ((name, out[name], part_out[name] if part else None) for name in names)

    def _shared_memory(self, purpose: str, weights: Tensor) -> Matrices:
        """A place for each gradient. All layers use the same memory, so that it stays in cache."""

        def allocate() -> Matrices:
            shared = weights.new_empty(max(self.layout.sizes.values()))
            return {
                name: shared[: m.numel()].view_as(m) if m.ndim == 2 else torch.empty_like(m)
                for name, m in self.layout.matrices(weights).items()
            }

        return self.workspace.get(purpose, weights, allocate)

    def _backpropagate(
        self, weights: Tensor, samples: slice, out: Matrices, part: slice | None, part_out: Matrices
    ) -> tuple[Tensor, Iterator[str]]:
        x, y = (self.x, self.y) if samples == WHOLE else (self.x[samples], self.y[samples])
        matrices, layers = self.layout.matrices(weights.detach()), self.stack.pass_for(x)
        log_probabilities = self._masked(layers.forward(matrices, x), samples).log_softmax(1)
        errors = log_probabilities.exp().scatter_(1, y[:, None], -1, reduce="add").div_(len(y))
        loss = F.nll_loss(log_probabilities, y)
        return loss, layers.backward(matrices, errors, out, part, part_out)
