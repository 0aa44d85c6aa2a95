"""Time FOML's meta-gradient beside a plain autograd unroll, and beside its arithmetic floor."""

import argparse
import copy
from pathlib import Path
from statistics import median

import torch
import torch.nn.functional as F
from timing import Floor, count_flops, milliseconds, save
from torch import Tensor, nn
from torch.func import functional_call

from amphibian_lib import FOML
from amphibian_lib.experiments.benchmarks import BENCHMARKS
from amphibian_lib.networks import ChannelsLast

SHAPES = {"rainbow-mnist": (10, 3, 28, 28), "online-cifar100": (10, 2, 3, 32, 32)}


def plain_unroll(learner: FOML, model: nn.Module, x: Tensor, y: Tensor) -> Tensor:
    """The same meta-gradient, as one would first write it."""
    s, steps, views = learner.settings, [*learner.window], learner.gradients.layout.views

    def named(vector: Tensor) -> dict[str, Tensor]:
        return {n: t.clone(memory_format=torch.contiguous_format) for n, t in views(vector).items()}

    theta, phi, m, v = map(named, (learner.anchor, steps[0][2], *steps[0][3]))
    for tensor in *theta.values(), *phi.values():
        tensor.requires_grad_()
    for count, (past_x, past_y, *_) in enumerate(steps, int(steps[0][4]) + 1):
        loss = F.cross_entropy(functional_call(model, phi, past_x), past_y)
        gradients = torch.autograd.grad(loss, [*phi.values()], create_graph=True)
        for name, g in zip([*phi], gradients, strict=True):
            g = g + 2 * s.beta1 * (phi[name] - theta[name])
            m[name], v[name] = 0.9 * m[name] + 0.1 * g, 0.999 * v[name] + 0.001 * g.detach() ** 2
            deviation = (v[name] / (1 - 0.999**count)).sqrt() + learner.epsilon
            phi[name] = phi[name] - s.lr / (1 - 0.9**count) * m[name] / deviation
    loss = F.cross_entropy(functional_call(model, phi, x), y)
    return torch.cat([g.flatten() for g in torch.autograd.grad(loss, [*theta.values()])])


def check_same(name: str) -> None:
    """In float64, since ten steps of Adam amplify float32's rounding past any useful tolerance."""
    learner = FOML(BENCHMARKS[name].network().double(), meta_lr=0)
    for _ in range(10):
        learner.observe(x := torch.rand(SHAPES[name])[:2].double(), y := torch.arange(2))
    ours = learner.meta_gradient(learner.gradients.on(x, y))
    torch.testing.assert_close(ours.norm(), plain_unroll(learner, learner.model, x, y).norm())


def measure(name: str, rounds: int) -> dict[str, float]:
    check_same(name)
    learner = FOML(BENCHMARKS[name].network(), meta_lr=0)
    for _ in range(12):
        learner.observe(x := torch.rand(SHAPES[name]), y := torch.arange(10) % 2)
    ordinary = copy.deepcopy(learner.model)
    for module in ordinary.modules():
        if isinstance(module, ChannelsLast):
            module.__class__ = nn.Identity  # type: ignore[assignment]

    @torch.no_grad()
    def ours() -> Tensor:
        return learner.meta_gradient(learner.gradients.on(x, y))

    flops, floor = count_flops(ours), Floor()
    steps = {
        "ours": ours,
        "plain": lambda: plain_unroll(learner, ordinary, x, y),
        "plain, channels last": lambda: plain_unroll(learner, learner.model, x, y),
    }
    rows = [
        {key: milliseconds(step) for key, step in steps.items()}
        | {"floor": floor.milliseconds(flops)}
        for _ in range(rounds)
    ]
    return {key: round(median(row[key] for row in rows), 1) for key in rows[0]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--save", type=Path)
    given = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    results = {name: measure(name, given.rounds) for name in SHAPES}
    print(results)
    if given.save:
        save(given.save, {"milliseconds": results})


if __name__ == "__main__":
    main()
