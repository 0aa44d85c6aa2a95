"""An orthonormal basis for a layer's past inputs, grown task by task. GPM and SGP share it."""

import torch
from torch import Tensor

NEGLIGIBLE = 1e-10  # a share of the inputs' energy that is only rounding


def new_directions(inputs: Tensor, basis: Tensor | None, threshold: float) -> Tensor:
    """The columns to add to `basis`, for it to span a `threshold` share of the energy of `inputs`.

    `inputs` are float64 rows. As in the source, the first task's basis (`None` so far) stops one
    vector short of the threshold, and later ones go one past it.
    """
    total = inputs.square().sum()
    residual = inputs if basis is None else inputs - inputs @ basis @ basis.T
    if len(residual) < residual.shape[1]:
        _, values, rows = torch.linalg.svd(residual, full_matrices=False)
        energies, vectors = values.square(), rows.T
    else:
        energies, vectors = (part.flip(-1) for part in torch.linalg.eigh(residual.T @ residual))
    spanned = total - energies.sum() + energies.cumsum(0)
    spanned = spanned if basis is None else spanned - energies
    return vectors[:, (spanned < threshold * total) & (energies > NEGLIGIBLE * total)]
