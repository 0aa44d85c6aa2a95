"""The controls, against the batch formulas that they stream."""

import copy

import pytest
import torch
import torch.nn.functional as F
from conftest import flat, tiny_batch, tiny_network

from amphibian_lib import SGD, SLDA, FrozenAfterFirst, HeadOnly, PatchLDA, check_method, run
from amphibian_lib.methods.features import whitening_filters
from amphibian_lib.probes.fingerprint import fingerprint


def expected_features(learner, x, first):
    if learner.settings.features == "network":
        mean, deviation = first.mean((0, 2, 3), True), first.std((0, 2, 3), False, True)
        return learner.model[:3]((x - mean) / deviation)
    filters, bias = learner.inputs["filters"].flatten(1), learner.inputs["bias"]
    patches = [F.unfold(view, 3, padding=1).mT for view in (x, x.flip(3))]
    quarters = [(p @ filters.T + bias).relu().view(len(x), 2, 2, 2, 2, -1) for p in patches]
    return sum(q.mean((2, 4)).flatten(1).sqrt() for q in quarters) / 2


def test_whitened_responses_have_no_mean_and_unit_variance():
    x = torch.rand(10, 2, 6, 6, dtype=torch.float64).cumsum(3)
    responses = F.conv2d(x, *whitening_filters(x, 7, 1e-12, torch.Generator()), padding=1)
    found = torch.stack(torch.var_mean(responses, (0, 2, 3), False))
    torch.testing.assert_close(found, torch.tensor([[1.0], [0.0]]).double().expand(2, 7))


@pytest.mark.parametrize("features", ["network", "whitened"])
@torch.no_grad()
def test_slda_is_lda_on_the_whole_stream(features):
    learner = SLDA(tiny_network(), features=features, filters=5, stride=1, pooled=2, mirror=True)
    batches = [tiny_batch(task) for task in (0, 1, 1, 1, 2, 2)]  # the first task is one batch
    for batch in batches:
        learner.observe(*batch)
        learner.predict(batch[0])
    x, y = map(torch.cat, zip(*batches, strict=True))
    f = expected_features(learner, x, x[:10])
    means = torch.stack([f[y == label].mean(0) for label in range(6)])
    covariance = (f - means[y]).T.cov(correction=0)
    precision = (covariance + 0.3 * covariance.diag().mean() * torch.eye(f.shape[1])).inverse()
    away = f[:, None] - means
    expected = (-(away @ precision * away).sum(2) / 2).log_softmax(1)
    torch.testing.assert_close(learner(x).log_softmax(1), expected, rtol=1e-3, atol=1e-3)


def test_whitened_slda_keeps_the_contract_and_has_its_own_fingerprint():
    check_method(SLDA, features="whitened", filters=5)
    prints = [
        fingerprint(SLDA, s)
        for s in ({}, {"features": "whitened", "filters": 5}, {"shrinkage": 0.1})
    ]
    assert len({*map(tuple, prints)}) == 3


@torch.no_grad()
def test_patch_lda_cannot_tell_the_order_of_its_batches_after_the_first():
    first, *later = (tiny_batch(task) for task in (0, 0, 1, 1, 2, 2))
    learner = PatchLDA(tiny_network(), filters=5, mirror=True)
    learner.observe(*first)
    backwards, x = copy.deepcopy(learner), tiny_batch()[0]
    for one, other in zip(later, later[::-1], strict=True):
        learner.observe(*one)
        backwards.observe(*other)
    torch.testing.assert_close(learner(x), backwards(x))
    torch.testing.assert_close(learner(x), learner(x.flip(3)))


@pytest.mark.parametrize(("method", "task_that_is_sgd"), [(HeadOnly, None), (FrozenAfterFirst, 0)])
def test_a_frozen_body_leaves_the_head_to_sgd(method, task_that_is_sgd):
    learner = method(tiny_network(), 2)
    for task in range(2):
        reference, batch = copy.deepcopy(learner.model), tiny_batch(task)
        reference[:-1].requires_grad_(task == task_that_is_sgd)
        for each in learner, SGD(reference, 2):
            each.observe(*batch, task)
            each.end_task()
        torch.testing.assert_close(flat(learner.parameters()), flat(reference.parameters()))


@pytest.mark.parametrize("method", ["slda", "patch-lda"])
@pytest.mark.parametrize("hidden", [False, True])
def test_keeping_features_changes_no_score_and_spares_passes(method, hidden, tmp_path, monkeypatch):
    features, passes, scores = SLDA.features, [], []

    def counted(learner, x):
        passes[-1] += len(x)
        return features(learner, x)

    monkeypatch.setattr(SLDA, "features", counted)
    settings = {"filters": 5, "class_incremental": hidden}
    for room in 0, 2**27:
        monkeypatch.setattr("amphibian_lib.probes.accuracy.MOST_KEPT_BYTES", room)
        passes.append(0)
        record = run(method, "split-digits", tasks=3, settings=settings, out=tmp_path / str(room))
        scores.append(record["accuracy"])
    assert scores[0] == scores[1]
    assert passes[0] - passes[1] == (2 + 1) * record["data"]["samples"]["test"][0]
