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
# # Replay
#
# Amphibian may keep no samples. What could a learner do if it were allowed a few?
#
# This chapter assumes the [example with two weights](online_problem.ipynb). By the end you can
# write six replay methods, and say what each does with its memory and what that costs. The page
# runs live, in under a minute of one CPU core. The results on CIFAR-100 are in the
# [comparison](comparison.ipynb), and the sources in the [bibliography](../book/bibliography.md). In
# these four chapters, "the paper" is always Amphibian's, and a method's "source" is the code that
# we followed.

# %%
from itertools import product

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
from torch.func import grad
from torch.testing import assert_close

from amphibian_lib import AGEM, CLSER, DERPP, ER, GEM, MER, exercises
from amphibian_lib.chapters import read_parameters
from amphibian_lib.report import figures, tables, toy
from amphibian_lib.report.comparison import comparison

figures.use_style()
torch.set_default_dtype(torch.float64)

# %% tags=["parameters"]
profile = "reduced"  # "full" makes the live runs full ones on Split CIFAR-100: days on a CPU
seed = 0
data = None
out = None
device = "auto"
_declared = dict(globals())

# %%
parameters = read_parameters(globals())

# %% [markdown]
# ## A fair sample of the past
#
# The objective {eq}`joint-objective` has a term for every task so far, and SGD sees only the last.
# A few stored samples can stand in for the others, provided that they are a fair sample of a stream
# whose length we do not know.
#
# A *reservoir* has $M$ slots. Once they are full, it admits sample $n$ with probability $M/n$, in
# the place of one chosen at random. Suppose that each earlier sample is held with probability
# $M/(n-1)$. The new one evicts it with probability $1/n$, which leaves
#
# $$
# \frac{M}{n-1} \left( 1 - \frac{1}{n} \right) = \frac{M}{n}.
# $$ (replay-reservoir)
#
# So at every moment, all the samples seen are equally likely to be held.


# %%
class Reservoir:
    def __init__(self, size):
        self.size, self.seen, self.held = size, 0, torch.empty(0)

    def offer(self, batch):
        for sample in batch:
            self.seen += 1
            if self.seen <= self.size:
                self.held = torch.cat([self.held, sample[None]])
            elif (slot := torch.randint(self.seen, ())) < self.size:
                self.held[slot] = sample

    def draw(self, count, replace=True):
        n = len(self.held)
        slots = torch.randint(n, (min(count, n),)) if replace and n else torch.randperm(n)[:count]
        return self.held[slots]


# %% [markdown]
# With two slots and five samples, each should be held two times in five.

# %%
torch.manual_seed(parameters.seed)
reservoirs = [Reservoir(2) for _ in range(2000)]
for reservoir in reservoirs:
    reservoir.offer(torch.arange(5.0))
shares = torch.cat([reservoir.held for reservoir in reservoirs]).long().bincount() / 2000
assert_close(shares, torch.full([5], 2 / 5), atol=0.05, rtol=0)

# %% [markdown]
# ## ER: add them to the batch
#
# *Experience replay* (Chaudhry et al.) draws a few samples $R$ from the reservoir, and steps on
# them together with the batch $B$:
#
# $$
# \theta \leftarrow \theta - \alpha \, \nabla \ell(\theta; B \cup R).
# $$ (replay-er)
#
# On our example, a replayed sample of task 1 objects as soon as $w_1$ moves. We expect ER to stay
# in the valley that SGD leaves. With no slots, it is SGD.

# %%
ALPHA, SLOTS, REPLAY = 0.25, 20, 4


def er(theta, stream, loss=toy.logistic_loss, slots=SLOTS):
    memory = Reservoir(slots)
    for batch in stream:
        theta = theta - ALPHA * grad(loss)(theta, torch.cat([batch, memory.draw(REPLAY)]))
        memory.offer(batch)
        yield theta


tasks, origin = toy.tasks(parameters.seed), torch.zeros(2)
paths = {
    name: torch.stack([origin, *er(origin, torch.cat(tasks), toy.loss, slots)])
    for name, slots in {"SGD": 0, "with replay": SLOTS}.items()
}
assert toy.loss(paths["with replay"][-1], tasks[0]) < toy.loss(paths["SGD"][-1], tasks[0]) / 2
assert toy.loss(paths["with replay"][-1], tasks[1]) < 0.2

# %% mystnb={"image": {"alt": "SGD leaves task 1's valley. ER jitters up along its floor."}}
toy.plot_paths(tasks, paths)
plt.show()

# %% [markdown]
# *ER moves mostly along $w_2$, and stops short of task 2's line: a compromise between the tasks.*
#
# The library trains classifiers, so we compare with it on the [logistic form](inner_loop.ipynb) of
# the example. We give our rule the same random numbers, and require the same weights after each of
# twenty batches. These checks take one glance at a batch, and do not clip.


# %%
def check(method, rule, **settings):
    start, stream = torch.tensor([0.5, -1.5]), torch.cat([task[:10] for task in tasks])
    settings |= {"lr": ALPHA, "memory": SLOTS, "replay": REPLAY, "glances": 1, "clip": None}
    learner = method(toy.classifier(start), **settings)
    torch.set_rng_state(learner.generator.get_state())
    for batch, theta in zip(stream, rule(start, stream), strict=True):
        learner.observe(*toy.labelled(batch))
        assert_close(learner.model[0].weight[0], theta)


check(ER, er)

# %% [markdown]
# ## GEM and A-GEM: use them as constraints
#
# A few samples, trained on again and again, can be learned by heart. *Gradient episodic memory*
# (Lopez-Paz and Ranzato) asks only that their loss should not rise. It keeps the last few samples
# of each task. Let $g$ be the batch's gradient, and let the rows of $G$ be the past tasks'
# gradients on their stored samples. To first order, a step $-\alpha \tilde g$ changes those losses
# by $-\alpha G \tilde g$. So GEM takes the nearest gradient that raises none:
#
# $$
# \min_{\tilde g} \tfrac{1}{2} \lVert \tilde g - g \rVert^2
# \quad \text{with} \quad G \tilde g \ge 0.
# $$ (replay-constraint)
#
# Give each constraint a multiplier $v_i \ge 0$. The Lagrangian's derivative is
# $\tilde g - g - G^\top v$, and putting its zero back in leaves
#
# $$
# \begin{gathered}
# \tilde g = g + G^\top v, \\
# v = \arg\min_{v \ge 0} \lVert g + G^\top v \rVert^2.
# \end{gathered}
# $$ (replay-gem)
#
# That is one unknown for each task, where {eq}`replay-constraint` had one for each weight. We solve
# for one $v_i$ at a time, until they settle. The source adds 0.001 to the diagonal of $G G^\top$,
# and raises the bound on $v$ from 0 to a *margin* of 0.5. So once any task objects, GEM also trains
# on all of them.


# %%
def gem(g, G, margin=0.5):
    if (G @ g >= 0).all():
        return g
    P, v = G @ G.T + 0.001 * torch.eye(len(G)), torch.zeros(len(G))
    for _, i in product(range(100), range(len(G))):
        v[i] = (v[i] - (P[i] @ v + G[i] @ g) / P[i, i]).clamp(min=margin)
    return g + G.T @ v


# %% [markdown]
# *Averaged GEM* (Chaudhry et al.) keeps a single constraint, on the mean $r$ of the rows of $G$.
# Then {eq}`replay-gem` is a parabola in one number, and its solution removes the part of $g$ that
# opposes $r$:
#
# $$
# \tilde g = g - \frac{\min(g \cdot r, 0)}{r \cdot r} \, r.
# $$ (replay-agem)
#
# To check both, we add a third task that contradicts the second. GEM should raise neither old loss.
# A-GEM should hold only their mean level, so that one of them may rise.


# %%
def agem(g, G):
    r = G.mean(0)
    return g - (g @ r).clamp(max=0) / (r @ r) * r


past, third = [task[0] for task in tasks], toy.rival_task(0)[0] * torch.tensor([4, 1, -1])
for method, bend in (GEM, gem), (AGEM, agem):
    learner = method(toy.classifier(origin), lr=ALPHA, per_task=4, glances=1, clip=None)
    for batch in past:
        learner.observe(*toy.labelled(batch))
        learner.end_task()
    theta = learner.model[0].weight[0].detach().clone()
    gradients = torch.stack([grad(toy.logistic_loss)(theta, batch) for batch in [*past, third]])
    G, g = gradients[:-1], gradients[-1]
    learner.observe(*toy.labelled(third))
    assert_close(learner.model[0].weight[0], theta - ALPHA * bend(g, G))

assert (G @ g).min() < -0.1
assert (G @ gem(g, G)).min() > -0.005  # not quite 0, because of the 0.001
assert_close((G @ agem(g, G)).mean(), torch.tensor(0.0))
assert (G @ agem(g, G)).min() < -0.02

# %% [markdown]
# The constraint is only of first order, and by {eq}`forgetting-cost` it is the second order that
# decides once a task is learned. A step along a contour's tangent still ends outside the contour.
# Here is A-GEM on task 2, with one batch of task 1 in its memory.

# %% mystnb={"image": {"alt": "A-GEM curves round a contour and stalls well short of task 2."}}
path, stored = [paths["SGD"][toy.BATCHES]], tasks[0][-1]
for batch in tasks[1]:
    g, r = grad(toy.loss)(path[-1], batch), grad(toy.loss)(path[-1], stored)
    path.append(path[-1] - ALPHA * agem(g, r[None]))
    assert r @ (path[-1] - path[-2]) < 1e-12
assert toy.loss(path[-1], stored) > toy.loss(path[0], stored) + 0.02
assert toy.loss(path[-1], tasks[1]) > 0.03

toy.plot_paths(tasks, {"SGD": paths["SGD"], "A-GEM": torch.stack(path)})
plt.show()

# %% [markdown]
# *Every step of A-GEM obeys the constraint, and task 1's loss creeps up all the same. Task 2 is
# left unsolved, since the constraint opposes it.*
#
# ## MER: make their gradients agree
#
# GEM repairs a conflict when it arises. *Meta-experience replay* (Riemer et al.) looks for weights
# at which there are fewer conflicts. Step on one sample and then on another, with gradients $g_1$
# and $g_2$ at the start. The first step changes the second gradient by $-\alpha H_2 g_1$, where
# $H_2$ is that sample's Hessian. Averaged over both orders, the product rule gives the move
#
# $$
# -\alpha (g_1 + g_2) + \frac{\alpha^2}{2} \nabla (g_1 \cdot g_2).
# $$ (replay-reptile)
#
# This is exact for a quadratic loss, and otherwise right to $O(\alpha^3)$. Steps taken in turn
# climb $g_1 \cdot g_2$, the [alignment](alignment.ipynb) of the two samples, which one step on both
# does not.


# %%
def in_turn(theta, samples, loss):
    for sample in samples:
        theta = theta - ALPHA * grad(loss)(theta, sample)
    return theta


def gradients_of(theta):
    return torch.stack([grad(toy.loss)(theta, sample) for sample in pair])


pair, theta = [task[0, 0] for task in tasks], torch.tensor([0.5, -1.5])
move = (in_turn(theta, pair, toy.loss) + in_turn(theta, pair[::-1], toy.loss)) / 2 - theta
agreement = grad(lambda theta: torch.dot(*gradients_of(theta)))(theta)
assert_close(move, -ALPHA * gradients_of(theta).sum(0) + ALPHA**2 / 2 * agreement)

# %% [markdown]
# A large $\alpha$ makes the second term count, but moves too far. So MER steps on a new sample and
# then on replayed ones, from $\theta$ to $\theta'$, and keeps a share $\beta$ of the way:
#
# $$
# \theta \leftarrow \theta + \beta \, (\theta' - \theta).
# $$ (replay-mer)
#
# It does this for each sample in turn, once for each glance. A second share, $\gamma$, applies to
# all of a sample's glances together. The paper sets it to 1, so we leave it out.


# %%
def mer(theta, stream, beta=0.1):
    memory = Reservoir(SLOTS)
    for batch in stream:
        for sample in batch:
            ahead = in_turn(theta, [sample, *memory.draw(REPLAY)], toy.logistic_loss)
            theta = theta + beta * (ahead - theta)
            memory.offer([sample])
        yield theta


check(MER, mer, beta=0.1)

# %% [markdown]
# ## DER++: store the outputs too
#
# A label says which class is right. The logits $f(x)$ also say how near the others came, so they
# pin down more of the network for each stored sample. *Dark experience replay* (Buzzega et al.)
# stores the logits $z$ that a sample had when it arrived. With two separate draws $R$ and $R'$, it
# descends
#
# $$
# \begin{aligned}
# \ell(\theta; B) &+ a \, \operatorname{MSE}_R(f, z) \\
# &+ b \, \ell(\theta; R').
# \end{aligned}
# $$ (replay-derpp)
#
# The mean squared error is over samples and logits. The paper's weights are $a = 0.2$ and
# $b = 0.5$, which the library calls `alpha` and `beta`. In our example,
# $f(x) = (0, \theta \cdot x)$.


# %%
def f(theta, samples):
    return torch.stack([torch.zeros(len(samples)), samples[:, :2] @ theta], 1)


def derpp(theta, stream, a=0.2, b=0.5):
    def loss(theta, batch, first, second):
        error = (f(theta, first) - first[:, 3:]).square().mean()
        return toy.logistic_loss(theta, batch) + a * error + b * toy.logistic_loss(theta, second)

    memory = Reservoir(SLOTS)
    for batch in stream:
        if memory.seen:
            first, second = (memory.draw(REPLAY, replace=False) for _ in range(2))
            g = grad(loss)(theta, batch, first, second[:, :3])
        else:
            g = grad(toy.logistic_loss)(theta, batch)
        memory.offer(torch.cat([batch, f(theta, batch)], 1))  # rows (x₁, x₂, y, z)
        theta = theta - ALPHA * g
        yield theta


check(DERPP, derpp)

# %% [markdown]
# ## CLS-ER: ask an average of the network
#
# In one pass, $z$ comes from a network that is still learning the sample's task, and it is never
# refreshed. *Complementary learning systems replay* (Arani et al.) computes its targets anew, from
# two running averages of the weights, a *plastic* and a *stable* one. A replayed sample's $z$ is
# the logits of whichever gives its label more probability, and the loss is
#
# $$
# \ell(\theta; B \cup R) + c \, \operatorname{MSE}_R(f, z).
# $$ (replay-cls-er)
#
# The paper's weight is $c = 0.1$, which the library calls `strength`.


# %%
def consistent_loss(theta, batch, replayed, averages, c=0.1):
    total = toy.logistic_loss(theta, torch.cat([batch, replayed]))
    for sample in replayed:
        better = min(averages, key=lambda average: toy.logistic_loss(average, sample))
        error = (f(theta, sample[None]) - f(better, sample[None])).square().mean()
        total = total + c * error / len(replayed)
    return total


# %% [markdown]
# After step $n$, each average $\bar\theta$ has its own probability of being updated, by
#
# $$
# \bar\theta \leftarrow d \, \bar\theta + (1 - d) \, \theta.
# $$ (replay-average)
#
# Here $d$ is $n/(n+1)$, as for a plain mean, until it reaches a limit, the `decay`. From then on an
# average spans about $1/(1-d)$ updates. It is the stable average that makes the predictions.


# %%
def cls_er(theta, stream, rates=(0.9, 0.5), decay=0.9):
    memory, averages = Reservoir(SLOTS), [theta, theta]  # plastic, stable
    for n, batch in enumerate(stream, 1):
        replayed = memory.draw(REPLAY, replace=False)
        theta = theta - ALPHA * grad(consistent_loss)(theta, batch, replayed, averages)
        d = min(n / (n + 1), decay)
        for i, rate in enumerate(rates):
            if torch.rand(()) < rate:
                averages[i] = d * averages[i] + (1 - d) * theta
        memory.offer(batch)
        yield averages[1]


check(CLSER, cls_er, plastic_rate=0.9, stable_rate=0.5, decay=0.9)

# %% [markdown]
# ## On a network
#
# We run all six on the first five tasks of `digits`, beside SGD and Amphibian, with one seed. Each
# has room for 200 images, which GEM and A-GEM fill at 20 a task. This shows how the methods behave,
# and is no ranking: the baselines were [tuned on
# `digits`](../book/settings.md#the-settings-on-digits), on a coarse grid, and Amphibian was not.

# %% tags=["nbval-ignore-output"]
torch.set_default_dtype(torch.float32)
length = 5 if parameters.profile == "reduced" else None
methods = ["sgd", "er", "gem", "agem", "mer", "derpp", "cls-er", "amphibian"]
runs = {method: parameters.run(method=method, tasks=length) for method in methods}
comparison([*runs.values()], methods=methods)[["ACC (%)", "BWT (%)", "extra memory (MB)"]]

# %% mystnb={"image": {"alt": "Accuracy on task 1. ER and Amphibian hold it, and SGD loses it."}}
figures.plot_accuracy([runs[method] for method in ("sgd", "agem", "er", "amphibian")], task=1)
plt.show()

# %% [markdown]
# *The first task as the others are learned, for four of the methods.*
#
# ER, MER, DER++ and CLS-ER, which train on their samples at every step, forget little and end above
# Amphibian. GEM and A-GEM, which hold half as many by now and use them as constraints, forget more.
#
# The last column is what they pay. ER keeps its images and labels. DER++ adds every logit of each
# image, and CLS-ER adds two copies of the network. Amphibian's scales take less than any of these.

# %%
if parameters.profile == "reduced":
    extra = {method: record["memory"]["extra_bytes"] for method, record in runs.items()}
    assert extra["er"] == 200 * (14 * 14 * 4 + 8)
    assert extra["derpp"] == extra["er"] + 200 * 100 * 4
    assert extra["cls-er"] >= extra["er"] + 2 * runs["cls-er"]["memory"]["model_bytes"]
    assert extra["amphibian"] < min(extra[method] for method in methods[1:-1])
    for method in "er", "mer", "derpp", "cls-er":
        assert runs[method]["acc"] > max(62, runs["sgd"]["acc"])
        assert runs[method]["bwt"] > -10

# %% [markdown]
# ## Where it fails, and where it misleads
#
# Replay protects a task only as far as the stored samples represent it. With 10 slots, there is one
# image for every five classes, and we expect the forgetting to return.
#
# An average has another weakness. With a `decay` of 0.99, CLS-ER's stable average spans about 100
# updates, and a task has only 50 batches. So each task is tested before the average has learned it.
# "When learned" is the mean of those first tests, the diagonal of the accuracy matrix.

# %% tags=["nbval-ignore-output"]
small = parameters.run(method="er", tasks=length, settings={"memory": 10})
slow = parameters.run(method="cls-er", tasks=length, settings={"decay": 0.99})
rows = {
    tables.label(r): [np.diagonal(tables.accuracy_table(r)).mean(), r["acc"], r["bwt"]]
    for r in (runs["er"], small, runs["cls-er"], slow)
}
pd.DataFrame(rows, ["when learned (%)", "ACC (%)", "BWT (%)"]).T.round(1)

# %%
if parameters.profile == "reduced":
    assert small["bwt"] < runs["er"]["bwt"] - 4
    assert slow["bwt"] > 15
    assert slow["acc"] < runs["cls-er"]["acc"] - 5

# %% [markdown]
# The slow average has by far the best BWT on this page, and a poor ACC. Its accuracy on a task goes
# on rising after the task has ended, because it is catching up. A positive BWT need not mean that
# later tasks helped earlier ones.
#
# ## Where ours differ from their sources
#
# ER, GEM, A-GEM and MER follow the La-MAML code, and DER++ and CLS-ER follow the CLS-ER code.
#
# - **The reservoir.** The La-MAML code admits sample $n$ with probability $M/(n+1)$. We use
#   {eq}`replay-reservoir`.
# - **GEM and A-GEM.** The source drops the part of a batch that runs past the end of a task's
#   slots, and we wrap around. On Split CIFAR-100 the two agree.
# - **A-GEM.** The source leaves the first task out of $r$. We include it, and
#   `skip_first_task=True` follows the source.
# - **MER.** We read the glances of the Amphibian paper's Table A.3 as repeats of {eq}`replay-mer`.
# - **DER++ and CLS-ER.** The source trains on the outputs of all tasks. We train each sample on its
#   own task's, as every method here does, and `all_outputs=True` undoes that. The source has no
#   glances, so we store a batch after its last one, and count glances for $n$. Ten
#   samples to a draw is our choice. Unlike ER, both store the plain image and augment each draw
#   afresh, as their source does; `augment_replay=False` replays the image as it was trained on.
# - **CLS-ER.** The source gives each average its own BatchNorm statistics, and ours share the
#   model's. The networks for digits and CIFAR-100 have no BatchNorm.
#
# ## Summary
#
# - A reservoir is a fair sample of the stream, and ER trains on it: {eq}`replay-er`.
# - GEM and A-GEM turn stored samples into constraints, which hold only to first order.
# - MER steps on samples in turn, which by {eq}`replay-reptile` makes their gradients agree.
# - DER++ and CLS-ER also replay logits: stored ones, or those of an averaged network.
# - All six need old samples, and enough of them.
#
# The [next chapter](regularisation.ipynb) keeps none, and summarises the past in a penalty.

# %% [markdown]
# ## Exercises
#
# ```{exercise} What does ER minimise?
# :label: er-weights
# :nonumber:
#
# *Derivation, 20 min.* Tasks are of equal length, and task $t$ is about to end. ER joins $b$ new
# samples to $r$ replayed ones. What weight does each task have in the expected loss of
# {eq}`replay-er`? Is that the objective {eq}`joint-objective`? Would more slots help? Check by
# simulating a `Reservoir` of task numbers.
# ```

# %% [markdown]
# ```{solution-start} er-weights
# :class: dropdown
# ```
#
# By {eq}`replay-reservoir`, a replayed sample comes from each task with probability $1/t$. So an
# old task has the weight $r / (t (b + r))$, and the current one has $b / (b + r)$ more. The current
# task counts $1 + t b / r$ times as much as an old one, where the objective counts them equally.
#
# The bias grows along the stream. The number of slots does not appear: more of them reduce the
# variance only. With $b = r$ and four tasks, the ratio should be 5.

# %%
torch.manual_seed(parameters.seed)
counts = torch.zeros(4)
for _ in range(300):
    reservoir = Reservoir(8)
    reservoir.offer(torch.arange(4.0).repeat_interleave(8))
    joined = torch.cat([torch.full([8], 3.0), reservoir.draw(8)])
    counts += joined.long().bincount(minlength=4)
assert_close(counts / counts.sum(), torch.tensor([1, 1, 1, 5]) / 8, atol=0.025, rtol=0)

# %% [markdown]
# ```{solution-end}
# ```

# %% [markdown]
# ```{exercise} GEM, exactly
# :label: exact-gem
# :nonumber:
#
# *Code, 30 min.* Our `gem` iterates, and has a margin. Solve {eq}`replay-constraint` exactly, for a
# few old tasks whose gradients, the rows of `G`, are independent. Start by asking what $\tilde g$
# would be if you knew which constraints hold with equality. Why does nobody do this for twenty
# tasks?
# ```


# %%
def exact_gem(g, G):
    raise NotImplementedError


exercises.check("exact-gem", exact_gem)

# %% [markdown]
# ```{solution-start} exact-gem
# :class: dropdown
# ```
#
# If we knew the tight constraints, $\tilde g$ would be $g$ less its projection on their rows. So we
# try every subset, and keep the nearest result that breaks no constraint. The number of subsets
# doubles with each task.


# %%
def exact_gem(g, G):
    subsets = [G[torch.tensor(tight)] for tight in product([False, True], repeat=len(G))]
    candidates = [g - torch.linalg.pinv(rows) @ rows @ g for rows in subsets]
    allowed = [bent for bent in candidates if (G @ bent > -1e-9).all()]
    return min(allowed, key=lambda bent: (bent - g).norm())


exercises.check("exact-gem", exact_gem)

# %% [markdown]
# ```{solution-end}
# ```

# %% [markdown]
# ```{exercise} Replay at equal memory
# :label: equal-memory
# :nonumber:
#
# *Experiment, 20 min.* ER ended above Amphibian, but it was given more memory. Work out from the
# records how many images fit in the bytes that Amphibian's scales take, and run ER with that many.
# Does it still forget as little? What would change if each image were stored in a quarter of the
# bytes?
# ```

# %% [markdown]
# ```{solution-start} equal-memory
# :class: dropdown
# ```
#
# Each record has its memory in bytes. Our images take four bytes a pixel, and one would do, so we
# also try four times as many.

# %% tags=["nbval-ignore-output"]
each = runs["er"]["memory"]["extra_bytes"] / runs["er"]["settings"]["memory"]
slots = int(runs["amphibian"]["memory"]["extra_bytes"] / each)
equal, packed = (
    parameters.run(method="er", tasks=length, settings={"memory": n}) for n in (slots, 4 * slots)
)
if parameters.profile == "reduced":
    assert equal["bwt"] < min(runs["amphibian"]["bwt"], packed["bwt"])
tables.results_table([equal, packed, runs["amphibian"]]).round(1)

# %% [markdown]
# At equal bytes, ER forgets more than Amphibian. With four times the images, it forgets less than
# before. So a comparison at equal memory depends on how the samples are stored, and should say so.
#
# ```{solution-end}
# ```
