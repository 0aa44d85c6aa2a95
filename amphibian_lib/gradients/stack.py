"""Backpropagation written out, for convolutions followed by linear layers, with or without ReLU."""

from collections.abc import Iterator

from torch import Tensor, nn

from amphibian_lib.gradients.layers import Layer, Stage
from amphibian_lib.gradients.layout import Matrices


class Pass:
    """The layers of a stack, with buffers for one shape of batch."""

    def __init__(self, stages: list[Stage], x: Tensor) -> None:
        self._takes_images = isinstance(stages[0].module, nn.Conv2d)
        inputs = x.new_empty(self._arranged(x).shape)
        self.layers: list[Layer] = []
        for stage in stages:
            self.layers.append(Layer(stage, inputs))
            inputs = self.layers[-1].outputs
        self._loaded: Tensor | None = None

    def forward(self, weights: Matrices, x: Tensor) -> Tensor:
        """The logits. The first layer's rows are kept for as long as `x` is the same object."""
        first, *rest = self.layers
        if x is not self._loaded:
            first.inputs.copy_(self._arranged(x))
            first.gather()
            self._loaded = x
        first.multiply(weights)
        for layer in rest:
            layer.gather()
            layer.multiply(weights)
        return self.layers[-1].outputs

    def backward(
        self,
        weights: Matrices,
        gradient: Tensor,
        out: Matrices,
        part: slice | None,
        part_out: Matrices,
    ) -> Iterator[str]:
        """From the logits' gradient, fill `out`, and `part_out` with the gradient of `part`.

        Yields each parameter's name when its gradients are ready and its weights no longer needed.
        """
        self.layers[-1].outputs.copy_(gradient)
        for layer in reversed(self.layers):
            if part is None:
                layer.weight_gradient(out)
            else:
                layer.weight_gradient_with_part(out, part, part_out)
            if layer is not self.layers[0]:
                layer.input_gradient(weights)
            yield from filter(None, (layer.weight, layer.bias))

    def _arranged(self, x: Tensor) -> Tensor:
        return x.movedim(1, -1) if self._takes_images else x.flatten(1)


class Stack:
    """A model that `Pass` can compute, and the passes for the shapes of batch last seen."""

    KEPT_PASSES = 4  # a batch and its part, and the same for a task's short last batch
    MOST_VALUES = 2**19  # in a sample's patches for one layer; past this, torch's kernels win

    def __init__(self, stages: list[Stage], input_ndim: int | None) -> None:
        self.stages = stages
        self.input_ndim = input_ndim  # None if the model flattens its input first
        self._passes: dict[tuple[object, ...], Pass] = {}
        self._widest: dict[tuple[int, ...], int] = {}

    def suits(self, x: Tensor) -> bool:
        """Whether a `Pass` can take this batch, and is worth using for it."""
        if self.input_ndim not in (None, x.ndim) or not x.is_floating_point():
            return False
        if x.shape[1:] not in self._widest:
            layers = Pass(self.stages, x[:1]).layers
            self._widest[x.shape[1:]] = max(layer.rows.numel() for layer in layers)
        return self._widest[x.shape[1:]] <= self.MOST_VALUES

    def pass_for(self, x: Tensor) -> Pass:
        key = x.shape, x.dtype, x.device
        found = self._passes.pop(key) if key in self._passes else Pass(self.stages, x)
        self._passes[key] = found  # last in the order
        if len(self._passes) > self.KEPT_PASSES:
            del self._passes[next(iter(self._passes))]
        return found

    def __reduce__(self) -> tuple[object, ...]:
        # Pickling would part the buffers from their views, so a copy makes its own.
        return Stack, (self.stages, self.input_ndim)
