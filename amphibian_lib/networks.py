"""The benchmarks' networks."""

from collections.abc import Sequence

from torch import nn


def strided_network(
    image: Sequence[int], channels: Sequence[int], hidden: Sequence[int], outputs: int
) -> nn.Sequential:
    """The paper's family: 3×3 convolutions of stride 2, then linear layers, with ReLU between.

    `image` is (channels, height, width). Weights are Kaiming-normal and biases zero.
    """
    depth, height, width = image
    network = nn.Sequential()
    for index, filters in enumerate(channels, 1):
        network.add_module(f"conv{index}", nn.Conv2d(depth, filters, 3, stride=2, padding=1))
        network.add_module(f"conv{index}_relu", nn.ReLU())
        depth, height, width = filters, (height + 1) // 2, (width + 1) // 2
    network.add_module("flatten", nn.Flatten())
    features = depth * height * width
    for index, units in enumerate(hidden, 1):
        network.add_module(f"fc{index}", nn.Linear(features, units))
        network.add_module(f"fc{index}_relu", nn.ReLU())
        features = units
    network.add_module("head", nn.Linear(features, outputs))
    for layer in network:
        if isinstance(layer, nn.Conv2d | nn.Linear) and layer.bias is not None:
            nn.init.kaiming_normal_(layer.weight)
            nn.init.zeros_(layer.bias)
    return network


def cifar_network(outputs: int = 100) -> nn.Sequential:
    """The paper's five-layer network for CIFAR-100 (its appendix 4.2), plus the head."""
    return strided_network(
        (3, 32, 32), channels=(160, 160, 160), hidden=(320, 320), outputs=outputs
    )


def digits_network(outputs: int = 100) -> nn.Sequential:
    """A small network of the same family, for the offline digits."""
    return strided_network((1, 14, 14), channels=(16, 32), hidden=(64,), outputs=outputs)
