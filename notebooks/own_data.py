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
# # Your own data, network and method
#
# How do you find out whether Amphibian suits *your* problem? By the end you can go from a folder of
# images to a table of methods, with a network and a method of your own.
#
# It runs **live** in about half a minute, on a small folder that it makes. To run it on yours:
#
# ```bash
# papermill notebooks/own_data.ipynb out.ipynb -p benchmark ./photos
# ```

# %%
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image
from torch import nn
from torch.utils.data import TensorDataset

from amphibian_lib import GPM, SGD, Amphibian, check_method, run, search
from amphibian_lib.chapters import read_parameters
from amphibian_lib.data.sources import digits
from amphibian_lib.experiments.records import headline
from amphibian_lib.report import figures, stored
from amphibian_lib.report.comparison import comparison

figures.use_style()

# %% tags=["parameters"]
profile = "reduced"  # "full" makes the example folder from all 4,000 digits
seed = 0
benchmark = None  # the path of your folder
data = None
out = None
device = "auto"
_declared = dict(globals())

# %%
parameters = read_parameters(globals())

# %% [markdown]
# ## A folder
#
# Each class needs a folder of its own, and nothing else is required. Ours is untidy on purpose:
# seven classes of unequal size, images of several sizes and formats, a stray file, and no split.

# %%
work = tempfile.TemporaryDirectory()
folder, source = Path(work.name, "photos"), digits().train
for digit, name in enumerate(["zero", "one", "two", "three", "four", "five", "six"]):
    (folder / name).mkdir(parents=True)
    rows = source.of_class(digit)[: 30 + 5 * digit if parameters.profile == "reduced" else None]
    for row in rows:
        image = Image.fromarray(source.pixels[row, ..., 0]).resize((28 + row % 40,) * 2)
        image.save(folder / name / f"{row}.{['png', 'JPG', 'webp'][row % 3]}")
(folder / "notes.txt").write_text("Taken in May")

folder = parameters.benchmark or folder
options = {"out": parameters.out or work.name, "device": parameters.device}

# %% [markdown]
# `amphibian run amphibian ./photos` is all that a shell needs. Before it trains, a run says what it
# found. Read that: it is where a misplaced folder or a leak shows up.

# %% tags=["nbval-ignore-output"]
record = run("amphibian", folder, parameters.seed, **options)
print(headline(record))

# %% [markdown]
# The seed made the missing splits and ordered the classes. The seventh class would have been a task
# by itself, with no wrong answer, so it joined the last one.
# [Data](../book/data.md#your-own-images) has the rules and the limits.

# %%
assert record["acc"] > record["chance"] + (0 if parameters.benchmark else 25)

# %% [markdown]
# ## The two rates
#
# On your data or network, `run` does not use the paper's λ⁰ and η. We scored nine pairs on three
# unlike folders, each with three networks: the default one, a small ResNet and a small transformer.
# This table is **loaded** from `results/own-defaults/`: validation ACC, one seed, two tasks of five
# classes. The folders hold the first 40 to 150 training images of each class of Imagenette,
# notMNIST and CIFAR-10.

# %%
runs = pd.DataFrame(
    {
        "λ⁰": r["settings"]["scale_init"],
        "η": r["settings"]["scale_lr"],
        "folder": r["benchmark"].removeprefix("own:"),
        "network": r.get("own_network", "default").split()[0],
        "acc": r["acc"],
        "first layer": 100 * next(iter(r["probes"]["active_scales"][-1].values())),
    }
    for r in stored("own-defaults", method="amphibian")
)
tuning = runs[runs["folder"] != "tinyimagenet"].copy()
tuning["behind"] = tuning.groupby(["folder", "network"])["acc"].transform("max") - tuning["acc"]
summary = {"mean ACC": ("acc", "mean"), "most behind the best": ("behind", "max")}
summary["first layer active (%)"] = ("first layer", "mean")
pairs = tuning.groupby(["λ⁰", "η"]).agg(**summary)
assert pairs["mean ACC"].idxmax() == pairs["most behind the best"].idxmin() == (0.1, 0.1)
pairs.round(1)

# %% [markdown]
# We took (0.1, 0.1), which is best on average and never far behind. The paper's (0.5, 1) is about
# as good on average, but stands next to a cliff: with its λ⁰ and a lower η, several runs end at
# chance. Our pair does not save the first layer. It too switches most of it off, and the pairs that
# keep it on score lower.
#
# Here are both on a fourth folder, twenty classes of TinyImageNet, which played no part in the
# choice. Both learn, as chance is 20%, and neither is clearly the better.

# %%
check = runs[runs["folder"] == "tinyimagenet"].pivot_table("acc", ["λ⁰", "η"], "network")
assert check.loc[(0.1, 0.1)].min() > 30
check.round(1)

# %% [markdown]
# Your data may differ, so search. `search` scores the validation split alone. With no lists of
# values it tries each rate at its default, a fifth of it and five times it. Report with the same
# seed, since the seed decides which images are held out for testing.

# %% tags=["nbval-ignore-output"]
grid = {"scale_init": [0.02, 0.1, 0.3], "glances": 2}
best = search("amphibian", folder, grid, parameters.seed, workers=0, **options)
best

# %% [markdown]
# ## Your network
#
# Pass a function that builds it for a number of outputs, so that each seed gets its own initial
# weights. A ready-made `nn.Module`, such as a pretrained one, works too; a copy of it is trained.


# %%
def network(outputs):
    return nn.Sequential(
        nn.Conv2d(3, 16, 5, stride=4).requires_grad_(False),
        nn.Conv2d(16, 16, 3, groups=4),
        nn.GroupNorm(4, 16),
        nn.GELU(),
        nn.Flatten(),
        nn.Dropout(0.1),
        nn.Linear(400, 32),
        nn.GELU(),
        nn.Linear(32, outputs),
    )


treatments = {method.name: method(network(6), 2).treatment() for method in (Amphibian, GPM)}
pd.DataFrame(treatments).filter(like="weight", axis=0)

# %% [markdown]
# Check this table before you trust a comparison. GPM can protect only plain linear and
# convolutional layers, so it freezes the others once the first task ends. What a method cannot
# handle at all, it refuses by name.
#
# ## Your method
#
# A subclass with a name is a method. This one is SGD whose rate falls with each task.


# %%
class Slowing(SGD):
    name = "slowing"

    def learn(self, weights, x, y):
        loss, gradient = self.gradients.on(x, y).gradient(weights)
        weights -= 0.1 / (1 + self.tasks_done) * gradient
        return loss


check_method(Slowing)

# %% tags=["nbval-ignore-output"]
records = [
    run(method, folder, parameters.seed, network=network, progress=False, **options)
    for method in ("amphibian", "gpm", "er", "slowing")
]
table = comparison(records)[["ACC (%)", "BWT (%)", "extra memory (MB)"]]
table.rename(index=lambda name: name.split()[0])

# %% [markdown]
# That is one seed and a few dozen test images, so it ranks nothing. For a result, give several
# seeds to a [sweep](../book/sweeps.md).
#
# ## Data that is not a folder
#
# Any torch `Dataset` of pairs (x, label) works, and the samples need not be images.

# %% tags=["nbval-ignore-output"]
random = np.random.default_rng(0)
y = torch.arange(600) % 6
x = torch.tensor(random.normal(size=(6, 20))[y] + random.normal(size=(600, 20)))
points = run("amphibian", TensorDataset(x, y), progress=False, **options)
print(headline(points))

# %%
assert points["acc"] > 90

# %% [markdown]
# ## Summary
#
# - A folder of class folders is enough. Read the summary that a run prints.
# - The default rates were near the best that we tried, and `search` may do better. With so few
#   photographs, expect little: on TinyImageNet we reached about 40%, where chance is 20%.
# - `treatment()` shows what each method does with each of your parameters.

# %% [markdown]
# ## Exercises
#
# ```{exercise} A leak that no summary shows
# :label: near-copies
# :nonumber:
#
# *Experiment, 20 min.* Make images of pure noise with random labels, so that nothing can be
# learned. Put each in both the training and the test set, with one value changed. What ACC does a
# run report, and does its summary warn you? What real data is like this?
# ```

# %% [markdown]
# ```{solution-start} near-copies
# :class: dropdown
# ```
#
# The check finds exact copies alone, so it reports no shared image, and the run scores far above
# chance by memorising. Frames of one video, bursts from one camera and scans of one patient leak in
# the same way. Split such data yourself, by video or by patient.

# %% tags=["nbval-ignore-output"]
torch.manual_seed(0)
noise, labels = torch.randn(60, 3, 16, 16), torch.arange(60) % 2
nearly = noise.clone()
nearly[:, 0, 0, 0] += 0.01
leaky = {"train": TensorDataset(noise, labels), "test": TensorDataset(nearly, labels)}
leaked = run("er", leaky, **options)
assert leaked["acc"] > 70
print(headline(leaked))

# %% [markdown]
# ```{solution-end}
# ```

# %% [markdown]
# ```{exercise} How many test images?
# :label: test-size
# :nonumber:
#
# *Derivation, 10 min.* A learner is right with probability $p$ on each of $n$ independent test
# images. Find the standard error of its accuracy. At $p = 0.9$, how many images bring it under one
# point? What is it for the example folder, which has about sixty?
# ```

# %% [markdown]
# ```{solution-start} test-size
# :class: dropdown
# ```
#
# The count is binomial, so the error is $\sqrt{p(1 - p)/n}$. One point takes 900 images. Sixty give
# about four points, before any variation between seeds, so small gaps in the table above mean
# nothing.

# %%
for n, points in (900, 1), (60, 3.9):
    assert abs(100 * (random.binomial(n, 0.9, 10_000) / n).std() - points) < 0.2

# %% [markdown]
# ```{solution-end}
# ```
