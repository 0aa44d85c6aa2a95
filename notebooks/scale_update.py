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
# # Learning the scales
#
# How can a learner that sees one batch at a time find out which directions to stop moving in?
#
# This chapter assumes the [inner loop](inner_loop.ipynb) and the [first-order
# approximation](alignment.ipynb). By the end you can derive the scale update, say why a scale falls
# and what keeps it off, and say when that protects an old task. The page runs live, in under 15
# seconds of one CPU core.

# %%
from collections import namedtuple

import matplotlib.pyplot as plt
import torch
from torch.func import grad, jacrev
from torch.testing import assert_close

from amphibian_lib import Amphibian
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
# ## Scales that can be negative
#
# We will learn the scales by gradient descent on the meta-loss, and nothing stops that from taking
# one below zero. A negative rate would climb the loss, so every step uses the positive part,
# $\lambda_+ = \max(\lambda, 0)$. A scale at or below zero is *off*. The inner loop now ends at
#
# $$
# \theta_k = \theta_0 - \Lambda_+ S,
# $$ (positive-inner-sum)
#
# where $S$ is the sum of the inner gradients, and $G$ is the batch's gradient at $\theta_k$.


# %%
def inner_loop(theta, scales, batch, loss=toy.loss):
    path, S = [theta], torch.zeros(2)
    for part in batch:
        S = S + grad(loss)(path[-1], part)
        path.append(theta - scales.relu() * S)
    return torch.stack(path), S, grad(loss)(path[-1], batch)


tasks = toy.tasks(parameters.seed)
batch, theta = tasks[0][0], torch.tensor([0.3, -0.4])

# %% [markdown]
# (paper-eq-8)=
# (paper-eq-a14)=
# ## The gradient of a scale
#
# The meta-loss depends on $\lambda_m$ through $\theta_k$, and $\theta_0$ does not depend on it. The
# chain rule and {eq}`positive-inner-sum` give
#
# $$
# \begin{aligned}
# \frac{\partial L}{\partial \lambda_m} = &- G \cdot e_m e_m^\top S \;
# \frac{d (\lambda_m)_+}{d \lambda_m} \\
# &- G \cdot \Lambda_+ \frac{\partial S}{\partial \lambda_m}.
# \end{aligned}
# $$ (scale-chain-rule)
#
# The paper's Eq. A.14 makes two approximations.
#
# 1. **First order.** The inner gradients are constants, as they were for the weights. This removes
#    the second line.
# 2. **Straight through.** The derivative of $\lambda_+$ is taken to be 1 everywhere, although it is
#    0 below zero.
#
# What remains is Eq. 8. We call its negative the *alignment*:
#
# $$
# A_m = G \cdot e_m e_m^\top S \approx -\frac{\partial L}{\partial \lambda_m}.
# $$ (alignment)
#
# In our example this is the product $G_m S_m$. In a layer, it is that product summed down the
# column that shares the scale. To check it, we build both approximations into an autograd graph,
# and try it with one scale off.


# %%
def straight_through(scales):
    return scales + (scales.relu() - scales).detach()  # the value of λ₊, the derivative of λ


def meta_loss(scales, theta, positive=straight_through, hold=torch.detach):
    for part in batch:
        theta = theta - positive(scales) * hold(grad(toy.loss)(theta, part))
    return toy.loss(theta, batch)


scales = torch.tensor([-0.1, 0.25])
_, S, G = inner_loop(theta, scales, batch)
assert_close(-grad(meta_loss)(scales, theta), G * S)

# %% [markdown]
# What does each approximation change? First we confirm {eq}`scale-chain-rule` itself, against
# autograd with nothing held constant.

# %%
dS = jacrev(lambda scales: inner_loop(theta, scales, batch)[1])(scales)
exact = grad(meta_loss)(scales, theta, torch.relu, torch.clone)
assert_close(exact, -G * S * (scales > 0) - (G * scales.relu()) @ dS)

# %% [markdown]
# The line that the first approximation drops has a factor $\Lambda_+$,
# so its error should be a line of slope 1 on logarithmic axes.

# %% mystnb={"image": {"alt": "The error of the first-order alignment is a line of slope 1."}}
sizes, errors = torch.logspace(-5, -1, 9), []
for trial in sizes[:, None] * torch.tensor([1.0, 0.3]):
    exact = grad(meta_loss)(trial, theta, hold=torch.clone)
    errors.append((grad(meta_loss)(trial, theta) - exact).norm() / exact.norm())
slope = (errors[1] / errors[0]).log() / (sizes[1] / sizes[0]).log()
assert abs(slope - 1) < 0.05

toy.plot_curves(sizes, {f"slope {slope:.1f}": errors}, "scale λ₁", "relative error in A", log=True)
plt.show()

# %% [markdown]
# *The first-order alignment against the exact derivative. It is accurate for small scales, and only
# a rough guide for large ones.*
#
# The second approximation is deliberate. With the true derivative, a scale that is off gets no
# gradient, and stays off for ever. Straight through, it gets an answer to a useful question: would
# a small step in this direction have helped? At `theta`, the first weight is wrong, so the answer
# should be yes.

# %%
assert grad(meta_loss)(scales, theta, positive=torch.relu)[0] == 0
assert -grad(meta_loss)(scales, theta)[0] > 0

# %% [markdown]
# (paper-figure-2)=
# ## Alignment and interference
#
# The inner loop moved along $-S$, and from its end, the batch wants to move along $-G$. If $G_m$
# and $S_m$ have the same sign, the trial stopped short along $e_m$, and a larger scale would have
# done better. If their signs differ, it went too far or the wrong way. Here are both vectors on the
# first batch of task 1, from the origin, with both scales at 0.25.

# %% mystnb={"image": {"alt": "S and G point opposite ways along e₁, and the same way along e₂."}}
origin, initial = torch.zeros(2), torch.tensor([0.25, 0.25])
path, S, G = inner_loop(origin, initial, batch)
assert (G * S).sign().tolist() == [-1, 1]

toy.plot_vectors({"inner sum S": S, "outer gradient G": G}, ["interference", "alignment"])
plt.show()

# %% [markdown]
# *Our version of the paper's Figure 2. The components along $e_1$ have opposite signs, so
# $\lambda_1$ will fall. Those along $e_2$ have the same sign, so $\lambda_2$ will rise.*
#
# (paper-eq-4)=
# ## One update
#
# On batch $j$, the scales descend the meta-loss at a rate $\eta$. Then the weights take one step
# from $\theta_0$, along the first-order meta-gradient $G$, at the *new* scales. The second line is
# Eq. 4:
#
# $$
# \begin{aligned}
# \lambda^{j+1} &= \lambda^j + \eta A^j, \\
# \theta_0^{j+1} &= \theta_0^j - \Lambda_+^{j+1} G^j.
# \end{aligned}
# $$ (update)
#
# This is the method as the paper prints it, and we call one such update a *glance*. A network needs
# the additions of the [next chapter](from_scratch.ipynb) too. We compare it with the library over
# several batches, on the logistic form of the example, starting with one scale off.


# %%
def glance(theta, scales, batch, eta=0.5, loss=toy.loss):
    _, S, G = inner_loop(theta, scales, batch, loss)
    scales = scales + eta * G * S
    return theta - scales.relu() * G, scales, G * S


printed = {"meta_loss": "last", "inner_steps": None, "inner_clip": None, "outer_clip": None}
printed |= {"head_scales": "per_input", "shuffle": False, "glances": 1}
learner, ours = Amphibian(toy.classifier(theta), scale_lr=0.5, **printed), (theta, scales)
learner.scale_vector.copy_(scales)
for next_batch in tasks[0][:10]:
    learner.observe(*toy.labelled(next_batch))
    ours = glance(*ours, next_batch, loss=toy.logistic_loss)[:2]
    assert_close((learner.model[0].weight[0], learner.scale_vector), ours)

# %% [markdown]
# (paper-figure-1)=
# The order of the two lines matters. On our first batch, $G$ points mostly along $e_1$, because the
# inner loop ended up a wall of the valley. A step at the old scales would follow it. But the same
# batch has already switched $\lambda_1$ off, so the step goes straight along the valley.

# %% mystnb={"image": {"alt": "An inner loop, its outer gradient, and a short update along w₂."}}
updated, new_scales, _ = glance(origin, initial, batch)
assert new_scales[0] < 0
assert new_scales[1] > initial[1]
assert updated[0] == 0
assert updated[1] > 0

toy.plot_glance(batch, path, origin - initial * G, updated, new_scales)
plt.show()

# %% [markdown]
# *Our version of the paper's Figure 1. First, the inner loop runs from $\theta_0$ to $\theta_4$.
# Second, the whole batch gives $G$ there. Third, the scales are updated. Fourth, the weights step
# from $\theta_0$, and $\theta_4$ is discarded.*
#
# ## Why a scale falls
#
# It is tempting to say that a scale falls where the samples disagree. That is only part of it.
# Insert the expansion of $G$ into {eq}`alignment`, with bars for derivatives at $\theta_0$:
#
# $$
# A_m \approx \bar G_m S_m - S_m \, (\bar H \Lambda_+ S)_m.
# $$ (alignment-split)
#
# For a quadratic loss this is exact. As the scales go to zero, $S$ tends to $k \bar G$, since equal
# parts make up the batch. The alignment then tends to $k \bar G_m^2$, which is *never negative*. So
# disagreement alone does not lower a scale. It takes steps of finite size, and curvature.
#
# What disagreement does is to cancel $\bar G_m$, and with it the first term. The inner loop still
# moves, since each sample pulls in turn, and the second term charges for that move in proportion to
# the curvature. A scale falls where the batch has little to gain and the walls are steep.

# %%
x, _ = toy.split(batch)
G_bar, H_bar = grad(toy.loss)(origin, batch), x.T @ x / len(x)
gain, cost = G_bar * S, S * (H_bar @ (initial * S))
assert_close(G * S, gain - cost)
assert cost[0] > 10 * gain[0].abs()
assert gain[1] > cost[1]
for m in range(2):
    print(f"Along e{m + 1}: gain {gain[m]:.2f}, cost {cost[m]:.2f}")

_, S_off, G_off = inner_loop(theta, torch.zeros(2), batch)
assert_close(G_off * S_off, len(batch) * grad(toy.loss)(theta, batch) ** 2)

# %% [markdown]
# (paper-eq-9)=
# ## The scales as a memory
#
# Unrolling the first line of {eq}`update` gives Eq. 9. A scale is a running total of the alignment
# along its direction, over every batch of every task:
#
# $$
# \lambda^{j+1} = \lambda^0 + \eta \sum_{j'=0}^{j} A^{j'}.
# $$ (scale-history)
#
# Now we run both tasks.

# %%
Run = namedtuple("Run", "weights scales alignments")


def train(batches, theta=origin, scales=initial):
    states = [(theta, scales, torch.zeros(2))]
    for batch in batches:
        states.append(glance(*states[-1][:2], batch))
    return Run(*map(torch.stack, zip(*states, strict=True)))


run, boundary = train(torch.cat(tasks)), toy.BATCHES
assert_close(run.scales, initial + 0.5 * run.alignments.cumsum(0))
assert (run.scales[1:, 0] < 0).all()
assert run.scales[-1, 1] > 1

# %% mystnb={"image": {"alt": "λ₁ drops below zero at once and stays there. λ₂ rises twice."}}
toy.plot_scales(run.scales)
plt.show()

# %% [markdown]
# *The first batch switches $\lambda_1$ off. Task 2 raises both scales, but not far enough to bring
# $\lambda_1$ back.*
#
# In task 2 the inputs are equal, so $A_1 = A_2$, and the task has no preference between the two
# scales. They rise together while the inner loop stops short, and they level off once the open
# direction has solved the task. The depth of $\lambda_1$ below zero is how much evidence it takes
# to reopen it. ([An exercise](#below-zero) asks whether that depth is needed.)
#
# If that history is what protects task 1, then erasing it should bring the forgetting back. As a
# control, we reset the scales to their initial values when task 2 begins, and compare the final
# losses of the two tasks.

# %%
assert_close(*run.alignments[boundary + 1 :].T)

reset = train(tasks[1], theta=run.weights[boundary])
losses = {}
for name, end in ("Scales kept", run.weights[-1]), ("Scales reset", reset.weights[-1]):
    losses[name] = [toy.loss(end, task) for task in tasks]
    print("{}: losses {:.2f} and {:.2f}".format(name, *losses[name]))
assert losses["Scales kept"][0] < losses["Scales reset"][0] / 4
assert max(second for _, second in losses.values()) < 0.01

# %% mystnb={"image": {"alt": "Amphibian stays in the valley. With its scales reset, it leaves."}}
toy.plot_paths(tasks, {"Amphibian": run.weights, "scales reset": reset.weights})
plt.show()

# %% [markdown]
# *Amphibian finds the path that we chose for it in the chapter on gradient space. Without its
# history, it takes SGD's.*
#
# This is why the method works here. During task 1, steep walls made the inner steps along $e_1$
# costly. By {eq}`forgetting-cost`, the same steep walls make $e_1$ the direction in which task 1 is
# forgotten fastest. So the current batch can point out the directions that will need protecting,
# and the scales remember them after it has gone. On a real network, [Forgetting in five
# minutes](forgetting.ipynb) shows that learning the scales reduces forgetting. We have not tested
# there that the directions which close are those that old tasks need.
#
# ## Where it fails
#
# Nothing in {eq}`update` measures an old task. Task 1 still lost something above, along $w_2$,
# which it needs and whose scale only grew. And a scale stays off only while the open directions can
# do the job. Replace task 2 by a rival whose second input is zero, so that only $w_1$ can learn it.
# The inner loop then cannot move, and $A_1 = k \bar G_1^2$ until the scale is back on.

# %% mystnb={"image": {"alt": "On the rival task, λ₁ climbs back above zero within a few batches."}}
rival = toy.rival_task(parameters.seed)
failed = train(torch.cat([tasks[0], rival]))
assert failed.scales[boundary, 0] < 0 < failed.scales[boundary + 5, 0]
assert toy.loss(failed.weights[-1], rival) < 0.01
assert toy.loss(failed.weights[-1], tasks[0]) > 7

toy.plot_scales(failed.scales)
plt.show()

# %% [markdown]
# *The rival task reopens $\lambda_1$ within five batches. It is learned, and task 1 is lost.*
#
# Our example has also been kind in one respect: $w_1$ started at its right value. If it starts at
# 1, the gradient along $e_1$ is large, and the alignment is a product of two such gradients.
# Nothing in {eq}`update` bounds it, and at the same $\eta$ the scales blow up and the task is never
# learned.

# %%
unstable = train(tasks[0], theta=torch.tensor([1.0, 0.0]))
assert (unstable.scales.abs() > 1e5).any()
assert not toy.loss(unstable.weights[-1], tasks[0]) < 1  # large, or not a number

# %% [markdown]
# ## Summary
#
# - A scale's gradient is minus the alignment {eq}`alignment` of the outer gradient with the sum of
#   the inner ones.
# - A scale falls where inner steps cost more in curvature than they gain: {eq}`alignment-split`.
# - The scales add up this evidence over the whole stream, and are the method's only memory.
# - The straight-through estimator lets a scale return. That keeps the learner able to learn, and
#   means that no old task is guaranteed its protection.
#
# The [next chapter](from_scratch.ipynb) writes the update for a real network, and bounds it.

# %% [markdown]
# ## Exercises
#
# ```{exercise} Where a scale settles
# :label: scale-fixed-point
# :nonumber:
#
# *Derivation, 25 min.* Take a quadratic loss with a diagonal Hessian, and one inner step on the
# whole batch. Hold the weights still, at a distance $d$ from the minimum along an axis of curvature
# $h$. Find the alignment as a function of $\lambda$, and the value at which $\lambda$ settles. For
# which $\eta$ does it settle? What does that say about task 1, started from $w_1 = 1$?
# ```

# %% [markdown]
# ```{solution-start} scale-fixed-point
# :class: dropdown
# ```
#
# The inner gradient is $S = h d$, and the step leaves a distance of $(1 - \lambda h) d$. So for a
# positive scale,
#
# $$
# A = h^2 d^2 \, (1 - \lambda h).
# $$
#
# It vanishes at $\lambda = 1/h$, the rate of Newton's method: steep directions get small scales.
# Each update multiplies $\lambda - 1/h$ by $1 - \eta h^3 d^2$, so it settles if $\eta h^3 d^2 < 2$.
# With $h = 4$ and $d = 1$, that needs $\eta < 1/32$, and we used $1/2$. The bound depends on the
# distance, so no one $\eta$ is safe from every start.

# %%
whole, h = tasks[0][0][None], torch.tensor([4, 1 / 4])  # a batch with one part
point = torch.linalg.lstsq(*toy.split(whole)).solution + 1  # d = 1 along both axes
trial = torch.tensor([0.2, 0.2])
assert_close(glance(point, trial, whole)[2], h**2 * (1 - trial * h))

for eta, settles in (0.9 / 32, True), (1.1 / 32, False):
    scale = trial
    for _ in range(40):
        scale = glance(point, scale, whole, eta)[1]
    assert (abs(scale[0] - 1 / 4) < 1e-3) == settles

# %% [markdown]
# ```{solution-end}
# ```

# %% [markdown]
# ```{exercise} What is a negative scale for?
# :label: below-zero
# :nonumber:
#
# *Experiment, 25 min.* There are two simpler ways to treat a scale that falls below zero. *Floor*
# it: set it to zero after each update. Or *lock* it: use the true derivative of $\lambda_+$, so
# that it never moves again. Predict what each does on task 2 and on the rival task, after task 1.
# Then run all three rules.
# ```

# %% [markdown]
# ```{solution-start} below-zero
# :class: dropdown
# ```
#
# A floor keeps no record of how strong the evidence was, so any positive alignment reopens the
# scale. A lock ignores all later evidence.


# %%
def outcome(second, rule):
    theta, scales = origin, initial
    for batch in torch.cat([tasks[0], second]):
        _, S, G = inner_loop(theta, scales, batch)
        scales = rule(scales, 0.5 * G * S)
        theta = theta - scales.relu() * G
    return toy.loss(theta, tasks[0]), toy.loss(theta, second), *scales


rules = {
    "Amphibian": lambda scales, change: scales + change,
    "floor": lambda scales, change: (scales + change).relu(),
    "lock": lambda scales, change: scales + change * (scales > 0),
}
usual, hard = ({n: outcome(t, rule) for n, rule in rules.items()} for t in (tasks[1], rival))
for title, outcomes in ("Task 2", usual), ("Rival", hard):
    for name, row in outcomes.items():
        print("{}, {}: losses {:.2f} and {:.2f}, λ = ({:.2f}, {:.2f})".format(title, name, *row))
assert max(row[0] for row in usual.values()) < 0.6
assert 0 < usual["floor"][2] < usual["floor"][3] / 3
assert hard["lock"][0] < 0.01 < 0.45 < hard["lock"][1]
assert max(hard["floor"][1], hard["Amphibian"][1]) < 0.01

# %% [markdown]
# The lock keeps task 1, and cannot learn the rival at all. The floor may surprise you. It does
# reopen $\lambda_1$ on task 2, and forgets no more for it, because $\lambda_2$ is several times
# larger. So in this example the *ratio* of the scales protects task 1, and the depth below zero is
# not needed.
#
# ```{solution-end}
# ```
