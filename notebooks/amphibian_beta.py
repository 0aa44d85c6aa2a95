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
# # Amphibian-β
#
# A task that needs a closed direction can reopen it, and then the old task is lost. What do we
# gain, and what do we give up, by tying the weights to where they were?
#
# This chapter assumes the [scale update](scale_update.ipynb) and its rival task. By the end you can
# derive both forms of the paper's Eq. 11, and say what $\beta$ trades for what. The page runs live,
# in under 15 seconds of one CPU core.

# %%
import copy

import matplotlib.pyplot as plt
import torch
from torch.func import grad
from torch.testing import assert_close

from amphibian_lib import Amphibian, networks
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
# ## A pull towards the last task
#
# Let $\theta^*$ be the weights at the end of the previous task, and let $j$ count the updates since
# then. Write $u^j = \Lambda_+^{j+1} G^j$ for Amphibian's step. Amphibian-β also gives back a
# fraction $\beta \in [0, 1]$ of the distance travelled:
#
# $$
# \theta^{j+1} = \theta^j - u^j - \beta \, (\theta^j - \theta^*).
# $$ (beta-step)
#
# This is the first form of Eq. 11, in which $\theta^*$ is written $\theta_0^0$. The inner loop and
# the scale update do not change, and $\beta = 0$ is Amphibian. The method now stores a copy of the
# weights, and has to be told where tasks end.


# %%
def learn_task(task, theta, scales, beta, eta=0.5):
    anchor, path, steps = theta, [theta], []
    for batch in task:
        S = torch.zeros(2)
        for part in batch:
            S = S + grad(toy.loss)(theta - scales.relu() * S, part)
        G = grad(toy.loss)(theta - scales.relu() * S, batch)
        scales = scales + eta * G * S
        steps.append(scales.relu() * G)
        theta = theta - steps[-1] - beta * (theta - anchor)
        path.append(theta)
    return torch.stack(path), torch.stack(steps), scales


# %% [markdown]
# The first task has nothing to protect, so we learn it with $\beta = 0$. Then we learn the rival
# task, which reopens $\lambda_1$, at several values of $\beta$.

# %%
(first, second), rival = toy.tasks(parameters.seed), toy.rival_task(parameters.seed)
path, _, scales = learn_task(first, torch.zeros(2), torch.tensor([0.25, 0.25]), beta=0)
anchor = path[-1]
runs = {beta: learn_task(rival, anchor, scales, beta) for beta in (0, 0.01, 0.03, 0.1, 0.3, 1)}

# %% [markdown]
# (paper-eq-11)=
# ## Old steps fade
#
# Let $d^j = \theta^j - \theta^*$ be the drift. Subtracting $\theta^*$ from both sides of
# {eq}`beta-step` gives $d^{j+1} = (1 - \beta) d^j - u^j$. Since $d^0 = 0$, this unrolls to the
# second form of Eq. 11:
#
# $$
# \theta^{j+1} = \theta^* - \sum_{i=0}^{j} (1 - \beta)^{j-i} \, u^i.
# $$ (beta-sum)
#
# Each step is discounted as it ages, so the weights hold roughly the last $1/\beta$ steps. The
# discounts add up to at most $1/\beta$, which bounds the drift however long the task goes on:
#
# $$
# \lVert d^j \rVert \le \frac{1}{\beta} \max_i \lVert u^i \rVert.
# $$ (beta-bound)

# %%
for beta, (path, u, _) in runs.items():
    for j in range(len(u)):
        discounts = (1 - beta) ** (j - torch.arange(j + 1.0))
        assert_close(path[j + 1], anchor - discounts @ u[: j + 1])
    assert beta * (path - anchor).norm(dim=1).max() <= u.norm(dim=1).max() + 1e-12

# %% [markdown]
# (care-beta-one)=
# **At $\beta = 1$.** The paper says that the weights then stay at $\theta^*$. More exactly, they
# stay one step from it: the newest term of {eq}`beta-sum` has a discount of $0^0 = 1$, so
# $\theta^{j+1} = \theta^* - u^j$. Each step replaces the one before.

# %%
path, u, _ = runs[1]
assert_close(path[1:], anchor - u)
drift = (path - anchor).norm(dim=1).max()
assert drift > 0.05
print(f"Largest drift at β = 1: {drift:.2f}")

# %% [markdown]
# ## The pull as a penalty
#
# The new term is the gradient of a quadratic penalty, but it is not multiplied by the scales. To
# put it inside the scaled step, we have to divide by them. Where the scales are positive,
# {eq}`beta-step` is $\theta - \Lambda (G + \nabla \Omega)$, with
#
# $$
# \Omega(\theta) = \frac{\beta}{2} \sum_m \frac{(\theta_m - \theta^*_m)^2}{\lambda_m}.
# $$ (beta-penalty)
#
# So Amphibian-β is a regularisation method, in which a weight's importance is $\beta / \lambda_m$.
# The smaller a scale, the stiffer its spring. Where a scale is off, the pull acts alone.


# %%
def penalty(theta, scales, beta):
    return beta / 2 * ((theta - anchor) ** 2 / scales).sum()


path, u, last_scales = runs[0.1]
assert (last_scales > 0).all()
G = u[-1] / last_scales
assert_close(path[-1], path[-2] - last_scales * (G + grad(penalty)(path[-2], last_scales, 0.1)))

# %% [markdown]
# ## The trade
#
# The rival task wants $w_1 = 2$, and task 1 wants $w_1 = 0$. No weights suit both, so we expect
# $\beta$ to move loss from one task to the other.

# %% mystnb={"image": {"alt": "As β grows, task 1's loss falls and the rival task's loss rises."}}
old, new = (
    torch.stack([toy.loss(path[-1], task) for path, _, _ in runs.values()])
    for task in (first, rival)
)
assert (old.diff() < 0).all()
assert (new.diff() > 0).all()
assert old[-1] < 0.05
assert new[-1] > 0.9 * toy.loss(anchor, rival)

curves = {"task 1": old / old.max(), "rival task": new / new.max()}
toy.plot_curves([f"{beta:g}" for beta in runs], curves, "β", "final loss, relative to its largest")
plt.show()

# %% [markdown]
# *The loss of each task at the end of the stream. At $\beta = 1$, task 1 is intact, and the rival
# task has hardly been learned.*
#
# ## Where it fails
#
# The pull does not know which directions an old task cares about. On our usual second task, the
# scales have already found the cheap direction, $w_2$, and $\beta$ holds that back too. It also
# works against the scales. The task is never solved, so the alignment stays positive, and
# $\lambda_1$ goes on climbing, which can reopen it.

# %%
free, held = (learn_task(second, anchor, scales, beta) for beta in (0, 0.3))
assert toy.loss(free[0][-1], second) < 0.01
assert toy.loss(held[0][-1], second) > 0.4
assert held[2][0] > free[2][0] + 0.4
for beta, (path, _, last_scales) in (0, free), (0.3, held):
    print(f"β = {beta}: loss {toy.loss(path[-1], second):.2f}, λ₁ = {last_scales[0]:.2f}")

# %% [markdown]
# (care-beta-head)=
# ## In the library
#
# The authors' code starts the pull with the second task, and leaves the head out of it: a new
# task's outputs have no earlier solution to return to. The library does the same. To isolate the
# term, we give a twin with $\beta = 0$ the same weights and scales before each update. The two
# should then differ by exactly the pull, in the hidden layers, after the first task.

# %%
torch.manual_seed(parameters.seed)
settings = {"classes_per_task": 2, "glances": 1, "shuffle": False}
learner = Amphibian(networks.strided_network((1, 4, 4), [3], [8], 6), beta=0.3, **settings)
for task in range(3):
    anchors = copy.deepcopy(learner.model.state_dict())
    for x in torch.randn(3, 10, 1, 4, 4):
        y, before = torch.arange(10) % 2 + 2 * task, copy.deepcopy(learner.model.state_dict())
        twin = Amphibian(copy.deepcopy(learner.model), **settings)
        twin.scale_vector.copy_(learner.scale_vector)
        learner.observe(x, y, task), twin.observe(x, y, task)
        for name, plain in twin.model.state_dict().items():
            beta = 0 if task == 0 or name.startswith("head") else 0.3
            pull = beta * (before[name] - anchors[name])
            assert_close(learner.model.get_parameter(name), plain - pull)
    learner.end_task()

# %% [markdown]
# ## Summary
#
# - Amphibian-β discounts old steps, by {eq}`beta-sum`, so the weights stay near the last task's.
# - It is a quadratic penalty, {eq}`beta-penalty`, whose stiffness is $\beta$ over the scale.
# - It buys retention with the ability to learn, even where the scales had found a better bargain.
#
# The paper uses $\beta$ in that spirit, as a dial between Amphibian and the regularisation methods.
# Its main results are at $\beta = 0$, and so is
# [our reproduction](split_cifar100.ipynb).

# %% [markdown]
# ## Exercises
#
# ```{exercise} How much gets learned?
# :label: beta-fixed-point
# :nonumber:
#
# *Derivation, 25 min.* Hold the scales fixed. On the rival task only $w_1$ matters, and every
# sample gives it a curvature of $h = 1/4$. What share of the way from the anchor to that task's
# solution does $w_1$ go in the end? Remember that $G$ is taken after $k = 4$ inner steps. Does a
# larger scale always learn more? Check with `learn_task` and `eta=0`.
# ```

# %% [markdown]
# ```{solution-start} beta-fixed-point
# :class: dropdown
# ```
#
# Let $D$ be the whole way. The inner loop shrinks the error by $(1 - \lambda h)^k$, so the step is
# $u = c \, (d - D)$, with $c = \lambda h (1 - \lambda h)^k$. In {eq}`beta-step` the weight stops
# when $u + \beta d = 0$:
#
# $$
# \frac{d}{D} = \frac{c}{c + \beta}.
# $$
#
# Among scales up to $1/h$, $c$ is largest at $\lambda h = 1/(k + 1)$. Beyond that, a larger scale
# learns *less*: the inner loop does the work, and leaves little gradient to resist the pull.

# %%
shares = {}
for scale in 0.2, 0.8, 2.0:
    end = learn_task(rival, anchor, torch.tensor([scale, 0.0]), beta=0.1, eta=0)[0][-1]
    c, shares[scale] = scale / 4 * (1 - scale / 4) ** 4, (end - anchor)[0] / (2 - anchor[0])
    assert abs(shares[scale] - c / (c + 0.1)) < 0.01
    print(f"λ = {scale}: {shares[scale]:.0%} of the way")
assert shares[0.8] > max(shares[0.2], shares[2.0])

# %% [markdown]
# ```{solution-end}
# ```

# %% [markdown]
# ```{exercise} Pull only where it is closed
# :label: selective-pull
# :nonumber:
#
# *Experiment, 20 min.* The pull holds back cheap directions along with costly ones. But the scales
# at the end of task 1 already say which are costly. Apply $\beta = 0.3$ only to the weights whose
# scales were off then: `learn_task` accepts a vector for `beta`. Compare this with no pull and with
# the usual one, on both second tasks. What does it repair, and what can it not?
# ```

# %% [markdown]
# ```{solution-start} selective-pull
# :class: dropdown
# ```
#
# Only $\lambda_1$ is off after task 1, so only $w_1$ is pulled.

# %%
assert (scales <= 0).tolist() == [True, False]
pulls, losses = {"no pull": 0, "usual": 0.3, "selective": 0.3 * (scales <= 0)}, {}
for title, task in ("Task 2", second), ("Rival", rival):
    for name, beta in pulls.items():
        end = learn_task(task, anchor, scales, beta)[0][-1]
        losses[title, name] = toy.loss(end, first), toy.loss(end, task)
        print("{}, {}: old loss {:.2f}, new loss {:.2f}".format(title, name, *losses[title, name]))
assert_close(losses["Task 2", "selective"], losses["Task 2", "no pull"])
assert_close(losses["Rival", "selective"], losses["Rival", "usual"])

# %% [markdown]
# It is as free as Amphibian on task 2, and as firm as Amphibian-β on the rival. It cannot remove
# the rival's trade, since no weights suit both tasks. And it gives up all protection along $w_2$,
# which task 1 needs too.
#
# ```{solution-end}
# ```
