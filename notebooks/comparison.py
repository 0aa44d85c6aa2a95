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
# # Amphibian against its rivals
#
# The paper's Table 1 puts Amphibian ahead of twelve baselines. It adapts their public code, without
# publishing the changes, and quotes five of the rows from the La-MAML paper. Does the order hold
# when all the methods see the same batches, from the same initial weights?
#
# This page assumes ACC and BWT, and the chapters on [replay](replay.ipynb),
# [regularisation](regularisation.ipynb), [projection](projection.ipynb) and
# [meta-learning](meta_learners.ipynb). Its CIFAR-100 figures are **loaded** from `results/paper/`.
# Its last section runs **live** on `digits`, in under a minute, with a method of your own.

# %%
import matplotlib.pyplot as plt
from IPython.display import Markdown, display

from amphibian_lib import Learner, check_method
from amphibian_lib.chapters import read_parameters
from amphibian_lib.report import comparison_figures, diverged, figures, stored
from amphibian_lib.report.comparison import by_problem, comparison, summary
from amphibian_lib.report.published import TABLE_1

figures.use_style()

# %% tags=["parameters"]
profile = "reduced"  # "full" makes the live runs full ones on Split CIFAR-100: a day on a CPU
seed = 0
data = None
out = None
device = "auto"
_declared = dict(globals())

# %%
parameters = read_parameters(globals())

# %% [markdown]
# ## The terms
#
# Every run follows the [protocol of the reproduction](split_cifar100.ipynb), at the
# [settings](../book/settings.md) of the paper's Table A.3. We tuned nothing. A seed fixes the class
# order, the batches, their augmentation and the initial weights, so two methods can be compared
# seed by seed.
#
# The verdict was fixed before the runs. A row is *reproduced* if its mean ACC is within 2 points of
# the published one, or within twice the published deviation if that is more. A row that is too
# *high* is not reproduced either. We added one rule afterwards: nor is a row with a seed that
# diverged. The published figures are means of three seeds; ours have the seeds that the table
# lists.
#
# Two rows are not in the paper. `sgd` does nothing about forgetting. `joint` is the same SGD on all
# twenty tasks shuffled together, still in one pass and with one glance, so it is no upper bound.
#
# (paper-table-1)=
# ## Accuracy

# %%
records = stored("paper", benchmark="split-cifar100")
full, *shortened = by_problem(records)
others = [*records, *diverged("paper")]
table = comparison(full, others, [*TABLE_1, "sgd", "joint"])
rows = summary(full, others).loc[table.index]
table[["ACC (%)", "published ACC", "verdict", "seeds"]]

# %% mystnb={"image": {"alt": "Each method's measured ACC as a dot, beside its published range."}}
comparison_figures.plot_against_published(rows)
plt.show()

# %% [markdown]
# *Measured ACC, over the seeds that finished, against the published one. A method with no dot has
# not been run in full.*
#
# ## Forgetting, and the distance from Amphibian
#
# The last column has one entry for each seed: the method's ACC less Amphibian's on the same stream.

# %%
table[["BWT (%)", "published BWT", "ACC minus Amphibian's"]]

# %% [markdown]
# The published rows of ER, GEM, A-GEM, MER and La-MAML are the quoted ones. MER's published BWT
# repeats A-GEM's digit for digit, and is probably a misprint.
#
# Amphibian is ahead of every baseline that we have run, but one. **SGP matches or beats it**, with
# even less forgetting, and is about five points above its own published row. La-MAML, the paper's
# closest rival, is three points behind on its one seed, forgets more, and takes five times as long.
# With 200 stored images, ER, GEM and A-GEM end within three points of plain SGD.

# %%
first_seed = summary([record for record in full if record["seed"] == 0])["acc"].dropna()
assert [*first_seed.sort_values().index[-2:]] == ["amphibian", "sgp"]
assert round(first_seed["amphibian"] - first_seed["la-maml"]) == 3
assert (
    round(rows.loc["la-maml", "training_minutes"] / rows.loc["amphibian", "training_minutes"]) == 5
)
assert round(rows.loc["sgp", "acc"] - rows.loc["sgp", "published_acc"]) == 5
assert (rows.loc[["er", "gem", "agem"], "acc"] - rows.loc["sgd", "acc"]).abs().max() < 3

# %% [markdown]
# ## The rows that miss
#
# Is a miss our bug? The tests check each rule against autograd and against an invariant that it
# must keep. What they cannot check is how the paper adapted each source, which it does not say. So
# for most misses we varied those choices, on the **validation** split of seed 0's first five tasks.
# None of this changed the settings above.

# %%
varied, failed = stored("open-choices", tasks=5), diverged("open-choices")
comparison(varied, failed).sort_index()[["ACC (%)", "BWT (%)", "seeds"]]

# %% [markdown]
# Three choices were run on all twenty tasks instead, and scored on the test split as the rows above
# are. We tuned nothing on them. NCL and ER have seed 0, and SGP has seed 1.

# %%
longer = stored("open-choices", tasks=20)
choices = ["ncl (free_head=True)", "er (standardise=True)", "sgp (clip=2.0)"]
free_head, standardised, clipped = (summary(longer, records).loc[name] for name in choices)
assert TABLE_1["ncl"].verdict(free_head["acc"]) == "reproduced"
assert round(standardised["acc"] - first_seed["er"]) == 2
assert abs(float(clipped["acc_minus_amphibian"])) < 1
comparison(longer, records, choices)[["ACC (%)", "BWT (%)", "ACC minus Amphibian's"]]

# %% [markdown]
# - **NCL is too low, probably through its head.** Its source protects the head as one layer, so old
#   tasks slow each new task's outputs. With the head left free, one seed is within the margin.
# - **ER is too low.** Its published row comes from code that standardises the images, which adds
#   two points on one seed: half of the gap. The rate of that code's TinyImageNet script is worse.
# - **DER++ and CLS-ER are too high.** Their source trains on the outputs of all tasks, and we do
#   not. Following it lowers DER++, but not CLS-ER. Replaying without fresh augmentation lowers
#   DER++ too; we have not tried that on CLS-ER, whose published BWT is positive, unlike ours.
# - **SI is just too low,** through one seed that forgets heavily. We found no open choice to try.
# - **SGP is too high,** and nothing that we tried lowers it, short of diverging.
# - **Online MAML** is discussed with [Table 3](meta_learners.ipynb).
# - **GPM, SGP and NCL diverge with seed 1,** on the second batch. Until the first task ends they
#   are plain SGD at a rate of 0.1, which is [unstable on the untrained network](differences.ipynb),
#   and their sources do not clip. EWC has that rate too, but we clip it. Clipped, SGP gets through,
#   level with Amphibian. GPM's two finished seeds are at the edge of its margin.

# %% [markdown]
# (paper-figure-4c)=
# (paper-figure-a1)=
# ## What each method costs
#
# *Extra memory* is every byte that a method keeps from one batch to the next, besides the network:
# stored images in float32, copies of the weights, bases, factors and scales. It is measured at the
# end of the run, and leaves out scratch space. *Training* is the median processor time on one
# thread, including the work at each task's end.

# %%
measured = table[rows["acc"].notna()]
measured[["training (min)", "extra memory (MB)"]]

# %% mystnb={"image": {"alt": "Bars of extra memory and training time, relative to Amphibian."}}
comparison_figures.plot_costs(rows)
plt.show()

# %% [markdown]
# *Our version of the paper's Figures 4c and A.1b. The paper's times are from a GPU, where the
# ratios can differ.*
#
# This is where Amphibian stands apart. SGP trains in about a third of the time, but keeps hundreds
# of times as much. Some of that is our trade of memory for speed: GPM and SGP keep a square
# projector beside each wide basis, and NCL keeps the inverse of each factor.

# %%
costs = rows[["training_minutes", "extra_bytes"]].astype(float)
time_ratio, memory_ratio = costs.loc["sgp"] / costs.loc["amphibian"]
assert 0.25 < time_ratio < 0.4 < 200 < memory_ratio

# %% [markdown]
# ## MER's first tasks
#
# MER takes hundreds of steps for each sample, so it has only its first six tasks, on seed 0. A run
# shortened with `--tasks` is compared with Amphibian after as many tasks, and never with the
# published number.

# %%
for group in shortened:
    display(Markdown(f"**The first {group[0]['tasks']} tasks**"))
    display(comparison(group, records).filter(regex="ACC|BWT|seeds"))
for method in rows.index[rows["acc"].isna()]:
    print(f"amphibian run {method} split-cifar100 --out results/paper")

# %% [markdown]
# That command fills its row; at the rate of these six tasks, in over five hours.
# `amphibian report results/paper` prints the tables above, and exports them as CSV, Markdown or
# LaTeX.
#
# ## Add a method of your own
#
# A method is a name, its settings, and a rule. This one is EWC with every weight equally important:
# it pulls all of them towards where the last task left them.


# %%
class Tethered(Learner):
    name = "tethered"

    class Settings(Learner.Settings):
        lr: float = 0.3
        strength: float = 0.05

    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.register_buffer("anchor", self.gradients.read())

    def learn(self, weights, x, y):
        loss, gradient = self.gradients.on(x, y).gradient(weights)
        if self.tasks_done:
            gradient += self.settings.strength * (weights - self.anchor)
        weights -= self.settings.lr * gradient
        return loss

    def consolidate(self, data):
        self.anchor.copy_(self.gradients.read())


check_method(Tethered)

# %% [markdown]
# `check_method` has confirmed that it resumes from a checkpoint, stores no samples, and that its
# penalty acts. Now it can join the others. The reduced profile takes the first four tasks of
# `digits`, with one seed. That shows the machinery at work, and is no ranking: the baselines were
# [tuned on `digits`](../book/settings.md#the-settings-on-digits), and Amphibian and `tethered` were
# not.

# %% tags=["nbval-ignore-output"]
tasks = 4 if parameters.profile == "reduced" else None
live = [parameters.run(method=method, tasks=tasks) for method in [*table.index, "tethered"]]
comparison(live)[["ACC (%)", "BWT (%)", "extra memory (MB)"]]

# %%
found = summary(live)
assert found.loc["tethered", "extra_bytes"] == live[-1]["memory"]["model_bytes"]
assert found["acc"].median() > 2.5 * live[0]["chance"]

# %% [markdown]
# ## Summary
#
# - Amphibian's row reproduces, as do those of GEM, A-GEM and EWC, and La-MAML's on one seed.
# - Its lead is less clear than in the paper: SGP equals it, and La-MAML, DER++ and CLS-ER come
#   close.
# - No method near its accuracy is near its memory.
#
# The [next chapter](analyses.ipynb) asks whether it also learns faster.
