"""Checks for the exercises on the inner loop and its gradients."""

from itertools import permutations

import torch
from torch import Tensor

from amphibian_lib.exercises.marking import Answer, call, close, require


def exact_scale_gradient(answer: Answer) -> None:
    equal, unequal = torch.full([3], 0.2), torch.tensor([0.3, 0.05, 0.2])
    for k, scales, hint in (
        (1, unequal, "Start with one step, which needs no Hessian. Check the sign."),
        (2, equal, "One step works. With two, the first step also changes the second's gradient."),
        (4, equal, "Two steps work. With more, carry one vector back through all the later steps."),
        (4, unequal, "Equal scales work. Unequal ones do not commute with a Hessian: transpose."),
    ):
        roots, minima = torch.randn(k, 3, 3), torch.randn(k, 3)
        H, rates = roots @ roots.mT, scales.clone().requires_grad_()
        theta, g = torch.randn(3), []
        for hessian, minimum in zip(H, minima, strict=True):
            g.append(hessian @ (theta - minimum))
            theta = theta - rates * g[-1]
        G, wanted = torch.autograd.grad(theta.cos().sum(), (theta, rates))
        found = call(answer, torch.stack(g).detach(), H, G, scales, shape=(3,))
        require(close(found, wanted), hint)


def distinct_pairs(answer: Answer) -> None:
    require(
        (call(answer, torch.tensor([[1.0], [-1.0]]), shape=(1,)) < 0).all(),
        "Two opposite gradients interfere. Leave out the product of each part with itself.",
    )
    require(
        close(call(answer, torch.ones(5, 2), shape=(2,)), 1),
        "If every gradient is 1, so is every product. How many pairs are you averaging over?",
    )
    g = torch.randn(6, 4)
    wanted = torch.stack([a * b for a, b in permutations(g, 2)]).mean(0)
    require(
        close(call(answer, g, shape=(4,)), wanted),
        "Equal gradients work, and random ones do not. Expand the square of a sum.",
    )


def weighted_alignment(answer: Answer) -> None:
    def trial(weights: Tensor, hint: str) -> None:
        k, scales = len(weights), torch.rand(5, requires_grad=True)
        g, path = torch.randn(k, 3, 5), [torch.randn(3, 5)]
        for inner in g:
            path.append(path[-1] - scales * inner)
        losses = torch.stack([theta.cos().sum() for theta in path[1:]])
        G = torch.stack([-theta.detach().sin() for theta in path[1:]])
        [descent] = torch.autograd.grad(-weights @ losses, scales)
        require(close(call(answer, g, G, weights, shape=(5,)), descent), hint)

    trial(torch.ones(1), "With one step this is the last chapter's alignment. Check the sign.")
    trial(torch.eye(4)[-1], "With all the weight on the last step, every inner gradient counts.")
    trial(torch.eye(4)[1], "The loss after step i knows nothing of the inner gradients after it.")
    trial(torch.rand(4), "Single steps work. Weight each step's alignment once, and add them up.")


CHECKS = {
    "exact-scale-gradient": exact_scale_gradient,
    "distinct-pairs": distinct_pairs,
    "weighted-alignment": weighted_alignment,
}
