"""Second derivatives of a stack, from one pass that carries a few extra rows.

For a direction u in weight space, u·∇ℓ is the rate at which ℓ changes along u. The forward pass
gets it by carrying, for each sample of a part, the rate of change ȧ of its activations a:

    ż = ȧ·Wᵀ + a·uᵀ        where z = a·Wᵀ

Backpropagating through that pass gives the Hessian times u. The ȧ rows meet the same matrices as
the batch's own rows, so they ride along below them, and the batch's gradient comes in the same go.
"""

from torch import Tensor

from amphibian_lib.gradients.layers import Layer, Stage, relu_backward
from amphibian_lib.gradients.layout import Matrices
from amphibian_lib.gradients.matmul import add_matmul_, matmul
from amphibian_lib.gradients.passes import arranged, build_layers


class TangentPass:
    """Buffers for a batch like `x`, followed by the tangents of `extra` of its samples."""

    def __init__(self, stages: list[Stage], x: Tensor, extra: int) -> None:
        self._stages, self._batch, self._tangents = stages, slice(len(x)), slice(len(x), None)
        inputs = arranged(stages, x)
        inputs = inputs.new_zeros(len(x) + extra, *inputs.shape[1:])
        # A ReLU passes a tangent by its sample's sign, not by its own, so it is applied here.
        self.layers = build_layers([stage._replace(relu=False) for stage in stages], inputs)

    def forward(
        self, weights: Matrices, x: Tensor, part: slice, direction: Matrices
    ) -> tuple[Tensor, Tensor]:
        """The logits of `x`, and the rate of change of those of `x[part]` along `direction`."""
        self.layers[0].inputs[self._batch] = arranged(self._stages, x)
        for stage, layer in zip(self._stages, self.layers, strict=True):
            if stage.relu:
                self._gate(layer, layer.inputs, part, self._tangents)
                layer.inputs[self._batch].relu_()
            layer.gather()
            layer.multiply(weights)
            tangents = layer.of_samples(layer.flat_outputs, self._tangents)
            add_matmul_(tangents, layer.of_samples(layer.rows, part), direction[layer.weight].T)
            if layer.bias:
                tangents.add_(direction[layer.bias] - weights[layer.bias])
        logits = self.layers[-1].outputs
        return logits[self._batch], logits[self._tangents]

    def backward(
        self, weights: Matrices, errors: Tensor, part: slice, direction: Matrices, total: Matrices
    ) -> None:
        """From the gradient of both of `forward`'s results, add that of the weights to `total`."""
        self.layers[-1].outputs.copy_(errors)
        for stage, layer in zip(self._stages[::-1], self.layers[::-1], strict=True):
            deltas = layer.flat_outputs
            add_matmul_(total[layer.weight], deltas.T, layer.rows)
            if layer.bias:
                total[layer.bias].add_(layer.of_samples(deltas, self._batch).sum(0))
            if layer is self.layers[0]:
                return
            matmul(deltas, weights[layer.weight], out=layer.rows)
            of_tangents = layer.of_samples(deltas, self._tangents)
            add_matmul_(layer.of_samples(layer.rows, part), of_tangents, direction[layer.weight])
            gradient = layer.source.scatter()
            if stage.relu:
                self._gate(layer, gradient, part, self._tangents)
                self._gate(layer, gradient, self._batch, self._batch)
            else:
                layer.inputs.copy_(gradient)

    @staticmethod
    def _gate(layer: Layer, values: Tensor, by: slice, samples: slice) -> None:
        """Set the inputs of `samples` to `values` where those of `by` are positive, else to 0."""
        relu_backward(values[samples], layer.inputs[by], 0, grad_input=layer.inputs[samples])
