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
# # From MAML to Amphibian
#
# Online MAML has Amphibian's inner loop and its meta-loss, and it forgets. A few changes lead from
# one to the other. Which of them stops the forgetting?
#
# This chapter assumes the [inner loop](inner_loop.ipynb) and the [scale
# update](scale_update.ipynb). By the end you can write MAML, Meta-SGD, La-MAML and Amphibian as
# variations of one rule, and read the paper's Table 3. The derivations and the runs on `digits` are
# **live**, in under a minute of one CPU core. The CIFAR-100 figures are **loaded** from
# `results/paper/`. The sources are in the [bibliography](../book/bibliography.md).

# %%
import copy

import matplotlib.pyplot as plt
import pandas as pd
import torch
from torch import nn
from torch.func import grad
from torch.testing import assert_close

from amphibian_lib import MAML, Amphibian, LaMAML, LaMAMLNoRehearsal, MetaSGD
from amphibian_lib.chapters import read_parameters
from amphibian_lib.report import analyses, diverged, figures, stored, tables, toy
from amphibian_lib.report.comparison import comparison, summary
from amphibian_lib.report.published import TABLE_3, TRANSFER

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
# ## What they share
#
# Every method here cuts the batch into parts $B_1, \dots, B_k$, and takes a trial step on each,
# with a rate $r$ for each weight. It scores every step on some samples $Q$, which for now are the
# batch itself:
#
# $$
# \begin{aligned}
# \theta_i &= \theta_{i-1} - r \odot \nabla \ell(\theta_{i-1}; B_i), \\
# L &= \frac{1}{k} \sum_{i=1}^{k} \ell(\theta_i; Q).
# \end{aligned}
# $$ (meta-shared)
#
# Each element of an inner gradient is clamped to $\pm 1$, and the gradients of $L$ are clipped to a
# norm of 1, as [in Amphibian](from_scratch.ipynb). The methods differ in what they do with them.


# %%
def meta_loss(theta, r, batch, Q, loss, hold):
    scores = []
    for part in batch:
        theta = theta - r * hold(grad(loss)(theta, part).clamp(-1, 1))
        scores.append(loss(theta, Q))
    return sum(scores) / len(scores)


def meta_gradients(theta, r, batch, Q, loss, hold=torch.clone):
    both = grad(meta_loss, (0, 1))(theta, r, batch, Q, loss, hold)
    return [g * (1 / (g.norm() + 1e-6)).clamp(max=1) for g in both]


# %% [markdown]
# ## Online MAML: learn the weights
#
# MAML (Finn et al.) keeps $r$ fixed, and steps the weights along the exact meta-gradient
# {eq}`exact-meta-gradient`, at a constant rate $\alpha$:
#
# $$
# \theta \leftarrow \theta - \alpha \, \nabla_\theta L.
# $$ (meta-maml)
#
# This rewards [alignment](alignment.ipynb) within the current batch. But its only state is the
# weights, so nothing records which of them an old task needs.

# %%
ALPHA, ETA = 0.25, 0.1


def maml(theta, r, *problem):
    to_theta, _ = meta_gradients(theta, r, *problem)
    return theta - ALPHA * to_theta, r


# %% [markdown]
# ## Online Meta-SGD: learn the rates too
#
# $L$ depends on the rates, so Meta-SGD (Li et al.) descends it in them as well:
#
# $$
# r \leftarrow r - \eta \, \nabla_r L.
# $$ (meta-rates)
#
# Like Amphibian's scales, the rates now add up evidence over the whole stream. But they act only in
# the trial, which is thrown away. The step that is kept is still {eq}`meta-maml`.


# %%
def meta_sgd(theta, r, *problem):
    to_theta, to_r = meta_gradients(theta, r, *problem)
    return theta - ALPHA * to_theta, r - ETA * to_r


# %% [markdown]
# ## La-MAML: let the rates govern the step
#
# *Look-ahead MAML* (Gupta et al.) updates the rates first, and then uses them for the real step. A
# negative rate would climb the loss, so it takes the positive part:
#
# $$
# \theta \leftarrow \theta - \max(r, 0) \odot \nabla_\theta L.
# $$ (meta-la-maml)
#
# Now a weight whose rate has fallen to zero or below stays where it is.


# %%
def la_maml(theta, r, *problem):
    to_theta, to_r = meta_gradients(theta, r, *problem)
    r = r - ETA * to_r
    return theta - r.relu() * to_theta, r


# %% [markdown]
# As its authors published it, La-MAML also rehearses. $Q$ is the batch together with a draw from a
# [reservoir](replay.ipynb), while the trial steps use the batch alone. A rate then falls if
# stepping on new samples hurts *old* ones, which is a direct measure of forgetting. The Amphibian
# paper removes the reservoir, to get a rival that, like Amphibian, stores no samples.
#
# ## Amphibian: share the rates
#
# Apart from the settings, three changes remain.
#
# 1. **First order.** The inner gradients are held constant, as in {eq}`first-order`.
# 2. **No climbing in the trial.** The inner loop also uses $\max(r, 0)$, and the gradient passes
#    straight through to $r$. La-MAML's inner loop uses $r$ as it is.
# 3. **One rate for each input** of a layer, where La-MAML has one for each weight.
#
# Our example has a single output, so the third change does not show in it.


# %%
def amphibian(theta, r, *problem):
    to_theta, to_r = meta_gradients(theta, r.relu(), *problem, hold=torch.detach)
    r = r - ETA * to_r
    return theta - r.relu() * to_theta, r


# %% [markdown]
# We compare all five with the library, on the logistic form of the example, with the same shuffles
# and draws. The learned rates start with one below zero, so that the check covers that case. The
# stream is too short to fill the reservoir, which therefore holds every earlier sample.

# %%
tasks = toy.tasks(parameters.seed)
torch.manual_seed(parameters.seed)


def check(method, rule, rates=(-0.05, ALPHA), **settings):
    theta, r, past = torch.tensor([0.5, -1.5]), torch.tensor(rates), torch.empty(0, 3)
    learner = method(toy.classifier(theta), glances=1, inner_steps=None, **settings)
    if method is not MAML:
        (learner.scale_vector if method is Amphibian else learner.rates).copy_(r)
    for batch in torch.cat([task[:4] for task in tasks]):
        torch.set_rng_state(learner.generator.get_state())
        learner.observe(*toy.labelled(batch))
        Q = batch = batch[torch.randperm(len(batch))]
        if "replay" in settings and len(past):
            Q = torch.cat([batch, past[torch.randint(len(past), [settings["replay"]])]])
        theta, r = rule(theta, r, batch, Q, toy.logistic_loss)
        past = torch.cat([past, batch])
        assert_close(learner.model[0].weight[0], theta)


check(MAML, maml, (ALPHA, ALPHA), rate_init=ALPHA, outer_lr=ALPHA, clip=1)
check(MetaSGD, meta_sgd, rate_lr=ETA, outer_lr=ALPHA, clip=1)
check(LaMAMLNoRehearsal, la_maml, rate_lr=ETA)
check(LaMAML, la_maml, rate_lr=ETA, replay=4)
check(Amphibian, amphibian, scale_lr=ETA)

# %% [markdown]
# ## With two weights
#
# We run the four rules that store no samples. Task 1's steep walls should lower the first rate
# wherever it is learned. That should protect task 1 only where the rates govern the real step.

# %%
paths, forgotten = {}, {}
rules = {"MAML": maml, "Meta-SGD": meta_sgd, "La-MAML": la_maml, "Amphibian": amphibian}
for name, rule in rules.items():
    states = [(torch.zeros(2), torch.full([2], ALPHA))]
    for batch in torch.cat(tasks):
        states.append(rule(*states[-1], batch, batch, toy.loss))
    paths[name] = torch.stack([theta for theta, _ in states])
    forgotten[name], rate = toy.loss(paths[name][-1], tasks[0]), states[toy.BATCHES][1][0]
    assert rate < 0.1 or name == "MAML"
    print(f"{name}: r₁ is {rate:.2f} after task 1, whose loss ends at {forgotten[name]:.2f}")
assert max(forgotten["La-MAML"], forgotten["Amphibian"]) < 0.8
assert min(forgotten["MAML"], forgotten["Meta-SGD"]) > 1.3

# %% mystnb={"image": {"alt": "Meta-SGD leaves the valley. La-MAML and Amphibian stay inside it."}}
toy.plot_paths(tasks, {name: paths[name] for name in ("Meta-SGD", "La-MAML", "Amphibian")})
plt.show()

# %% [markdown]
# *Meta-SGD learns that $w_1$ should move slowly, and moves it anyway. La-MAML without rehearsal
# takes nearly the same path as Amphibian.*
#
# With averaging, clipping and a smaller $\eta$, the first rate ends small but positive. It is the
# ratio of the rates that protects task 1.
#
# So with one output, the change that matters is {eq}`meta-la-maml`. A real layer has many outputs,
# and there the third change comes in. A shared rate $\lambda_b$ stands for every $r_{ab}$ in its
# column, so by the chain rule its gradient is the *sum* of theirs:
#
# $$
# \frac{\partial L}{\partial \lambda_b} = \sum_a \frac{\partial L}{\partial r_{ab}}.
# $$ (meta-sharing)
#
# It pools the evidence of all the outputs, and closes an input for all of them at once. By
# {eq}`response-change`, that is what leaves an old response untouched. We check the sum on a layer
# with three outputs, with no clipping, against La-MAML at first order.

# %%
torch.manual_seed(parameters.seed)
layer, x, y = nn.Sequential(nn.Linear(4, 3, bias=False)), torch.randn(10, 4), torch.randint(3, [10])
same = {"glances": 1, "inner_steps": None}
each = LaMAMLNoRehearsal(
    copy.deepcopy(layer), rate_init=0.5, rate_lr=1, second_order=False, clip=None, **same
)
shared = Amphibian(layer, head_scales="per_input", inner_clip=None, outer_clip=None, **same)
shared.generator.set_state(each.generator.get_state())
for learner in each, shared:
    learner.observe(x, y)
assert_close(shared.scale_vector - 0.5, (each.rates.view(3, 4) - 0.5).sum(0))

# %% [markdown]
# ## On a network
#
# We run all five on the first five tasks of `digits`, beside SGD, with one seed. This shows how the
# methods behave, and is no ranking: the baselines were
# [tuned on `digits`](../book/settings.md#the-settings-on-digits), on a coarse grid, and Amphibian
# was not.
#
# The last row is a control. It is Amphibian with a scale for each weight, so it makes the first two
# changes and not the third. If sharing matters, it should do worse than Amphibian.

# %% tags=["nbval-ignore-output"]
torch.set_default_dtype(torch.float32)
length = 5 if parameters.profile == "reduced" else None
methods = ["sgd", "maml", "meta-sgd", "la-maml-no-rehearsal", "la-maml", "amphibian"]
runs = {method: parameters.run(method=method, tasks=length) for method in methods}
unshared = parameters.run(method="amphibian", tasks=length, settings={"layer_scales": "per_weight"})

live = [*runs.values(), unshared]
table = comparison(live, methods=[tables.label(record) for record in live])
table[["ACC (%)", "BWT (%)", "extra memory (MB)"]]

# %% mystnb={"image": {"alt": "Accuracy on task 1. Amphibian and La-MAML with replay hold it."}}
figures.plot_accuracy([*runs.values()], task=1)
plt.show()

# %% [markdown]
# *The first task, as the others are learned.*
#
# MAML and Meta-SGD forget nearly as much as SGD. Once the rates govern the step, much of that goes,
# and La-MAML removes the rest by rehearsing. Amphibian does as well with no samples, and with less
# memory. The control ends below it in both scores, though one seed cannot say by how much. What
# sharing does to the rates is plainer. We count those that are still positive at the end.

# %% tags=["nbval-ignore-output"]
active = {
    "La-MAML, no rehearsal": runs["la-maml-no-rehearsal"]["probes"]["active_scales"][-1],
    "Amphibian, per weight": unshared["probes"]["active_scales"][-1],
    "Amphibian": runs["amphibian"]["probes"]["active_scales"][-1],
}
(100 * pd.DataFrame(active)).round().astype(int).rename_axis(columns="positive rates (%)")

# %% [markdown]
# With a rate for each weight, nearly every rate stays positive. Shared, they close the first layer,
# and parts of the next two. So on this short stream, a method can forget little without closing
# much. On CIFAR-100, [a scale for each weight forgets heavily](differences.ipynb).
#
# Holding the weights back has a price. Over these five tasks, MAML ends with about Amphibian's ACC
# although it forgets far more, so it must have learned each task better in the first place.

# %%
if parameters.profile == "reduced":
    bwt = {method: record["bwt"] for method, record in runs.items()}
    assert max(bwt["maml"], bwt["meta-sgd"]) < min(-5, bwt["amphibian"])
    assert min(bwt["amphibian"], bwt["la-maml"]) > -7
    assert bwt["la-maml-no-rehearsal"] > min(bwt["maml"], bwt["meta-sgd"])
    assert unshared["acc"] < runs["amphibian"]["acc"] + 3
    assert active["Amphibian"]["conv1"] < 0.5 < active["Amphibian, per weight"]["conv1"]
    assert active["La-MAML, no rehearsal"]["conv1"] > 0.5

# %% [markdown]
# (paper-table-3)=
# ## The paper's Table 3
#
# The paper makes this comparison on Split CIFAR-100, in its section 6.2. In its table, each step
# from MAML to Amphibian raises ACC, and the last step removes most of the forgetting. Here are its
# rows beside our stored runs of all twenty tasks. The
# [comparison](comparison.ipynb) gives the rule for a verdict, and has La-MAML with rehearsal.

# %%
records = stored("paper", benchmark="split-cifar100")
full = [record for record in records if record["tasks"] == 20]
table = comparison(full, [*records, *diverged("paper")], TABLE_3)
table[["ACC (%)", "published ACC", "verdict"]]

# %%
table[["BWT (%)", "published BWT", "seeds"]]

# %% [markdown]
# The top three rows reproduce, two of them on one seed, and so does the main point: only Amphibian
# avoids heavy forgetting. MAML's row does not: it is *above* its published row, and above Meta-SGD.

# %%
acc, bwt = (summary(full)[key] for key in ("acc", "bwt"))
assert table.index[table["verdict"] != "reproduced"].tolist() == ["maml"]
assert acc["maml"] > acc["meta-sgd"]
assert max(bwt[method] for method in TABLE_3 if method != "amphibian") < -10 < bwt["amphibian"]

# %% [markdown]
# The likely cause is our guess at its settings. Our MAML takes 2 glances, Meta-SGD 5 and La-MAML
# 10, so the rows differ in more than their rules. The paper makes each row from the one before by
# changing only how the rates are used. Here is MAML at Meta-SGD's rates and glances, on the
# validation split of seed 0's first five tasks.

# %%
varied = stored("open-choices", method="maml")
ours, as_meta_sgd = sorted(varied, key=lambda record: record["settings"]["glances"])
assert round(ours["acc"] - as_meta_sgd["acc"]) == round(acc["maml"] - TABLE_3["maml"].acc) == 4
comparison(varied)[["ACC (%)", "BWT (%)"]]

# %% [markdown]
# On this one short run it forgets more, and loses four points, which is the size of the gap.
#
# The table's third measure is [few-shot forward transfer](analyses.ipynb): the accuracy on the next
# task after a few steps on a few of its samples. The paper names no optimiser or rate for those
# steps, so a measured figure need not match the published one in level.

# %%
probed = [r for r in full if tables.follows_paper(r) and "transfer" in r["probes"]]
rows = {}
for method, published in TRANSFER.items():
    own = [record for record in probed if record["method"] == method]
    found = analyses.transfer_table(own)["transfer (%)"]
    rows[method] = [tables.spread(found.mean(), found.std(), 1), tables.spread(*published, 1)]
pd.DataFrame(rows, ["measured transfer (%)", "published (%)"]).T.rename_axis("method")

# %% [markdown]
# We do not see the published order. With the same SGD steps for all, the four are within three
# points, on one seed, and Amphibian is not ahead.
#
# ## Where ours differ from their source
#
# La-MAML follows its authors' code, except that our [reservoir](replay.ipynb) is uniform, where
# theirs is off by one.
#
# The Amphibian paper describes its three ablations in words, and gives neither code nor settings
# for them. La-MAML without rehearsal keeps La-MAML's settings. Meta-SGD and MAML take those of the
# variants in the La-MAML scripts that have the same rules, though those have a memory. That
# includes fewer glances, and clipping at 2 instead of 1. We tuned none of the three on CIFAR-100,
# so a gap from a published row may be one of settings.
#
# ## Summary
#
# - MAML's meta-loss does not protect old tasks, and neither do rates that act only in the trial.
# - La-MAML lets the rates govern the real step, {eq}`meta-la-maml`. With two weights that is
#   enough, and on `digits` it removes much of the forgetting.
# - Amphibian shares a rate down each column, {eq}`meta-sharing`. On `digits` that is what closes
#   whole inputs, and it takes less memory.
#
# The [next chapter](comparison.ipynb) sets all the methods side by side.

# %% [markdown]
# ## Exercises
#
# These return to small examples, in double precision.

# %%
torch.set_default_dtype(torch.float64)

# %% [markdown]
# ```{exercise} What rehearsal tells the rates
# :label: rehearsed-rates
# :nonumber:
#
# *Derivation, 20 min.* Take one inner step, on the whole batch $B$, and let $Q$ be $B$ with as many
# replayed samples $R$. Ignore the clipping. Find $-\nabla_r L$ at $r = 0$, in terms of the
# gradients $g_B$ and $g_R$. When does a rate fall? Could it fall there without rehearsal? At task
# 1's solution, does replaying task 1 give any warning about $w_1$?
# ```

# %% [markdown]
# ```{solution-start} rehearsed-rates
# :class: dropdown
# ```
#
# The trial ends at $\theta - r \odot g_B$, and the gradient on $Q$ is the mean of the two. So
#
# $$
# -\nabla_r L = \tfrac{1}{2} \, g_B \odot (g_B + g_R).
# $$
#
# A rate falls where the old gradient opposes the new one and is larger. Without rehearsal this is
# $g_B^2$, and only a step of finite size can lower a rate. At task 1's solution $g_R = 0$, so there
# is no warning at this order. It comes once some harm is done, as at $(0.5, 2.5)$.

# %%
new, old = tasks[1][0], tasks[0][0]
for point, signs in ([0.0, 2.0], [1, 1]), ([0.5, 2.5], [-1, 1]):
    theta, Q = torch.tensor(point), torch.cat([new, old])
    rise = -grad(meta_loss, 1)(theta, torch.zeros(2), new[None], Q, toy.loss, torch.clone)
    g_B, g_R = (grad(toy.loss)(theta, samples) for samples in (new, old))
    assert_close(rise, g_B * (g_B + g_R) / 2)
    assert rise.sign().tolist() == signs

# %% [markdown]
# ```{solution-end}
# ```

# %% [markdown]
# ```{exercise} Did Meta-SGD know?
# :label: borrowed-rates
# :nonumber:
#
# *Experiment, 20 min.* Meta-SGD forgets in the example with two weights. Either its rates hold
# nothing useful, or it fails to use them. Tell these apart. Train it on task 1, freeze its rates,
# and learn task 2 by plain gradient steps at those rates. Choose controls that separate the rates'
# *size* from their *pattern*.
# ```

# %% [markdown]
# ```{solution-start} borrowed-rates
# :class: dropdown
# ```
#
# One control gives both weights the mean rate, and the other swaps the two rates. Both keep the
# size.

# %%
end, learned = torch.zeros(2), torch.full([2], ALPHA)
for batch in tasks[0]:
    end, learned = meta_sgd(end, learned, batch, batch, toy.loss)

lost = {}
for name, r in {"learned": learned, "mean": learned.mean(), "swapped": learned.flip(0)}.items():
    theta = end
    for batch in tasks[1]:
        theta = theta - r * grad(toy.loss)(theta, batch)
    assert toy.loss(theta, tasks[1]) < 0.01
    lost[name] = toy.loss(theta, tasks[0])
    print(f"At the {name} rates, task 1's loss ends at {lost[name]:.2f}")
assert 2 * lost["learned"] < min(forgotten["Meta-SGD"], lost["mean"])
assert lost["mean"] < lost["swapped"]

# %% [markdown]
# All three solve task 2, and only the learned pattern protects task 1. So Meta-SGD had found the
# direction to avoid. What it lacks is {eq}`meta-la-maml`.
#
# ```{solution-end}
# ```
