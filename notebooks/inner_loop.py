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
# # MAML and the inner loop
#
# The loss $\ell(\theta; B)$ does not contain the scales, so its gradient cannot improve them. What
# loss does?
#
# This chapter assumes the [scaled step](gradient_space.ipynb) and the chain rule for vectors. By
# the end you can write Amphibian's meta-loss, and differentiate it through several gradient steps
# by hand. The page runs live, in under 15 seconds of one CPU core.

# %%
import matplotlib.pyplot as plt
import torch
from torch.func import grad, jacrev
from torch.linalg import matrix_power, pinv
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
# (paper-eq-2)=
# ## Judge the weights by where they lead
#
# Model-agnostic meta-learning (MAML) scores weights by the loss that they reach *after* a little
# training. The training is the *inner loop*. One step of it, on data $D$ at a rate $\alpha$, is the
# paper's Eq. 2:
#
# $$
# U(\theta; D) = \theta - \alpha \nabla \ell(\theta; D).
# $$ (maml-step)
#
# $U_k$ is $k$ such steps, from $\theta_0$ to $\theta_k$. In our example the gradient is
# $H(\theta - \hat\theta)$, where $\hat\theta$ minimises the loss on $D$ and $H$ is the mean of
# $x x^\top$. Each step multiplies the distance to $\hat\theta$ by $I - \alpha H$, so
#
# $$
# \theta_k = \hat\theta + P (\theta_0 - \hat\theta),
# $$ (contraction)
#
# where $P = (I - \alpha H)^k$.


# %%
def U(theta, data, alpha, k):
    for _ in range(k):
        theta = theta - alpha * grad(toy.loss)(theta, data)
    return theta


def closed_form(data, alpha, k):
    x, y = toy.split(data)
    return pinv(x) @ y, matrix_power(torch.eye(2) - alpha * x.T @ x / len(x), k)


tasks, theta = toy.tasks(parameters.seed), torch.tensor([0.5, -1.5])
minimum, P = closed_form(tasks[0][0], alpha=0.1, k=3)
assert_close(U(theta, tasks[0][0], alpha=0.1, k=3), minimum + P @ (theta - minimum))

# %% [markdown]
# (paper-eq-3)=
# The *outer loop* looks for the starting point from which this works best. Each task $\tau$ gives
# one set of data to adapt on, and another to be scored on (Eq. 3):
#
# $$
# \min_{\theta_0} \; \mathbb{E}_\tau \, \ell \big( U_k(\theta_0; D^\tau_\text{in});
# D^\tau_\text{out} \big).
# $$ (maml-objective)
#
# By {eq}`contraction`, $\theta_k$ is an affine function of $\theta_0$, so here this is one more
# least-squares problem. We solve it directly, and ask autograd whether the gradient vanishes there.


# %%
def maml_loss(theta):
    return sum(toy.loss(U(theta, task[0], 0.1, 3), task[1]) for task in tasks) / len(tasks)


rows, targets = [], []
for task in tasks:
    (minimum, P), (x, y) = closed_form(task[0], 0.1, 3), toy.split(task[1])
    rows.append(x @ P)
    targets.append(y - x @ (minimum - P @ minimum))
start = pinv(torch.cat(rows)) @ torch.cat(targets)
assert_close(grad(maml_loss)(start), torch.zeros(2))

# %% [markdown]
# (paper-eq-5)=
# (paper-eq-a5)=
# (paper-eq-a7)=
# ## Amphibian's inner loop
#
# MAML needs all the tasks at once, and we have one batch. Amphibian cuts that batch $B$ into parts
# $B_1, \dots, B_k$, takes one step on each, and puts the scales $\Lambda$ in the place of $\alpha$.
# The inner gradients (Eq. A.5) and the steps (Eq. A.7) are
#
# $$
# \begin{aligned}
# g_i &= \nabla \ell(\theta_{i-1}; B_i), \\
# \theta_i &= \theta_{i-1} - \Lambda g_i.
# \end{aligned}
# $$ (inner-step)
#
# $\Lambda$ is the same in every step, so the steps add up to Eq. 5:
#
# $$
# \theta_k = \theta_0 - \Lambda S, \qquad S = \sum_{i=1}^{k} g_i.
# $$ (inner-sum)
#
# From here on, $B_i$ is a part of one batch, and not a batch of task $i$. We number the parts from
# 1, so our $g_i$ is the paper's $g_{k'}$ with $k' = i - 1$. We also drop its superscript $j$, which
# counts batches, until it is needed. Iterating over a batch in the code gives one sample for each
# part, so $k = 4$.


# %%
def inner_loop(loss, theta, scales, parts):
    path = [theta]
    for part in parts:
        path.append(path[-1] - scales * grad(loss)(path[-1], part))
    return torch.stack(path)


batch, scales = tasks[0][0], torch.tensor([0.25, 0.1])
path = inner_loop(toy.loss, theta, scales, batch)

x, y = toy.split(batch)
g = [(path[i] @ x[i] - y[i]) * x[i] for i in range(4)]  # error times input
assert_close(path[-1], theta - scales.diag() @ sum(g))

# %% [markdown]
# Here is the inner loop on the first batch of task 1, from the origin, with both scales at 0.25.
# Every sample wants a larger $w_2$. Each also tries to explain its target by $x_1$, which is right
# for that sample and wrong for the batch.

# %% mystnb={"image": {"alt": "Four inner steps that rise along w₂ and swing along w₁."}}
path = inner_loop(toy.loss, torch.zeros(2), torch.tensor([0.25, 0.25]), batch)
assert path[-1, 1] > 0.2
assert path[1:, 0].min() < 0 < path[1:, 0].max()
toy.plot_inner_loop(batch, path)
plt.show()

# %% [markdown]
# *The inner loop over the contours of the batch's loss. It makes progress along $w_2$, and is
# thrown from one wall of the valley to the other along $w_1$.*
#
# (paper-eq-6)=
# (paper-eq-a1)=
# ## The meta-loss
#
# The inner loop is a trial, and $\theta_k$ will be thrown away. We keep its score on the whole
# batch, the *meta-loss*. Amphibian's objective, Eq. 6, is
#
# $$
# \begin{gathered}
# \min_{\theta_0, \Lambda} \; \mathbb{E}_B \, L(\theta_0, \Lambda), \\
# L(\theta_0, \Lambda) = \ell(\theta_0 - \Lambda S; B).
# \end{gathered}
# $$ (meta-loss)
#
# Eq. A.1 is the same with $\Lambda$ held fixed. The paper writes $\ell_\text{in}$ for the loss on a
# part and $\ell_\text{out}$ for the loss on the batch. This is the loss that we wanted, since it
# tells good scales from bad: on the batch above, it is lower with $\lambda_1$ off.


# %%
def meta_loss(theta, scales, batch, loss=toy.loss):
    return loss(inner_loop(loss, theta, scales, batch)[-1], batch)


both, second_only = (
    meta_loss(torch.zeros(2), torch.tensor([first, 0.25]), batch) for first in (0.25, 0.0)
)
assert second_only < both
print(f"Both scales on: {both:.2f}")
print(f"λ₁ off: {second_only:.2f}")

# %% [markdown]
# The library should report the same meta-loss. It trains classifiers, so for this check we turn the
# example into one: predict the sign of $y$, under the logistic loss. The settings in `printed`
# select the rule as the paper prints it. A [later chapter](from_scratch.ipynb) explains each.

# %%
printed = {"meta_loss": "last", "inner_steps": None, "inner_clip": None, "outer_clip": None}
printed |= {"head_scales": "per_input", "shuffle": False, "glances": 1}

learner = Amphibian(toy.classifier(theta), **printed)
learner.scale_vector.copy_(scales)
reported = learner.observe(*toy.labelled(batch))
assert_close(reported, meta_loss(theta, scales, batch, toy.logistic_loss))

# %% [markdown]
# (paper-eq-a3)=
# (paper-eq-a11)=
# (paper-eq-a15)=
# ## Differentiating through the steps
#
# To minimise $L$ over $\theta_0$, we backpropagate through the inner loop as if each step were a
# layer. We start from the *outer gradient*, which is the paper's $g_k$ (Eq. A.3):
#
# $$
# G = \nabla \ell(\theta_k; B).
# $$ (outer-gradient)
#
# Let $H_i$ be the Hessian of $\ell(\,\cdot\,; B_i)$ at $\theta_{i-1}$. By {eq}`inner-step`, the
# Jacobian of step $i$ is $I - \Lambda H_i$. Backpropagation multiplies by its *transpose*. Both
# $\Lambda$ and $H_i$ are symmetric, so that is $I - H_i \Lambda$, and the last step acts first:
#
# $$
# \begin{aligned}
# \nabla_{\theta_0} L = {} & (I - H_1 \Lambda) \cdots \\
# & (I - H_k \Lambda) \, G.
# \end{aligned}
# $$ (exact-meta-gradient)
#
# This *meta-gradient* is Eq. A.11, which the paper repeats as Eq. A.15. We check it on the logistic
# loss, whose Hessian changes along the path.


# %%
def backpropagate(scales, factor):
    path = inner_loop(toy.logistic_loss, theta, scales, batch)
    result = grad(toy.logistic_loss)(path[-1], batch)  # G
    for i in reversed(range(len(batch))):
        H = jacrev(grad(toy.logistic_loss))(path[i], batch[i])
        result = (torch.eye(2) - factor(H, scales.diag())) @ result
    return result


exact = grad(meta_loss)(theta, scales, batch, toy.logistic_loss)
assert_close(backpropagate(scales, lambda H, Lambda: H @ Lambda), exact)

# %% [markdown]
# (care-transpose)=
# **The order of the factors.** The paper writes each factor as $I - H^\Lambda$, where $H^\Lambda$
# is the derivative of the scaled gradient $\Lambda g_i$. Read as a Jacobian, that is $\Lambda H_i$,
# but the formula needs its transpose, $H_i \Lambda$. In MAML the question does not arise, because a
# scalar rate commutes with everything. With unequal scales, the two readings differ.

# %%
for trial, agrees in ([0.25, 0.25], True), ([0.25, 0.1], False):
    autograd = grad(meta_loss)(theta, torch.tensor(trial), batch, toy.logistic_loss)
    untransposed = backpropagate(torch.tensor(trial), lambda H, Lambda: Lambda @ H)
    error = (untransposed - autograd).norm() / autograd.norm()
    assert (error < 1e-10) == agrees
    print(f"Scales {trial}: ΛH is off by {error:.0%}")

# %% [markdown]
# The paper's algorithm is unaffected, since it drops these factors, as the next chapter shows. The
# library keeps them if asked. With `second_order=True` and the scales held fixed, it should step
# along {eq}`exact-meta-gradient`.

# %%
learner = Amphibian(toy.classifier(theta), second_order=True, scale_lr=0, **printed)
learner.scale_vector.copy_(scales)
learner.observe(*toy.labelled(batch))
assert_close(learner.model[0].weight[0], theta - scales * exact)

# %% [markdown]
# ## Where the meta-loss misleads
#
# MAML adapts before it predicts. A continual learner is tested on $\theta_0$ as it stands, and
# {eq}`meta-loss` cares about $\theta_0$ only as a place to start from. If the inner loop can solve
# the batch from anywhere, the meta-loss is content with any $\theta_0$.
#
# On task 2, equal scales of $\lambda$ multiply the error by $1 - \lambda/2$ in each inner step. So
# we expect the meta-gradient to vanish at $\lambda = 2$, however poor the weights are.

# %% mystnb={"image": {"alt": "The meta-gradient falls to zero as the scales grow to 2."}}
batch, rates = tasks[1][0], torch.linspace(0, 2, 21)
sizes = torch.stack([grad(meta_loss)(theta, rate, batch).norm() for rate in rates])
plain = grad(toy.loss)(theta, batch).norm()
assert_close(sizes, plain * (1 - rates / 2) ** 8, atol=0.01, rtol=0)
assert sizes[-1] < 1e-12
assert toy.loss(theta, batch) > 1

curves = {"meta-gradient": sizes, "plain gradient": plain.expand(21)}
toy.plot_curves(rates, curves, "both scales", "norm of the gradient at θ₀")
plt.show()

# %% [markdown]
# *The better the inner loop does, the less the meta-gradient asks of the weights. The plain
# gradient shows that they are still wrong.*
#
# ## Summary
#
# - The inner loop tries out the scales, one part of the batch at a time: {eq}`inner-sum`.
# - The meta-loss {eq}`meta-loss` scores the trial on the whole batch. It needs no stored samples.
# - Its exact gradient {eq}`exact-meta-gradient` takes a Hessian product for each inner step.
#
# The [next chapter](alignment.ipynb) asks what this objective rewards, and removes the Hessians.

# %% [markdown]
# ## Exercises
#
# ```{exercise} When the outer gradient points uphill
# :label: uphill
# :nonumber:
#
# *Derivation, 20 min.* Take $k$ steps at a rate $\alpha$ on a quadratic loss, and score the result
# on the same data. Along an eigenvector of $H$ with curvature $h$, find the exact meta-gradient and
# the outer gradient $G$. For which $\alpha$ and $k$ do they point opposite ways? Can that happen
# while the inner loop converges? Test your answer on task 1.
# ```

# %% [markdown]
# ```{solution-start} uphill
# :class: dropdown
# ```
#
# Let $d$ be the distance from the minimum along the eigenvector, and $p = (1 - \alpha h)^k$. By
# {eq}`contraction` the steps end at $p d$, where the loss is $\tfrac{1}{2} h p^2 d^2$. So the
# meta-gradient is $h p^2 d$, and $G = h p d$.
#
# They are opposed when $p < 0$: when $k$ is odd and $\alpha h > 1$. The inner loop converges up to
# $\alpha h = 2$, so it can do well while $G$ leads away from the minimum. Task 1 has $h = 4$ along
# $w_1$.

# %%
data, point = tasks[0][0], torch.tensor([0.5, -1.5])
d = point - closed_form(data, 0, 0)[0]


def adapted_loss(theta, alpha, k):
    return toy.loss(U(theta, data, alpha, k), data)


for alpha, k, opposed in (0.2, 3, False), (0.4, 2, False), (0.4, 3, True):
    p = (1 - 4 * alpha) ** k
    meta, G = grad(adapted_loss)(point, alpha, k), grad(toy.loss)(U(point, data, alpha, k), data)
    assert_close([meta[0], G[0]], [4 * p**2 * d[0], 4 * p * d[0]])
    assert (meta[0] * G[0] < 0) == opposed
    assert adapted_loss(point, alpha, k) < toy.loss(point, data)

# %% [markdown]
# ```{solution-end}
# ```

# %% [markdown]
# ```{exercise} The exact gradient of the scales
# :label: exact-scale-gradient
# :nonumber:
#
# *Code, 30 min.* We backpropagated to $\theta_0$. Extend that pass to return
# $\partial L / \partial \lambda$, without autograd. You are given the inner gradients `g`, with a
# row for each step, their Hessians `H`, the outer gradient `G` and the `scales`. Treat $\Lambda$ as
# a weight that all the layers share.
# ```


# %%
def exact_scale_gradient(g, H, G, scales):
    raise NotImplementedError


exercises.check("exact-scale-gradient", exact_scale_gradient)

# %% [markdown]
# ```{solution-start} exact-scale-gradient
# :class: dropdown
# ```
#
# Let $v_i$ be the gradient of $L$ at $\theta_i$, so that $v_k = G$ and
# $v_{i-1} = (I - H_i \Lambda) v_i$. Step $i$ uses the scales once, in $-\Lambda g_i$, and
# contributes $-v_i \odot g_i$. If we ignore the Hessians, every $v_i$ is $G$, and the sum is
# $-G \odot S$. That is the [rule that Amphibian uses](scale_update.ipynb).


# %%
def exact_scale_gradient(g, H, G, scales):
    v, total = G, 0
    for i in reversed(range(len(g))):
        total = total - v * g[i]
        v = v - H[i] @ (scales * v)
    return total


exercises.check("exact-scale-gradient", exact_scale_gradient)

# %% [markdown]
# ```{solution-end}
# ```

# %% [markdown]
# ```{exercise} Was it the order?
# :label: order-of-parts
# :nonumber:
#
# *Experiment, 15 min.* On the first batch of task 1, from the origin, switching $\lambda_1$ off
# lowered the meta-loss. But the inner loop takes the samples in one of 24 orders. Try them all,
# with both scales at 0.25, and then at 0.01. Does the verdict on $\lambda_1$ depend on the order?
# Does its size?
# ```

# %% [markdown]
# ```{solution-start} order-of-parts
# :class: dropdown
# ```
#
# We measure how much the meta-loss falls when $\lambda_1$ is switched off.

# %%
orders = [p for p in torch.cartesian_prod(*[torch.arange(4)] * 4) if len(p.unique()) == 4]


def gain_from_closing(scale, batch):
    on, off = (meta_loss(torch.zeros(2), torch.tensor([s, scale]), batch) for s in (scale, 0))
    return on - off


gains = {}
for scale in 0.25, 0.01:
    gains[scale] = torch.stack([gain_from_closing(scale, tasks[0][0][p]) for p in orders])
    print(f"Scales of {scale}: from {gains[scale].min():.5f} to {gains[scale].max():.5f}")
assert gains[0.25].min() > 0.1
assert -0.001 < gains[0.01].min() <= gains[0.01].max() < 0

# %% [markdown]
# The order changes the size of the gain, and never its sign. The scale changes both: at 0.01, every
# order slightly prefers to keep $\lambda_1$ on. The meta-loss finds a harmful direction only if the
# trial steps are large enough to do harm.
#
# ```{solution-end}
# ```
