"""Score Amphibian's two rates on image folders, with three kinds of network.

    python benchmarks/own_defaults.py FOLDER... --check FOLDER --out results/own-defaults

Each run is scored on the validation split, with seed 100. The folder to `--check` gets only
the defaults and the paper's rates. The first folder also gets every other method, at its defaults.
"""

import argparse
from functools import partial

import torch
from torch import Tensor, nn

from amphibian_lib import sweep
from amphibian_lib.methods import METHODS
from amphibian_lib.networks import Residual

RATES = {"scale_init": [0.02, 0.1, 0.5], "scale_lr": [0.01, 0.1, 1.0]}
PAPER = {"scale_init": 0.5, "scale_lr": 1.0}
VALIDATION = {"evaluate_on": "validation"}


class SmallResNet(nn.Sequential):
    def __init__(self, outputs: int) -> None:
        front = nn.Conv2d(3, 16, 3, 2, 1), nn.BatchNorm2d(16), nn.ReLU()
        blocks = Residual(16, 32, 2), Residual(32, 64, 2)
        super().__init__(*front, *blocks, nn.AvgPool2d(4), nn.Flatten(), nn.Linear(64, outputs))


class SmallTransformer(nn.Module):
    def __init__(self, outputs: int) -> None:
        super().__init__()
        self.patches = nn.Conv2d(3, 48, 8, stride=8)
        self.positions = nn.Parameter(0.1 * torch.randn(16, 48))
        self.block = nn.TransformerEncoderLayer(48, 4, 96, batch_first=True, norm_first=True)
        self.head = nn.Linear(48, outputs)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.block(self.patches(x).flatten(2).mT + self.positions).mean(1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+")
    parser.add_argument("--check", required=True)
    parser.add_argument("--out", default="runs")
    given = parser.parse_args()
    scored = partial(sweep, seeds=100, out=given.out)
    for network in None, SmallResNet, SmallTransformer:
        scored("amphibian", given.folders, settings=RATES | VALIDATION, network=network)
        for rates in {}, PAPER:
            scored("amphibian", given.check, settings=rates | VALIDATION, network=network)
    scored([*METHODS], given.folders[0], settings=VALIDATION)


if __name__ == "__main__":
    main()
