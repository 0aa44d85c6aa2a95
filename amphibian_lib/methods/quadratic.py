"""A small quadratic programme, solved in a fixed number of steps that never branch on a value."""

import torch
from torch import Tensor

STEPS = 30


def minimise_nonnegative(P: Tensor, q: Tensor) -> Tensor:
    """argmin ½·uᵀPu + qᵀu over u ≥ 0, for a positive definite P in float64.

    At the minimum, the slope w = Pu + q is not negative and u ⊙ w = 0. This is the primal-dual
    interior-point method: Newton's, on u ⊙ w = μ, while μ shrinks and u and w stay positive.
    """
    unit = P.diagonal().rsqrt()
    P, q = unit[:, None] * P * unit, unit * q
    size = q.abs().max() + 1e-30
    q = q / size
    u, w = point = q.new_ones(2, len(q))
    for _ in range(STEPS):
        target = (0.1 / len(q)) * u.dot(w) / u
        du = torch.linalg.solve_ex(P + (w / u).diag(), target - torch.addmv(q, P, u)).result
        move = torch.stack([du, target - w - w / u * du])
        point += move / (move / point).min().mul_(-1.01).clamp_(min=1)
    return size * unit * u
