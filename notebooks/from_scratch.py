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
# # Amphibian in thirty lines
#
# What does it take to turn the update on two weights into the method that trains real networks?
#
# This chapter assumes the [scale update](scale_update.ipynb) and [one scale per
# input](gradient_space.ipynb). By the end you will have written both the paper's Algorithm 1 and
# the rule that the authors' code runs, and shown each equal to the library. The page runs live, in
# under 20 seconds of one CPU core.

# %%
import copy
import dataclasses
import itertools

import torch
import torch.nn.functional as F
from torch.func import functional_call, grad
from torch.testing import assert_close

from amphibian_lib import Amphibian, RunError, exercises
from amphibian_lib.chapters import read_parameters
from amphibian_lib.experiments.benchmarks import BENCHMARKS

# %% tags=["parameters"]
profile = "reduced"  # this chapter is the same in both profiles
seed = 0
_declared = dict(globals())

# %%
parameters = read_parameters(globals())

# %% [markdown]
# ## A network as a function of its weights
#
# We use the `digits` stream and its small convolutional network, from [Forgetting in five
# minutes](forgetting.ipynb). The inner loop needs gradients at weights that the network does not
# hold, so we keep the weights in a dictionary, `theta`, and pass them in. Each task is scored on
# its own ten outputs.

# %%
digits = BENCHMARKS["digits"]
stream = digits.stream(digits.load(None), parameters.seed)
torch.manual_seed(parameters.seed)
network = digits.network().double()
start = {name: weight.detach() for name, weight in network.named_parameters()}


def loss(theta, x, y, task):
    logits = functional_call(network, theta, x)
    return F.cross_entropy(logits[:, 10 * task : 10 * task + 10], y - 10 * task)


# %% [markdown]
# (paper-algorithm-1)=
# ## Algorithm 1, as printed
#
# A weight of shape (outputs, inputs, …) gets scales of shape (1, inputs, …), and broadcasting
# shares each down its column. `sum_to_size` is the reverse: it adds up the products $G \odot S$ of
# all the weights that share a scale. Otherwise this is {eq}`update`, with one inner step for each
# sample.


# %%
def algorithm_1(theta, scales, x, y, task, eta):
    fast, S = theta, dict.fromkeys(theta, 0)
    for sample in zip(x.split(1), y.split(1), strict=True):  # lines 6 to 9
        g = grad(loss)(fast, *sample, task)
        S = {n: S[n] + g[n] for n in theta}
        fast = {n: theta[n] - scales[n].relu() * S[n] for n in theta}
    G = grad(loss)(fast, x, y, task)
    A = {n: (G[n] * S[n]).sum_to_size(scales[n].shape) for n in theta}
    scales = {n: scales[n] + eta * A[n] for n in theta}  # line 10
    return {n: theta[n] - scales[n].relu() * G[n] for n in theta}, scales  # line 11


def assert_same(learner, theta, scales):
    assert_close(learner.model.state_dict(), theta, rtol=0, atol=1e-10)
    for name, theirs in learner.scales.items():
        assert_close(theirs.flatten(), scales[name].flatten(), rtol=0, atol=1e-10)


# %%
printed = {"meta_loss": "last", "inner_steps": None, "inner_clip": None, "outer_clip": None}
printed |= {"head_scales": "per_input", "shuffle": False, "glances": 1}
learner = Amphibian(copy.deepcopy(network), 10, scale_init=0.02, scale_lr=0.05, **printed)

theta = start
scales = {n: torch.full_like(w[:1] if w.ndim > 1 else w, 0.02) for n, w in theta.items()}
for task in range(3):
    x, y = stream.batch(task, 0)
    theta, scales = algorithm_1(theta, scales, x.double(), y, task, eta=0.05)
    learner.observe(x.double(), y, task)
    assert_same(learner, theta, scales)

# %% [markdown]
# ## What the authors' code adds
#
# The authors have published their code, and it settles several things that the printed algorithm
# leaves out or states more simply. This book follows the code.
#
# | | Algorithm 1 | The code |
# |---|---|---|
# | Meta-loss | at $\theta_k$ | mean over $\theta_1, \dots, \theta_k$ |
# | Inner steps | one per sample | five per batch |
# | Inner gradients | as they are | clamped to $\pm 1$ |
# | $G$ and $A$ | as they are | clipped to norm 1 |
# | Head's scales | per input | per weight |
# | Each batch | one glance | several, each reshuffled |
#
# The paper gives the number of glances in its Table A.3, and its text allows parts of several
# samples. Only the first row changes the derivation. With $S_i$ the sum of the first $i$ inner
# gradients, $\theta_i = \theta_0 - \Lambda_+ S_i$. Each $\ell(\theta_i; B)$ is a meta-loss of the
# kind that we have differentiated, with $i$ in the place of $k$. So with
# $G_i = \nabla \ell(\theta_i; B)$, the gradients of their mean are
#
# $$
# \begin{aligned}
# G &= \frac{1}{k} \sum_{i=1}^{k} G_i, \\
# A &= \frac{1}{k} \sum_{i=1}^{k} G_i \odot S_i,
# \end{aligned}
# $$ (averaged)
#
# where $A$ is again summed over the weights that share a scale.
#
# ## The thirty lines
#
# First the scales, and a function that shrinks a group of tensors to a joint norm of at most 1.


# %%
def initial_scales(theta, value=0.5):
    hidden = [n for n in theta if theta[n].ndim > 1 and "head" not in n]
    like = theta | {n: theta[n][:1] for n in hidden}
    return {n: torch.full_like(like[n], value) for n in theta}


def clip(group):
    norm = torch.cat([t.flatten() for t in group.values()]).norm()
    return {n: t * min(1, 1 / (norm + 1e-6)) for n, t in group.items()}


# %% [markdown]
# Then the inner loop, which adds up {eq}`averaged` as it goes.


# %%
def meta_gradients(theta, scales, x, y, task, k=5):
    parts = list(zip(x.chunk(k), y.chunk(k), strict=True))
    fast, k = dict(theta), len(parts)
    S, G, A = (dict.fromkeys(theta, 0) for _ in range(3))
    for part in parts:
        for n, g in grad(loss)(fast, *part, task).items():
            S[n] += g.clamp(-1, 1)
            fast[n] = theta[n] - scales[n].relu() * S[n]  # Eq. 5
        for n, G_i in grad(loss)(fast, x, y, task).items():
            G[n] += G_i / k  # Eq. A.16
            A[n] += (G_i * S[n]).sum_to_size(scales[n].shape) / k  # Eq. 8
    return G, A


# %% [markdown]
# Last, the update. $A$ is clipped in two groups: the scales that are shared down a column, and the
# rest.


# %%
def observe(theta, scales, x, y, task, generator, eta=1.0, glances=5):
    per_input = [n for n in theta if scales[n].shape != theta[n].shape]
    for _ in range(glances):
        order = torch.randperm(len(y), generator=generator)
        x, y = x[order], y[order]
        G, A = meta_gradients(theta, scales, x, y, task)
        shared = {n: A.pop(n) for n in per_input}
        G, A = clip(G), clip(shared) | clip(A)
        scales = {n: scales[n] + eta * A[n] for n in A}  # Eq. 9
        theta = {n: theta[n] - scales[n].relu() * G[n] for n in G}  # Eq. 4
    return theta, scales


# %% [markdown]
# (thirty-lines)=
# ## The library agrees
#
# We run this beside the library at its default settings, with the same shuffles, on five batches
# from each of three tasks. Every weight and every scale must agree to $10^{-10}$. The last line
# makes sure that some scales went below zero, so that the comparison covers that case.

# %%
learner = Amphibian(copy.deepcopy(network), classes_per_task=10)
generator = torch.Generator().set_state(learner.generator.get_state())

theta, scales = start, initial_scales(start)
for task, index in itertools.product(range(3), range(5)):
    x, y = stream.batch(task, index)
    theta, scales = observe(theta, scales, x.double(), y, task, generator)
    learner.observe(x.double(), y, task)
    assert_same(learner, theta, scales)
assert any((layer < 0).any() for layer in scales.values())

# %% [markdown]
# Here is the library's version. It keeps all the weights in one vector and updates them in place.
# Its `meta_step` is our `meta_gradients`, and `beta` is the subject of the next chapter.
#
# ```{literalinclude} ../amphibian_lib/methods/amphibian.py
# :pyobject: Amphibian.learn
# :dedent:
# ```
#
# (care-meta-loss)=
# ## Do the additions matter?
#
# We undo them one at a time, and then all at once, and learn the first task of `digits` with one
# glance at each batch. The rates are the paper's for CIFAR-100, the scores are validation
# accuracies in percent, and chance is 10. This is one seed on a small problem, and we do not retune
# the rates, so it shows only the large effects.


# %%
def first_task(brightness=1, **settings):
    model = copy.deepcopy(network).float()
    learner = Amphibian(model, 10, **settings | {"glances": 1})
    try:
        for index in range(stream.batch_count(0)):
            x, y = stream.batch(0, index)
            learner.observe(brightness * x, y, 0)
    except RunError:
        return "diverged"
    x, y = stream.tasks[0].splits["validation"][:]
    return round(100 * (learner.predict(brightness * x, 0) == y).float().mean().item())


def failed(accuracy):
    return accuracy == "diverged" or accuracy < 35


# %% tags=["nbval-ignore-output"]
accuracy = {
    "The code's rule": first_task(),
    "Meta-loss at the last step": first_task(meta_loss="last"),
    "One inner step per sample": first_task(inner_steps=None),
    "Head scaled per input": first_task(head_scales="per_input"),
    "No clipping": first_task(inner_clip=None, outer_clip=None),
    "Algorithm 1 as printed": first_task(**printed),
}
for name, percent in accuracy.items():
    print(f"{name}: {percent}")
assert min(accuracy["The code's rule"], accuracy["Head scaled per input"]) > 45
assert accuracy["Meta-loss at the last step"] < 35 < accuracy["One inner step per sample"]
assert failed(accuracy["Algorithm 1 as printed"])

# %% [markdown]
# Averaging the meta-loss matters most. With the loss at $\theta_k$ alone, as Eq. 6 and Algorithm 1
# print it, the network learns little or nothing at these rates. One difference is plain from
# {eq}`averaged`: the mean includes gradients taken close to $\theta_0$, the weights that will be
# tested, while $G_k$ is taken at the far end of the trial.
#
# (care-clipping)=
# Clipping is a guard against the blow-up that ended the last chapter. Both $G$ and $S$ grow with
# the size of a layer's inputs, and $A$ is their product. We make the images ten times brighter, and
# expect the unclipped rule to break down.

# %% tags=["nbval-ignore-output"]
clipped = first_task(brightness=10)
unclipped = first_task(brightness=10, inner_clip=None, outer_clip=None)
print(f"Clipped: {clipped}. Unclipped: {unclipped}.")
assert clipped > 25
assert failed(unclipped)

# %% [markdown]
# (care-augmentation)=
# One more thing is in the code and not in the paper: on CIFAR-100, training images are cropped,
# flipped and brightened at random. That belongs to the stream, so our thirty lines do not change. A
# batch is augmented once, and all its glances see the same images. Here we lend that recipe to the
# digits.

# %%
augmented = dataclasses.replace(stream, augmentation=BENCHMARKS["split-cifar100"].augmentation)
assert not torch.equal(augmented.batch(0, 0)[0], stream.batch(0, 0)[0])
assert torch.equal(augmented.batch(0, 0)[0], augmented.batch(0, 0)[0])

# %% [markdown]
# ## Summary
#
# - For a network, the update on two weights needs only broadcasting and a sum down each column.
# - The authors' code averages the meta-loss over the inner steps, as in {eq}`averaged`, and clips.
#   On `digits`, at the paper's rates, Algorithm 1 alone fails on the first task.
# - The library computes either rule, and [Settings](../book/settings.md) lists the switches.
#
# The [last chapter](amphibian_beta.ipynb) of this part adds one term, for when the scales are not
# protection enough.

# %% [markdown]
# ## Exercises
#
# ```{exercise} Any weighting of the steps
# :label: weighted-alignment
# :nonumber:
#
# *Code, 20 min.* Algorithm 1 and the authors' code are two cases of the meta-loss
# $\sum_i w_i \, \ell(\theta_i; B)$. Return its first-order alignment $A$ for one linear layer, with
# a scale for each input. The inner gradients `g` and the outer gradients `G` have the shape (steps,
# outputs, inputs), and `weights` holds the $w_i$. With equal weights, which inner gradient has the
# most say?
# ```


# %%
def weighted_alignment(g, G, weights):
    raise NotImplementedError


exercises.check("weighted-alignment", weighted_alignment)

# %% [markdown]
# ```{solution-start} weighted-alignment
# :class: dropdown
# ```
#
# Replace $1/k$ by $w_i$ in {eq}`averaged`, and sum down each column. The inner gradient $g_j$ is
# part of every $S_i$ from $i = j$ on. So with equal weights the first is counted $k$ times, and the
# last once.


# %%
def weighted_alignment(g, G, weights):
    return weights @ (G * g.cumsum(0)).sum(1)


exercises.check("weighted-alignment", weighted_alignment)

# %% [markdown]
# ```{solution-end}
# ```

# %% [markdown]
# ```{exercise} Averaging at zero scales
# :label: averaged-limit
# :nonumber:
#
# *Derivation, 20 min.* With the meta-loss at the last step, the alignment at zero scales is
# $k \bar G^2$, which is never negative. Find the same limit for {eq}`averaged`, ignoring the clamp.
# Is it still never negative? What is its mean over the orders of the parts? Check with
# `meta_gradients`.
# ```

# %% [markdown]
# ```{solution-start} averaged-limit
# :class: dropdown
# ```
#
# Nothing moves, so every $G_i$ is $\bar G$. Collecting the terms of each inner gradient gives
#
# $$
# A = \bar G \odot \sum_{j=1}^{k} \frac{k - j + 1}{k} \, \bar g_j.
# $$
#
# This is negative wherever the early parts disagree enough with the batch. In an order and its
# reverse, a part's two weights add up to $(k + 1)/k$. So the mean over those two, and hence over
# all orders, is $\tfrac{1}{2} (k + 1) \bar G^2$. The order adds noise, and no bias against a scale.

# %%
x, y = stream.batch(0, 0)
x, zero = x.double(), initial_scales(start, 0.0)
G, forwards = meta_gradients(start, zero, x, y, 0)
_, backwards = meta_gradients(start, zero, x.flip(0), y.flip(0), 0)
assert any((A < -1e-9).any() for A in forwards.values())
for n in start:
    assert_close((forwards[n] + backwards[n]) / 2, 3 * (G[n] ** 2).sum_to_size(zero[n].shape))

# %% [markdown]
# ```{solution-end}
# ```

# %% [markdown]
# ```{exercise} A fair trial for Algorithm 1
# :label: retune-algorithm-1
# :nonumber:
#
# *Experiment, 25 min.* We judged Algorithm 1 at rates that were chosen for another rule. Use
# `first_task`, with the settings in `printed`, to search over `scale_init` and `scale_lr`. Can the
# printed rule learn the first task at all? What may you conclude from the best score that you find?
# ```

# %% [markdown]
# ```{solution-start} retune-algorithm-1
# :class: dropdown
# ```
#
# It takes ten inner steps, and scores only the last. So we look among smaller scales.

# %% tags=["nbval-ignore-output"]
found = {
    (scale, eta): first_task(**printed, scale_init=scale, scale_lr=eta)
    for scale, eta in itertools.product([0.5, 0.1, 0.03], [0.1, 0.001])
}
for (scale, eta), percent in found.items():
    print(f"scale_init {scale}, scale_lr {eta}: {percent}")
best = max(percent for percent in found.values() if percent != "diverged")
assert 18 < best < accuracy["The code's rule"]

# %% [markdown]
# Smaller scales lift it well above chance, so the rates explain part of its failure. It stays below
# the code's rule, though the largest of six noisy scores flatters it. That is still no ranking: the
# grid is coarse, there is one seed, and one task says nothing about forgetting.
#
# ```{solution-end}
# ```
