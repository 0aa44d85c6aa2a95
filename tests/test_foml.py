"""FOML and its baselines against autograd, finite differences and torch's own Adam."""

import copy

import pytest
import torch
import torch.nn.functional as F
from conftest import flat, tiny_network
from torch import nn
from torch.func import functional_call

from amphibian_lib import FOML, FTL, FTML, TFS, TOE, ICaRL, LwF, OnlineAdam, check_method, run
from amphibian_lib.gradients import Gradients
from amphibian_lib.gradients.objective import WHOLE
from amphibian_lib.networks import Siamese


def smooth():
    return nn.Sequential(nn.Flatten(), nn.Linear(32, 5), nn.Tanh(), nn.Linear(5, 6)).double()


def batches(count, samples=6):
    return [
        (torch.randn(samples, 2, 4, 4, dtype=torch.float64), torch.randint(6, (samples,)))
        for _ in range(count)
    ]


def fed(learner, stream, every=None):
    for index, batch in enumerate(stream, 1):
        learner.observe(*batch)
        if every and index % every == 0:
            learner.end_task(stream[index - every : index])
    return learner


def weights_of(learner):
    return flat(learner.model.parameters())


def unrolled(learner, theta, batch):
    """The meta-loss as a function of θ, written plainly."""
    s, steps = learner.settings, [*learner.window]
    phi, (m, v), n = steps[0][2].clone().requires_grad_(), steps[0][3], steps[0][4]

    def loss(weights, x, y):
        views = learner.gradients.layout.views(weights)
        return F.cross_entropy(functional_call(learner.model, views, x), y)

    for x, y, *_ in steps:
        total = loss(phi, x, y) + s.beta1 * (phi - theta).square().sum()
        (g,) = torch.autograd.grad(total, phi, create_graph=True)
        n, m, v = n + 1, 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g.detach() ** 2
        adam = m / (1 - 0.9**n) / ((v / (1 - 0.999**n)).sqrt() + 2 * s.lr * s.beta1)
        phi = phi - s.lr * (adam if s.optimiser == "adam" else g)
    return loss(phi, *batch)


@pytest.mark.parametrize("build", [smooth, tiny_network])
@pytest.mark.parametrize("optimiser", ["adam", "sgd"])
@pytest.mark.parametrize("seen", [2, 7])
def test_the_meta_gradient_is_autograds(build, optimiser, seen):
    learner = FOML(build(), steps=4, lr=0.05, beta1=0.3, optimiser=optimiser)
    [batch] = batches(1)
    fed(learner, batches(seen - 1) + batches(1, samples=3))
    theta = learner.anchor.clone().requires_grad_()
    (expected,) = torch.autograd.grad(unrolled(learner, theta, batch), theta)
    found = learner.meta_gradient(learner.gradients.on(*batch))
    torch.testing.assert_close(found, expected, rtol=1e-6, atol=1e-9)
    assert len([*learner.window]) == min(seen, 4)


def test_the_meta_gradient_matches_finite_differences():
    learner = fed(FOML(smooth(), steps=4, lr=0.3, beta1=0.3, optimiser="sgd"), batches(6))
    [batch], step = batches(1), 1e-5 * torch.randn_like(learner.anchor)
    up, down = (unrolled(learner, learner.anchor + sign * step, batch) for sign in (1, -1))
    slope = learner.meta_gradient(learner.gradients.on(*batch)) @ step
    assert slope == pytest.approx(float(up.detach() - down.detach()) / 2, rel=1e-6)


def test_with_theta_held_the_rerun_ends_at_the_live_weights():
    learner, [batch] = fed(FOML(smooth(), steps=3, meta_lr=0, lr=0.05), batches(8)), batches(1)
    live = F.cross_entropy(learner.model(batch[0]), batch[1])
    torch.testing.assert_close(unrolled(learner, learner.anchor, batch), live)


def test_a_dead_unit_does_not_blow_up_the_meta_gradient():
    learner, [(x, y)] = FOML(nn.Linear(2, 6).double()), batches(1)
    for _ in range(10):
        learner.observe(x[:, 0, 0, :2] * torch.tensor([1, 0]), y)
    assert learner.meta_gradient(learner.gradients.on(x[:, 0, 0, :2], y)).norm() < 1


def adam_on(model, stream, lr=0.001):
    optimiser = torch.optim.Adam(model.parameters(), lr)
    for x, y in stream:
        optimiser.zero_grad()
        F.cross_entropy(model(x), y).backward()
        optimiser.step()
    return flat(model.parameters())


def test_with_no_pull_it_is_online_adam():
    model, stream = tiny_network(), batches(5)
    learner = fed(FOML(copy.deepcopy(model), beta1=0), stream)
    assert torch.equal(
        weights_of(fed(OnlineAdam(copy.deepcopy(model)), stream)), weights_of(learner)
    )
    torch.testing.assert_close(weights_of(learner), adam_on(model, stream))
    assert learner.diagnostics()["meta_gradient"] == 0 < learner.diagnostics()["meta_pull"]


@pytest.mark.parametrize("boundaries", [False, True])
def test_it_sees_no_task_boundary_unless_asked_to(boundaries):
    told, stream = FOML(smooth(), steps=2, boundaries=boundaries), batches(9)
    untold = fed(copy.deepcopy(told), stream)
    for index, batch in enumerate(stream):
        told.observe(*batch, task=index // 2)
        if index % 2:
            told.end_task([batch])
    assert torch.equal(weights_of(told), weights_of(untold)) != boundaries


@pytest.mark.parametrize("method", [FOML, TOE, FTL, FTML, LwF, ICaRL])
def test_positions_give_what_copies_do_and_memory_grows_by_them_alone(method):
    stream = batches(6)
    xs, ys = map(torch.cat, zip(*stream, strict=True))
    by_copy = method(tiny_network())
    by_position = copy.deepcopy(by_copy)
    by_position.archive = lambda positions: (xs[positions], ys[positions])
    for learner in by_copy, by_position:
        fed(learner, stream, every=2)
    assert torch.equal(weights_of(by_copy), weights_of(by_position))
    assert [field.tolist() for field in by_position.buffer.samples()] == [[*range(36)]]


def test_the_rerun_leaves_batchnorm_alone():
    model = nn.Sequential(nn.BatchNorm2d(2), *smooth()).double()
    stream, plain = batches(4), OnlineAdam(copy.deepcopy(model))
    found, expected = (fed(each, stream).model for each in (FOML(model, beta1=0), plain))
    torch.testing.assert_close(found.state_dict(), expected.state_dict())


def test_the_limited_buffers():
    def held(**settings):
        learner = FOML(smooth(), meta_lr=0, archive=lambda positions: None, **settings)
        return sorted(fed(learner, batches(20, samples=50)).buffer.samples()[0].tolist())

    assert held(memory=70) == [*range(930, 1000)]
    assert 70 < len(held(keep=0.1)) < 130


@pytest.mark.parametrize(
    "variant",
    [
        {"stream_noise": 0.1},
        {"buffer_noise": 0.1},
        {"keep": 0.1},
        {"memory": 12},
        {"boundaries": True},
        {"meta_update": "reptile"},
    ],
    ids=str,
)
def test_each_variant_keeps_the_contract_and_changes_the_result(variant):
    check_method(FOML, steps=2, **variant)
    plain, stream = FOML(smooth(), steps=2), batches(6)
    varied = FOML(copy.deepcopy(plain.model), steps=2, **variant)
    varied.generator.set_state(plain.generator.get_state())
    assert not torch.equal(*(fed(each, stream, every=2).anchor for each in (plain, varied)))


def test_reptile_moves_theta_towards_phi():
    learner = FOML(smooth(), meta_update="reptile", meta_lr=0.25)
    before = learner.anchor.clone()
    fed(learner, batches(1))
    torch.testing.assert_close(learner.anchor, 0.75 * before + 0.25 * weights_of(learner))


def test_tfs_knows_only_the_last_task():
    model, stream = smooth(), batches(6)
    learner = fed(TFS(copy.deepcopy(model)), stream, every=3)
    torch.testing.assert_close(weights_of(learner), adam_on(model, stream[3:]))


def test_ftl_fine_tunes_what_toe_had_before_the_task():
    toe, stream = TOE(smooth()), batches(6)
    ftl = FTL(copy.deepcopy(toe.model))
    ftl.generator.set_state(toe.generator.get_state())
    fed(toe, stream[:3], every=3)
    torch.testing.assert_close(weights_of(fed(ftl, stream, 3)), adam_on(toe.model, stream[3:]))


@pytest.mark.parametrize(("task", "updates"), [(99, 50), (100, 60), (350, 80)])
def test_toe_takes_ten_more_updates_for_every_hundred_tasks(task, updates):
    learner = TOE(smooth())
    learner.tasks_done = task
    assert fed(learner, batches(50, samples=1)).adam.count == updates


def test_lwf_adds_the_soft_cross_entropy():
    learner = fed(LwF(smooth(), lr=0.1), batches(2), every=2)
    teacher, [(x, y)] = copy.deepcopy(learner.model), batches(1)
    logits = fed(learner, batches(2)).model(x)
    loss = F.cross_entropy(logits, y) + F.cross_entropy(logits / 2, (teacher(x) / 2).softmax(1))
    _, found = learner.gradient(learner.gradients.on(x, y), learner.gradients.read())
    torch.testing.assert_close(found, flat(torch.autograd.grad(loss, [*learner.parameters()])))


def test_ftml_is_second_order_maml_on_disjoint_sets_of_one_task():
    learner, stream = FTML(smooth(), inner_lr=0.2, replay=3, lr=0), batches(3)
    fed(learner, stream[:2], every=1).adam.reset()
    drawn, recall = [], learner.recall
    learner.recall = lambda *args, **kwargs: drawn.extend(recall(*args, **kwargs)) or drawn
    learner.observe(*stream[2])
    x, y = drawn
    assert any(sorted(x.flatten().tolist()) == sorted(s.flatten().tolist()) for s, _ in stream)
    fast = theta = learner.start.clone().requires_grad_()
    for _ in range(5):
        loss = learner.gradients.on(x[:3], y[:3]).loss(fast)
        fast = fast - 0.2 * torch.autograd.grad(loss, fast, create_graph=True)[0]
    (expected,) = torch.autograd.grad(learner.gradients.on(x[3:], y[3:]).loss(fast), theta)
    torch.testing.assert_close(learner.adam.moments[0], 0.1 * expected)


def odd_layers():
    return nn.Sequential(
        nn.Conv2d(3, 4, 3, padding=1).requires_grad_(False),
        nn.Conv2d(4, 6, (3, 2), stride=2, padding=1, groups=2, bias=False),
        *(nn.BatchNorm2d(6), nn.Tanh(), nn.Conv2d(6, 2, 2, dilation=2), nn.Tanh()),
        *(nn.Conv2d(2, 2, 3, padding="same"), nn.Flatten(), nn.BatchNorm1d(12), nn.Linear(12, 2)),
    )


def odd_pooling():
    return nn.Sequential(
        *(nn.Conv2d(3, 4, 3), nn.MaxPool2d(3, 1, 1), nn.ReLU(), nn.Conv2d(4, 2, 1), nn.ReLU(True)),
        *(nn.MaxPool2d((2, 3), 2, dilation=(2, 1), ceil_mode=True), nn.Flatten(), nn.Linear(18, 2)),
    )


@pytest.mark.parametrize(
    ("build", "shape"),
    [(lambda: Siamese((3, 4, 5)), (2, 3, 8, 8)), (odd_layers, (3, 8, 8)), (odd_pooling, (3, 8, 8))],
)
def test_the_written_out_second_derivatives_are_autograds(build, shape):
    gradients = Gradients(build().double())
    objective = gradients.on(torch.randn(5, *shape, dtype=torch.float64), torch.arange(5) % 2)
    weights, u = torch.randn(2, gradients.layout.size, dtype=torch.float64)
    found, gradient = torch.zeros_like(u), torch.empty_like(u)
    objective.inner_gradient(weights, WHOLE, gradient)(u, 0, found)
    torch.testing.assert_close(gradient, objective.gradient(weights)[1])
    torch.testing.assert_close(-found, torch.autograd.functional.vhp(objective.loss, weights, u)[1])


def test_an_online_run_scores_each_task_once_and_all_at_the_end(tmp_path):
    record = run("toe", "rainbow-digits", tasks=3, out=tmp_path)
    scored = [[score is not None for score in row] for row in record["accuracy"]]
    assert scored == [[True, False, False], [False, True, False], [True, True, True]]
    assert (record["protocol"], record["chance"]) == ("online", 10)
    assert record["memory"]["samples"] == 750
    assert record["memory"]["extra_bytes"] < 2 * record["memory"]["model_bytes"] + 9 * 1024
