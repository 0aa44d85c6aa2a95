"""GPM, SGP and NCL."""

import copy

import pytest
import torch
from conftest import autograd, flat, step_of, task_loss, tiny_batch, tiny_network
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.testing import assert_close

from amphibian_lib import GPM, NCL, SGD, SGP
from amphibian_lib.gradients.fisher import kronecker_fisher
from amphibian_lib.methods.basis import Inputs, new_directions
from amphibian_lib.methods.ncl import kronecker_sum
from amphibian_lib.networks import strided_network


def wide_network():
    """Its hidden layer is wide enough for the gradient of a few samples to stay in factors."""
    return strided_network((2, 4, 4), (5,), (48,), 6).double()


def learn_task(learner, task, samples=4):
    batch = tiny_batch(task, samples)
    learner.observe(*batch, task)
    learner.end_task([batch])
    return batch


@pytest.mark.parametrize("repeats", [1, 3])  # fewer rows than columns, and more
def test_the_first_basis_stops_short_of_the_threshold_and_later_ones_pass_it(repeats):
    rows = torch.tensor([50, 30, 15, 5, 0.0]).double().sqrt().diag()[:4].repeat(repeats, 1)
    inputs, axes = Inputs([rows]), torch.eye(5).double()
    assert_close(new_directions(inputs, None, 0.9).abs(), axes[:, :2])
    assert_close(new_directions(inputs, axes[:, :1], 0.9).abs(), axes[:, 1:3])
    assert new_directions(inputs, axes[:, :3], 0.9).shape == (5, 0)
    assert_close(new_directions(inputs, axes[:, :1], 1.01).abs(), axes[:, 1:4])
    assert new_directions(Inputs([0 * rows]), None, 0.9).shape == (5, 0)


@given(st.integers(0, 999), st.integers(1, 12), st.floats(0, 1))
def test_a_basis_stays_orthonormal_and_spans_its_share(seed, rows, threshold):
    torch.manual_seed(seed)
    basis = torch.zeros(8, 0).double()
    for inputs in torch.randn(3, rows, 8).double():
        basis = torch.cat([basis, new_directions(Inputs([inputs]), basis, threshold)], 1)
        assert_close(basis.T @ basis, torch.eye(basis.shape[1]).double())
        assert (inputs @ basis).square().sum() >= (threshold - 1e-8) * inputs.square().sum()


@pytest.mark.parametrize(("count", "width"), [(5, 8), (8, 8), (50, 8), (400, 300)])
@pytest.mark.parametrize("at_once", [1, 3, 1000])
def test_inputs_read_in_parts_agree_with_an_svd_of_them_all(count, width, at_once):
    rows, basis = torch.randn(count, width).double(), torch.randn(width, 2).double().svd().U
    inputs, expected = Inputs(rows.split(at_once)), (rows - rows @ basis @ basis.T).svd()
    energies, axes = inputs.axes_outside(basis)
    assert inputs.matrix.shape == (min(count, width), width)
    assert_close(inputs.energy(), rows.square().sum())
    assert_close(inputs.norms_along(basis), (rows @ basis).norm(dim=0))
    assert_close(energies, expected.S.square())
    assert_close(axes[:, :4].abs(), expected.V[:, :4].abs())


@pytest.mark.parametrize("method", [GPM, SGP])
@pytest.mark.parametrize("samples", [2, 10])
def test_a_step_is_the_gradient_times_the_projector(method, samples):
    learner = method(wide_network(), 2, glances=1, threshold=0.9)
    for task in range(2):
        learn_task(learner, task, samples)
    (x, y), layout, before = tiny_batch(2), learner.gradients.layout, learner.gradients.read()
    plain = SGD(copy.deepcopy(learner.model), 2, lr=0.1)
    for each in learner, plain:
        each.observe(x, y, 2)
    taken, free = (layout.matrices(each.gradients.read() - before) for each in (learner, plain))
    for layer in "conv1", "fc1":
        M, scale = (store[f"{layer}.weight"] for store in (learner.bases, learner.importances))
        step = free[f"{layer}.weight"]
        assert_close(taken[f"{layer}.weight"], step - step @ M @ scale.diag() @ M.T)
        assert not taken[f"{layer}.bias"].any()
        assert method is SGP or (taken[f"{layer}.weight"] @ M).abs().max() < 1e-14
    assert_close(taken["head.weight"], free["head.weight"])


@pytest.mark.parametrize("classes_per_task", [2, None])
def test_with_a_complete_basis_gpm_leaves_old_outputs_as_they_were(classes_per_task):
    learner = GPM(wide_network(), classes_per_task, threshold=1, threshold_step=0.1)
    learner.end_task([tiny_batch(0, 1)])
    x, _ = learn_task(learner, 0, samples=2)
    before = learner.model(x)[:, :2]
    assert step_of(learner, *tiny_batch(1), 1).abs().max() > 0.01
    assert_close(learner.model(x)[:, :2], before)


def test_sgps_importances_peak_at_one_and_never_fall():
    learner, before = SGP(wide_network(), 2), torch.zeros(0)
    for task in range(3):
        learn_task(learner, task)
        now = learner.importances["fc1.weight"]
        assert float(now.max()) == pytest.approx(1)
        assert now.min() < 1
        assert (now[: len(before)] >= before).all()
        before = now


def test_sgps_importance_follows_the_singular_values():
    learner = SGP(nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 2)).double(), 2, alpha=5)
    x = torch.tensor([4, 1, 0.5]).double().diag()
    learner.end_task([(x, torch.tensor([0, 1, 0]))])
    learner.end_task([(x, torch.tensor([0, 1, 0]))])
    assert learner.importances["0.weight"].tolist() == pytest.approx([1, 6 / 9])


def test_sgp_tends_to_gpm():
    model = wide_network()
    learners = SGP(copy.deepcopy(model), 2, alpha=1e12), GPM(model, 2)
    for learner in learners:
        torch.manual_seed(1)
        for task in range(3):
            learn_task(learner, task)
    assert_close(*(learner.gradients.read() for learner in learners))


def test_ncls_first_task_is_sgd_with_weight_decay():
    learner, (x, y) = NCL(tiny_network(), 2, glances=1, prior=20), tiny_batch()
    model = learner.model
    expected = -0.1 * (autograd(model, task_loss(model(x), y)) + flat(model.parameters()) / 20)
    assert_close(step_of(learner, x, y, 0), expected)


def test_the_kronecker_sum_of_equals_doubles_each_factor():
    A, G = (m @ m.T for m in (torch.randn(3, 3), torch.randn(2, 2)))
    assert_close(kronecker_sum((A, G), (A, G)), (2 * A, 2 * G))
    assert_close(kronecker_sum((A, G), (A, 0 * G)), (A, G))


def test_ncl_takes_a_natural_gradient_step_on_loss_and_prior():
    learner = NCL(wide_network(), 2, glances=1, prior=25)
    gradients, batch = learner.gradients, learn_task(learner, 0)
    new, anchor = kronecker_fisher(gradients, [batch], gradients.matrices), gradients.read()
    learner.observe(*tiny_batch(1), 1)
    (x, y), before = tiny_batch(1), gradients.read()
    gradient = gradients.on(x, y).gradient(before)[1]
    learner.observe(x, y, 1)
    for layer in "conv1", "fc1", "head":
        g, drift, step = (
            torch.cat([m[f"{layer}.weight"], m[f"{layer}.bias"][:, None]], 1)
            for m in map(
                gradients.layout.matrices, (gradient, before - anchor, gradients.read() - before)
            )
        )
        factors = new[f"{layer}.weight"]
        A, G = kronecker_sum([torch.eye(len(m)).double() / 5 for m in factors], factors)
        assert_close(G @ step @ A, -0.1 / 25 * (g + G @ drift @ A))


def test_ncls_free_head_takes_plain_sgd_steps_on_later_tasks():
    learner = NCL(wide_network(), 2, glances=1, prior=25, free_head=True)
    learn_task(learner, 0)
    model, (x, y) = learner.model, tiny_batch(1)
    plain, head = -0.1 * autograd(model, task_loss(model(x), y)), len(flat(model.head.parameters()))
    step = step_of(learner, x, y, 1)
    assert_close(step[-head:], plain[-head:])
    assert not torch.allclose(step[:-head], plain[:-head], atol=1e-3)
