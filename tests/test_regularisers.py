"""The Fisher information, EWC and SI."""

import copy

import pytest
import torch
from conftest import autograd, flat, step_of, task_loss, tiny_batch, tiny_network
from torch import nn
from torch.testing import assert_close

from amphibian_lib import EWC, GPM, NCL, SGD, SI, InputError
from amphibian_lib.gradients import Gradients
from amphibian_lib.gradients.fisher import diagonal_fisher, kronecker_fisher


def in_model_order(gradients, vector):
    return flat(gradients.layout.views(vector).values())


def fisher_by_loop(model, x, y):
    total = 0
    for sample, task in zip(x, y // 2, strict=True):
        for label in range(2):
            log_p = model(sample[None])[0, 2 * task : 2 * task + 2].log_softmax(0)[label]
            total += log_p.detach().exp() * autograd(model, log_p).square()
    return total / len(x)


def normalised():
    body = nn.Conv2d(2, 3, 3), nn.BatchNorm2d(3), nn.ReLU(inplace=True), nn.Dropout(), nn.Flatten()
    return nn.Sequential(*body, nn.Linear(12, 5 + 1)).double()


@pytest.mark.parametrize("network", [tiny_network, normalised])
@pytest.mark.parametrize("size", [1, 3, 7])
def test_the_fisher_equals_a_loop_over_samples_at_any_batch_size(network, size):
    model, (x, y) = network().eval(), tiny_batch(1, samples=7)
    gradients = Gradients(model, 2)
    found = diagonal_fisher(gradients, zip(x.split(size), y.split(size), strict=True))
    assert_close(in_model_order(gradients, found), fisher_by_loop(model, x, y))


def test_the_fisher_of_a_linear_softmax_has_its_closed_form():
    model, x = nn.Sequential(nn.Linear(3, 4, bias=False)).double(), torch.randn(1, 3).double()
    p, data = model(x).softmax(1).detach()[0], [(x, torch.tensor([0]))]
    assert_close(diagonal_fisher(Gradients(model), data).view(4, 3), (p * (1 - p))[:, None] * x**2)
    [(A, G)] = kronecker_fisher(Gradients(model), data, ["0.weight"]).values()
    assert_close((A, G), (x.T @ x, p.diag() - p.outer(p)))


def test_a_convolutions_factors_average_patches_and_sum_errors():
    conv = nn.Conv2d(40, 2, 3, stride=2, padding=2, dilation=2)  # 361 columns: more than a block
    model = nn.Sequential(conv, nn.AdaptiveAvgPool2d(1), nn.Flatten()).double()
    x = torch.randn(5, 40, 4, 6).double()
    [(A, G)] = kronecker_fisher(
        Gradients(model), [(x, torch.zeros(5).long())], ["0.weight"]
    ).values()
    patches = nn.functional.unfold(x, 3, 2, 2, 2).unflatten(1, (40, 9)).permute(0, 3, 2, 1)
    a, p = (
        nn.functional.pad(patches.reshape(30, 360), (0, 1), value=1),
        model(x).softmax(1).detach(),
    )
    assert_close((A, G), (a.T @ a / 30, (p.mean(0).diag() - p.T @ p / 5) / 6))


@pytest.mark.parametrize("method", [EWC, NCL, GPM])
def test_looking_at_a_task_moves_no_statistics_and_draws_no_global_numbers(method):
    learner, batch = method(normalised(), 2), tiny_batch()
    before = copy.deepcopy(learner.model.state_dict()), torch.get_rng_state()
    learner.end_task([batch])
    assert_close((learner.model.state_dict(), torch.get_rng_state()), before, rtol=0, atol=0)
    assert all(module.training for module in learner.modules())


@pytest.mark.parametrize("method", [EWC, NCL, GPM])
def test_a_method_that_needs_the_task_says_so_and_stays_as_it_was(method):
    learner, (x, y) = method(tiny_network(), 2), tiny_batch()
    before = copy.deepcopy([*learner.buffers()])
    for data, message in ((), "end_task\\(batches\\)"), ((x, y), "for one batch"):
        with pytest.raises(InputError, match=message):
            learner.end_task(data)
    with pytest.raises(InputError, match="NaN"):
        learner.end_task([(x, y), (x / 0, y)])
    assert_close([*learner.buffers()], before)
    assert learner.tasks_done == 0


def test_ewc_equals_a_penalty_with_an_anchor_for_each_task():
    learner, past = EWC(tiny_network(), 2, strength=5, glances=1), []
    model = learner.model
    for task in range(2):
        batch = tiny_batch(task)
        learner.observe(*batch, task)
        learner.end_task([batch])
        past.append((fisher_by_loop(model, *batch), flat(model.parameters())))
    (x, y), theta = tiny_batch(2), nn.utils.parameters_to_vector(model.parameters())
    penalty = sum(5 / 2 * (fisher * (theta - anchor) ** 2).sum() for fisher, anchor in past)
    expected = -0.1 * autograd(model, task_loss(model(x), y) + penalty, clip=1)
    assert_close(step_of(learner, x, y, 2), expected)


@pytest.mark.parametrize(
    ("method", "settings"), [(EWC, {"clip": None}), (SI, {"optimiser": "sgd", "lr": 0.1})]
)
def test_a_penalty_acts_from_the_second_task_and_not_at_strength_zero(method, settings):
    model, batches = tiny_network(), [tiny_batch(0), tiny_batch(1)]
    learners = [method(copy.deepcopy(model), 2, strength=s, **settings) for s in (0, 1)]
    learners.append(SGD(model, 2, lr=0.1, glances=5))
    for task, batch in enumerate(batches):
        off, on, sgd = (step_of(learner, *batch, task) for learner in learners)
        assert_close(off, sgd)
        assert torch.allclose(on, sgd) == (task == 0)
        for learner in learners:
            learner.end_task([batch])


def test_under_sgd_the_work_of_si_is_the_rate_times_the_squared_gradients():
    learner = SI(tiny_network(), 2, optimiser="sgd", lr=0.1, glances=1)
    squares = sum((step_of(learner, *tiny_batch(), 0) / 0.1) ** 2 for _ in range(3))
    assert_close(in_model_order(learner.gradients, learner.work), 0.1 * squares)


def test_si_equals_torchs_adam_on_its_loss():
    model = tiny_network()
    learner = SI(copy.deepcopy(model), 2, glances=1, lr=0.01)
    optimiser = torch.optim.Adam(model.parameters(), lr=0.01)
    omega, anchor = 0, flat(model.parameters())
    for task in range(3):
        work = 0
        for x, y in [tiny_batch(task) for _ in range(3)]:
            theta = nn.utils.parameters_to_vector(model.parameters())
            optimiser.zero_grad()
            (task_loss(model(x), y) + 100 * (omega * (theta - anchor) ** 2).sum()).backward()
            optimiser.step()
            step = flat(model.parameters()) - theta.detach()
            work -= flat(p.grad for p in model.parameters()) * step
            learner.observe(x, y, task)
        omega = omega + work / ((flat(model.parameters()) - anchor) ** 2 + 0.1)
        anchor = flat(model.parameters())
        learner.end_task()
    assert_close(flat(learner.model.parameters()), anchor)
