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
# # Gradient space
#
# A learner that controls the direction of its steps must store something for each direction. How
# few directions can it get by with?
#
# This chapter assumes backpropagation and the [example with two weights](online_problem.ipynb). By
# the end you can say why Amphibian keeps one scale for each *input* of a layer, and count the
# scales of any network. The page runs live, in under 15 seconds of one CPU core.

# %%
import matplotlib.pyplot as plt
import pandas as pd
import torch
import torch.nn.functional as F
from torch.func import grad
from torch.linalg import matrix_rank
from torch.testing import assert_close

from amphibian_lib import Amphibian, exercises, networks
from amphibian_lib.chapters import read_parameters
from amphibian_lib.report import figures, toy

figures.use_style()
torch.set_default_dtype(torch.float64)

# %% tags=["parameters"]
profile = "reduced"  # this chapter is the same in both profiles
seed = 0
_declared = dict(globals())

# %%
parameters = read_parameters(globals())

# %% [markdown]
# (paper-eq-a17)=
# (paper-eq-a18)=
# ## A gradient is made of inputs
#
# Take a linear layer with weights $W \in \mathbb{R}^{m \times n}$, one input $x$ and a target $y$.
# The paper's Eq. A.17 is the loss
#
# $$
# L = \tfrac{1}{2} \lVert W x - y \rVert^2.
# $$
#
# Write $\delta = W x - y$ for the error. The weight $W_{ab}$ affects output $a$ alone, in
# proportion to $x_b$. So $\partial L / \partial W_{ab} = \delta_a x_b$, which is Eq. A.18:
#
# $$
# \nabla_W L = \delta \, x^\top.
# $$ (outer-product)


# %%
def squared_error(W, x, y):
    return (x @ W.T - y).square().sum() / 2


torch.manual_seed(parameters.seed)
m, n = 5, 8
W, x, y = torch.randn(m, n), torch.randn(n), torch.randn(m)
assert_close(grad(squared_error)(W, x, y), torch.outer(W @ x - y, x))

# %% [markdown]
# (paper-eq-a19)=
# (paper-eq-a20)=
# For $N$ samples the losses add (Eq. A.19), and so do the gradients (Eq. A.20):
#
# $$
# \nabla_W \sum_{i=1}^{N} L_i = \sum_{i=1}^{N} \delta_i \, x_i^\top.
# $$ (sum-of-outer-products)
#
# Every row of this matrix is a combination of the inputs $x_i$. With three samples, it should have
# rank three, and projecting its rows onto the span of the inputs should change nothing.

# %%
X, Y = torch.randn(3, n), torch.randn(3, m)
G = grad(squared_error)(W, X, Y)
assert_close(G, sum(torch.outer(W @ x - y, x) for x, y in zip(X, Y, strict=True)))

onto_inputs = torch.linalg.pinv(X) @ X
assert_close(G @ onto_inputs, G)
assert matrix_rank(G) == 3

# %% [markdown]
# The squared error was not essential. Inside a deep network, {eq}`sum-of-outer-products` holds with
# $\delta_i$ the gradient that backpropagation delivers to the layer's output. So the rows of every
# gradient are vectors in the layer's input space, $\mathbb{R}^n$. The paper calls it the layer's
# *gradient space*.
#
# (care-subspace)=
# **In what sense it is small.** The paper describes this as an $n$-dimensional subspace of the $mn$
# weights. That is to be read row by row. Whole gradients, flattened into vectors, can span all $mn$
# dimensions, because $\delta$ varies too.

# %%
X, Y = torch.randn(100, n), torch.randn(100, m)
each = torch.stack([grad(squared_error)(W, x, y) for x, y in zip(X, Y, strict=True)])
assert matrix_rank(each.reshape(-1, n)) == n  # their rows
assert matrix_rank(each.reshape(-1, m * n)) == m * n  # whole gradients

# %% [markdown]
# ## One scale per input
#
# Let $e_1, \dots, e_n$ be the standard basis of the input space. The part of a gradient $G$ along
# $e_b$ is $G e_b e_b^\top$: its column $b$, with zeros elsewhere. Amphibian gives each part a rate
# of its own, the *scale* $\lambda_b$. With $\Lambda = \operatorname{diag}(\lambda)$, a step is
#
# $$
# \Delta W = -\sum_{b=1}^{n} \lambda_b \, G e_b e_b^\top = -G \Lambda.
# $$ (column-step)
#
# The paper stores the weights transposed, and so writes $\Lambda$ on the left. From the next
# chapter on we do the same, with all the weights in one vector. $\Lambda$ then repeats each scale
# for every weight of its column, and $e_b e_b^\top$ keeps that column and zeroes the rest. In code,
# it is a broadcast product.

# %%
scales = torch.rand(n)
by_parts = sum(scales[b] * G @ torch.outer(e, e) for b, e in enumerate(torch.eye(n)))
assert_close(by_parts, G @ scales.diag())
assert_close(by_parts, scales * G)

# %% [markdown]
# Why share a scale down a column, and not along a row? Ask what a step on the input $x$ does to the
# layer's response to an old input $x'$. By {eq}`outer-product` and {eq}`column-step`,
#
# $$
# \Delta W x' = -\delta \sum_{b=1}^{n} \lambda_b \, x_b \, x'_b.
# $$ (response-change)
#
# One number, the sum, multiplies the change in *all* $m$ outputs. If the scales are zero wherever
# $x$ and $x'$ overlap, the old response is untouched whatever the error $\delta$ is, and every
# output can still learn through the other inputs. A zero scale on a row would protect one output,
# by stopping it from learning at all. So $n$ scales are enough to protect an input. Finer scales
# are possible, and cost $m$ times the memory.

# %%
G, old = grad(squared_error)(W, x, y), torch.randn(n)
assert_close(-(scales * G) @ old, -(W @ x - y) * (scales * x * old).sum())

old[3:], scales[:3] = 0, 0  # the old input uses three features, whose scales are off
stepped = W - 0.01 * scales * G
assert_close(stepped @ old, W @ old)
assert ((stepped @ x - y).abs() < (W @ x - y).abs()).all()

# %% [markdown]
# Our example is such a layer, with $m = 1$ and $n = 2$. Here we set its scales ourselves, and learn
# task 2 from task 1's solution. With $\lambda_1 = 0$, the path should stay in the valley.


# %%
def descend(task, scales):
    path = [torch.tensor([0.0, 2.0])]
    for batch in task:
        path.append(path[-1] - torch.tensor(scales) * grad(toy.loss)(path[-1], batch))
    return torch.stack(path)


tasks = toy.tasks(parameters.seed)
equal, chosen = descend(tasks[1], [0.5, 0.5]), descend(tasks[1], [0.0, 1.0])
assert max(toy.loss(path[-1], tasks[1]) for path in (equal, chosen)) < 1e-3
assert toy.loss(chosen[-1], tasks[0]) < toy.loss(equal[-1], tasks[0]) / 4

# %% mystnb={"image": {"alt": "Equal scales leave the valley. With λ₁ off, the path stays in it."}}
toy.plot_paths(tasks, {"λ = (0.5, 0.5)": equal, "λ = (0, 1)": chosen})
plt.show()

# %% [markdown]
# *Two ways of solving task 2. With the first scale off, task 1 ends with less than a quarter of the
# loss.*
#
# ## Convolutions
#
# A convolution with $C_o$ filters of size $C_i \times s \times s$ is a linear layer applied to
# every patch of the image. Flatten each filter into a row of $W$, and the patch at position $p$
# into a vector $x_p$. The output there is $W x_p$, so
#
# $$
# \nabla_W L = \sum_{p} \delta_p \, x_p^\top,
# $$
#
# summed over all positions of all images. This is {eq}`sum-of-outer-products` with patches for
# samples, and the gradient space has $C_i s^2$ dimensions, whatever the size of the image. We check
# it with a loss that is not a squared error.

# %%
images, filters = torch.randn(2, 3, 8, 8), torch.randn(6, 3, 3, 3, requires_grad=True)
outputs = F.conv2d(images, filters, stride=2, padding=1)
loss = F.cross_entropy(outputs.relu().mean((2, 3)), torch.tensor([0, 4]))
G, delta = torch.autograd.grad(loss, (filters, outputs))

patches = F.unfold(images, 3, stride=2, padding=1)  # image, feature, position
assert_close(G.flatten(1), torch.einsum("iop,ifp->of", delta.flatten(2), patches))
assert patches.shape[1] == 3 * 3 * 3

# %% [markdown]
# (paper-table-a4)=
# ## Counting the scales
#
# In both kinds of layer, then, there is one scale for each column of `weight.flatten(1)`. We build
# the three networks of the paper's Table A.4, count their columns, and compare with the scales that
# the library creates. The table leaves out biases and the output layer, or *head*.

# %%
shapes = {  # image, filters, hidden units, outputs: the paper's appendices 4.1 and 4.2
    "CIFAR-100": ((3, 32, 32), [160] * 3, [320] * 2, 100),
    "TinyImageNet": ((3, 64, 64), [160] * 4, [640] * 2, 200),
    "5-Datasets": ((3, 32, 32), [200] * 3, [400] * 2, 50),
}
counts = {}
for benchmark, shape in shapes.items():
    network = networks.strided_network(*shape)
    library = Amphibian(network).scales
    for name, weight in network.named_parameters():
        if weight.ndim > 1 and name != "head.weight":
            counts[benchmark, name.removesuffix(".weight")] = columns = weight.flatten(1).shape[1]
            assert library[name].numel() == columns

# %%
table = pd.DataFrame({"ours": counts})
table["published"] = [
    *[27, 1400, 1400, 2560, 320],
    *[27, 1400, 1400, 1400, 2560, 640],
    *[27, 1800, 1800, 3200, 400],
]
differing = table[table["ours"] != table["published"]]
assert differing.to_numpy().tolist() == [[160 * 3 * 3, 1400]] * 5
table

# %% [markdown]
# The columns agree except for one misprint, which appears five times: $160 \times 3 \times 3$ is
# 1440, where the paper has 1400.
#
# (care-memory)=
# **The memory they take.** Each bias has a scale of its own. With those, the scales come to 0.5% of
# the CIFAR-100 network, which is the overhead that the paper publishes with its Figure 4c. The
# authors' code also gives every weight of the head its own scale, and then they come to 2.7%. The
# library does the same by default.

# %%
network = networks.cifar_network()
weights = sum(weight.numel() for weight in network.parameters())
shares = {}
for head_scales in "per_input", "per_weight":
    count = sum(s.numel() for s in Amphibian(network, head_scales=head_scales).scales.values())
    shares[head_scales] = round(100 * count / weights, 1)
    print(f"{head_scales}: {count:,} of {weights:,}")
assert shares == {"per_input": 0.5, "per_weight": 2.7}

# %% [markdown]
# ## Where the standard basis fails
#
# Scales can close only the axes. Suppose that the old input is $x' = (1, 1)$, and the new one is
# $x = (1, 0)$. Moving each row along $(1, -1)$ would learn $x$ and leave $x'$ alone. But
# {eq}`response-change` becomes $-\delta \lambda_1$ for *both* inputs: no choice of scales can learn
# one without disturbing the other just as much.

# %%
old, new = torch.tensor([1.0, 1.0]), torch.tensor([1.0, 0.0])
G = grad(squared_error)(torch.randn(m, 2), new, y)
scaled = torch.rand(2) * G
assert_close(scaled @ old, scaled @ new)

projected = G - torch.outer(G @ old, old) / (old @ old)
assert_close(projected @ old, torch.zeros(m))
assert_close(projected @ new, G @ new / 2)

# %% [markdown]
# The projection in the last lines succeeds, at the price of storing a basis: up to $n^2$ numbers
# for a layer, where the scales take $n$.
#
# ## Summary
#
# - The rows of a layer's gradient are combinations of its inputs, or for a convolution, its
#   patches.
# - One scale per input decides, by {eq}`response-change`, how much a step disturbs old responses.
# - The scales are cheap because they keep to the standard basis, and that is also their limit.
#
# We chose $\lambda_1 = 0$ by looking at both tasks. A learner has only the current batch, and needs
# a loss that depends on the scales. The [next chapter](inner_loop.ipynb) builds one.

# %% [markdown]
# ## Exercises
#
# ```{exercise} Scales as a change of units
# :label: scales-as-units
# :nonumber:
#
# *Derivation, 20 min.* Show that the step {eq}`column-step`, with positive scales, is plain
# gradient descent at a rate of 1 on a layer whose inputs have been rescaled. By what? Use this to
# find when repeated steps on the squared error of a batch $X$, with a row for each sample,
# converge. Is it enough that each scale would be stable if it were the only one switched on?
# ```

# %% [markdown]
# ```{solution-start} scales-as-units
# :class: dropdown
# ```
#
# Put $W = V \Lambda^{1/2}$, so that $V$ is a layer with inputs $\Lambda^{1/2} x$. Its gradient is
# $G \Lambda^{1/2}$. A unit step on $V$ therefore changes $W$ by $-G \Lambda$.
#
# Each row of $V$ has the Hessian $C = \Lambda^{1/2} X^\top X \Lambda^{1/2}$, and a step multiplies
# its error by $I - C$. So the steps converge if the largest eigenvalue of $C$ is below 2. A scale
# alone needs only its diagonal entry to be below 2. That is not enough: $n$ equal inputs make the
# eigenvalue $n$ times the entry.

# %%
W, X, Y, scales = torch.randn(m, n), torch.randn(3, n), torch.randn(3, m), torch.rand(n)
on_V = grad(squared_error)(W / scales.sqrt(), X * scales.sqrt(), Y)
assert_close(on_V * scales.sqrt(), scales * grad(squared_error)(W, X, Y))

X, Y = torch.ones(1, n), Y[:1]  # each scale alone is stable up to 2
for scale, converges in (1.8 / n, True), (2.2 / n, False):
    stepped = W
    for _ in range(20):
        stepped = stepped - scale * grad(squared_error)(stepped, X, Y)
    assert (squared_error(stepped, X, Y) < squared_error(W, X, Y)) == converges

# %% [markdown]
# ```{solution-end}
# ```

# %% [markdown]
# ```{exercise} Scales in another basis
# :label: step-in-a-basis
# :nonumber:
#
# *Code, 15 min.* Generalise {eq}`column-step` to any orthonormal basis of the input space, given as
# the columns of `basis`, with one scale for each. Return $\Delta W$. Then choose a basis and scales
# that learn $x = (1, 0)$ in one step, and leave the response to $x' = (1, 1)$ alone.
# ```


# %%
def step_in_a_basis(G, basis, scales):
    raise NotImplementedError


exercises.check("step-in-a-basis", step_in_a_basis)

# %% [markdown]
# ```{solution-start} step-in-a-basis
# :class: dropdown
# ```
#
# Replace each $e_b$ by a column of $B$. The sum becomes $-G B \Lambda B^\top$: turn the rows into
# the basis, scale them, and turn them back.


# %%
def step_in_a_basis(G, basis, scales):
    return -(G @ basis * scales) @ basis.T


exercises.check("step-in-a-basis", step_in_a_basis)

# %% [markdown]
# Put the first direction along $x'$, and switch it off. The second holds half of
# $\lVert x \rVert^2$, so it needs a scale of 2.

# %%
basis = torch.tensor([[1.0, 1.0], [1.0, -1.0]]) / 2**0.5
old, new = torch.tensor([1.0, 1.0]), torch.tensor([1.0, 0.0])
W, y = torch.randn(m, 2), torch.randn(m)
stepped = W + step_in_a_basis(grad(squared_error)(W, new, y), basis, torch.tensor([0.0, 2.0]))
assert_close(stepped @ old, W @ old)
assert_close(stepped @ new, y)

# %% [markdown]
# ```{solution-end}
# ```
