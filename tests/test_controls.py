"""The controls, against the batch formulas that they stream."""

import copy

import pytest
import torch
import torch.nn.functional as F
from conftest import flat, tiny_batch, tiny_network

from amphibian_lib import SGD, SLDA, FrozenAfterFirst, HeadOnly, check_method
from amphibian_lib.probes.fingerprint import fingerprint


def expected_features(model, x, first, features):
    if features == "network":
        mean, deviation = first.mean((0, 2, 3), True), first.std((0, 2, 3), False, True)
        return model[:3]((x - mean) / deviation)
    patches, early = (F.unfold(images, 3, padding=1, stride=2).mT for images in (x, first))
    covariance = early.flatten(0, 1).T.cov(correction=0)
    U, S, _ = torch.linalg.svd(covariance + 0.01 * covariance.diag().mean() * torch.eye(18))
    white = (patches - early.mean((0, 1))) @ U @ S.rsqrt().diag() @ U.T
    maps = (white @ model.conv1.weight.flatten(1).T).mT.unflatten(2, (2, 2)).relu()
    return F.adaptive_avg_pool2d(maps, 4).flatten(1).sqrt()


@pytest.mark.parametrize("features", ["network", "whitened"])
@torch.no_grad()
def test_slda_is_lda_on_the_whole_stream(features):
    learner = SLDA(model := tiny_network(), features=features, warm_up=20)
    batches = [tiny_batch(task) for task in (0, 0, 0, 1, 1, 2)]
    for batch in batches:
        learner.observe(*batch)
        learner.predict(batch[0])
    x, y = map(torch.cat, zip(*batches, strict=True))
    f, y = expected_features(model, x[10:], x[:20], features), y[10:]
    means = torch.stack([f[y == label].mean(0) for label in range(6)])
    covariance = (f - means[y]).T.cov(correction=0)
    precision = (covariance + 0.3 * covariance.diag().mean() * torch.eye(f.shape[1])).inverse()
    away = f[:, None] - means
    expected = (-(away @ precision * away).sum(2) / 2).log_softmax(1)
    torch.testing.assert_close(learner(x[10:]).log_softmax(1), expected, rtol=1e-3, atol=1e-3)


def test_whitened_slda_keeps_the_contract_and_has_its_own_fingerprint():
    check_method(SLDA, features="whitened", warm_up=10)
    prints = [fingerprint(SLDA, s) for s in ({}, {"features": "whitened"}, {"shrinkage": 0.1})]
    assert len({*map(tuple, prints)}) == 3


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
