"""Backpropagation through a stack of layers, written out."""

from collections.abc import Iterator

from torch import Tensor, nn

from amphibian_lib.gradients.layers import Layer, Stage
from amphibian_lib.gradients.layout import Matrices
from amphibian_lib.gradients.products import Product


def arranged(stages: list[Stage], x: Tensor) -> Tensor:
    """A batch as the first layer takes it."""
    return x.movedim(1, -1) if isinstance(stages[0].module, nn.Conv2d) else x.flatten(1)


def build_layers(stages: list[Stage], inputs: Tensor) -> list[Layer]:
    """Each layer reads the buffer that the one before writes."""
    layers = []
    for stage in stages:
        layers.append(Layer(stage, inputs))
        inputs = layers[-1].outputs
    return layers


class Pass:
    """The layers of a stack, with buffers for one shape of batch."""

    def __init__(self, stages: list[Stage], x: Tensor) -> None:
        self._stages = stages
        self.layers = build_layers(stages, x.new_empty(arranged(stages, x).shape))
        self._loaded: Tensor | None = None

    def forward(self, weights: Matrices, x: Tensor) -> Tensor:
        """The logits. The first layer's rows are kept for as long as `x` is the same object."""
        first, *rest = self.layers
        if x is not self._loaded:
            first.inputs.copy_(arranged(self._stages, x))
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

    def products(self, weights: Matrices, gradient: Tensor, out: Matrices) -> dict[str, Product]:
        """From the logits' gradient, that of each parameter. Those multiplied out go in `out`."""
        self.layers[-1].outputs.copy_(gradient)
        products: dict[str, Product] = {}
        for layer in reversed(self.layers):
            products |= layer.products(out)
            if layer is not self.layers[0]:
                layer.input_gradient(weights)
        return products
