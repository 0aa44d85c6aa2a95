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
# # Projection
#
# A [penalty](regularisation.ipynb) pulls the weights back after they have strayed. Can we choose
# steps that do an old task no harm in the first place?
#
# This chapter assumes [gradient space](gradient_space.ipynb), the singular value decomposition, and
# the Fisher information of the last chapter. By the end you can derive GPM, SGP and NCL as three
# ways of closing a direction, and say what closing it costs. The page runs live, in under a minute
# of one CPU core. The results on CIFAR-100 are in the [comparison](comparison.ipynb), and the
# sources in the [bibliography](../book/bibliography.md).

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from torch import nn
from torch.func import grad
from torch.linalg import inv, solve, svd
from torch.testing import assert_close

from amphibian_lib import GPM, NCL, SGP, exercises
from amphibian_lib.chapters import read_parameters
from amphibian_lib.report import figures, tables, toy
from amphibian_lib.report.comparison import comparison

figures.use_style()
torch.set_default_dtype(torch.float64)

# %% tags=["parameters"]
profile = "reduced"  # "full" makes the live runs full ones on Split CIFAR-100: hours on a CPU
seed = 0
data = None
out = None
device = "auto"
_declared = dict(globals())

# %%
parameters = read_parameters(globals())

# %% [markdown]
# ## GPM: step where the old inputs do not reach
#
# A step $\Delta W$ changes a layer's response to an old input $x$ by $\Delta W x$. If that is zero
# in every layer, the network's answer is unchanged, however long the step. Let the columns of $M$
# be an orthonormal basis for the old inputs. *Gradient projection memory* (Saha, Garg and Roy)
# removes their span from each row of the gradient:
#
# $$
# \Delta W = -\alpha \, \nabla_W \ell \, (I - M M^\top).
# $$ (proj-gpm)
#
# Since $M^\top M = I$, we have $\Delta W M = 0$. But real inputs span nearly every direction, and
# would leave no room to learn. So GPM protects only the directions that carry most of them.
#
# Put a finished task's inputs in the rows of $R$, and call $\lVert R \rVert^2$ their *energy*. Take
# away what the basis already spans, and decompose the rest, $R - R M M^\top$. Each right singular
# vector adds the square of its singular value to the energy spanned. We append the largest, until
#
# $$
# \lVert R M \rVert^2 \ge \varepsilon \, \lVert R \rVert^2.
# $$ (proj-energy)
#
# The source stops one vector short of this on the first task, and so do we.


# %%
def grow(M, R, epsilon, first=False):
    _, sigma, V = svd(R - R @ M @ M.T, full_matrices=False)
    after = (R @ M).square().sum() + sigma.square().cumsum(0)  # energy spanned with each vector
    wanted = (after if first else after - sigma.square()) < epsilon * R.square().sum()
    return torch.cat([M, V[wanted].T], 1)


# %% [markdown]
# In our example, $x_1$ carries $16/17$ of task 1's energy. At the paper's $\varepsilon = 0.98$, the
# basis should be the first axis, and task 2 should be learned by $w_2$ alone.

# %%
ALPHA = 0.5
tasks, anchor = toy.tasks(parameters.seed), torch.tensor([0.0, 2.0])


def descend(task, bend, pull=0.0):
    path = [anchor]
    for batch in task:
        theta = path[-1]
        path.append(theta - ALPHA * (grad(toy.loss)(theta, batch) @ bend + pull * (theta - anchor)))
    return torch.stack(path)


R, _ = toy.split(tasks[0])
M = grow(torch.empty(2, 0), R, epsilon=0.98, first=True)
assert_close(M.abs(), torch.tensor([[1.0], [0.0]]))

projector = torch.eye(2) - M @ M.T
paths = {"SGD": descend(tasks[1], torch.eye(2)), "projected": descend(tasks[1], projector)}
assert_close(paths["projected"][-1], torch.tensor([0.0, 4.0]), atol=0.03, rtol=0)

# %% mystnb={"image": {"alt": "SGD leaves the valley. The projected path runs along its floor."}}
toy.plot_paths(tasks, paths)
plt.show()

# %% [markdown]
# *Task 2, from task 1's solution. GPM never moves $w_1$. What task 1 still loses is along $w_2$,
# the direction that the basis left out.*
#
# This is the path that Amphibian found by [switching a scale off](scale_update.ipynb). The
# differences are that a basis vector need not be an axis, and that it never reopens.
#
# ## SGP: close each direction as far as it mattered
#
# GPM treats the last vector of its basis like the first, though it may carry far less energy.
# *Scaled gradient projection* (Saha and Roy) gives each vector $m_i$ an *importance* $s_i$, between
# 0 and 1, and removes only that share of the step:
#
# $$
# \Delta W = -\alpha \, \nabla_W \ell \, (I - M S M^\top),
# $$ (proj-sgp)
#
# where $S = \operatorname{diag}(s)$. After a task, let $u_i$ be $\lVert R m_i \rVert$ as a share of
# the largest such norm. A new vector starts from $s_i = 0$, and every vector gains
#
# $$
# s_i \leftarrow \min \left( 1, \; s_i + \frac{(a + 1) \, u_i}{a \, u_i + 1} \right).
# $$ (proj-importance)
#
# So the strongest direction is closed outright, and no importance ever falls. The constant $a$,
# which the library calls `alpha`, says how fast the gain rises. The paper's is 5.


# %%
def gain(u, a=5):
    return (a + 1) * u / (a * u + 1)


assert gain(1) == 1
assert_close(gain(torch.tensor([0.01, 0.5]), a=1e12), torch.ones(2))  # GPM

# %% mystnb={"image": {"alt": "Importance against u. A larger a bends the curve up towards 1."}}
u = torch.linspace(0, 1, 101)
curves = {f"a = {a}": gain(u, a) for a in (0, 5, 50)}
toy.plot_curves(u, curves, "u, a direction's share of the largest norm", "importance gained")
plt.show()

# %% [markdown]
# *As $a$ grows, every vector in the basis is closed, and SGP becomes GPM.*
#
# Two weights are too few to test these rules. We take a layer with 12 inputs and 3 classes, and
# three tasks of random data, whose inputs are large along different directions.

# %%
torch.manual_seed(parameters.seed)
start, spread = torch.randn(3, 12) / 4, 0.6 ** torch.arange(12.0)
stream = [
    (torch.randn(40, 12) * spread @ svd(torch.randn(12, 12)).U, torch.randint(3, [40]))
    for _ in range(3)
]


def loss(W, x, y):
    return F.cross_entropy(x @ W.T, y)


def library(method, **settings):
    model = nn.Sequential(nn.Linear(12, 3, bias=False))
    model[0].weight.detach().copy_(start)
    learner = method(model, lr=ALPHA, glances=3, **settings)
    for x, y in stream:
        learner.observe(x, y)
        learner.end_task([(x, y)])
    return model[0].weight


# %% [markdown]
# One function serves for both methods, since GPM is SGP with a gain of 1. As in the source,
# $\varepsilon$ rises by 0.001 with each task. On the way, we assert that no step touches a
# direction that is fully closed.


# %%
def projected(gain, epsilon=0.9):
    W, M, s = start, torch.empty(12, 0), torch.empty(0)
    for t, (x, y) in enumerate(stream):
        for _ in range(3):
            step = -ALPHA * grad(loss)(W, x, y) @ (torch.eye(12) - M @ s.diag() @ M.T)
            assert (step @ M[:, s == 1]).norm() < 1e-12
            W = W + step
        M = grow(M, x, epsilon + 0.001 * t, first=t == 0)
        norms = (x @ M).norm(dim=0)
        s = (F.pad(s, (0, len(norms) - len(s))) + gain(norms / norms.max())).clamp(max=1)
    return W


assert_close(library(GPM, threshold=0.9), projected(torch.ones_like))
assert_close(library(SGP, threshold=0.9), projected(gain))

# %% [markdown]
# ## NCL: let the curvature decide
#
# SGP's curve is a design choice. *Natural continual learning* (Kao et al.) derives one. It starts
# from the penalty {eq}`reg-penalty`, with a full matrix $K$ in the place of the diagonal:
#
# $$
# \begin{gathered}
# \ell(\theta; B) + \tfrac{1}{2} \Delta \cdot K \Delta, \\
# K = I / P + \textstyle\sum_t F_t.
# \end{gathered}
# $$ (proj-posterior)
#
# Here $\Delta = \theta - \theta^*$ is the move since the last task ended, and $F_t$ is task $t$'s
# Fisher matrix. $P$ is the variance of a prior on the weights, in units of one task's evidence. On
# the first task the prior acts alone, with $\theta^* = 0$, as weight decay.
#
# The gradient is $g + K \Delta$. A plain step is the best one of a given length. NCL measures a
# step $d$ by the harm that it does, $d \cdot K d$, and the best step of a given harm
# is along $K^{-1}$ times the gradient. At a rate of $\alpha / P$, that is
#
# $$
# \theta \leftarrow \theta - \frac{\alpha}{P} \left( K^{-1} g + \theta - \theta^* \right).
# $$ (proj-ncl)
#
# Along a direction in which the old tasks have curvature $h$, this multiplies SGD's step by
# $1/(1 + P h)$. It is a soft projection: open where they are flat, and closed where they are steep.
# The pull towards $\theta^*$ is now the same for every weight, so no bowl is too steep for it.
#
# In our example, task 1's Fisher matrix is its Hessian, the mean of $x x^\top$. Multiplying by
# $K^{-1}$ changes the path and not its end, so NCL should stop at the minimum of
# {eq}`proj-posterior`.

# %%
P = 10
K = torch.eye(2) / P + R.T @ R / len(R)
assert_close(inv(K) / P, (1 / (1 + P * torch.tensor([4, 1 / 4]))).diag())

natural = descend(tasks[1], inv(K) / P, pull=1 / P)
x, y = toy.split(tasks[1])
minimum = solve(K + x.T @ x / len(x), K @ anchor + x.T @ y / len(x))
assert_close(natural[-1], minimum, atol=0.03, rtol=0)

# %% mystnb={"image": {"alt": "GPM goes all the way to task 2. NCL stops part of the way there."}}
toy.plot_paths(tasks, {"GPM's path": paths["projected"], "NCL": natural})
plt.show()

# %% [markdown]
# *NCL also keeps to the valley. Unlike GPM, it counts the cost along $w_2$, and stops at a
# compromise.*
#
# ### Making it fit
#
# A layer with $m$ outputs and $n$ inputs has a $K$ with $(mn)^2$ entries. But by
# {eq}`outer-product`, a sample's gradient is $\delta x^\top$. If we treat the error $\delta$ and
# the input $x$ as independent, the Fisher matrix splits into a Kronecker product of two small ones:
#
# $$
# \begin{gathered}
# F \approx G \otimes A, \\
# G = \mathbb{E} \, \delta \delta^\top, \quad A = \mathbb{E} \, x x^\top.
# \end{gathered}
# $$ (proj-kronecker)
#
# If $K$ has this form, $K^{-1} g$ is $G^{-1} \, \nabla_W \ell \, A^{-1}$. The factor on the right
# does what GPM's projector does, and is made of the same inputs.
#
# A sum of two such products is not a product, so NCL adds a new task's factors one by one:
#
# $$
# \begin{aligned}
# G &\leftarrow G + \pi G', \\
# A &\leftarrow A + A' / \pi.
# \end{aligned}
# $$ (proj-sum)
#
# Multiplied out, this is the sum that we want, plus the cross terms $\pi G' \otimes A$ and
# $G \otimes A' / \pi$. We choose $\pi$ to make their total trace least, which makes the two traces
# equal. They do not vanish: two equal tasks give four times one task's curvature, instead of twice.
# So NCL errs towards caution.


# %%
def factors(W, x):
    p = (x @ W.T).softmax(1)  # over the model's own labels, δδᵀ averages to diag(p) − ppᵀ
    return p.mean(0).diag() - p.T @ p / len(x), x.T @ x / len(x)


def add(G, A, new_G, new_A):
    pi = (G.trace() * new_A.trace() / (new_G.trace() * A.trace())).sqrt()
    return G + pi * new_G, A + new_A / pi


prior = torch.eye(3) / P**0.5, torch.eye(12) / P**0.5
G, A = add(*prior, *factors(start, stream[0][0]))
g = grad(loss)(start, *stream[1])
assert_close(solve(torch.kron(G, A), g.flatten()), (inv(G) @ g @ inv(A)).flatten())
assert_close(torch.kron(*add(G, A, G, A)), 4 * torch.kron(G, A))

# %% [markdown]
# That is the whole method, and the library should agree with it.

# %%
W, end, (G, A) = start, 0, prior
for x, y in stream:
    for _ in range(3):
        W = W - ALPHA / P * (inv(G) @ grad(loss)(W, x, y) @ inv(A) + W - end)
    end, (G, A) = W, add(G, A, *factors(W, x))
assert_close(library(NCL, prior=P), W)

# %% [markdown]
# ## On a network
#
# We run all three on the first five tasks of `digits`, beside SGD and Amphibian, with one seed.
# This shows how the methods behave, and is no ranking: the baselines were
# [tuned on `digits`](../book/settings.md#the-settings-on-digits), on a coarse grid, and Amphibian
# was not.

# %% tags=["nbval-ignore-output"]
torch.set_default_dtype(torch.float32)
length = 5 if parameters.profile == "reduced" else None
methods = ["sgd", "gpm", "sgp", "ncl", "amphibian"]
runs = {method: parameters.run(method=method, tasks=length) for method in methods}
comparison([*runs.values()], methods=methods)[["ACC (%)", "BWT (%)", "extra memory (MB)"]]

# %% mystnb={"image": {"alt": "Accuracy on task 1. It falls for SGD and stays level for the rest."}}
figures.plot_accuracy([*runs.values()], task=1)
plt.show()

# %% [markdown]
# *The first task, as the others are learned.*
#
# All three forget next to nothing, and here they end above Amphibian. They store no samples, but
# they keep more than it does: NCL's factors and their inverses are many times the size of the
# network. They also need to be told where a task ends, and to see its data again.

# %%
if parameters.profile == "reduced":
    for method in "gpm", "sgp", "ncl":
        assert runs[method]["bwt"] > max(-6, runs["sgd"]["bwt"])
        assert runs[method]["acc"] > 55
        assert runs[method]["memory"]["samples"] == 0
        assert runs[method]["memory"]["extra_bytes"] > runs["amphibian"]["memory"]["extra_bytes"]
    assert runs["ncl"]["memory"]["extra_bytes"] > 10 * runs["ncl"]["memory"]["model_bytes"]

# %% [markdown]
# ## Where it fails
#
# A closed direction is closed to every later task. On the [rival task](scale_update.ipynb), which
# only $w_1$ can learn, Amphibian reopened its scale and lost task 1. GPM makes the opposite choice:
# it keeps task 1, and does not take a single step.

# %%
rival = toy.rival_task(parameters.seed)
stuck = descend(rival, projector)
assert_close(stuck[-1], anchor)
assert toy.loss(stuck[-1], rival) > 0.45

# %% [markdown]
# In a network, $\varepsilon$ decides how soon the room runs out. A low one should forget, and a
# high one should learn the later tasks less well. "When learned" is the mean accuracy on each task
# as it ends.

# %% tags=["nbval-ignore-output"]
low, high = (
    parameters.run(method="gpm", tasks=length, settings={"threshold": epsilon})
    for epsilon in (0.5, 0.99)
)
rows = {
    r["settings"]["threshold"]: [
        np.diagonal(tables.accuracy_table(r)).mean(),
        r["bwt"],
        r["memory"]["extra_bytes"] / 1e3,
    ]
    for r in (low, runs["gpm"], high)
}
table = pd.DataFrame(rows, ["when learned (%)", "BWT (%)", "extra memory (kB)"]).T.rename_axis("ε")
table.round(1)

# %%
if parameters.profile == "reduced":
    assert low["bwt"] < high["bwt"] - 3
    assert table.loc[0.99, "when learned (%)"] < table.loc[0.5, "when learned (%)"] - 3
    assert table["extra memory (kB)"].is_monotonic_increasing

# %% [markdown]
# Both happen, and the memory grows with the basis. At the high threshold, BWT hides the loss: what
# was never learned cannot be forgotten.
#
# ## Where ours differ from their sources
#
# GPM and SGP follow their authors' code, and NCL follows van de Ven's.
#
# - **Biases.** The networks of GPM and SGP have none, and ours do. A bias shifts the response to
#   every input, so we freeze the hidden ones after the first task. As in the source, a head that a
#   task has to itself is never projected.
# - **Samples.** We build every layer's basis from the same 120 images, which are then dropped. The
#   source uses fewer for convolutions. These images, and those of NCL's factors, are not augmented.
# - **Convolutions.** The source of NCL leaves them to plain SGD, and its CIFAR-100 scripts pretrain
#   and freeze them. The Amphibian paper reports no forgetting for NCL, so we protect them too, with
#   patches for inputs. `convolutions=False` leaves them to SGD.
# - **NCL's head.** As in the source, it is one layer, so old tasks' inputs slow a new task's
#   outputs too. `free_head=True` leaves it to SGD, as GPM does.
# - **Damping.** That source adds $10^{-10}$ to the factors before inverting them. The prior keeps
#   them invertible, so we do not.
#
# ## Summary
#
# - A step that is orthogonal to a layer's old inputs leaves its old outputs alone: {eq}`proj-gpm`.
# - GPM closes a direction outright, SGP by its share of the inputs, and NCL by its curvature.
# - All three decide at the end of a task, store matrices, and never reopen what they have closed.
#
# The [next chapter](meta_learners.ipynb) returns to methods that learn their rates as they go.

# %% [markdown]
# ## Exercises
#
# These return to small examples, in double precision.

# %%
torch.set_default_dtype(torch.float64)

# %% [markdown]
# ```{exercise} What the threshold guarantees
# :label: harm-bound
# :nonumber:
#
# *Derivation, 20 min.* Suppose that {eq}`proj-energy` holds, and that all later steps add up to
# $\Delta W$. Bound the total squared change in the layer's responses to the old inputs,
# $\lVert R \, \Delta W^\top \rVert^2$. Test your bound on the example's projected path, with
# $\varepsilon = 0.98$. It fails. Why?
# ```

# %% [markdown]
# ```{solution-start} harm-bound
# :class: dropdown
# ```
#
# Since $\Delta W M = 0$, only the part of $R$ outside the basis counts. Its energy is at most
# $(1 - \varepsilon) \lVert R \rVert^2$. With $\sigma$ the largest singular value of $\Delta W$,
#
# $$
# \lVert R \, \Delta W^\top \rVert^2 \le (1 - \varepsilon) \, \lVert R \rVert^2 \sigma^2.
# $$
#
# So the threshold limits the harm of a move of a given size, and nothing limits the size. In the
# example, the basis stops one vector short on the first task. It spans $16/17$ of the energy, which
# is below 0.98. With that share in the place of $\varepsilon$, the bound is met exactly.

# %%
move = paths["projected"][-1] - anchor
harm, most = (R @ move).square().sum(), R.square().sum() * move.square().sum()
assert harm > (1 - 0.98) * most
assert_close(harm, (1 - 16 / 17) * most)

# %% [markdown]
# ```{solution-end}
# ```

# %% [markdown]
# ```{exercise} A projector with no task boundaries
# :label: online-projector
# :nonumber:
#
# *Code, 25 min.* These methods wait for a task to end, and then need its data again. Avoid both.
# Keep the soft projector $Q = (I + P \sum x x^\top)^{-1}$, where the sum is over all inputs so far.
# Given $Q$ and one new input `x`, return the new $Q$ in $O(n^2)$ operations, with no inverse and no
# solve. What does it become as $P$ grows? What goes wrong if it is used on the task that it is
# absorbing?
# ```


# %%
def online_projector(Q, x, P):
    raise NotImplementedError


exercises.check("online-projector", online_projector)

# %% [markdown]
# ```{solution-start} online-projector
# :class: dropdown
# ```
#
# The inverse of $Q$ gains a term of rank one, so $Q$ loses one. Try $Q - c \, (Q x)(Q x)^\top$, and
# multiply out to find $c$. This is the Sherman–Morrison formula.


# %%
def online_projector(Q, x, P):
    v = Q @ x
    return Q - torch.outer(v, v) / (1 / P + x @ v)


exercises.check("online-projector", online_projector)

# %% [markdown]
# As $P$ grows, $Q$ becomes GPM's projector for the span of the inputs. But it closes a direction as
# soon as it has seen it, whether or not the task is learned. Below, task 2 closes its own direction
# after one step. A task boundary is what tells GPM that it is safe to close one.

# %%
Q, theta = torch.eye(2), anchor
for batch in tasks[1]:
    theta = theta - ALPHA * grad(toy.loss)(theta, batch) @ Q
    for x in toy.split(batch)[0]:
        Q = online_projector(Q, x, P=1e6)
assert_close(Q, torch.eye(2) - torch.ones(2, 2) / 2, atol=1e-6, rtol=0)
assert toy.loss(theta, tasks[1]) > toy.loss(anchor, tasks[1]) / 2

# %% [markdown]
# ```{solution-end}
# ```
