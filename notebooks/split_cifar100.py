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
# # Reproducing Split CIFAR-100
#
# [Saha and Roy](../book/bibliography.md) report that Amphibian learns twenty CIFAR-100 tasks in one
# pass, stores no images, and forgets almost nothing. Does an independent implementation agree?
#
# This page assumes ACC and BWT from the [previous chapter](forgetting.ipynb). Its CIFAR-100
# figures are **loaded** from the records of full runs in `results/paper/`. Its last section runs
# the same code **live** on `digits`, in about ten seconds, and shows how to repeat the full runs.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from IPython.display import display

from amphibian_lib.chapters import read_parameters
from amphibian_lib.experiments.records import headline
from amphibian_lib.report import figures, stored, tables

figures.use_style()

# %% tags=["parameters"]
profile = "reduced"  # "full" makes the live run a full one on Split CIFAR-100
seed = 0
data = None
out = None
device = "auto"
_declared = dict(globals())

# %%
parameters = read_parameters(globals())

# %% [markdown]
# (paper-table-a1)=
# (paper-table-a3)=
# ## The protocol
#
# The seed shuffles the 100 classes of CIFAR-100 into 20 tasks of 5, in the order that the authors'
# code draws for that seed. A tenth of each class is held out for validation, and the rest is seen
# once, in batches of 10. The method may take five *glances* at a batch, each a full update, before
# the batch is gone for good.
#
# The network has three convolutions of 160 filters and two hidden layers of 320 units. Each task
# has its own five outputs and the task is known at test time, so guessing scores 20%.
#
# We tuned nothing. The update rule is the one in the authors' code, and the settings are theirs.
# The table is read from a record, so it shows what was really run.

# %%
records = stored("paper", method="amphibian", benchmark="split-cifar100")
tables.settings_table(records[0])

# %% [markdown]
# Several of these settings are in the authors' code and not in the paper's Algorithm 1: both kinds
# of clipping, the averaged meta-loss, five inner steps, the head's own scales and the augmentation.
# [A later chapter](differences.ipynb) shows that some of them are essential.
#
# ## The result
#
# We call a result reproduced if its mean ACC is within 2 points of the published one, or within
# twice the published deviation if that is more. The ± is the standard deviation over seeds.

# %%
tables.beside_published(records).T

# %%
tables.results_table(records).round(2)

# %% [markdown]
# Both the accuracy and the low forgetting reproduce. (We divide BWT by $T - 1$, as the paper's
# Eq. 10 does. The authors' code divides by $T$, which would shrink ours by 5%.) Our seeds spread
# about twice as widely as the published ones.

# %%
results = tables.results_table(records)
assert tables.beside_published(records).loc["measured", "verdict"] == "reproduced"
assert abs(results["BWT (%)"].mean() + 1.3) < 0.25
assert 1.5 < results["ACC (%)"].std() / 0.96 < 2.5

# %% [markdown]
# ## How firm is it?
#
# Less firm than the verdict sounds. We have three more full runs, made on another processor, in
# which the seed is turned into a class order in another way. We made those first, and moved to the
# authors' orders when they fell short. Taken alone, they would not count as a reproduction.

# %%
other = stored("paper", method="amphibian", benchmark="split-cifar100-other-order")
tables.beside_published(other).T

# %% [markdown]
# The class order decides which five classes must be told apart in each task. It also decides what
# the network sees first, and as we find below, its first layer is fixed from then on. In the other
# orders, the first two tasks score much lower, and the later ones about the same:

# %%
rows = {}
for name, runs in ("the authors' orders", records), ("other orders", other):
    as_learned = np.array([np.diag(tables.accuracy_table(record)) for record in runs])
    rows[name] = {"tasks 1 and 2": as_learned[:, :2].mean(), "3 to 20": as_learned[:, 2:].mean()}
orders = pd.DataFrame(rows).rename_axis(columns="accuracy when learned (%)")
early, late = orders["the authors' orders"] - orders["other orders"]
assert abs(late) < 1.5 < 10 < early
orders.round(1)

# %% [markdown]
# Rounding matters too, because training amplifies it. Here is seed 0 twice, with the same batches
# and initial weights, on processors and commits whose matrix products round differently. Another
# thread count can do the same.

# %%
twice = [records[0], *stored("other-processor")]
instructions = [record["provenance"]["hardware"]["instructions"] for record in twice]
assert 1 < abs(twice[0]["acc"] - twice[1]["acc"]) < 2
tables.results_table(twice).set_axis(instructions).round(2)

# %% [markdown]
# The table at the top uses the first, which carries the probes of a
# [later chapter](analyses.ipynb). The verdict is the same with either. So rounding alone can move a
# run by a point or two, and our seeds differ by over three. Keep both in mind wherever this book
# has a single seed.

# %%
assert tables.beside_published([twice[1], *records[1:]]).loc["measured", "verdict"] == "reproduced"

# %% [markdown]
# ## What happens along the way
#
# If little is forgotten, each column of the accuracy matrix should keep its colour from top to
# bottom.

# %% mystnb={"image": {"alt": "A 20 by 20 accuracy matrix whose columns keep their colour."}}
figures.plot_matrices(records[:1])
plt.show()

# %% [markdown]
# They do. Tasks differ from each other far more than any one task changes over time.
#
# The next figure shows the mean accuracy over the tasks seen so far. The line is the mean of the
# seeds, and the band their range.

# %% mystnb={"image": {"alt": "Mean accuracy over the tasks seen, far above the line of chance."}}
figures.plot_accuracy(records)
plt.show()

# %% [markdown]
# The paper's explanation for the low forgetting is that more and more scales turn negative, which
# closes their directions. We see the same.

# %% mystnb={"image": {"alt": "Active scales by layer. conv1 is at zero from the first task on."}}
figures.plot_active_scales(records)
plt.show()

# %% [markdown]
# The first convolution stands out. In every seed, all 27 of its scales are off by the end of the
# first task, and are off at the end of every later one. So the other 19 tasks have to make do with
# the filters that the first task left.

# %%
first_layer = [task["conv1"] for r in records for task in r["probes"]["active_scales"]]
assert max(first_layer) == 0

# %% [markdown]
# ## What it cost
#
# These are minutes of processor time on one thread. "Other" is loading, augmenting, evaluating and
# checkpointing together. The runs shared a two-core virtual machine with other work, so their times
# vary. [Speed](../book/speed.md) has timings of a single glance.

# %%
tables.time_table(records).round(1)

# %%
origins = [record["provenance"] for record in records]
pd.DataFrame(
    {
        "commit": [origin["commit"][:7] for origin in origins],
        "torch": [origin["versions"]["torch"] for origin in origins],
        "processor": ["{cpu}, {instructions}".format_map(o["hardware"]) for o in origins],
    },
    pd.Index([record["seed"] for record in records], name="seed"),
)

# %% [markdown]
# ## Run it yourself
#
# The cell below runs the loop that made those records. In the reduced profile it runs on `digits`,
# a much smaller problem, so its result cannot be compared with the paper's.

# %% tags=["nbval-ignore-output"]
live = parameters.run(method="amphibian")
print(headline(live))
assert live["acc"] > 2.5 * live["chance"]

# %%
if tables.follows_paper(live):
    display(tables.beside_published([live]).T)

# %% [markdown]
# For the full protocol, run either of these. The first also gives you this page, with your run
# beside the paper's. CIFAR-100 is downloaded the first time. You can stop a run at any moment, and
# the same command goes on from where it was.
#
# ```bash
# papermill notebooks/split_cifar100.ipynb out.ipynb --log-output -p profile full -p seed 0
# amphibian run amphibian split-cifar100 --seed 0
# ```
