"""The memory, and each method that replays, against its rule written out with autograd."""

import copy

import numpy as np
import pytest
import torch
from conftest import autograd, flat, step_of, task_loss, tiny_batch, tiny_network
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import nnls
from torch.testing import assert_close

from amphibian_lib import AGEM, CLSER, DERPP, ER, GEM, MER, SGD, InputError
from amphibian_lib.memory import Memory
from amphibian_lib.methods.gem import RIDGE, corrected


def new_memory(capacity, seed=0):
    return Memory(capacity, torch.zeros(0), torch.Generator().manual_seed(seed))


def test_the_reservoir_holds_every_sample_equally_often():
    counts = torch.zeros(6)
    for seed in range(3000):
        memory = new_memory(2, seed)
        memory.offer(torch.arange(6))
        counts[memory.samples()[0]] += 1
    assert_close(counts / 3000, torch.full((6,), 1 / 3), rtol=0, atol=0.03)


@given(st.integers(0, 5), st.lists(st.integers(1, 7), min_size=1, max_size=4))
def test_a_ring_holds_the_latest_and_keeps_rows_together(capacity, sizes):
    memory, stream = new_memory(capacity), torch.arange(sum(sizes))
    for batch in stream.split(sizes):
        memory.push(batch, -batch)
    assert len(memory) == min(capacity, len(stream))
    if capacity:
        x, y = memory.draw(99, replace=False)
        assert sorted(x.tolist()) == stream[-capacity:].tolist()
        assert torch.equal(y, -x)


def after_tasks(method, tasks, **settings):
    learner, seen = method(tiny_network(), 2, **settings), []
    for task in range(tasks):
        seen.append(tiny_batch(task, size=3))
        learner.observe(*seen[-1], task)
        learner.end_task()
    return learner, seen


def gradient_of(model, batch, clip=None):
    return autograd(model, task_loss(model(batch[0]), batch[1]), clip)


def test_er_without_a_memory_is_clipped_sgd():
    model, batch = tiny_network(), tiny_batch(size=8)
    er, sgd = ER(copy.deepcopy(model), 2, memory=0), SGD(model, 2, glances=10, clip=2)
    for _ in range(2):
        assert_close(step_of(er, *batch, 0), step_of(sgd, *batch, 0))


def test_er_scores_a_replayed_sample_on_its_own_task():
    learner, _ = after_tasks(ER, 1, glances=1, memory=1)
    batch, stored = tiny_batch(1), learner.memory.samples()
    both = [torch.cat(pair) for pair in zip(batch, stored, strict=True)]
    expected = -0.03 * gradient_of(learner.model, both, clip=2)
    assert_close(step_of(learner, *batch, 1), expected)


def solved_by_scipy(G, g, margin):
    P = G @ G.T + RIDGE * np.eye(len(G))
    L = np.linalg.cholesky(P)
    return margin + nnls(L.T, -np.linalg.solve(L, G @ g + margin * P.sum(1)))[0]


@given(st.integers(0, 10**6), st.integers(1, 39), st.sampled_from([0, 0.5]), st.booleans())
def test_gems_solver_is_feasible_and_optimal(seed, tasks, margin, degenerate):
    random = np.random.default_rng(seed)
    rows = random.normal(size=(tasks + 1, 12)) * 10 ** random.uniform(-3, 0.2, (tasks + 1, 1))
    if degenerate:  # zero, duplicate and opposite gradients
        rows = rows[random.integers(2, size=tasks + 1)] * random.integers(-1, 2, (tasks + 1, 1))
    G, g = rows[:-1], rows[-1]
    v = corrected(torch.tensor(rows @ rows.T), margin)[:-1].numpy()
    if (G @ g).min() >= 0:
        assert not v.any()
        return
    slack = G @ (g + G.T @ v) + RIDGE * v
    assert slack.min() > -1e-9
    assert v.min() >= margin
    assert np.abs(slack * (v - margin)).max() < 1e-9
    np.testing.assert_allclose(G.T @ v, G.T @ solved_by_scipy(G, g, margin), atol=1e-6)


def conflicting(learner, seen):
    """A batch of a new task on whose gradient a past task's disagrees, and all the gradients."""
    clip, task = learner.settings.clip, len(seen)
    G = torch.stack([gradient_of(learner.model, batch, clip) for batch in seen])
    batches = (tiny_batch(task, size=30) for _ in range(100))
    pairs = ((batch, gradient_of(learner.model, batch, clip)) for batch in batches)
    return *next((batch, g) for batch, g in pairs if G.mean(0) @ g < 0), G


def test_gem_steps_along_the_corrected_gradient():
    learner, seen = after_tasks(GEM, 2, glances=1)
    batch, g, G = conflicting(learner, seen)
    v = torch.tensor(solved_by_scipy(G.numpy(), g.numpy(), 0.5))
    assert_close(step_of(learner, *batch, 2), -0.03 * (g + G.T @ v))


def test_agem_removes_just_the_conflict():
    learner, seen = after_tasks(AGEM, 2, glances=1)
    batch, g, G = conflicting(learner, seen)
    r, taken = G.mean(0), step_of(learner, *batch, 2) / -0.03
    assert abs(taken @ r) < 1e-12
    assert_close(taken, g - g @ r / (r @ r) * r)


def test_agem_can_leave_out_the_first_task_as_its_source_does():
    learner, seen = after_tasks(AGEM, 1, glances=1, skip_first_task=True)
    batch, g, _ = conflicting(learner, seen)
    assert_close(step_of(learner, *batch, 1), -0.03 * g)


def test_a_full_episodic_memory_drops_its_oldest_task():
    learner, seen = after_tasks(GEM, 3, memory=12, per_task=4)
    held = [task.y.min() // 2 for task in learner.past_tasks()]
    assert held == [1, 2]
    assert_close(learner.past_tasks()[0].x.sum(0), seen[1][0][-4:].sum(0))
    with pytest.raises(InputError, match="twice per_task"):
        GEM(tiny_network(), 2, memory=15)


def test_mer_at_full_steps_is_sequential_sgd():
    model, (x, y) = tiny_network(), tiny_batch(samples=2)
    mer = MER(copy.deepcopy(model), 2, beta=1, gamma=1, glances=1)
    sgd = SGD(model, 2, lr=0.1, clip=10)
    expected = sum(step_of(sgd, x[[i]], y[[i]], 0) for i in (0, 1, 0))  # the last one is replayed
    assert_close(step_of(mer, x, y, 0), expected)


def test_mer_keeps_beta_times_gamma_of_a_single_round():
    learner, batch = MER(tiny_network(), 2, beta=0.3, gamma=0.5, glances=1), tiny_batch(samples=1)
    expected = -0.1 * 0.3 * 0.5 * gradient_of(learner.model, batch, clip=10)
    assert_close(step_of(learner, *batch, 0), expected)


@pytest.mark.parametrize("all_outputs", [False, True])
def test_derpp_descends_its_three_terms(all_outputs):
    learner, (x0, y0) = DERPP(tiny_network(), 2, glances=1, all_outputs=all_outputs), tiny_batch()
    model, (x, y) = learner.model, tiny_batch(1)
    z = model(x0).detach()
    learner.observe(x0, y0, 0)
    ce = torch.nn.functional.cross_entropy if all_outputs else task_loss
    error = (model(x0) - z)[:, : 6 if all_outputs else 2].square().mean()
    expected = -0.03 * autograd(model, ce(model(x), y) + 0.2 * error + 0.5 * ce(model(x0), y0))
    assert_close(step_of(learner, x, y, 1), expected)


@pytest.mark.parametrize("method", [DERPP, CLSER])
def test_the_original_is_stored_and_each_draw_augmented(method):
    learner, (x, y) = method(tiny_network(), 2, augmentation=lambda x, _: x + 100), tiny_batch()
    learner.observe(-x, y, 0, original=x)
    assert_close(learner.memory.samples()[0], x)
    assert_close(learner.draw()[0].sum(0), (x + 100).sum(0))
    learner = method(tiny_network(), 2, augmentation=lambda x, _: x + 100, augment_replay=False)
    learner.observe(-x, y, 0, original=x)
    assert_close(learner.draw()[0].sum(0), -x.sum(0))


def test_cls_er_predicts_with_the_mean_of_the_working_weights():
    learner = CLSER(tiny_network(), 2, glances=1, stable_rate=1, plastic_rate=0)
    history = [learner.working.clone()]
    for _ in range(5):
        learner.observe(*tiny_batch(), 0)
        history.append(learner.working.clone())
    assert_close(learner.gradients.read(), torch.stack(history).mean(0))
    assert_close(learner.plastic, history[0])


def test_cls_er_matches_the_more_confident_average():
    learner, [(x0, y0)] = after_tasks(CLSER, 1, glances=1, lr=1, stable_rate=1, plastic_rate=0)
    stable, (x, y) = learner.model, tiny_batch(1)

    def model_at(weights):
        other = SGD(copy.deepcopy(stable))
        other.gradients.write(weights)
        return other.model

    working, plastic = model_at(learner.working), model_at(learner.plastic)
    zs, zp = (model(x0)[:, :2].detach() for model in (stable, plastic))
    wins = (zs.softmax(1) > zp.softmax(1)).gather(1, y0[:, None])
    assert 0 < wins.sum() < len(y0)
    error = (working(x0)[:, :2] - torch.where(wins, zs, zp)).square().mean()
    loss = task_loss(working(torch.cat([x, x0])), torch.cat([y, y0])) + 0.1 * error
    learner.observe(x, y, 1)
    expected = flat(working.parameters()) - autograd(working, loss)
    assert_close(flat(model_at(learner.working).parameters()), expected)
