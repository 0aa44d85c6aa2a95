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
# # Forgetting in five minutes
#
# A network sees ten tasks, one after another. It sees each image once, and may not keep any. At
# the end, how much of the first task does it still know?
#
# You need to know what a gradient step is. By the end you will have watched plain SGD forget,
# measured the damage, and seen Amphibian avoid most of it. Everything on this page is computed
# live, with one seed, in about 20 seconds of one CPU core.

# %%
import copy

import matplotlib.pyplot as plt
import numpy as np
import torch
import torch.nn.functional as F

from amphibian_lib import SGD, exercises
from amphibian_lib.chapters import read_parameters
from amphibian_lib.experiments.benchmarks import BENCHMARKS
from amphibian_lib.report import figures, tables

figures.use_style()

# %% tags=["parameters"]
profile = "reduced"  # "full" trains on Split CIFAR-100 instead, which takes hours on a CPU
seed = 0
data = None
out = None
device = "auto"
_declared = dict(globals())

# %%
parameters = read_parameters(globals())

# %% [markdown]
# ## A stream of tasks
#
# In the `digits` stream, every task is to name handwritten digits, and each task turns them a
# further 36°. A task is 500 images, which arrive in batches of 10. Here is the first batch of each
# of the first five tasks.

# %% mystnb={"image": {"alt": "Five rows of ten digits. Each row is turned further than the last."}}
digits = BENCHMARKS["digits"]
stream = digits.stream(digits.load(None), parameters.seed)
figures.plot_samples(stream)
plt.show()

# %% [markdown]
# The network has two small convolutions, a hidden layer, and a last layer, the *head*, with ten
# outputs *for each task*. It is told which task an image belongs to, and answers with that task's
# outputs. So the tasks do not compete for outputs. They compete for the layers underneath, which
# they all share.
#
# ## Plain SGD
#
# Write $\theta$ for the weights, and $\ell(\theta; B)$ for the cross-entropy of a batch $B$ on its
# task's outputs. With a learning rate $\alpha$, SGD takes the step
#
# $$
# \theta \leftarrow \theta - \alpha \, \nabla \ell(\theta; B).
# $$ (sgd-step)
#
# Earlier tasks appear nowhere in {eq}`sgd-step`, so nothing stops the step from harming them.


# %%
def sgd_step(model, x, y, task, alpha):
    first = 10 * task  # labels are global: task t owns 10t to 10t + 9
    loss = F.cross_entropy(model(x)[:, first : first + 10], y - first)
    gradients = torch.autograd.grad(loss, list(model.parameters()))
    with torch.no_grad():
        for weight, gradient in zip(model.parameters(), gradients, strict=True):
            weight -= alpha * gradient


# %% [markdown]
# The library's `SGD` is this step and nothing more. We check that on a batch from each task, and
# use the library from here on.

# %%
torch.manual_seed(parameters.seed)
ours = digits.network().double()
learner = SGD(copy.deepcopy(ours), classes_per_task=10, lr=0.1)
for task in range(10):
    x, y = stream.batch(task, 0)
    sgd_step(ours, x.double(), y, task, alpha=0.1)
    learner.observe(x.double(), y, task)
torch.testing.assert_close(learner.model.state_dict(), ours.state_dict())

# %% [markdown]
# ## Measuring what is lost
#
# After each task $i$, we test the network on every task $j$ that it has met, and call the accuracy
# $R_{i,j}$. Two numbers sum up this matrix after $T$ tasks (Eq. 10 of the paper):
#
# $$
# \begin{aligned}
# \mathrm{ACC} &= \frac{1}{T} \sum_{j=1}^{T} R_{T,j}, \\
# \mathrm{BWT} &= \frac{1}{T-1} \sum_{j=1}^{T-1} \left( R_{T,j} - R_{j,j} \right).
# \end{aligned}
# $$ (acc-bwt)
#
# ACC is how much the network knows at the end. BWT, the *backward transfer*, is how much each task
# has changed since it was learned. Forgetting makes it negative.

# %% tags=["nbval-ignore-output"]
sgd = parameters.run(method="sgd")

R = np.array(sgd["accuracy"], dtype=float)
acc, bwt = R[-1].mean(), (R[-1] - R.diagonal())[:-1].mean()
assert np.allclose([acc, bwt], [sgd["acc"], sgd["bwt"]])
print(f"Task 1: {R[0, 0]:.1f}% when learned, {R[-1, 0]:.1f}% at the end.")
print(f"ACC {acc:.1f}%, BWT {bwt:.1f}")

# %% [markdown]
# ## Amphibian
#
# Amphibian replaces the single rate $\alpha$ by a learned *scale* $\lambda$ for each input of each
# layer. It steps along a gradient $G$, taken after a few trial steps on parts of the batch:
#
# $$
# \theta \leftarrow \theta - \max(\lambda, 0) \odot G.
# $$ (scaled-step)
#
# If the trial steps along some direction helped the batch as a whole, that direction's scale
# grows. If they hurt, it shrinks. Here $\odot$ multiplies element by element. While a scale is
# below zero, {eq}`scaled-step` leaves its weights alone. No image is stored: the scales are the
# method's only memory.
#
# We give it the same stream and the same initial weights. In the figure, each column follows one
# task from the moment it was learned. A column that darkens on the way down is being forgotten.

# %% tags=["nbval-ignore-output"]
amphibian = parameters.run(method="amphibian")
tables.results_table([sgd, amphibian]).round(1)

# %% mystnb={"image": {"alt": "Two accuracy matrices. SGD's columns fade; Amphibian's hold."}}
figures.plot_matrices([sgd, amphibian])
plt.show()

# %% [markdown]
# The diagonal shows each task just after it was learned, and there SGD does better. But its columns
# fade, while Amphibian's stay nearly as they were.
#
# ## Is it the scales?
#
# Amphibian differs from SGD in more than its scales: it also takes trial steps and clips its
# gradients. To isolate the scales, we run it again with their learning rate set to zero, so that
# they keep their initial value. If they are what protects old tasks, forgetting should return.

# %% tags=["nbval-ignore-output"]
fixed_scales = parameters.run(method="amphibian", settings={"scale_lr": 0})
tables.results_table([sgd, fixed_scales, amphibian]).round(1)

# %% mystnb={"image": {"alt": "Accuracy on task 1 over time. Only learned scales keep it level."}}
figures.plot_accuracy([sgd, fixed_scales, amphibian], task=1)
plt.show()

# %% [markdown]
# Part of it does. With fixed scales, the trial steps and the clipping already forget less than SGD,
# and learning the scales removes most of what is left. To see how, we count the scales that are
# still positive.

# %% mystnb={"image": {"alt": "Active scales by layer. The first layer drops to zero early on."}}
figures.plot_active_scales([amphibian])
plt.show()

# %% [markdown]
# The first convolution is switched off almost at once, and the other hidden layers close
# gradually. The head stays open, and it is safe, since each task has its own part of it. So the
# learned scales protect old tasks by holding back changes to what the tasks share. That has a
# price: a first layer that is off cannot improve, whatever later tasks would like from it.
#
# The exact figures vary with the seed and the processor. This cell fails if the story does.

# %%
if parameters.profile == "reduced":
    assert sgd["bwt"] < -12
    assert amphibian["bwt"] > max(-8, fixed_scales["bwt"])
    assert amphibian["acc"] > sgd["acc"] + 5
    assert amphibian["probes"]["active_scales"][-1]["conv1"] < 0.35

# %% [markdown]
# ## Summary
#
# - A gradient step on the current task ignores the earlier ones, so SGD overwrites them.
# - ACC and BWT, in {eq}`acc-bwt`, say how much is known at the end and how much was lost.
# - Amphibian learns which directions to stop moving in, and needs no stored images to do it.
#
# The [next chapter](split_cifar100.ipynb) runs the paper's own experiment.

# %% [markdown]
# ## Exercises
#
# ```{exercise} Learned, or kept?
# :label: split-the-score
# :nonumber:
#
# *Derivation, 10 min.* Let $D$ be the mean of the diagonal of $R$: how well tasks are known when
# they are learned. Write ACC in terms of $D$, BWT and $T$. Use this to split Amphibian's lead over
# SGD into a part due to learning and a part due to keeping. Can two methods have equal ACC and very
# different BWT?
# ```

# %% [markdown]
# ```{solution-start} split-the-score
# :class: dropdown
# ```
#
# Add and subtract $R_{j,j}$ in each term of ACC. The last task has not changed, so only $T - 1$
# differences remain:
#
# $$
# \mathrm{ACC} = D + \frac{T - 1}{T} \, \mathrm{BWT}.
# $$
#
# So any loss in BWT can be made up by a higher $D$, and ACC alone cannot tell the two apart. Here
# the whole of Amphibian's lead comes from keeping.


# %% tags=["nbval-ignore-output"]
def learned_and_kept(record):
    R = np.array(record["accuracy"], dtype=float)
    parts = np.array([R.diagonal().mean(), (len(R) - 1) / len(R) * record["bwt"]])
    assert np.isclose(parts.sum(), record["acc"])
    return parts


learning, keeping = learned_and_kept(amphibian) - learned_and_kept(sgd)
print(f"Amphibian's lead: {learning:+.1f} from learning, {keeping:+.1f} from keeping")
if parameters.profile == "reduced":
    assert learning < 0 < keeping

# %% [markdown]
# ```{solution-end}
# ```

# %% [markdown]
# ```{exercise} Forgetting from the peak
# :label: peak-forgetting
# :nonumber:
#
# *Code, 15 min.* BWT measures from the moment a task was learned. It misses a task that first
# improves and then falls. Write a measure that takes each old task's best accuracy *before* the
# last row, subtracts its final accuracy, and averages over the old tasks. `R` is a NumPy array with
# NaN above the diagonal. Which is larger, this measure or $-\mathrm{BWT}$? What does noise in the
# test scores do to it?
# ```


# %%
def peak_forgetting(R):
    raise NotImplementedError


exercises.check("peak-forgetting", peak_forgetting)

# %% [markdown]
# ```{solution-start} peak-forgetting
# :class: dropdown
# ```
#
# The diagonal is one of the candidates for the peak, so the measure is never below $-\mathrm{BWT}$.
# A maximum also picks out lucky tests. Below, a learner that forgets nothing is scored with noise,
# and seems to forget.


# %%
def peak_forgetting(R):
    return (np.nanmax(R[:-1, :-1], axis=0) - R[-1, :-1]).mean()


exercises.check("peak-forgetting", peak_forgetting)

# %%
for record in sgd, amphibian:
    assert peak_forgetting(np.array(record["accuracy"], dtype=float)) >= -record["bwt"] - 1e-9

noisy = 70 + np.random.default_rng(0).normal(0, 2, (500, 10, 10))
noisy[:, *np.triu_indices(10, 1)] = np.nan
bias = np.mean([peak_forgetting(R) for R in noisy])
assert bias > 1.5
print(f"No forgetting, and noise of 2 points: the measure averages {bias:.1f}")

# %% [markdown]
# ```{solution-end}
# ```

# %% [markdown]
# ```{exercise} Would smaller steps do?
# :label: smaller-steps
# :nonumber:
#
# *Experiment, 20 min.* A sceptic says that Amphibian only takes smaller steps, and that SGD at a
# lower rate would do as well. Decide what result would prove the sceptic right. Then test it, with
# `parameters.run(method="sgd", settings={"lr": ...})`.
# ```

# %% [markdown]
# ```{solution-start} smaller-steps
# :class: dropdown
# ```
#
# The sceptic needs a rate that matches Amphibian in ACC and in BWT *together*. A rate near zero
# would match its BWT by learning nothing. We try a third, a tenth and a thirtieth of the chosen
# rate.

# %% tags=["nbval-ignore-output"]
rates = [round(sgd["settings"]["lr"] / divisor, 4) for divisor in (3, 10, 30)]
slower = [parameters.run(method="sgd", settings={"lr": rate}) for rate in rates]
if parameters.profile == "reduced":
    assert max(record["acc"] for record in slower) < amphibian["acc"] - 5
    assert slower[1]["bwt"] < amphibian["bwt"] - 5
tables.results_table([sgd, *slower, amphibian]).round(1)

# %% [markdown]
# None comes near Amphibian's ACC, and at a tenth of the rate SGD still forgets far more. One rate
# slows learning along with forgetting. The scales can slow some directions and leave others fast.
#
# ```{solution-end}
# ```
