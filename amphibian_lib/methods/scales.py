"""Which weights share a learned scale."""

from collections.abc import Collection

from torch import Tensor

from amphibian_lib.gradients import Layout


class ScaleLayout(Layout):
    """One scale per input (column) for the weights named in `by_input`, else one per element.

    The scales broadcast against their weights, both as `views` and as `matrices`.
    """

    def __init__(self, weights: Layout, by_input: Collection[str]) -> None:
        shared = {name: (1, *weights.shapes[name][1:]) for name in by_input}
        single = {name: shape for name, shape in weights.shapes.items() if name not in shared}
        super().__init__(shared | single)
        self.by_input, self._order = by_input, list(weights.shapes)

    def groups(self, scales: Tensor) -> tuple[Tensor, ...]:
        """Views of the per-input scales, and of the rest."""
        return scales.tensor_split([sum(self.sizes[name] for name in self.by_input)])

    def named(self, scales: Tensor) -> dict[str, Tensor]:
        """A copy of each parameter's scales; per-input ones in `weight.flatten(1)` column order."""
        views = self.views(scales.clone())
        return {n: views[n].flatten() if n in self.by_input else views[n] for n in self._order}
