"""Gradient projection memory (Saha, Garg and Roy), as in its authors' code.

After each task, each layer's basis M grows until it spans a share ε of the energy of that layer's
inputs. From then on the layer steps along ∇W·(I − M·diag(λ)·Mᵀ), where GPM has λ = 1, so that its
outputs on those inputs stay as they were.

A head that each task has to itself is never projected; a shared one is. The source's networks have
no biases, and it freezes BatchNorm after the first task. So from then on we freeze every parameter
outside such a head that has no basis, and BatchNorm's running statistics. We use all the sampled
images in every layer, where the source uses fewer in convolutions.
"""

from typing import Any

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from amphibian_lib.errors import InputError
from amphibian_lib.gradients import Product
from amphibian_lib.gradients.matmul import matmul
from amphibian_lib.gradients.recording import (
    MatrixLayer,
    layer_inputs,
    matrix_layers,
    users_of_parameters,
)
from amphibian_lib.memory import TensorStore
from amphibian_lib.methods.basis import Inputs, new_directions
from amphibian_lib.methods.clipping import add_clipped
from amphibian_lib.methods.learner import Batches, Learner
from amphibian_lib.methods.modes import statistics_held
from amphibian_lib.validation import Fraction


class GPM(Learner):
    """Steps only in directions that past tasks' inputs do not reach."""

    class Settings(Learner.Settings):
        lr: NonNegativeFloat = 0.1
        """The learning rate."""
        glances: PositiveInt = 5
        """Updates on each batch."""
        threshold: Fraction = 0.98
        """ε, the share of the first task's input energy that a basis spans."""
        threshold_step: Fraction = 0.001
        """How much ε rises with each task."""
        samples: PositiveInt = 120
        """Images of a finished task that its basis is computed from. They are not kept."""
        clip: PositiveFloat | None = None
        """The largest norm of a projected gradient."""

    name = "gpm"
    settings: Settings

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.bases, self.importances, self.projectors = (
            TensorStore(self.gradients.read()) for _ in range(3)
        )
        self.free = self.gradients.head if self.classes_per_task else []
        for name, users in users_of_parameters(self.model).items():
            in_head = {user in self.gradients.head_modules for user in users} if self.free else {0}
            if len({isinstance(user, MatrixLayer) for user in users}) > 1 or len(in_head) > 1:
                raise InputError(
                    f"{type(self).__name__} cannot protect {name}: it is tied across layers that "
                    "are not all projected. Untie it, or freeze it."
                )

    def learn(self, weights: Tensor, x: Tensor, y: Tensor) -> Tensor:
        s, objective = self.settings, self.gradients.on(x, y)
        for _ in range(s.glances):
            with statistics_held(self.model, self.tasks_done > 0):
                loss, gradient = objective.factored(weights)
            if self.tasks_done:
                gradient.products = {
                    name: Product(left, right if name in self.free else self.project(name, right))
                    for name, (left, right) in gradient.products.items()
                    if name in self.bases or name in self.free
                }
            add_clipped(weights, gradient, -s.lr, s.clip)
        return loss

    def treat(self, name: str) -> str:
        if name in self.free:
            return "updated"
        expected = not self.tasks_done and name in matrix_layers(self.model).values()
        return "projected" if expected or name in self.bases else "left alone after the first task"

    def project(self, name: str, rows: Tensor) -> Tensor:
        """rows · (I − M·diag(λ)·Mᵀ)."""
        if name in self.projectors:
            return matmul(rows, self.projectors[name])
        M = self.bases[name]
        return rows - matmul(matmul(rows, M).mul_(self.importances[name]), M.T)

    def consolidate(self, data: Batches) -> None:
        s, sample = self.settings, self.new_memory(self.settings.samples)
        for x, _ in data:
            sample.offer(x)
        threshold, like = s.threshold + s.threshold_step * self.tasks_done, self.bases.like
        for name, rows in layer_inputs(self.model, *sample.samples()).items():
            if name in self.free:
                continue
            R, old = Inputs(rows), self.bases[name].double() if name in self.bases else None
            M = new_directions(R, old, threshold)
            M = M if old is None else torch.cat([old, M], 1)
            importance = self.importance(name, R, M)
            self.bases[name], self.importances[name] = M.to(like), importance.to(like)
            if 2 * M.shape[1] > len(M):  # one square product is now cheaper than two thin ones
                identity = torch.eye(len(M), dtype=M.dtype, device=M.device)
                self.projectors[name] = (identity - (M * importance) @ M.T).to(like)

    def importance(self, name: str, inputs: Inputs, basis: Tensor) -> Tensor:
        """λ for each vector of the grown `basis`, given the finished task's `inputs`."""
        return basis.new_ones(basis.shape[1])
