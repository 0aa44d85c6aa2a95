"""What a model's linear and convolutional layers take in and give out, at its own weights."""

from collections.abc import Iterator
from contextlib import ExitStack
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

MatrixLayer = nn.Linear | nn.Conv2d
SAMPLES_AT_ONCE = 4


class Call(NamedTuple):
    """One use of a layer in a forward pass."""

    weight: str
    layer: MatrixLayer
    inputs: Tensor
    outputs: Tensor

    def rows(self) -> Tensor:
        """The inputs, indexed by (sample, position, column of the layer's matrix)."""
        layer, x = self.layer, self.inputs
        if isinstance(layer, nn.Linear):
            return x.reshape(len(x), -1, x.shape[-1])
        mode = "constant" if layer.padding_mode == "zeros" else layer.padding_mode
        x = F.pad(x, layer._reversed_padding_repeated_twice, mode).movedim(1, -1).contiguous()
        geometry = zip((1, 2), layer.kernel_size, layer.stride, layer.dilation, strict=True)
        for dim, size, stride, dilation in geometry:
            x = x.unfold(dim, dilation * (size - 1) + 1, stride)[..., ::dilation]
        return x.movedim(3, -1).reshape(len(x), -1, layer.weight[0].numel())

    def by_position(self, values: Tensor) -> Tensor:
        """`values`, shaped like the outputs, indexed by (sample, position, output)."""
        values = values if isinstance(self.layer, nn.Linear) else values.movedim(1, -1)
        return values.reshape(len(values), -1, values.shape[-1])


def matrix_layers(model: nn.Module) -> dict[MatrixLayer, str]:
    """The layers that multiply their inputs by one trainable matrix, and that matrix's name."""
    names: dict[Tensor, str] = {p: name for name, p in model.named_parameters() if p.requires_grad}
    # Attention reads this layer's weights without calling it.
    uncalled = {m.out_proj for m in model.modules() if isinstance(m, nn.MultiheadAttention)}
    return {
        layer: names[layer.weight]
        for layer in model.modules()
        if isinstance(layer, MatrixLayer)
        and getattr(layer, "groups", 1) == 1
        and layer.weight in names
        and layer not in uncalled
    }


def users_of_parameters(model: nn.Module) -> dict[str, list[nn.Module]]:
    """The modules that hold each trainable parameter: more than one if it is tied."""
    users: dict[Tensor, list[nn.Module]] = {}
    for module in model.modules():
        for parameter in module.parameters(recurse=False):
            users.setdefault(parameter, []).append(module)
    return {name: users[p] for name, p in model.named_parameters() if p.requires_grad}


def record_calls(model: nn.Module, x: Tensor) -> tuple[Tensor, list[Call]]:
    """The logits of `x`, and each call of a matrix layer on the way."""
    layers, calls = matrix_layers(model), list[Call]()

    def record(layer: MatrixLayer, inputs: tuple[Tensor, ...], outputs: Tensor) -> Tensor:
        # Copies, since a later in-place operation would change them.
        calls.append(Call(layers[layer], layer, inputs[0].detach().clone(), outputs))
        return outputs.clone()

    with ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(layer.register_forward_hook(record))
        return model(x), calls


@torch.no_grad()
def layer_inputs(model: nn.Module, x: Tensor) -> dict[str, Iterator[Tensor]]:
    """For each matrix that `x` meets, its inputs as rows: one for each sample or patch.

    The rows are made as they are read, a few samples at a time.
    """
    found: dict[str, list[Call]] = {}
    for call in record_calls(model, x)[1]:
        parts = call.inputs.split(SAMPLES_AT_ONCE)
        found.setdefault(call.weight, []).extend(call._replace(inputs=part) for part in parts)
    return {name: (call.rows().flatten(0, 1) for call in calls) for name, calls in found.items()}
