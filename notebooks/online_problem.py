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
# # The online problem
#
# What is a continual learner trying to minimise, and why does SGD miss it?
#
# This is the first of seven chapters that derive Amphibian. They assume backpropagation and some
# linear algebra. Each formula is followed by a cell that checks it in double precision, and stops
# the page if it is wrong. "Eq. 1" means an equation of [the paper](../book/bibliography.md), and
# a number in parentheses means one of ours. The [index](../book/paper-index.md) lists them all.
#
# By the end of this chapter you can state the objective, predict how much SGD forgets on a problem
# with two weights, and score a run. The page runs live, in under 15 seconds of one CPU core.

# %%
import matplotlib.pyplot as plt
import torch
from torch.func import grad, jacrev
from torch.testing import assert_close

from amphibian_lib import exercises, metrics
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
# ## The rules
#
# Tasks $1, \dots, T$ arrive in order, each as a stream of small batches. The learner updates its
# weights $\theta$ from the batch $B$ in front of it, and then the batch is gone. *Online* means
# that there is one pass over the stream. *Rehearsal-free* means that no sample is kept.
#
# ## An example small enough to draw
#
# The model has two weights, $\theta = (w_1, w_2)$, and predicts $\theta \cdot x$. Its loss on a
# batch is half the mean squared error:
#
# $$
# \ell(\theta; B) = \frac{1}{2 |B|} \sum_{(x, y) \in B} (\theta \cdot x - y)^2.
# $$
#
# There are two tasks. Within a task, every batch holds the same four inputs in a new order, with a
# little fresh noise on the targets. Here is the first batch of each, as rows $(x_1, x_2, y)$.

# %%
tasks = toy.tasks(parameters.seed)
for number, task in enumerate(tasks, 1):
    print(f"Task {number}, {len(task)} batches:\n{task[0].numpy().round(2)}")

# %% [markdown]
# In task 1 the target is $2 x_2$, while $x_1$ is large and says nothing about it. The solution is
# $\theta = (0, 2)$, and any weight on $x_1$ is costly. In task 2 the inputs are equal, so every
# $\theta$ with $w_1 + w_2 = 4$ solves it. The learner has a choice of which weight to move.

# %%
for task, solution in (tasks[0], [0, 2]), (tasks[1], [0, 4]), (tasks[1], [3, 1]):
    assert toy.loss(torch.tensor(solution).double(), task) < 1e-3

# %% [markdown]
# (paper-eq-1)=
# ## The objective
#
# After $t$ tasks, we want weights that do well on all of them. With $B_i$ a random batch of
# task $i$, the paper's Eq. 1 is
#
# $$
# \begin{aligned}
# J(\theta) &= \sum_{i=1}^{t} \mathbb{E}_{B_i} \, \ell(\theta; B_i) \\
# &= \mathbb{E}_{B_1, \dots, B_t} \sum_{i=1}^{t} \ell(\theta; B_i).
# \end{aligned}
# $$ (joint-objective)
#
# The two lines are equal because expectation is linear. The second is a recipe: draw one batch
# from *every* task so far, and step on the sum of their losses. Our streams are finite, so we can
# check it by listing every pair of batches.


# %%
def joint_loss(theta):
    return sum(toy.loss(theta, task) for task in tasks)


torch.manual_seed(parameters.seed)
theta = torch.randn(2)
first, second = (torch.stack([toy.loss(theta, batch) for batch in task]) for task in tasks)
assert_close(joint_loss(theta), torch.cartesian_prod(first, second).sum(1).mean())

# %% [markdown]
# Here $J$ is a least-squares problem, so its minimum is known. It is the mark to aim at.

# %%
x, y = toy.split(torch.cat(tasks))
best = torch.linalg.solve(x.T @ x, x.T @ y)
assert_close(grad(joint_loss)(best), torch.zeros(2))
print(f"θ = {best.numpy().round(2)}, J = {joint_loss(best):.2f}")

# %% [markdown]
# ## What SGD does instead
#
# Our learner cannot follow the recipe, since it holds only $B_t$. SGD drops the other terms of
# {eq}`joint-objective`. On task 2 every gradient is a multiple of the input, which lies along
# $(1, 1)$. So we expect SGD to move both weights equally, from $(0, 2)$ to $(1, 3)$.


# %%
def sgd(alpha):
    path = [torch.zeros(2)]
    for batch in torch.cat(tasks):
        path.append(path[-1] - alpha * grad(toy.loss)(path[-1], batch))
    return torch.stack(path)


path = sgd(alpha=0.25)
after_first, after_second = path[toy.BATCHES], path[-1]
assert_close(after_first, torch.tensor([0.0, 2.0]), atol=0.1, rtol=0)
assert_close(after_second, torch.tensor([1.0, 3.0]), atol=0.1, rtol=0)

# %% mystnb={"image": {"alt": "SGD climbs task 1's valley, then leaves it along the diagonal."}}
toy.plot_paths(tasks, {"SGD": path})
plt.show()

# %% [markdown]
# *SGD from the origin to the star. It learns task 1 along the floor of a narrow valley, and then
# climbs the valley's wall on the shortest way to task 2.*
#
# The damage has a formula. Let $\Delta$ be the move made during task 2, and let $g$ and $H$ be the
# gradient and the Hessian of task 1's loss before it. That loss is quadratic, so it rises by
# exactly
#
# $$
# g \cdot \Delta + \tfrac{1}{2} \Delta \cdot H \Delta.
# $$ (forgetting-cost)
#
# Task 1 was learned, so $g$ is nearly zero and the second term decides. $H$ is the mean of
# $x x^\top$, which is $\operatorname{diag}(4, \tfrac{1}{4})$: a move along $w_1$ costs 16 times
# as much as the same move along $w_2$.

# %%
g, H = grad(toy.loss)(after_first, tasks[0]), jacrev(grad(toy.loss))(after_first, tasks[0])
assert_close(H, torch.tensor([4, 1 / 4]).diag())

moves = {"SGD's move": after_second - after_first, "w₂ alone": torch.tensor([0.0, 2.0])}
for name, move in moves.items():
    rise = toy.loss(after_first + move, tasks[0]) - toy.loss(after_first, tasks[0])
    assert_close(rise, g @ move + move @ H @ move / 2)
    assert toy.loss(after_first + move, tasks[1]) < 0.01
    print(f"{name}: task 1's loss rises by {rise:.2f}")

# %% [markdown]
# Both moves solve task 2, and the longer one forgets far less. To find it, a learner need not
# remember task 1's samples. It needs to remember one fact: *do not move along $w_1$*. Amphibian is
# a way of learning such facts from the stream.
#
# (paper-eq-10)=
# ## Scoring a run
#
# Let $R_{i,j}$ be the accuracy on task $j$ after learning task $i$. The paper's Eq. 10 takes the
# mean of the last row, and the mean change of each earlier task since it was learned:
#
# $$
# \begin{aligned}
# \mathrm{ACC} &= \frac{1}{T} \sum_{j=1}^{T} R_{T,j}, \\
# \mathrm{BWT} &= \frac{1}{T-1} \sum_{j=1}^{T-1} (R_{T,j} - R_{j,j}).
# \end{aligned}
# $$ (acc-and-bwt)
#
# We try them on a matrix that can be worked by hand, and that would give other answers if it were
# read transposed. ACC is $(60 + 70 + 95)/3 = 75$, and BWT is $(-30 - 10)/2 = -20$.


# %%
def acc_and_bwt(R):
    T = len(R)
    acc = sum(R[-1]) / T
    bwt = sum(R[-1][j] - R[j][j] for j in range(T - 1)) / (T - 1)
    return acc, bwt


R = [[90, None, None], [75, 80, None], [60, 70, 95]]
assert acc_and_bwt(R) == (75, -20)
assert acc_and_bwt(R) == (metrics.average_accuracy(R), metrics.backward_transfer(R))

# %% [markdown]
# (care-bwt)=
# **The divisor.** The authors' code divides BWT by $T$. That counts the last task, which has had
# no time to change, and shrinks the result by $(T - 1)/T$. This book follows the printed equation.

# %%
over_all_tasks = sum(R[-1][j] - R[j][j] for j in range(3)) / 3
assert_close(over_all_tasks, metrics.backward_transfer(R) * 2 / 3)
print(f"Divided by T: {over_all_tasks:.1f}")
print(f"Divided by T − 1: {metrics.backward_transfer(R):.1f}")

# %% [markdown]
# ## Where a score misleads
#
# In our example, call a prediction correct if it has the sign of its target. SGD ends at chance on
# task 1. Beside it we score a learner with a rate of zero, which never predicts anything but 0.


# %%
def accuracy(theta, task):
    x, y = toy.split(task)
    return 100 * ((x @ theta).sign() == y.sign()).double().mean().item()


scores = {}
for alpha in 0.25, 0:
    ends = sgd(alpha)[[toy.BATCHES, -1]]
    scores[alpha] = acc_and_bwt([[accuracy(theta, task) for task in tasks] for theta in ends])
    print("Rate {}: ACC {:.0f}%, BWT {:.0f}".format(alpha, *scores[alpha]))
assert scores == {0.25: (75, -50), 0: (0, 0)}

# %% [markdown]
# The learner that learns nothing has a perfect BWT, so BWT must always be read beside ACC.
#
# Neither says how *fast* a task was learned, and the paper adds two measures of that. *Task
# learning efficiency* is the share of a task's data that a learner needs to reach a target, set at
# 90% of Amphibian's final accuracy on that task. *Few-shot forward transfer* is the accuracy on the
# next task after a few steps on a few samples of each class.
#
# ## Summary
#
# - The objective {eq}`joint-objective` sums over all tasks so far, and the learner sees one term.
# - By {eq}`forgetting-cost`, forgetting depends on the direction of a move as well as its length.
# - ACC and BWT, in {eq}`acc-and-bwt`, mean something only as a pair.
#
# Directions matter, but a network has a great many. The [next chapter](gradient_space.ipynb) picks
# the ones to keep track of.

# %% [markdown]
# ## Exercises
#
# ```{exercise} The cheapest move
# :label: cheapest-move
# :nonumber:
#
# *Derivation, 20 min.* From $(0, 2)$, task 2 is solved by any move with $a \cdot \Delta = 2$, where
# $a = (1, 1)$. Take $g = 0$ in {eq}`forgetting-cost`, and find the move that costs task 1 least. Is
# it the move along $w_2$ alone? If each weight had a learning rate of its own, which rates would
# make SGD take it?
# ```

# %% [markdown]
# ```{solution-start} cheapest-move
# :class: dropdown
# ```
#
# With a multiplier $\mu$, the minimum has $H \Delta = \mu a$. The constraint then fixes $\mu$:
#
# $$
# \Delta = \frac{2 H^{-1} a}{a \cdot H^{-1} a} = \left( \frac{2}{17}, \frac{32}{17} \right).
# $$
#
# It costs $2 / (a \cdot H^{-1} a) = 8/17$, a little less than the $1/2$ of $w_2$ alone. Every
# gradient of task 2 lies along $a$, so rates in proportion to $H^{-1}$, or 1 to 16, take this move.

# %%
a, solved = torch.ones(2), torch.tensor([0.0, 2.0])
cheapest = 2 * H.inverse() @ a / (a @ H.inverse() @ a)
assert_close(cheapest, torch.tensor([2, 32]) / 17)
assert_close((cheapest @ H @ cheapest / 2).item(), 8 / 17)

theta = solved
for batch in tasks[1]:
    theta = theta - torch.tensor([1 / 16, 1]) * grad(toy.loss)(theta, batch)
assert_close(theta - solved, cheapest, atol=0.03, rtol=0)

# %% [markdown]
# ```{solution-end}
# ```

# %% [markdown]
# ```{exercise} Where descent ends
# :label: sgd-limit
# :nonumber:
#
# *Code, 20 min.* A task with fewer independent inputs than weights has many solutions. Return the
# one that gradient descent on the squared error reaches from `theta`, at a small rate, with no
# loop. The rows of `x` are the inputs. They may repeat, with different targets `y`. Then use your
# function to predict what happens if the two tasks alternate for ever, each trained to its end.
# ```


# %%
def sgd_limit(theta, x, y):
    raise NotImplementedError


exercises.check("sgd-limit", sgd_limit)

# %% [markdown]
# ```{solution-start} sgd-limit
# :class: dropdown
# ```
#
# Every gradient is a combination of the inputs, so the move is one too. Among such moves, just one
# reaches a minimum: the shortest, which the pseudo-inverse gives. The rate does not appear, so a
# smaller one only delays the forgetting.


# %%
def sgd_limit(theta, x, y):
    return theta + torch.linalg.pinv(x) @ (y - x @ theta)


exercises.check("sgd-limit", sgd_limit)

# %% [markdown]
# Task 1 has one solution, so it erases all that came before. The weights swing between $(0, 2)$ and
# $(1, 3)$, and never approach the joint minimum. Meeting a task again does not cure forgetting.

# %%
theta = torch.zeros(2)
for _ in range(5):
    for task, end in zip(tasks, (after_first, after_second), strict=True):
        theta = sgd_limit(theta, *toy.split(task))
        assert_close(theta, end, atol=0.1, rtol=0)
        assert joint_loss(theta) > joint_loss(best) + 0.1

# %% [markdown]
# ```{solution-end}
# ```
