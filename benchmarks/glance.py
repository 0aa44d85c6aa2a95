"""Time one glance of Amphibian: the tuned path, plain autograd and the matrix-multiply floor.

All are timed in turn, round after round, on one thread and on the same batches.
"""

import argparse
import pkgutil
import statistics
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from timing import Floor, count_flops, milliseconds, save
from torch import nn

from amphibian_lib import Amphibian, networks

BATCH, CLASSES, GLANCES, INNER_STEPS = 10, 5, 5, 5
#: The first part alone, then the whole batch after each inner step.
SAMPLE_PASSES = BATCH // INNER_STEPS + BATCH * INNER_STEPS


def unstrided_network() -> nn.Module:
    first, second = nn.Conv2d(3, 32, 5, padding=2), nn.Conv2d(32, 32, 3)
    return nn.Sequential(first, nn.ReLU(), second, nn.ReLU(), nn.Flatten(), nn.Linear(28800, 100))


#: Name → (image shape, network). The tuned path was profiled on the first alone.
NETWORKS: dict[str, tuple[tuple[int, ...], Callable[[], nn.Module]]] = {
    "CIFAR": ((3, 32, 32), networks.cifar_network),
    "digits": ((1, 14, 14), networks.digits_network),
    "64 px, 4 convolutions": (
        (3, 64, 64),
        partial(networks.strided_network, (3, 64, 64), [160] * 4, [640] * 2, 200),
    ),
    "stride 1": ((3, 32, 32), unstrided_network),
}


def measure(name: str, rounds: int, peer: Callable[[], Any] | None) -> dict[str, list[float]]:
    """Milliseconds a glance, in each round."""
    shape, network = NETWORKS[name]
    model = network()
    flops = SAMPLE_PASSES * count_flops(lambda: model(torch.rand(1, *shape)).sum().backward())
    floor = Floor()

    learners = {
        "tuned": Amphibian(network(), CLASSES),
        "autograd": Amphibian(network(), CLASSES, tuned=False),
    } | ({"peer": peer()} if peer else {})
    times: dict[str, list[float]] = {key: [] for key in ("floor", *learners)}
    for _ in range(rounds + 1):
        x, y = torch.rand(BATCH, *shape), torch.randint(CLASSES, (BATCH,))
        times["floor"].append(floor.milliseconds(flops))
        for key, learner in learners.items():
            times[key].append(milliseconds(partial(learner.observe, x, y, 0)) / GLANCES)
    return {key: [round(ms, 2) for ms in values[1:]] for key, values in times.items()}  # warm


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--networks", nargs="+", choices=NETWORKS, default=list(NETWORKS))
    parser.add_argument(
        "--peer",
        type=pkgutil.resolve_name,
        metavar="MODULE:FACTORY",
        help="also time another implementation on the CIFAR network: "
        "FACTORY() returns an object whose observe(x, y, task) takes five glances",
    )
    parser.add_argument("--save", type=Path, metavar="FILE", help="write every timing as JSON")
    given = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    results = {}
    for name in given.networks:
        results[name] = measure(name, given.rounds, given.peer if name == "CIFAR" else None)
        medians = {key: statistics.median(values) for key, values in results[name].items()}
        print(name)
        for key, ms in medians.items():
            print(f"  {key:<10}{ms:9.1f} ms {ms / medians['tuned']:6.2f} × tuned")
    if given.save:
        save(given.save, {"milliseconds": results})


if __name__ == "__main__":
    main()
