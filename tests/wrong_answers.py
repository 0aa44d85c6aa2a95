"""Mistakes that a student might make: the exercise, words of the right hint, and the answer."""

import numpy as np
import torch
from torch.linalg import pinv, solve


def backwards(carry):
    def answer(g, H, G, scales):
        total = 0
        for inner, hessian in zip(g.flip(0), H.flip(0), strict=True):
            total, G = total - G * inner, carry(G, hessian, scales)
        return total

    return answer


def one_constraint_at_a_time(g, G):
    for r in G:
        g = g - (g @ r).clamp(max=0) / (r @ r) * r
    return g


def variance(W, x):
    p = (x @ W.T).softmax(1)
    return p * (1 - p)


def likeliest_label(W, x):
    p = (x @ W.T).softmax(1)
    return (p - torch.eye(len(W))[p.argmax(1)]).square().T @ x**2 / len(x)


def minus_outer(Q, v, divisor):
    return Q - torch.outer(v, v) / divisor


WRONG = [
    ("peak-forgetting", "positive", lambda R: (R[-1] - R.diagonal())[:-1].mean()),
    ("peak-forgetting", "not finite", lambda R: (R.max(0) - R[-1]).mean()),
    ("peak-forgetting", "the old tasks", lambda R: (np.nanmax(R, 0) - R[-1]).mean()),
    ("peak-forgetting", "whole column", lambda R: (R.diagonal() - R[-1])[:-1].mean()),
    ("peak-forgetting", "before the last", lambda R: (np.nanmax(R, 0) - R[-1])[:-1].mean()),
    ("sgd-limit", "never move along", lambda theta, x, y: pinv(x) @ y),
    ("sgd-limit", "singular", lambda theta, x, y: theta + x.T @ solve(x @ x.T, y - x @ theta)),
    ("step-in-a-basis", "sign included", lambda G, B, s: G @ B * s @ B.T),
    ("step-in-a-basis", "the columns", lambda G, B, s: -G @ B.T * s @ B),
    ("step-in-a-basis", "turned back", lambda G, B, s: -G @ B * s),
    ("exact-scale-gradient", "the sign", lambda g, H, G, s: G * g.sum(0)),
    ("exact-scale-gradient", "second's gradient", backwards(lambda v, H, s: v)),
    ("exact-scale-gradient", "transpose", backwards(lambda v, H, s: v - s * (H @ v))),
    ("distinct-pairs", "with itself", lambda g: g.mean(0) ** 2),
    ("distinct-pairs", "How many", lambda g: (g.sum(0) ** 2 - (g**2).sum(0)) / len(g) ** 2),
    ("distinct-pairs", "Expand", lambda g: (g[1:] * g[:-1]).mean(0)),
    ("weighted-alignment", "shape", lambda g, G, w: w @ (G * g.cumsum(0)).sum(2)),
    ("weighted-alignment", "every inner", lambda g, G, w: w @ (G * g).sum(1)),
    ("weighted-alignment", "knows nothing", lambda g, G, w: w @ (G * g.sum(0)).sum(1)),
    ("exact-gem", "break another", one_constraint_at_a_time),
    ("exact-gem", "a nearer", lambda g, G: g - pinv(G) @ G @ g),
    ("softmax-fisher", "every label", likeliest_label),
    ("softmax-fisher", "not the sum", lambda W, x: variance(W, x).T @ x**2),
    ("softmax-fisher", "before you", lambda W, x: variance(W, x).mean(0).outer(x.mean(0) ** 2)),
    ("online-projector", "not close", lambda Q, x, P: minus_outer(Q, Q @ x, x @ Q @ x)),
    ("online-projector", "no longer", lambda Q, x, P: minus_outer(Q, x, 1 / P + x @ x)),
    ("online-projector", "P enter", lambda Q, x, P: minus_outer(Q, Q @ x, 1 + x @ Q @ x)),
]
