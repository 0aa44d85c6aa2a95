"""Checks for the exercises on replay, regularisation and projection."""

import torch
import torch.nn.functional as F
from scipy.optimize import nnls  # type: ignore[import-untyped]

from amphibian_lib.exercises.marking import Answer, call, close, require


def exact_gem(answer: Answer) -> None:
    problems = [(torch.randn(5), torch.randn(3, 5)) for _ in range(30)]
    results = [(g, G, call(answer, g, G, shape=(5,))) for g, G in problems]
    require(
        all((G @ bent > -1e-6).all() for _, G, bent in results),
        "An old loss still rises. Meeting one constraint can break another.",
    )
    for g, G, bent in results:
        # The Karush-Kuhn-Tucker conditions, which only the nearest feasible point meets.
        _, residual = nnls(G.T.numpy(), (bent - g).numpy())
        require(
            residual < 1e-6 and close(bent @ (bent - g), 0),
            "No old loss rises, but a nearer gradient exists. Not every constraint need be tight.",
        )


def softmax_fisher(answer: Answer) -> None:
    def trial(x: torch.Tensor, hint: str) -> None:
        W, y = torch.randn(3, 4), torch.randint(3, [len(x)])
        H = torch.func.jacrev(torch.func.grad(lambda W: F.cross_entropy(x @ W.T, y)))(W)
        wanted = H.reshape(12, 12).diagonal().view(3, 4)
        require(close(call(answer, W, x, shape=(3, 4)), wanted), hint)

    x = torch.randn(6, 4)
    trial(x[:1], "One sample is wrong. Average over every label, with the model's probabilities.")
    trial(x[:1].repeat(6, 1), "One sample works. Take the mean over the samples, not the sum.")
    trial(x, "Equal samples work. Square each sample's gradient before you average.")


def online_projector(answer: Answer) -> None:
    for P, count, hint in (
        (1.0, 1, "One input is wrong, from Q = I. Its direction should shrink, and not close."),
        (1.0, 4, "The first input works. For a later one, Q is no longer the identity."),
        (10.0, 4, "P = 1 works. Where does P enter? Think of it as part of the input."),
    ):
        Q, inputs = torch.eye(5), torch.randn(count, 5)
        for x in inputs:
            Q = call(answer, Q, x, P, shape=(5, 5))
        require(close(Q + P * Q @ inputs.T @ inputs, torch.eye(5)), hint)


CHECKS = {
    "exact-gem": exact_gem,
    "softmax-fisher": softmax_fisher,
    "online-projector": online_projector,
}
