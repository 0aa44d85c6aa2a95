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
# # FOML: meta-learning with no boundaries
#
# MAML learns a starting point, and needs someone to say when to start again from it. Can a learner
# get the same benefit from a stream in which nobody marks the tasks?
# *Fully online meta-learning* ([FOML](../book/bibliography.md)) replaces the restart by a steady
# pull.
#
# This page assumes [MAML's inner loop](inner_loop.ipynb). By the end you can derive FOML's
# meta-gradient, and check it three ways. It runs **live**, in a few seconds.
#
# We had the paper's appendix and pictures of its algorithm, but not its main text, and found no
# code. So each detail below is marked as **stated** in one of those, **recalled** (believed to be
# in the main text, but not checked), or **ours**.

# %%
import matplotlib.pyplot as plt
import pandas as pd
import torch
import torch.nn.functional as F
from torch import nn

from amphibian_lib import FOML
from amphibian_lib.chapters import read_parameters
from amphibian_lib.report import figures

figures.use_style()

# %% tags=["parameters"]
profile = "reduced"  # nothing on this page depends on the profile
seed = 0
_declared = dict(globals())

# %%
parameters = read_parameters(globals())

# %% [markdown]
# ## Two sets of weights
#
# *Online weights* $\phi$ make the predictions and are never reset. *Meta-weights* $\theta$ predict
# nothing. They only pull on $\phi$. Batch $j$ goes into a buffer, and then (**stated**)
#
# $$
# \phi_j = \phi_{j-1} - \alpha_1 \nabla_\phi \left[\ell_j(\phi_{j-1})
#          + \beta_1 \lVert \phi_{j-1} - \theta \rVert^2\right].
# $$ (foml-online)
#
# Next a batch $B$ is drawn from the buffer, and $\theta$ takes a step down $\ell_B(\phi_j)$
# (**stated**). That loss does not contain $\theta$. It depends on $\theta$ only because $\theta$
# has pulled on the last $K$ steps. The question that the meta-step asks is: *where should the
# anchor have been, for the online weights to fit the past as well as the present?*
#
# ## The meta-gradient
#
# Number the last $K$ steps from 1, and hold $\phi_0$ fixed. With $H_k$ the Hessian of $\ell_k$ at
# $\phi_{k-1}$, {eq}`foml-online` has two derivatives:
#
# $$
# \frac{\partial \phi_k}{\partial \phi_{k-1}} = I - \alpha_1 H_k - 2\alpha_1\beta_1 I,
# \qquad
# \frac{\partial \phi_k}{\partial \theta} = 2\alpha_1\beta_1 I.
# $$
#
# Let $v_k$ be the gradient of the meta-loss by $\phi_k$. The first derivative carries it back one
# step, and the second says what each step adds for $\theta$:
#
# $$
# \begin{aligned}
# v_K &= \nabla \ell_B(\phi_K), \\
# v_{k-1} &= (I - \alpha_1 H_k - 2\alpha_1\beta_1 I)\, v_k, \\
# \nabla_\theta\, \ell_B &= 2\alpha_1\beta_1 \sum_{k=1}^{K} v_k.
# \end{aligned}
# $$ (foml-meta)
#
# We try it on logistic regression, which is small enough to form the Hessians.

# %%
torch.manual_seed(parameters.seed)
K, alpha, beta = 5, 0.3, 0.2
*stream, past = [(torch.randn(10, 3).double(), torch.randint(2, (10,))) for _ in range(K + 1)]
start = torch.randn(6).double()


def loss(phi, batch):
    return F.cross_entropy(batch[0] @ phi.view(2, 3).T, batch[1])


def online_path(theta):
    path = [start]
    for batch in stream:
        phi = path[-1]
        path.append(phi - alpha * (torch.func.grad(loss)(phi, batch) + 2 * beta * (phi - theta)))
    return path


# %%
def meta_gradient(theta):
    *before, last = online_path(theta)
    v, total = torch.func.grad(loss)(last, past), 0
    for phi, batch in zip(before[::-1], stream[::-1], strict=True):
        total = total + 2 * alpha * beta * v
        H = torch.autograd.functional.hessian(lambda w, batch=batch: loss(w, batch), phi)
        v = v - alpha * H @ v - 2 * alpha * beta * v
    return total


# %% [markdown]
# It must agree with autograd through the whole path, with finite differences, and with the library.


# %%
def meta_loss(theta):
    return loss(online_path(theta)[-1], past)


ours = meta_gradient(start)
torch.testing.assert_close(ours, torch.func.grad(meta_loss)(start.clone()))

nudges = 1e-6 * torch.eye(6).double()
slopes = [(meta_loss(start + e) - meta_loss(start - e)) / 2e-6 for e in nudges]
torch.testing.assert_close(ours, torch.stack(slopes))

model = nn.Linear(3, 2, bias=False).double()
model.weight.data = start.view(2, 3).clone()
learner = FOML(model, lr=alpha, beta1=beta, steps=K, optimiser="sgd", meta_lr=0)
for batch in stream:
    learner.observe(*batch)
torch.testing.assert_close(ours, learner.meta_gradient(learner.gradients.on(*past)))

# %% [markdown]
# {eq}`foml-meta` has a factor $\beta_1$. With no pull, $\theta$ has no gradient and no effect, and
# FOML is plain online learning. And if the steps are small, every $v_k$ is close to $v_K$, so the
# meta-gradient is nearly a multiple of $\nabla\ell_B(\phi_K)$. To first order, **FOML is replay
# that reaches the weights through an anchor**.
#
# ## What the anchor learns
#
# Take two tasks with the losses $\tfrac12\lVert\phi - c\rVert^2$, whose centres $c$ differ, and let
# the stream swap between them with no warning. We expect $\theta$ to settle between the centres, so
# that $\phi$ strays less far and has less to undo at each swap.

# %% mystnb={"image": {"alt": "A weight swings between two targets; its anchor settles midway."}}
phi, theta, rows = 2.0, 2.0, []
rate, pull, carried = 0.2, 0.3, 1 - 0.2 - 2 * 0.2 * 0.3
centres = [1.0 if step // 15 % 2 else -1.0 for step in range(180)]
for step, centre in enumerate(centres):
    phi -= rate * (phi - centre + 2 * pull * (phi - theta))
    v = phi - sum(centres[: step + 1]) / (step + 1)  # the gradient on the whole buffer
    theta -= 0.1 * 2 * rate * pull * sum(carried**k * v for k in range(10))
    rows.append({"the task's centre": centre, "φ": phi, "θ": theta})
trace = pd.DataFrame(rows).rename_axis("step")
trace.plot(style=[":", "-", "-"], color=["grey", *figures.SPARE_COLOURS[:2]], ylabel="weight")
plt.show()
assert abs(trace["θ"].tail(30).mean()) < 0.5 < trace["φ"].tail(30).abs().max() < 1

# %% [markdown]
# It does, and the price is plain too: $\phi$ then stops short of both centres. The pull trades fit
# to the present task for a shorter way to the next.
#
# ## From this to the library's FOML
#
# | Detail | Source |
# |---|---|
# | Adam takes both steps, at 0.001; $\beta_1 = 0.01$ and $\beta_2 = 0.001$ | stated |
# | The buffer keeps everything | stated |
# | $\beta_2$ weights a pull of $\theta$ towards $\phi$ | stated |
# | That pull is $\beta_2 \sum_{k=0}^{K} \lVert\theta - \phi_{j-k}\rVert^2$ | recalled |
# | $K = 10$, and batches of 10 | recalled |
# | $\theta$ starts at $\phi$; $B$ has 10 samples; no part of a batch is held out | ours |
# | The $K$ steps are re-run with the present $\theta$, leaving the live $\phi$ alone | ours |
# | Adam's denominator, and $\phi$ in the $\beta_2$ term, count as constants | ours |
# | The online Adam's $\epsilon$ is $2\alpha_1\beta_1$ | ours |
#
# The last row needs a reason. Adam gives a weight with no gradient the rate $\alpha_1/\epsilon$.
# For such a weight, the factor that carries $v$ back is about $1 - 2\beta_1\alpha_1/\epsilon$. At
# the usual $\epsilon = 10^{-8}$ that is $-2000$, and ten such steps overflow the meta-gradient.
# Ours is the $\epsilon$ at which the pull can at most close the gap.
#
# ## Summary
#
# - FOML's online weights are pulled towards meta-weights, so no restart and no boundary is needed.
# - The meta-gradient is a sum of gradients carried back through Hessians, times $2\alpha_1\beta_1$.
# - To first order, it is replay.
#
# The [next chapter](foml_experiments.ipynb) asks whether it helps.

# %% [markdown]
# ## Exercises
#
# ```{exercise} A long look back
# :label: foml-implicit
# :nonumber:
#
# *Derivation, 20 min.* Let every batch have the same quadratic loss, with Hessian $H$. Sum
# {eq}`foml-meta` as $K \to \infty$. Which directions of $\nabla\ell_B$ reach $\theta$, and why does
# $\alpha_1$ drop out?
# ```

# %% [markdown]
# ```{solution-start} foml-implicit
# :class: dropdown
# ```
#
# The sum is geometric, with the ratio $I - \alpha_1(H + 2\beta_1 I)$, so
#
# $$
# \nabla_\theta\,\ell_B = 2\beta_1 (H + 2\beta_1 I)^{-1} v_K.
# $$
#
# Directions that the stream leaves flat pass in full, and steep ones hardly at all: the anchor can
# decide only what the present task does not. The rate drops out because $\phi$ has by then reached
# the minimum of the pulled loss, however it got there.

# %%
H, v = torch.diag(torch.tensor([4.0, 0.0])), torch.ones(2)
ratio = torch.eye(2) - alpha * (H + 2 * beta * torch.eye(2))
summed = 2 * alpha * beta * sum(ratio.matrix_power(k) @ v for k in range(200))
torch.testing.assert_close(summed, torch.tensor([2 * beta / (4 + 2 * beta), 1]))

# %% [markdown]
# ```{solution-end}
# ```

# %% [markdown]
# ```{exercise} How close to replay?
# :label: foml-replay
# :nonumber:
#
# *Experiment, 15 min.* Measure the cosine between the meta-gradient and $\nabla\ell_B(\phi_K)$ in
# the logistic example, as $\alpha_1$ goes from 0.001 to 1. Predict how $1 - \cos$ depends on
# $\alpha_1$ while that is small.
# ```

# %% [markdown]
# ```{solution-start} foml-replay
# :class: dropdown
# ```
#
# The Hessians turn the gradient by an angle proportional to $\alpha_1$, so $1 - \cos$ grows as
# $\alpha_1^2$. With small SGD steps, the second-order terms change next to nothing. Adam is another
# matter, since it gives each weight its own rate, and some are large.

# %% tags=["nbval-ignore-output"]
gaps = {}
for alpha in 0.001, 0.01, 0.1, 1:
    replayed = torch.func.grad(loss)(online_path(start)[-1], past)
    gaps[alpha] = 1 - float(F.cosine_similarity(meta_gradient(start), replayed, dim=0))
assert 50 < gaps[0.01] / gaps[0.001] < 200
{alpha: f"{gap:.0e}" for alpha, gap in gaps.items()}

# %% [markdown]
# ```{solution-end}
# ```
