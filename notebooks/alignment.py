# ---
# jupyter:
#   jupytext:
#     cell_metadata_filter: tags,mystnb,-all
#     notebook_metadata_filter: kernelspec,-jupytext.text_representation.jupytext_version
#     text_representation:
#       extension: .py
#       format_name: percent
#       format_version: '1.3'
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # The meta-objective as gradient alignment
#
# What does the meta-loss reward that the plain loss does not?
#
# This chapter assumes the [inner loop and its exact gradient](inner_loop.ipynb), and Taylor's
# theorem. By the end you can expand the meta-loss in the scales, read the result as agreement
# between samples, and say what the first-order approximation loses. The page runs live, in under 15
# seconds of one CPU core.

# %%
from functools import partial

import matplotlib.pyplot as plt
import torch
from torch.func import grad, jacrev
from torch.testing import assert_close

from amphibian_lib import Amphibian, exercises
from amphibian_lib.chapters import read_parameters
from amphibian_lib.report import figures, toy

figures.use_style()
torch.set_default_dtype(torch.float64)

# %% tags=["parameters"]
profile = "reduced"  # this chapter is the same in both profiles
seed = 0
_declared = dict(globals())

# %%
parameters = read_parameters(globals())

# %% [markdown]
# ## The pieces
#
# We work on the logistic form of our example, because a quadratic loss would make some of the
# approximations below exact, and so leave them untested. As before, the inner loop takes one step
# on each part $B_i$, and the meta-loss $L$ scores $\theta_k = \theta_0 - \Lambda S$ on the whole
# batch.

# %%
tasks = toy.tasks(parameters.seed)
batch, theta, loss = tasks[0][0], torch.tensor([0.5, -1.5]), toy.logistic_loss


def adapt(theta, scales, parts=batch, loss=loss):
    for part in parts:
        theta = theta - scales * grad(loss)(theta, part)
    return theta


def meta_loss(theta, scales, parts=batch, loss=loss):
    return loss(adapt(theta, scales, parts, loss), batch)


# %% [markdown]
# (paper-eq-a4)=
# (paper-eq-a6)=
# (paper-eq-a8)=
# (paper-eq-a9)=
# The plan is to express everything by derivatives at the starting point $\theta_0$. A bar marks
# them.
#
# | Ours | At $\theta_0$ | The paper's |
# |---|---|---|
# | $\bar G$ | gradient on $B$ | $\bar g_k$, Eq. A.4 |
# | $\bar g_i$ | gradient on $B_i$ | $\bar g_{k'}$, Eq. A.6 |
# | $\bar H$ | Hessian on $B$ | $\bar H_k$, Eq. A.8 |
# | $\bar H_i$ | Hessian on $B_i$ | $\bar H_{k'}$, Eq. A.9 |
#
# For a sample with label $c \in \{0, 1\}$ and predicted probability $p$, the gradient is
# $(p - c) x$ and the Hessian is $p (1 - p) x x^\top$. The batch's are their means.

# %%
x, c = toy.labelled(batch)
p = torch.sigmoid(x @ theta)
g_bar = (p - c)[:, None] * x
H_parts = torch.einsum("i,ia,ib->iab", p * (1 - p), x, x)
G_bar, H_bar = g_bar.mean(0), H_parts.mean(0)

for data, g, H in [(batch, G_bar, H_bar), *zip(batch, g_bar, H_parts, strict=True)]:
    assert_close(g, grad(loss)(theta, data))
    assert_close(H, jacrev(grad(loss))(theta, data))

# %% [markdown]
# An expansion is not exact, so we need another kind of check. If its error is $O(\Lambda^2)$, then
# making the scales ten times smaller makes the error a hundred times smaller: on logarithmic axes,
# the error is a line of slope 2. Any mistake in the first-order term leaves a slope of 1. We shrink
# two unequal scales together, and measure the slope at the small end.

# %%
sizes = torch.logspace(-5, -1, 9)


def errors(exact, approximation):
    trials = sizes[:, None] * torch.tensor([1.0, 0.3])
    return torch.stack([(exact(scales) - approximation(scales)).norm() for scales in trials])


def slope(errors):
    return round(((errors[1] / errors[0]).log() / (sizes[1] / sizes[0]).log()).item(), 1)


# %% [markdown]
# (paper-eq-7)=
# (paper-eq-a2)=
# ## Expanding the meta-loss
#
# The inner loop moves the weights by $O(\Lambda)$, so $g_i = \bar g_i + O(\Lambda)$. The move is
# therefore
#
# $$
# \theta_k - \theta_0 = -\Lambda \sum_{i} \bar g_i + O(\Lambda^2).
# $$ (small-move)
#
# To first order, a move changes the loss by its inner product with $\bar G$. So
# $L = \tilde L + O(\Lambda^2)$, where
#
# $$
# \tilde L = \ell(\theta_0; B) - \sum_{i} \bar G \cdot \Lambda \bar g_i.
# $$ (aligned-objective)
#
# With one inner step, on a part with gradient $\bar g$, this is the paper's Eq. 7, repeated as
# Eq. A.2. It writes the inner product one direction at a time, and from here on $m$ numbers the
# directions:
#
# $$
# \bar G \cdot \Lambda \bar g = \sum_m \lambda_m \, \bar G \cdot e_m e_m^\top \bar g.
# $$
#
# The equals sign in Eq. 7 holds to this order, as the paper's text says.


# %%
def aligned(theta, scales, parts=batch):
    G = grad(loss)(theta, batch)
    return loss(theta, batch) - sum(G @ (scales * grad(loss)(theta, part)) for part in parts)


def eq_7(scales):
    terms = [G_bar @ torch.outer(e, e) @ g_bar[0] for e in torch.eye(2)]
    return loss(theta, batch) - scales @ torch.stack(terms)


L = partial(meta_loss, theta)
assert slope(errors(partial(L, parts=batch[:1]), eq_7)) == 2
assert slope(errors(L, partial(aligned, theta))) == 2
assert slope(errors(L, lambda _: loss(theta, batch))) == 1

# %% [markdown]
# ## Reading it
#
# If the parts are of equal size, $\bar G$ is the mean of the $\bar g_i$. The reward that
# {eq}`aligned-objective` subtracts from the loss is then a sum over *pairs* of parts:
#
# $$
# \frac{1}{k} \sum_m \lambda_m \sum_{i, i'} \bar g_{i,m} \, \bar g_{i',m}.
# $$ (pairwise)
#
# Two parts are *aligned* along $e_m$ if their gradients there have the same sign, so that a step
# for one helps the other. They *interfere* if the signs differ. The meta-loss favours weights at
# which the samples are aligned, and each scale says how much its direction counts. In a layer with
# several outputs, each product in {eq}`pairwise` is an inner product of two columns. The pairs
# include each part with itself, so the sum equals $k \sum_m \lambda_m \bar G_m^2$. Interference can
# cancel a direction's reward, but cannot make it negative.
#
# At the origin, where training starts, we expect task 1's samples to agree along $e_2$ and to
# cancel along $e_1$.

# %%
scales = torch.tensor([0.25, 0.1])
pairs = torch.einsum("im,jm->m", g_bar, g_bar) / len(batch)
assert_close(loss(theta, batch) - aligned(theta, scales), scales @ pairs)

at_origin = torch.stack([grad(toy.loss)(torch.zeros(2), sample) for sample in batch])
assert at_origin.sign().sum(0).tolist() == [0, -4]

# %% mystnb={"image": {"alt": "Sample gradients point left and right. Their mean points down."}}
left, right = (at_origin[at_origin[:, 0].sign() == side].mean(0) for side in (-1, 1))
vectors = {"two samples": left, "the batch": at_origin.mean(0), "the other two": right}
toy.plot_vectors(vectors, ["the samples interfere", "they are aligned"])
plt.show()

# %% [markdown]
# *Gradients of the squared error at the origin. Their large components cancel, and the batch's
# gradient is the small one that they share.*
#
# (paper-eq-a10)=
# ## Expanding the meta-gradient
#
# The weights feel only the gradient of the objective, and the paper's own derivation starts from
# that side. First expand the outer gradient $G$ about $\theta_0$, and insert {eq}`small-move`. That
# is Eq. A.10:
#
# $$
# \begin{aligned}
# G &= \bar G + \bar H (\theta_k - \theta_0) + O(\Lambda^2) \\
# &= \bar G - \bar H \Lambda \sum_i \bar g_i + O(\Lambda^2).
# \end{aligned}
# $$ (outer-expansion)


# %%
def outer_gradient(scales):
    return grad(loss)(adapt(theta, scales), batch)


def eq_a10(scales):
    return G_bar - H_bar @ (scales * g_bar.sum(0))


assert slope(errors(outer_gradient, eq_a10)) == 2

# %% [markdown]
# (paper-eq-a12)=
# Next take the product of the factors $I - H_i \Lambda$ in {eq}`exact-meta-gradient`. Each $H_i$ is
# already multiplied by $\Lambda$, so replacing it by $\bar H_i$ costs $O(\Lambda^2)$, and so does
# dropping every term with two Hessians. The product becomes $I - \sum_i \bar H_i \Lambda$. Applied
# to {eq}`outer-expansion`, it gives Eq. A.12:
#
# $$
# \begin{aligned}
# \nabla_{\theta_0} L = \bar G &- \sum_i \bar H_i \Lambda \bar G \\
# &- \sum_i \bar H \Lambda \bar g_i + O(\Lambda^2).
# \end{aligned}
# $$ (meta-gradient-expansion)
#
# The [order of the factors](#care-transpose) matters here too. With $\Lambda \bar H_i$ in the first
# sum, the error should be of first order.


# %%
def exact(scales):
    return grad(meta_loss)(theta, scales)


def eq_a12(scales):
    return eq_a10(scales) - H_parts.sum(0) @ (scales * G_bar)


remainders = {
    "Eq. A.12": errors(exact, eq_a12),
    "with ΛH": errors(exact, lambda s: eq_a10(s) - s * (H_parts.sum(0) @ G_bar)),
    "G alone": errors(exact, outer_gradient),
}
assert [slope(remainder) for remainder in remainders.values()] == [2, 1, 1]

# %% mystnb={"image": {"alt": "Errors on log axes: slope 2 for Eq. A.12, slope 1 for the others."}}
named = {f"{name}: slope {slope(error):g}": error for name, error in remainders.items()}
toy.plot_curves(sizes, named, "scale λ₁", "error in the meta-gradient", log=True)
plt.show()

# %% [markdown]
# *Three approximations to the meta-gradient, as the scales shrink. Only the full expansion, with
# the factors in the right order, has an error of second order. We return to "G alone" below.*
#
# (paper-eq-a13)=
# The two sums in {eq}`meta-gradient-expansion` are the two halves of a product rule:
#
# $$
# \nabla (\bar G \cdot \Lambda \bar g_i) = \bar H_i \Lambda \bar G + \bar H \Lambda \bar g_i.
# $$ (product-rule)
#
# So the expansion is exactly the gradient of {eq}`aligned-objective`. This is Eq. A.13. The paper
# states it for $k = 1$, and with the sum over parts it holds for every $k$.

# %%
one_step = G_bar - H_parts[0] @ (scales * G_bar) - H_bar @ (scales * g_bar[0])
assert_close(grad(aligned)(theta, scales, batch[:1]), one_step)
assert_close(grad(aligned)(theta, scales), eq_a12(scales))

# %% [markdown]
# (paper-eq-a16)=
# ## The first-order approximation
#
# Hessian products are costly, and need the whole inner loop kept in memory. So Amphibian treats the
# inner gradients as constants. Each factor of {eq}`exact-meta-gradient` becomes $I$, which leaves
# Eq. A.16:
#
# $$
# \nabla_{\theta_0} L \approx G = \nabla \ell(\theta_k; B).
# $$ (first-order)
#
# In autograd, that is a `detach` on the inner loop's move. It is also what the library steps along.


# %%
def detached(theta, scales):
    return loss(theta + (adapt(theta, scales) - theta).detach(), batch)


assert_close(grad(detached)(theta, scales), outer_gradient(scales))

printed = {"meta_loss": "last", "inner_steps": None, "inner_clip": None, "outer_clip": None}
printed |= {"head_scales": "per_input", "shuffle": False, "glances": 1}
learner = Amphibian(toy.classifier(theta), scale_lr=0, **printed)
learner.scale_vector.copy_(scales)
learner.observe(*toy.labelled(batch))
assert_close(learner.model[0].weight[0], theta - scales * outer_gradient(scales))

# %% [markdown]
# (care-first-order)=
# **What it loses.** By {eq}`outer-expansion`, $G$ keeps one of the two terms of {eq}`product-rule`.
# The term that it drops is just as large, which is why "G alone" has slope 1 in the figure. So the
# weights do not quite descend Eq. 7.
#
# They do descend something close to it. When equal parts make up the batch,
# $\sum_i \bar g_i = k \bar G$ and $\sum_i \bar H_i = k \bar H$, and the two sums in
# {eq}`meta-gradient-expansion` are equal. Then $G$ is, to $O(\Lambda^2)$, the gradient of the same
# objective with *half* the reward for alignment.

# %%
full = errors(outer_gradient, lambda s: grad(aligned)(theta, s))
half = errors(outer_gradient, lambda s: grad(aligned)(theta, s / 2))
assert (slope(full), slope(half)) == (1, 2)

# %% [markdown]
# (care-second-order)=
# **Second order is all or nothing.** The authors' code has a flag for second order, but with it the
# inner gradients of the layers with per-input scales are still detached. Detaching only some
# weights gives a third vector, which is neither $G$ nor the exact gradient. The library's
# `second_order` detaches none, so the two are not comparable.


# %%
def partly_detached(theta, scales):
    for part in batch:
        g = grad(loss)(theta, part)
        theta = theta - scales * torch.stack([g[0].detach(), g[1]])
    return loss(theta, batch)


for other in exact, outer_gradient:
    assert slope(errors(partial(grad(partly_detached), theta), other)) == 1

# %% [markdown]
# ## Where the expansion fails
#
# The reward in {eq}`aligned-objective` is linear in the scales, so it says that larger steps are
# never worse. To see where that ends, we return to the squared error at the origin, and raise both
# scales together.

# %% mystnb={"image": {"alt": "The meta-loss dips and then rises. Its expansion keeps falling."}}
origin, rates = torch.zeros(2), torch.linspace(0, 0.3, 31)
true = torch.stack([meta_loss(origin, rate, loss=toy.loss) for rate in rates])
expanded = toy.loss(origin, batch) - rates * (at_origin.mean(0) @ at_origin.sum(0))
assert (true - expanded)[1].abs() < 1e-3
assert expanded[-1] < true[0] < true[-1]

toy.plot_curves(rates, {"meta-loss": true, "expansion": expanded}, "both scales", "loss")
plt.show()

# %% [markdown]
# *The expansion is the tangent at zero. At scales of 0.3 it still promises a gain, while the inner
# loop does harm.*
#
# ## Summary
#
# - For small scales, the meta-loss is the plain loss minus a reward for alignment between samples,
#   weighted by the scales: {eq}`aligned-objective`.
# - Amphibian steps along the outer gradient {eq}`first-order`. That needs no Hessian, and keeps
#   half of the reward.
# - The expansion cannot see a step that is too large.
#
# That last effect is no nuisance. As the [next chapter](scale_update.ipynb) shows, it is what
# switches a scale off.

# %% [markdown]
# ## Exercises
#
# ```{exercise} The next term
# :label: next-order
# :nonumber:
#
# *Derivation, 30 min.* Carry {eq}`aligned-objective` one order further: find the terms of $L$ that
# are quadratic in $\Lambda$. There are two kinds. Check your answer with `errors` and `slope`,
# which should now give
# 3. Pass `slope` the errors from the fourth on, since the smallest are lost in rounding. Which term
# can tell one order of the parts from another?
# ```

# %% [markdown]
# ```{solution-start} next-order
# :class: dropdown
# ```
#
# Let $\bar S_i = \bar g_1 + \dots + \bar g_i$. Step $i$ takes its gradient after the earlier steps,
# so $g_i = \bar g_i - \bar H_i \Lambda \bar S_{i-1} + O(\Lambda^2)$. Put this in the move, and
# expand the loss to second order:
#
# $$
# \begin{aligned}
# L = \tilde L &+ \sum_i \Lambda \bar G \cdot \bar H_i \Lambda \bar S_{i-1} \\
# &+ \tfrac{1}{2} \Lambda \bar S_k \cdot \bar H \Lambda \bar S_k + O(\Lambda^3).
# \end{aligned}
# $$
#
# The last term is the price of curvature for the whole move. Only the sum before it depends on the
# order: it corrects each step for what the earlier ones have done.


# %%
def second_order(scales):
    earlier, move = g_bar.cumsum(0) - g_bar, scales * g_bar.sum(0)
    turning = torch.einsum("a,iab,ib->", scales * G_bar, H_parts, scales * earlier)
    return aligned(theta, scales) + turning + move @ H_bar @ move / 2


assert slope(errors(L, second_order)[3:]) == 3

# %% [markdown]
# ```{solution-end}
# ```

# %% [markdown]
# ```{exercise} Agreement between distinct parts
# :label: distinct-pairs
# :nonumber:
#
# *Code, 20 min.* The sum in {eq}`pairwise` includes each part paired with itself. Return the mean
# of $\bar g_{i,m} \, \bar g_{i',m}$ over the pairs with $i \ne i'$, for each direction $m$, in time
# linear in $k$. `g` has a row for each part. Compare it with the mean over all pairs, on
# `at_origin`. Which of the two can be negative?
# ```


# %%
def distinct_pairs(g):
    raise NotImplementedError


exercises.check("distinct-pairs", distinct_pairs)

# %% [markdown]
# ```{solution-start} distinct-pairs
# :class: dropdown
# ```
#
# The sum over all pairs is the square of the sum. Take away the $k$ squares, and $k (k - 1)$
# products remain.


# %%
def distinct_pairs(g):
    k = len(g)
    return (g.sum(0) ** 2 - (g**2).sum(0)) / (k * (k - 1))


exercises.check("distinct-pairs", distinct_pairs)

# %% [markdown]
# Over all pairs the mean is $\bar G_m^2$, which cannot be negative. Each part's agreement with
# itself hides the interference along $e_1$, so to first order the meta-loss never asks a scale to
# fall.

# %%
distinct, every = distinct_pairs(at_origin), at_origin.mean(0) ** 2
assert distinct[0] < -1 < 0 < distinct[1]
assert every[0] < 0.01
print(f"Along e1: {distinct[0]:.2f} for distinct pairs, {every[0]:.2f} for all pairs")

# %% [markdown]
# ```{solution-end}
# ```
