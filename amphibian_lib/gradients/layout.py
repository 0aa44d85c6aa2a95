"""Named tensors packed into one vector, so that an update rule is a few whole-vector operations."""

import math
from collections.abc import Mapping, Sequence

from torch import Tensor

Matrices = dict[str, Tensor]


class Layout:
    """Where each named tensor lies in a flat vector.

    Filters are stored channels-last, the order in which image patches are cheapest to gather.
    """

    def __init__(self, shapes: Mapping[str, Sequence[int]]) -> None:
        self.shapes = {name: tuple(shape) for name, shape in shapes.items()}
        self.sizes = {name: math.prod(shape) for name, shape in self.shapes.items()}
        self.size = sum(self.sizes.values())

    def views(self, vector: Tensor) -> dict[str, Tensor]:
        """The parts of `vector`, each in its own shape."""
        return {
            name: piece.view(shape[0], *shape[2:], shape[1]).permute(0, 3, 1, 2)
            if len(shape := self.shapes[name]) == 4
            else piece.view(shape)
            for name, piece in self._pieces(vector).items()
        }

    def matrices(self, vector: Tensor) -> Matrices:
        """The parts of `vector`, with each layer's weights as a matrix of outputs × inputs.

        A filter's columns are ordered by (kernel row, kernel column, channel).
        """
        return {
            name: piece.view(shape[0], -1) if len(shape := self.shapes[name]) > 1 else piece
            for name, piece in self._pieces(vector).items()
        }

    def _pieces(self, vector: Tensor) -> dict[str, Tensor]:
        return dict(zip(self.sizes, vector.split_with_sizes([*self.sizes.values()]), strict=True))
