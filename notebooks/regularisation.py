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
# # Regularisation
#
# Can one number for each weight, saying how much it matters, take the place of the old samples?
#
# This chapter assumes the [example with two weights](online_problem.ipynb) and Taylor's theorem. By
# the end you can derive EWC and SI, and say what each one's measure of importance misses. The page
# runs live, in under a minute of one CPU core. The results on CIFAR-100 are in the
# [comparison](comparison.ipynb), and the sources in the [bibliography](../book/bibliography.md).

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
from torch.func import grad, jacrev
from torch.testing import assert_close

from amphibian_lib import EWC, SI, exercises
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
# ## A bowl in the place of a task
#
# Let $\theta^*$ be the weights at the end of a task, the *anchor*. By {eq}`forgetting-cost`, a move
# $\Delta$ from there raises the task's loss by about $\tfrac{1}{2} \Delta \cdot H \Delta$. So the
# anchor and the Hessian could stand in for the task's data. A network's Hessian is too large to
# store, so we keep only its diagonal $h$, and descend
#
# $$
# \ell(\theta; B) + \tfrac{1}{2} \sum_i h_i \, (\theta_i - \theta^*_i)^2.
# $$ (reg-penalty)
#
# This makes three approximations: the old task is at a minimum, its loss is quadratic, and its
# Hessian is diagonal. All three hold for our task 1, where $h = (4, \tfrac{1}{4})$. So the penalty
# should lead to the minimum of the joint objective {eq}`joint-objective`, with no sample stored.

# %%
ALPHA = 0.2


def descend(theta, stream, h=0.0, anchor=0.0, loss=toy.loss):
    path = [theta]
    for batch in stream:
        path.append(path[-1] - ALPHA * (grad(loss)(path[-1], batch) + h * (path[-1] - anchor)))
    return torch.stack(path)


tasks, anchor = toy.tasks(parameters.seed), torch.tensor([0.0, 2.0])
h = jacrev(grad(toy.loss))(anchor, tasks[0]).diagonal()
free, held = descend(anchor, tasks[1]), descend(anchor, tasks[1], h, anchor)

x, y = toy.split(torch.cat(tasks))
assert_close(held[-1], torch.linalg.solve(x.T @ x, x.T @ y), atol=0.03, rtol=0)

# %% mystnb={"image": {"alt": "SGD leaves the valley. With the penalty, the path stays inside it."}}
toy.plot_paths(tasks, {"SGD": free, "with the penalty": held})
plt.show()

# %% [markdown]
# *Task 2, from task 1's solution. The penalty holds $w_1$ firmly and $w_2$ loosely, and the path
# ends at the best compromise between the two tasks.*
#
# The two methods of this chapter differ in how they estimate $h$.
#
# ## EWC: how much the predictions depend on it
#
# A network's Hessian needs second derivatives, and its diagonal can be negative. *Elastic weight
# consolidation* (Kirkpatrick et al.) avoids both. Write $p$ for $p(y \mid x)$, the probability that
# the model gives a label. A sample's loss is $-\log p$, and
#
# $$
# -\partial_i^2 \log p = (\partial_i \log p)^2 - \frac{\partial_i^2 p}{p}.
# $$
#
# Now average over labels drawn from *the model itself*. The last term becomes
# $\partial_i^2 \sum_y p$, which is zero because probabilities sum to 1. What remains is the
# diagonal of the *Fisher information*:
#
# $$
# F_i = \mathbb{E}_x \sum_y p \, (\partial_i \log p)^2.
# $$ (reg-fisher)
#
# It is the curvature that the loss would have if the model's predictions were right. In the
# logistic form of our example, the Hessian does not depend on the labels, so the two should agree
# exactly.


# %%
def log_p(theta, x):
    return torch.stack([torch.zeros(len(x)), x @ theta], 1).log_softmax(1)


def fisher(theta, task):
    x, _ = toy.split(task)
    p, scores = log_p(theta, x).exp(), jacrev(log_p)(theta, x)  # sample, label, weight
    return (p[..., None] * scores**2).sum(1).mean(0)


start = torch.tensor([0.5, -1.5])
H = jacrev(grad(toy.logistic_loss))(start, tasks[0][0])
assert_close(fisher(start, tasks[0][0]), H.diagonal())

# %% [markdown]
# Each finished task $t$ leaves a Fisher $F_t$ and an anchor $\theta^*_t$. With a *strength*
# $\lambda$, the penalties add this to the gradient:
#
# $$
# \begin{gathered}
# \lambda \sum_t F_t \odot (\theta - \theta^*_t) \\
# = \lambda \, F \odot (\theta - \bar\theta).
# \end{gathered}
# $$ (reg-ewc)
#
# Here $F = \sum_t F_t$, and $\bar\theta$ is the mean of the anchors, weighted by the $F_t$. A sum
# of bowls is one bowl, so two vectors are enough for any number of tasks. We write the first line,
# and the library the second. They should agree over three tasks.

# %%
short = [task[:10] for task in (*tasks, toy.rival_task(parameters.seed))]
strength, theta, bowls = 3.0, start, []
learner = EWC(toy.classifier(start), lr=ALPHA, strength=strength, glances=1, clip=None)
for task in short:
    for batch in task:
        pull = sum(F * (theta - end) for F, end in bowls)
        theta = theta - ALPHA * (grad(toy.logistic_loss)(theta, batch) + strength * pull)
        learner.observe(*toy.labelled(batch))
        assert_close(learner.model[0].weight[0], theta)
    bowls.append((fisher(theta, task), theta))
    learner.end_task([toy.labelled(task)])

# %% [markdown]
# The last line hands the finished task back to the learner. EWC stores no samples, but it needs to
# be told where a task ends, and it takes a second pass over it.
#
# ## SI: how much its movement achieved
#
# *Synaptic intelligence* (Zenke et al.) needs no second pass. A small step $\Delta\theta$ lowers
# the loss by $-g \cdot \Delta\theta$, which has one term for each weight. Over a task, weight $i$
# is credited with its share, its *work*:
#
# $$
# \omega_i = -\sum_\text{steps} g_i \, \Delta\theta_i.
# $$ (reg-work)
#
# Suppose that the loss is a bowl like that in {eq}`reg-penalty`, and that weight $i$ travels a
# distance $D_i$ to the bottom. Its work is then $\tfrac{1}{2} h_i D_i^2$, so dividing by $D_i^2$
# recovers the curvature. At the end of each task, SI adds that to the weight's *importance*:
#
# $$
# \Omega_i \leftarrow \Omega_i + \frac{\omega_i}{D_i^2 + \xi}.
# $$ (reg-importance)
#
# The damping $\xi = 0.1$ prevents a division by zero. Steps of finite size overstate the work: on a
# bowl, a rate $\alpha$ gives $h_i D_i^2 / (2 - \alpha h_i)$. We check that on task 1, from a start
# at which both weights are wrong.


# %%
def importance(path, stream, xi=0.1):
    gradients = torch.vmap(grad(toy.loss))(path[:-1], stream)
    work = -(gradients * path.diff(dim=0)).sum(0)
    return work / ((path[-1] - path[0]) ** 2 + xi)


twice = torch.cat([tasks[0], tasks[0]])  # long enough to reach the bottom
path = descend(torch.tensor([1.0, 0.0]), twice)
assert_close(importance(path, twice, xi=0), h / (2 - ALPHA * h), atol=0, rtol=0.05)

# %% [markdown]
# Since $\Omega$ estimates $h/2$, SI's penalty has no factor of a half. With a strength $c$, and the
# latest anchor alone, it descends
#
# $$
# \ell(\theta; B) + c \sum_i \Omega_i \, (\theta_i - \theta^*_i)^2.
# $$ (reg-si)
#
# As in the source, the steps are Adam's, and the $g$ in {eq}`reg-work` is the gradient of this
# whole sum, penalty included.

# %%
learner = SI(toy.classifier(start), lr=0.05, strength=strength, glances=1)
theta, Omega = start.clone(), torch.zeros(2)
adam = torch.optim.Adam([theta], lr=0.05)
for task in short:
    end, work = theta.clone(), torch.zeros(2)
    for batch in task:
        before = theta.clone()
        theta.grad = grad(toy.logistic_loss)(before, batch) + 2 * strength * Omega * (theta - end)
        adam.step()
        work -= theta.grad * (theta - before)
        learner.observe(*toy.labelled(batch))
        assert_close(learner.model[0].weight[0], theta)
    Omega += work / ((theta - end) ** 2 + 0.1)
    learner.end_task()

# %% [markdown]
# ## Where the estimates fail
#
# **A weight that did not move.** SI learns a weight's curvature by watching it travel. From the
# origin, $w_1$ is right already, and does no work. We expect SI to call it unimportant, though it
# is the weight that task 1 depends on most.

# %%
paths, ratios = {}, []
for first in 1, 0:
    path = descend(torch.tensor([first, 0.0]), tasks[0])
    Omega = importance(path, tasks[0])
    onward = descend(path[-1], tasks[1], 2 * Omega, path[-1])  # c = 1
    paths[f"SI from ({first}, 0)"] = torch.cat([path, onward])
    ratios.append(Omega[0] / Omega[1])
    print(f"From ({first}, 0): Ω = {Omega.numpy().round(2)}")
assert ratios[1] < 1 < 16 < ratios[0]
assert toy.loss(paths["SI from (0, 0)"][-1], tasks[0]) > toy.loss(free[-1], tasks[0])

# %% mystnb={"image": {"alt": "From (1, 0), SI stays in the valley. From the origin, it leaves."}}
toy.plot_paths(tasks, paths)
plt.show()

# %% [markdown]
# *The same tasks from two starts. From the origin SI protects the wrong weight, and forgets more
# than SGD.*
#
# **A valley that is not along an axis.** Task 2's loss depends on $w_1 + w_2$ alone, so a move
# along $(1, -1)$ costs it nothing. A diagonal cannot express that. It charges the free move as much
# as the worst one, and this holds for both methods.

# %%
H = jacrev(grad(toy.loss))(anchor, tasks[1])
for move, cost in ([1, -1], 0.0), ([1, 1], 0.5):
    D = torch.tensor(move).double()
    true, charged = D @ H @ D / 2, H.diagonal() @ D**2 / 2
    assert_close([true.item(), charged.item()], [cost, 0.25])
    print(f"Move {move}: costs {true:.2f}, charged {charged:.2f}")

# %% [markdown]
# **A bowl that is too steep.** An SGD step on the penalty multiplies a weight's distance from its
# anchor by $1 - \alpha \lambda F_i$. Once $\alpha \lambda F_i$ passes 2, the distance grows, and
# the most important weights are the first to be thrown out. $F$ only ever rises, so a strength that
# is safe on the second task may not be on the twentieth.

# %%
for product, stable in (1.5, True), (2.5, False):
    path = descend(anchor, tasks[1], product / ALPHA * h / h.max(), anchor)
    assert ((path[-1] - anchor).abs().max() < 10) == stable

# %% [markdown]
# ## On a network
#
# We run both on the first five tasks of `digits`, beside SGD and Amphibian, with one seed. This
# shows how the methods behave, and is no ranking: the baselines were
# [tuned on `digits`](../book/settings.md#the-settings-on-digits), on a coarse grid, and Amphibian
# was not.

# %% tags=["nbval-ignore-output"]
torch.set_default_dtype(torch.float32)
length = 5 if parameters.profile == "reduced" else None
methods = ["sgd", "ewc", "si", "amphibian"]
runs = {method: parameters.run(method=method, tasks=length) for method in methods}
comparison([*runs.values()], methods=methods)[["ACC (%)", "BWT (%)", "extra memory (MB)"]]

# %% [markdown]
# Both forget less than SGD, and they pay in copies of the network. EWC keeps two, $F$ and
# $\bar\theta$. SI keeps five: $\Omega$, $\omega$, $\theta^*$ and Adam's two moments.

# %%
for method, copies in ("ewc", 2), ("si", 5):
    memory = runs[method]["memory"]
    assert (memory["extra_bytes"] // memory["model_bytes"], memory["samples"]) == (copies, 0)

# %% [markdown]
# ## The strength
#
# They also differ from SGD in their rates, and in clipping or Adam. To isolate the penalty, we set
# its strength to zero, and then to 100 times the chosen value. We expect the first to forget, and
# the second to hinder learning. "When learned" is the mean accuracy on each task as it ends.

# %% tags=["nbval-ignore-output"]
sweep = {}
for method in "ewc", "si":
    chosen = runs[method]["settings"]["strength"]
    for factor in 0, 1, 100:
        changes = {"method": method, "tasks": length, "settings": {"strength": factor * chosen}}
        sweep[method, factor] = runs[method] if factor == 1 else parameters.run(**changes)
learned = {key: np.diagonal(tables.accuracy_table(record)) for key, record in sweep.items()}

rows = {
    (r["method"], f"{r['settings']['strength']:g}"): [learned[key].mean(), r["acc"], r["bwt"]]
    for key, r in sweep.items()
}
table = pd.DataFrame(rows, ["when learned (%)", "ACC (%)", "BWT (%)"]).T
table.rename_axis(["method", "strength"]).round(1)

# %% mystnb={"image": {"alt": "With no penalty, columns fade. A strong one dims the diagonal."}}
figures.plot_matrices([sweep["ewc", 0], sweep["ewc", 100]])
for axes, title in zip(plt.gcf().axes, ["no penalty", "100 times too strong"], strict=False):
    axes.set_title(title)
plt.show()

# %% [markdown]
# *EWC at the two extremes. Without the penalty, tasks are learned and then fade. With too much, the
# first is kept, and the later ones are hardly learned.*
#
# So it is the penalty that stops the forgetting, and the strength chooses a point between two
# failures. SI degrades more gently than EWC, but it too learns less as the strength grows.

# %%
if parameters.profile == "reduced":
    for method in "ewc", "si":
        assert sweep[method, 0]["bwt"] < min(-8, runs[method]["bwt"], sweep[method, 100]["bwt"])
        assert learned[method, 100][1:].mean() < learned[method, 0][1:].mean() - 8
        assert runs[method]["acc"] > 45

# %% [markdown]
# ## Where ours differ from their source
#
# Both follow van de Ven's code.
#
# - **EWC.** The source divides {eq}`reg-fisher` by one less than the number of samples, and we take
#   the mean. It does not clip. We limit the gradient's norm to 1, penalty included, so that a steep
#   bowl cannot make a run diverge. `clip=None` undoes that.
# - **SI.** We change nothing. As in the source, Adam is never reset, nothing is clipped, and
#   $\Omega$ may be negative.
#
# ## Summary
#
# - A penalty {eq}`reg-penalty` replaces each old task by a bowl, with one curvature per weight.
# - EWC takes the curvature from the Fisher information {eq}`reg-fisher`, in a second pass.
# - SI takes it from the work done along the way, and misses weights that did not need to move.
# - A diagonal cannot see a valley that runs between the axes, and a strong penalty hinders
#   learning.
#
# The [next chapter](projection.ipynb) keeps track of directions that are not axes.

# %% [markdown]
# ## Exercises
#
# These return to small examples, in double precision.

# %%
torch.set_default_dtype(torch.float64)

# %% [markdown]
# ```{exercise} Work done by noise
# :label: noisy-work
# :nonumber:
#
# *Derivation, 25 min.* First derive the work $h D^2 / (2 - \alpha h)$ that we quoted for SGD on a
# bowl. Then let the weight start at the bottom, and add independent noise of variance $\sigma^2$ to
# each gradient. How much work does {eq}`reg-work` credit it with for each step, in the long run?
# What does SI make of a weight that the loss does not depend on at all, if its gradient is noisy?
# ```

# %% [markdown]
# ```{solution-start} noisy-work
# :class: dropdown
# ```
#
# SGD has $\Delta\theta = -\alpha g$, so each step does the work $\alpha g^2$. Without noise,
# $g = h D (1 - \alpha h)^n$ after $n$ steps, and the geometric series sums to
# $h D^2 / (2 - \alpha h)$.
#
# With noise, the variance $V$ of the weight settles where
# $V = (1 - \alpha h)^2 V + \alpha^2 \sigma^2$. The mean work of a step is then
#
# $$
# \alpha \, (h^2 V + \sigma^2) = \frac{2 \alpha \sigma^2}{2 - \alpha h}.
# $$
#
# It adds up for as long as the task lasts, although the loss does not fall. Even with $h = 0$ it is
# $\alpha \sigma^2$. So SI mistakes noise for importance.

# %%
torch.manual_seed(parameters.seed)
curvature, steps = torch.tensor([0.0, 1.0, 4.0]), 400
for D, sigma, expected in (
    (1, 0, curvature / (2 - ALPHA * curvature)),
    (0, 0.5, steps * 2 * ALPHA * 0.5**2 / (2 - ALPHA * curvature)),
):
    weights, work = torch.full([200, 3], float(D)), 0  # 200 runs at once
    for _ in range(steps):
        g = curvature * weights + sigma * torch.randn(200, 3)
        weights, work = weights - ALPHA * g, work + ALPHA * g**2
    assert_close(work.mean(0), expected, atol=1e-9, rtol=0.03)

# %% [markdown]
# ```{solution-end}
# ```

# %% [markdown]
# ```{exercise} The Fisher of a softmax layer
# :label: softmax-fisher
# :nonumber:
#
# *Code, 20 min.* A layer has the logits $W x$. Find {eq}`reg-fisher` for every entry of $W$ in
# closed form, with no autograd and no loop over labels. The rows of `x` are the inputs. What
# happens to EWC's protection as the layer becomes sure of its answers?
# ```


# %%
def softmax_fisher(W, x):
    raise NotImplementedError


exercises.check("softmax-fisher", softmax_fisher)

# %% [markdown]
# ```{solution-start} softmax-fisher
# :class: dropdown
# ```
#
# The derivative of $\log p_y$ in $W_{ab}$ is $([y = a] - p_a) \, x_b$. Under the model's own
# labels, the bracket is a coin with mean $p_a$. So
# $F_{ab} = \mathbb{E}_x \, p_a (1 - p_a) \, x_b^2$.


# %%
def softmax_fisher(W, x):
    p = (x @ W.T).softmax(1)
    return (p * (1 - p)).T @ x**2 / len(x)


exercises.check("softmax-fisher", softmax_fisher)

# %% [markdown]
# As the probabilities near 0 and 1, the Fisher vanishes. Multiplying $W$ by 100 changes no
# prediction, and removes most of the protection.

# %%
torch.manual_seed(parameters.seed)
W, x = torch.randn(3, 4), torch.randn(1000, 4)
assert softmax_fisher(100 * W, x).sum() < softmax_fisher(W, x).sum() / 10

# %% [markdown]
# ```{solution-end}
# ```

# %% [markdown]
# ```{exercise} Turn the valley
# :label: turned-valley
# :nonumber:
#
# *Experiment, 20 min.* Rotate the inputs of both tasks, and the anchor, by the same angle. The
# problem is unchanged but for its coordinates. Learn task 2 with the penalty {eq}`reg-penalty`,
# using the exact diagonal of task 1's Hessian, at angles from 0° to 45°. How does the sum of the
# two losses change? What would SGD do, or a penalty with the whole Hessian?
# ```

# %% [markdown]
# ```{solution-start} turned-valley
# :class: dropdown
# ```
#
# SGD and the whole Hessian do not depend on the coordinates, so only the diagonal should suffer.


# %%
def joint_after(degrees, keep):
    angle = torch.tensor(float(degrees)).deg2rad()
    turn = torch.linalg.matrix_exp(angle * torch.tensor([[0.0, -1, 0], [1, 0, 0], [0, 0, 0]]))
    (old, new), end = (task @ turn.T for task in tasks), turn[:2, :2] @ anchor
    K, theta = keep(jacrev(grad(toy.loss))(end, old)), end
    for batch in new:
        theta = theta - ALPHA * (grad(toy.loss)(theta, batch) + K @ (theta - end))
    return toy.loss(theta, old) + toy.loss(theta, new)


kinds = {"SGD": torch.zeros_like, "diagonal": lambda H: H.diag().diag(), "whole": torch.clone}
joint = {n: torch.stack([joint_after(d, keep) for d in (0, 15, 45)]) for n, keep in kinds.items()}
for name, losses in joint.items():
    print("{}: {:.2f} at 0°, {:.2f} at 15°, {:.2f} at 45°".format(name, *losses))
assert max(joint["SGD"].std(), joint["whole"].std()) < 1e-9
assert (joint["diagonal"].diff() > 0).all()
assert 1.5 * joint["whole"][-1] < joint["diagonal"][-1] < joint["SGD"][-1]

# %% [markdown]
# At 45° both entries of the diagonal are equal, and the penalty no longer knows the valley's
# direction. It still beats SGD, but only by shortening the move.
#
# ```{solution-end}
# ```
