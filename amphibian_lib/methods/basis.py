"""An orthonormal basis for a layer's past inputs, grown task by task. GPM and SGP share it."""

from collections.abc import Iterable
from itertools import chain

import torch
from torch import Tensor

from amphibian_lib.gradients.matmul import add_lower_gram_, mirrored

NEGLIGIBLE = 1e-10  # a share of the inputs' energy that is only rounding


class Inputs:
    """A layer's inputs in float64: the rows R or, if that is no larger, Rᵀ·R.

    A convolution has a row for every patch, which on a ResNet would add up to gigabytes.
    """

    def __init__(self, parts: Iterable[Tensor]) -> None:
        parts, held = iter(parts), list[Tensor]()
        for part in parts:
            held.append(part)
            if sum(map(len, held)) >= (width := part.shape[1]):
                lower = part.new_zeros(width, width, dtype=torch.float64)
                for rows in chain(held, parts):
                    add_lower_gram_(lower, rows.double())
                self.matrix, self.is_gram = mirrored(lower), True
                return
        self.matrix, self.is_gram = torch.cat(held).double(), False

    def energy(self) -> Tensor:
        return self.matrix.trace() if self.is_gram else self.matrix.square().sum()

    def norms_along(self, basis: Tensor) -> Tensor:
        """‖R·m‖ for each column m."""
        product = self.matrix @ basis
        return (basis * product).sum(0).relu().sqrt() if self.is_gram else product.norm(dim=0)

    def axes_outside(self, basis: Tensor | None) -> tuple[Tensor, Tensor]:
        """The energies and principal axes of what `basis` leaves of R, the largest first."""

        def residual(rows: Tensor) -> Tensor:
            return rows if basis is None else rows - rows @ basis @ basis.T

        if self.is_gram:
            energies, axes = torch.linalg.eigh(residual(residual(self.matrix).T))
            return energies.flip(0), axes.flip(1)
        _, values, axes = torch.linalg.svd(residual(self.matrix), full_matrices=False)
        return values.square(), axes.T


def new_directions(inputs: Inputs, basis: Tensor | None, threshold: float) -> Tensor:
    """The columns to add to `basis`, for it to span a `threshold` share of the energy of `inputs`.

    As in the source, the first task's basis (`None` so far) stops one vector short of the
    threshold, and later ones go one past it.
    """
    total, (energies, axes) = inputs.energy(), inputs.axes_outside(basis)
    spanned = total - energies.sum() + energies.cumsum(0)
    spanned = spanned if basis is None else spanned - energies
    return axes[:, (spanned < threshold * total) & (energies > NEGLIGIBLE * total)]
