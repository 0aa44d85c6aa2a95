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
# ## The protocol
#
# The seed shuffles the 100 classes of CIFAR-100 into 20 tasks of 5. A tenth of
# each class is held out for validation, and the rest is seen once, in batches of 10. The method
# may take five *glances* at a batch, each a full update, before the batch is gone for good.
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
# [Settings](../book/settings.md) explains each, and gives the value that restores the print.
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
# The forgetting is as small as the paper says. (We divide BWT by $T - 1$, as its Eq. 10 does. The
# authors' code divides by $T$, which would shrink ours by 5%.) The accuracy is not reproduced: all
# three seeds fall short, by about three points on average.

# %%
results = tables.results_table(records)
assert results["ACC (%)"].max() < 63
assert round(65.0 - results["ACC (%)"].mean()) == 3

# %% [markdown]
# ## Why the gap?
#
# We do not know yet. This is how the candidates stand.
#
# - **The update rule is not the cause.** In float64, our weights and scales match recorded outputs
#   of the authors' code to rounding, batch after batch. That is one of the project's tests.
# - **The network, initialisation, split sizes and augmentation** follow their code. We compared
#   these by reading it.
# - **The class order differs.** The same seed gives another order here than in their code, and so
#   other groups of five classes. The first tasks may matter most, since the first layer is fixed
#   during them, as we see below. In our runs the first two score well below the rest:

# %%
as_learned = pd.DataFrame({r["seed"]: np.diag(tables.accuracy_table(r)) for r in records})
pd.DataFrame(
    {"tasks 1 and 2": as_learned[:2].mean(), "tasks 3 to 20": as_learned[2:].mean()}
).rename_axis(index="seed", columns="accuracy when learned (%)").round(1)

# %% [markdown]
# That table cannot separate hard classes from an untrained network. The direct test is the
# benchmark `split-cifar100-authors-order`, which draws the class order as their code does. It has
# not been run in full:
#
# ```bash
# amphibian run amphibian split-cifar100-authors-order --seed 0
# ```
#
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
# checkpointing together. The runs shared a two-core virtual machine, which slowed them;
# [Speed](../book/speed.md) has timings of a single glance.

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
#
# Training amplifies rounding differences, so another processor, thread count or commit can give
# another accuracy matrix for the same seed.
