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
# # FOML's experiments
#
# FOML's appendix reports that it learns new tasks faster than six baselines, most of which are told
# where the tasks begin. Does that order hold here?
#
# This page assumes the [previous chapter](foml.ipynb). It runs **live** on `rainbow-digits`, in
# about half a minute, and **loads** the full runs in `results/`. So many details are
# [our choices](../book/data.md#fomls-benchmarks) that we compare order and trend, not numbers.

# %%
import matplotlib.pyplot as plt
import pandas as pd
from IPython.display import display

from amphibian_lib.chapters import read_parameters
from amphibian_lib.experiments.benchmarks import BENCHMARKS
from amphibian_lib.report import figures, online, published_foml, stored

figures.use_style()

# %% tags=["parameters"]
profile = "reduced"  # "full" makes the live runs full ones on rainbow-mnist
seed = 0
data = None
out = None
device = "auto"
_declared = dict(globals())

# %%
parameters = read_parameters(globals())

# %% [markdown]
# ## The stream and the score
#
# Every task has the same ten labels, on a new colour or at a new angle. After each task we measure
# the error on *that* task's held-out images. A learner that carries something over should see this
# *online error* fall as tasks go by.

# %% mystnb={"image": {"alt": "Rows of white digits on coloured backgrounds, one for each task."}}
small = BENCHMARKS["rainbow-digits"]
figures.plot_samples(small.stream(small.load(None), parameters.seed), tasks=4)
plt.show()

# %% [markdown]
# | Method | What is scored on a task | Boundaries |
# |---|---|---|
# | `tfs` | Untrained weights, trained on this task alone | yes |
# | `toe` | One model, trained on draws from everything so far | to pace its updates |
# | `ftl` | TOE's weights before the task, fine-tuned on it | yes |
# | `ftml` | A start learned by MAML, after five steps on the task | yes |
# | `lwf` | TOE, distilled from itself at the last boundary | yes |
# | `icarl` | LwF with a buffer of fixed size | yes |
# | `foml` | The online weights | no |
#
# The first four are *train from scratch*, *train on everything*, *follow the leader* and *follow
# the meta leader*. The appendix describes them, and gives only results for *learning without
# forgetting* (LwF) and iCaRL. We add a control that it lacks: `adam`, plain online Adam, which is
# FOML with no pull.

# %% tags=["nbval-ignore-output"]
METHODS = ["foml", "tfs", "toe", "ftl", "ftml", "lwf", "icarl", "adam"]
benchmark = "rainbow-digits" if parameters.profile == "reduced" else "rainbow-mnist"
live = [parameters.run(method=method, benchmark=benchmark) for method in METHODS]

# %% mystnb={"image": {"alt": "Online error falls with the tasks seen, for every method but TFS."}}
online.plot_errors(live, window=3)
plt.show()

# %% [markdown]
# *One seed of a short stream, at five times the appendix's rates. Each point is the mean of the
# last three tasks.*

# %% tags=["nbval-ignore-output"]
halves, times = online.by_halves(live), online.time_table(live, [30], window=3)
halves.round(1).join(times.round(2).add_suffix(" (s)")).astype(object).fillna("never")

# %% [markdown]
# *The online error over each half of the stream. Then the training time for a task, and until the
# error first falls to 30%.*
#
# Training from scratch never improves, and every other method does. FOML is not the best: FTL,
# which replays and then fine-tunes, is ahead of it. And **FOML is no better than online Adam**,
# which takes a small fraction of its time.

# %%
if parameters.profile == "reduced":
    early, late = halves["first half (%)"], halves["second half (%)"]
    assert late.idxmax() == "tfs"
    assert (late < early).drop("tfs").all()
    assert late["ftl"] < late["foml"]
    assert abs(late["foml"] - late["adam"]) < 4

# %% [markdown]
# ## Is the meta-gradient doing anything?
#
# It carries the small factor $\beta_1$, so the $\beta_2$ term could swamp it. Each record keeps the
# norms of both, at the end of each task.

# %% tags=["nbval-ignore-output"]
norms = pd.DataFrame(live[0]["probes"]["diagnostics"]).median()
assert norms["meta_gradient"] > norms["meta_pull"] / 2
norms.round(3).to_frame("median norm")

# %% [markdown]
# It is not swamped. Fourteen short tasks may simply be too few for an anchor to learn much, so the
# live run is no verdict on the paper.
#
# ## Rainbow-MNIST
#
# The full stream has 56 tasks of 900 images. The appendix prints no numbers for it. These runs are
# at the appendix's rates.

# %% mystnb={"image": {"alt": "Online error on Rainbow-MNIST. FTL, FOML and Adam fall fastest."}}
rainbow = stored("foml", benchmark="rainbow-mnist")
online.plot_errors(rainbow, window=7)
plt.show()

# %% [markdown]
# *The mean over the last seven tasks. A line is the mean of three seeds, and its band their range.*

# %%
halves = online.by_halves(rainbow)
times = online.time_table(rainbow, [20, 10], window=7).add_suffix(" (s)")
halves.join(times).sort_values("second half (%)").round(1).astype(object).fillna("never")

# %% [markdown]
# *Means of the three seeds. Times are processor seconds of training on one thread: for a task, and
# until the curve above first falls to 20% and to 10%.*
#
# - **FOML beats five of the six baselines,** as the appendix has it on Online-CIFAR100. But FTL,
#   which it ranks behind FOML, is ahead here.
# - **Plain online Adam beats those five too.** So most of FOML's lead needs no meta-learning.
# - **The anchor may help a little.** Over the whole stream, FOML's error is two points below Adam's
#   on two seeds, and half a point above it on the third. It takes some twenty times as long.

# %%
whole = online.errors(rainbow, window=56).pivot_table("error (%)", "seed", "method")
gain = whole["adam"] - whole["foml"]
assert [*whole.mean().nsmallest(3).index] == ["ftl", "foml", "adam"]
assert sorted((2 * gain).round() / 2) == [-0.5, 2, 2]
assert 15 < times.loc["foml", "per task (s)"] / times.loc["adam", "per task (s)"] < 30

# %% [markdown]
# ## Do our choices hold FOML back?
#
# The appendix leaves open how many steps a batch gets, and the sizes of $K$ and of the meta-batch.
# We changed those, the rates and the optimiser, on the validation split of a fourth seed. We chose
# nothing from this table: the runs above keep the appendix's rates.

# %%
runs = stored("foml-choices", benchmark="rainbow-mnist")
choices = online.by_halves(runs)
choices["whole (%)"] = choices.mean(axis=1)
choices["per task (s)"] = online.time_table(runs, [], window=1)["per task"]
choices.sort_values("whole (%)").round(1)

# %% [markdown]
# *One seed. Among the three seeds above, FOML's lead over Adam varies by 2.5 points, so gaps of
# that size mean little. The runs were made under different loads, so their times are rough.*
#
# - **The anchor does learn.** Holding it still (`meta_lr=0`) costs FOML over three points.
# - **On Rainbow-MNIST, more steps help all four methods.** Three for each batch gain FOML five
#   points, and TOE ten. The appendix says only "50 gradient updates", without saying for what.
# - **More steps do not set FOML apart.** With three each, FOML, FTL and plain Adam lie within half
#   a point, and FOML takes over 20 times as long as Adam.
# - **No other change helps FOML much.** The best gains less than a point. A very strong pull hurts,
#   and so does SGD in place of Adam, at the one rate that we tried.

# %%
error, seconds = choices["whole (%)"], choices["per task (s)"]
three = error.filter(like="glances=3").rename(lambda name: name.split()[0])
assert error["foml (meta_lr=0.0)"] - 3 > error["foml"]
assert (three < error[three.index] - 3).all()
assert (error - three)[["foml", "toe"]].round().tolist() == [5, 10]
assert three.drop("toe").max() - three.min() < 0.5
assert seconds["foml (glances=3)"] > 20 * seconds["adam (glances=3)"]
assert error.filter(like="foml").drop("foml (glances=3)").min() > error["foml"] - 1
assert error[["foml (beta1=1.0)", "foml (lr=0.1, optimiser=sgd)"]].min() > error["foml"] + 5

# %% [markdown]
# ## Online-CIFAR100
#
# Here a sample is a pair of images, and the label says whether they share a class. Each task has
# five classes and keeps three from the task before. We ran the first 200 of its 1,200 tasks, which
# reaches the first column of the appendix's Table 1.

# %% mystnb={"image": {"alt": "Online error on 200 tasks of CIFAR-100 pairs. It falls slowly."}}
pairs = stored("foml", benchmark="online-cifar100")
online.plot_errors(pairs, window=25)
plt.show()

# %% [markdown]
# *Seed 0. Each point is the mean of the last 25 tasks, and chance is 50%.*

# %%
ours, theirs = online.error_table(pairs, [200], window=50)[200], published_foml.TABLE_1[200]
at_200 = pd.DataFrame({"measured (%)": ours, "published (%)": theirs}).reindex(METHODS)
at_200.map("{:.1f}".format, na_action="ignore").fillna("–")

# %% [markdown]
# *The error at task 200. Ours is the mean of tasks 151 to 200; the appendix does not say how it
# averages.*
#
# - **The meta-learners' published errors are not reproduced.** Our FOML's is 15 points higher, and
#   our FTML's eight. TFS, TOE and FTL are within 2.5 points of theirs, and LwF is four above.
# - **The order holds in part.** FOML beats FTML, which beats TOE and LwF, and TFS is last. But FTL,
#   published third, comes first, as on Rainbow-MNIST. Without TFS, all lie within 3.5 points, so
#   another seed could change the order.
# - **The trend has the published direction.** TFS stays near chance, and every other error falls.
# - **Plain Adam does as well as FOML.** The meta-gradient is not swamped: its median norm is above
#   that of the $\beta_2$ term.

# %%
[record] = (run for run in pairs if run["method"] == "foml")
norms = pd.DataFrame(record["probes"]["diagnostics"]).median()
assert round(ours["foml"] - theirs["foml"]) == 15
assert abs(ours["toe"] - theirs["toe"]) < 1
assert (ours - theirs)[["tfs", "ftl"]].abs().max() < 2.5
assert round(ours["lwf"] - theirs["lwf"]) == 4
assert round(ours["ftml"] - theirs["ftml"]) == 8
assert ours["ftl"] < ours["foml"] < ours["ftml"] < ours[["toe", "lwf"]].min()
assert ours.drop("tfs").max() - ours.min() < 3.5
assert ours.idxmax() == "tfs"
assert ours["tfs"] > 45
assert (ours < online.error_table(pairs, [50], window=50)[50] - 2).drop("tfs").all()
assert abs(ours["foml"] - ours["adam"]) < 0.5
assert norms["meta_gradient"] > norms["meta_pull"]

# %% [markdown]
# Would more steps help, as they did on Rainbow-MNIST? We tried three for each batch on the first 36
# tasks, with the validation pairs of another seed.

# %%
steps = online.by_halves(stored("foml-choices", benchmark="online-cifar100"))
steps["whole (%)"] = error = steps.mean(axis=1)
assert error.idxmin() == "foml"
assert round(error["adam"] - error["foml"]) == 2
assert abs(error["adam (glances=3)"] - error["adam"]) < 0.5
assert 0 < error["foml (glances=3)"] - error["foml"] < 2
steps.sort_index().round(1)

# %% [markdown]
# *One seed, and a short stream: not to be set beside the published errors.*
#
# **More steps help neither method this early.** With one step, FOML leads Adam by two points here.
# We have not found why it misses its published error. The pairs are of our own making, and the
# other open choices were tried on Rainbow-MNIST alone.
#
# ### Time
#
# The 200-task runs differed in their number of threads. So these times are from the first two
# tasks, on one thread. The published times are for a GPU, so each is shown as a multiple of its own
# TOE.

# %%
seconds = online.time_table(stored("foml-times"), [], window=1)["per task"]
costs = pd.DataFrame({"measured": seconds, "published": published_foml.TABLE_2["per task"]})
costs /= costs.loc["toe"]
assert costs["measured"].idxmax() == costs["published"].idxmax() == "foml"
assert costs.loc["foml", "measured"] > 10 * costs.loc["foml", "published"]
costs = costs.add_suffix(" ÷ TOE").join(seconds.rename("measured (s a task)"))
costs.sort_values("measured ÷ TOE").round(1).astype(object).fillna("–")

# %% [markdown]
# FOML is the slowest in both, but by over ten times as much here. So the appendix's baselines
# probably take more steps than ours, or its FOML fewer meta-steps.
#
# The appendix argues that FOML's cost is repaid, since it reaches a given error soonest. None of
# our runs reaches its first target, 25%. So we use 40%, which we chose after seeing the curves.

# %%
tasks = online.first_reaching(pairs, 40, window=50)["tasks seen"]
to_40 = pd.DataFrame({"tasks to 40%": tasks, "minutes to 40%": tasks * seconds / 60})
assert online.errors(pairs, window=25)["error (%)"].min() > 30
assert tasks.idxmin() == "foml"
assert to_40["minutes to 40%"].idxmin() == "adam"
assert to_40.loc["foml", "minutes to 40%"] > 15 * to_40.loc["adam", "minutes to 40%"]
to_40.sort_values("tasks to 40%").map("{:.0f}".format, na_action="ignore").fillna("never")

# %% [markdown]
# *Seed 0, until the mean of the last 50 tasks first falls to 40%. The minutes are estimates: those
# tasks at the one-thread times above.*
#
# FOML gets there in the fewest tasks, but takes over 15 times as long as Adam. The curves linger
# near 40%, so these counts are rough. This runs the appendix's seven methods:
#
# ```bash
# amphibian sweep --preset foml-table-2 --seeds 0 --tasks 200 --out results/foml
# ```
#
# These are the **published** errors and times: the appendix's Tables 1 and 2.

# %%
display(published_foml.TABLE_1, published_foml.TABLE_2.astype(object).fillna("–"))

# %% [markdown]
# We could not reconcile the two tables. TOE reaches 25% after about 800 tasks in the first, which
# at 3.3 minutes a task is far more than the second's 1,109 minutes. So we do not try to match the
# times.
#
# Online-CelebA is implemented and tested on a small folder in CelebA's layout. We have no copy of
# the data, so it is **not measured**.
#
# ## The variants
#
# Each of the appendix's variants is a setting of `foml`, and has a preset of `amphibian sweep`.
#
# | Variant | Setting | Preset |
# |---|---|---|
# | The last 50 tasks; a tenth of the stream | `memory`; `keep` | `foml-table-1` |
# | 5 to 10 classes a task | a benchmark that ends in `-variable` | `foml-table-1` |
# | Noise on the stream or the buffer | `stream_noise`, `buffer_noise` | `foml-table-3` |
# | The two pulls | `beta1`, `beta2` | `foml-table-4` |
# | With boundaries; the Reptile form | `boundaries`; `meta_update` | `foml-figure-5` |
#
# The appendix runs them on Online-CIFAR100, and we on Rainbow-MNIST. So the table gives each one's
# error *minus that of its own plain FOML*: ours over the whole stream of seed 0, and the
# **published** ones from Tables 1, 3 and 4. Only the direction and rough size can be compared.

# %%
runs = stored("foml-variants", benchmark="rainbow-mnist")
varied = stored("foml-variants", benchmark="rainbow-mnist-variable")
variable = online.by_halves(varied).mean(axis=1)
measured = online.by_halves(runs).mean(axis=1)
measured.index = measured.index.str.removeprefix("foml (").str.removesuffix(")")
measured["5 to 10 classes"] = variable["foml"]
measured -= whole.loc[0, "foml"]

table_1 = published_foml.TABLE_1
names = {
    "foml, last 50 tasks": "memory=45000",
    "foml, 10% of the stream": "keep=0.1",
    "foml, 5 to 10 classes": "5 to 10 classes",
}
printed = table_1.loc[[*names]].rename(names), published_foml.TABLE_3, published_foml.TABLE_4
excess = (pd.concat(printed) - table_1.loc["foml"])[[200, 1200]]
variants = excess.add_prefix("published, task ").reindex(excess.index.union(measured.index, False))
variants.insert(0, "measured", measured)
variants.columns.name = "points of error"
variants.map("{:+z.1f}".format, na_action="ignore").fillna("–")

# %% [markdown]
# - **A smaller buffer costs little,** in both. Our stream has only 56 tasks, so keeping the last 50
#   hardly tests that.
# - **Varying the classes sets FOML back** at first, in both. On that stream, ours also trails plain
#   Adam, by nearly seven points.
# - **Noise on the stream hurts more here,** and more as it grows. The published errors barely
#   depend on its size. Noise on the buffer costs us less than a point, if anything.
# - **Neither boundaries nor the Reptile form made FOML worse on this seed.** The appendix says of
#   its Figure 5 that both learn more slowly; its text gives no numbers. Our gaps could be chance.
# - **The two pulls matter little over this grid.** Our error moves by about two points at most,
#   and in both directions.
# - The appendix reads its Tables 3 and 4 as showing little sensitivity. Yet every row of them ends
#   with a higher error than its plain FOML, most by four points or more.

# %%
assert measured[["memory=45000", "keep=0.1"]].abs().max() < 2
assert measured["5 to 10 classes"] > 5
assert 6.5 < variable["foml"] - variable["adam"] < 7
noise = measured.filter(like="stream_noise").sort_index()
assert measured.filter(like="buffer_noise").max() < 1
assert noise.is_monotonic_increasing
assert noise.min() > excess.filter(like="stream_noise", axis=0).max(axis=None)
assert measured[["boundaries=True", "meta_update=reptile"]].between(-2.5, 0).all()
grid = measured.filter(like="beta1")
assert -2.1 < grid.min() < 0 < grid.max() < 2.1
last = excess[1200].drop([*names.values()])
assert last.min() > 0
assert (last > 4).mean() > 0.5

# %% [markdown]
# ## Summary
#
# - Online error measures how fast a task is learned, and says nothing of forgetting.
# - On Rainbow-MNIST, FOML beats five baselines and trails FTL. Plain online Adam comes close to it,
#   at a small fraction of the cost, and on one seed is level with it when each takes three steps.
# - After 200 tasks of Online-CIFAR100, on one seed, FOML again trails FTL and is level with Adam.
#   It and FTML are far from their published errors, and we have not found why.
# - The Adam control is ours. The paper's main text, which we did not have, may have one too.
