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
# # Run any experiment
#
# This notebook runs one method on one benchmark and shows its record. As built here, it runs
# Amphibian on the offline `digits` stream, which takes a few seconds. To run something else, edit
# the parameters below, or set them from a shell:
#
# ```bash
# papermill notebooks/experiment.ipynb out.ipynb --log-output \
#     -p method amphibian -p benchmark split-cifar100 -p seed 1 \
#     -p tasks 5 -y 'settings: {glances: 1, beta: 0.01}'
# ```
#
# `amphibian list` prints the methods, benchmarks and settings. A wrong name or type stops the
# notebook before any training. If a run is interrupted, the same command goes on from its last
# checkpoint; if it has finished, its record is reused.

# %%
import matplotlib.pyplot as plt

from amphibian_lib.chapters import read_parameters
from amphibian_lib.experiments.records import headline
from amphibian_lib.report import figures, tables

figures.use_style()

# %% tags=["parameters"]
profile = "reduced"  # "reduced" is digits; "full" is split-cifar100
seed = 0
method = "amphibian"
benchmark = None  # a name, or a folder of images; it overrides the profile's
tasks = None  # stop after this many
settings = {}  # changes to the benchmark's settings
data = None  # the folder of data sets
out = "runs"  # the folder for records and checkpoints
device = "auto"
probes = None  # any of "curves", "landscapes" and "transfer", or "all"
_declared = dict(globals())

# %%
parameters = read_parameters(globals())

# %% [markdown]
# ## Result
#
# ACC is the mean accuracy over all tasks at the end. BWT is the mean change on each earlier task
# since it was learned, so forgetting makes it negative.

# %% tags=["nbval-ignore-output"]
record = parameters.run()
print(headline(record), *record["notes"], sep="\n")

# %% mystnb={"image": {"alt": "The run's accuracy matrix as a triangular heat map."}}
figures.plot_matrices([record])
plt.show()

# %% [markdown]
# Each column follows one task from the moment it was learned. A column that darkens on the way
# down is a task being forgotten.
#
# If the method learns scales, the next figure shows how many are still positive in each layer.
# Weights whose scale is not positive do not move.

# %% mystnb={"image": {"alt": "The share of positive scales in each layer after each task."}}
if any(record["probes"]["active_scales"]):
    figures.plot_active_scales([record])
    plt.show()

# %% [markdown]
# ## Settings
#
# These come from the record, so they are the values that were used.

# %%
tables.settings_table(record)
