"""Linear and convolutional layers as matrix products: outputs = rows · Wᵀ + b.

A row is one sample's input, or one patch of it. A layer is built for one input tensor, and makes
its buffers and views once, so that a pass allocates nothing and touches little memory. Images are
indexed by (sample, row, column, channel).
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from amphibian_lib.errors import InputError
from amphibian_lib.gradients.layout import Matrices
from amphibian_lib.gradients.patches import Patches


class Stage(NamedTuple):
    """A layer of the model, and whether a ReLU follows it."""

    name: str
    module: nn.Linear | nn.Conv2d
    relu: bool = False


class Layer:
    """What both kinds of layer share. Going back, gradients overwrite the activations."""

    def __init__(self, stage: Stage, inputs: Tensor, rows: Tensor, outputs: Tensor) -> None:
        self.weight = f"{stage.name}.weight"
        self.bias = None if stage.module.bias is None else f"{stage.name}.bias"
        self.relu, self.inputs, self.outputs = stage.relu, inputs, outputs
        self.flat_outputs = outputs.flatten(0, -2)
        self.rows = rows.view(len(self.flat_outputs), -1)
        self._cuts: dict[tuple[int, int], list[tuple[Tensor, Tensor]]] = {}
        expected = stage.module.weight[0].numel()
        if self.rows.shape[1] != expected:
            raise InputError(
                f"The batch does not fit the model: {stage.name} takes {expected} inputs, "
                f"and would get {self.rows.shape[1]}."
            )

    def gather(self) -> None:
        """Copy the inputs into the rows."""
        raise NotImplementedError

    def scatter(self) -> Tensor:
        """The transpose of `gather`: with a gradient in the rows, return that of the inputs."""
        raise NotImplementedError

    def multiply(self, weights: Matrices) -> None:
        """Compute the outputs from the rows."""
        if self.bias:
            torch.addmm(
                weights[self.bias], self.rows, weights[self.weight].T, out=self.flat_outputs
            )
        else:
            torch.mm(self.rows, weights[self.weight].T, out=self.flat_outputs)
        if self.relu:
            self.outputs.relu_()

    def receive(self, gradient: Tensor) -> None:
        """Replace the outputs by δ, the gradient before the ReLU, given the gradient after it."""
        if self.relu:
            relu_backward = torch.ops.aten.threshold_backward.grad_input
            relu_backward(gradient, self.outputs, 0, grad_input=self.outputs)
        else:
            self.outputs.copy_(gradient)

    def weight_gradient(self, out: Matrices) -> None:
        """The gradient is a sum over the rows: δᵀ · rows."""
        torch.mm(self.flat_outputs.T, self.rows, out=out[self.weight])
        if self.bias:
            torch.sum(self.flat_outputs, 0, out=out[self.bias])

    def weight_gradient_with_part(self, out: Matrices, part: slice, part_out: Matrices) -> None:
        """No sample affects another, so a part's gradient is its own rows' share of that sum."""
        start, stop, _ = part.indices(self.inputs.shape[0])
        share = (stop - start) / self.inputs.shape[0]
        (deltas, rows), *others = self._cut(start, stop)
        total = part_out[self.weight].addmm_(deltas, rows, beta=0, alpha=1 / share)
        if self.bias:
            torch.sum(deltas, 1, out=part_out[self.bias]).div_(share)
        if self.outputs.ndim == 2 or not others:  # so few rows that multiplying again is cheaper
            self.weight_gradient(out)
            return
        for deltas, rows in others:
            total, share = torch.addmm(total, deltas, rows, beta=share, out=out[self.weight]), 1
        if self.bias:
            torch.sum(self.flat_outputs, 0, out=out[self.bias])

    def _cut(self, start: int, stop: int) -> list[tuple[Tensor, Tensor]]:
        """(δᵀ, rows) of the samples from `start` to `stop`, then of any before and after them."""
        if (start, stop) not in self._cuts:
            edges = [len(self.rows) // len(self.inputs) * sample for sample in (start, stop)]
            pieces = self.flat_outputs.T.tensor_split(edges, 1), self.rows.tensor_split(edges)
            before, part, after = zip(*pieces, strict=True)
            self._cuts[start, stop] = [piece for piece in (part, before, after) if len(piece[1])]
        return self._cuts[start, stop]

    def input_gradient(self, weights: Matrices) -> Tensor:
        """∂loss/∂inputs, once δ has been received and the rows are no longer needed."""
        torch.mm(self.flat_outputs, weights[self.weight], out=self.rows)
        return self.scatter()


class Dense(Layer):
    """A linear layer. It flattens images as `nn.Flatten` would, channel by channel."""

    def __init__(self, stage: Stage, inputs: Tensor) -> None:
        is_image = inputs.ndim == 4
        rows = inputs.new_empty(inputs.movedim(-1, 1).shape)
        self._rows_as_inputs = rows.movedim(1, -1) if is_image else rows
        outputs = inputs.new_empty(len(inputs), len(stage.module.weight))
        super().__init__(stage, inputs, rows, outputs)

    def gather(self) -> None:
        self._rows_as_inputs.copy_(self.inputs)

    def scatter(self) -> Tensor:
        return self._rows_as_inputs


class Convolution(Layer):
    """A convolution: a linear layer on patches."""

    def __init__(self, stage: Stage, inputs: Tensor) -> None:
        assert isinstance(stage.module, nn.Conv2d)
        self._patches = Patches(stage.module, inputs)
        rows = self._patches.rows
        outputs = inputs.new_empty(*rows.shape[:3], stage.module.out_channels)
        super().__init__(stage, inputs, rows, outputs)

    def gather(self) -> None:
        self._patches.gather()

    def scatter(self) -> Tensor:
        return self._patches.scatter()
