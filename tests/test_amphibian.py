"""Each of Amphibian's settings against the rule written out naively, and against closed forms."""

import copy
import math

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.func import functional_call

from amphibian_lib import SGD, Amphibian
from amphibian_lib.networks import cifar_network, strided_network


def small_model():
    return strided_network((2, 5, 4), (3,), (6,), outputs=6).double()


def batch(samples=6, task=0):
    return 2 * torch.randn(samples, 2, 5, 4).double(), torch.randint(3, (samples,)) + 3 * task


def meta_loss(model, weights, rates, x, y, s):
    def loss(weights, rows):
        return F.cross_entropy(functional_call(model, weights, x[rows])[:, :3], y[rows])

    size, losses = math.ceil(len(y) / (s.inner_steps or len(y))), []
    for start in range(0, len(y), size):
        inner = loss(weights, slice(start, start + size))
        steps = torch.autograd.grad(inner, [*weights.values()], create_graph=s.second_order)
        limit = s.inner_clip or math.inf
        weights = {
            name: weight - rates[name] * step.clamp(-limit, limit)
            for (name, weight), step in zip(weights.items(), steps, strict=True)
        }
        losses.append(loss(weights, slice(None)))
    return sum(losses) / len(losses) if s.meta_loss == "mean" else losses[-1]


def naive_observe(model, x, y, s):
    """Autograd on the meta-loss, with torch's own clipping. Returns the scales."""
    weights = dict(model.named_parameters())
    shared = ["conv1.weight", "fc1.weight"] * (s.layer_scales == "per_input")
    shared += ["head.weight"] * (s.head_scales == "per_input")
    scales = {
        name: torch.full_like(w[0] if name in shared else w, s.scale_init, requires_grad=True)
        for name, w in weights.items()
    }
    for _ in range(s.glances):
        for tensor in *weights.values(), *scales.values():
            tensor.grad = None
        rates = {name: scale + (scale.relu() - scale).detach() for name, scale in scales.items()}
        if not s.straight_through:
            rates = {name: scale.relu() for name, scale in scales.items()}
        meta_loss(model, weights, rates, x, y, s).backward()
        rest = [scale for name, scale in scales.items() if name not in shared]
        for group in weights.values(), [scales[name] for name in shared], rest:
            torch.nn.utils.clip_grad_norm_(group, s.outer_clip or math.inf)
        with torch.no_grad():
            for name, weight in weights.items():
                if not s.accumulate:
                    scales[name].fill_(s.scale_init)
                scales[name] -= s.scale_lr * scales[name].grad
                weight -= scales[name].relu() * weight.grad
    return {name: v.flatten() if name in shared else v for name, v in scales.items()}


@settings(max_examples=60)
@given(
    st.fixed_dictionaries(
        {
            "inner_steps": st.sampled_from([1, 2, 5, None]),
            "meta_loss": st.sampled_from(["mean", "last"]),
            "inner_clip": st.sampled_from([None, 0.1, 1.0]),
            "outer_clip": st.sampled_from([None, 0.1, 1.0]),
            "head_scales": st.sampled_from(["per_weight", "per_input"]),
            "layer_scales": st.sampled_from(["per_weight", "per_input"]),
            "straight_through": st.booleans(),
            "accumulate": st.booleans(),
            "second_order": st.booleans(),
            "tuned": st.booleans(),
        }
    ),
    st.integers(1, 7),
)
def test_settings_match_the_naive_rule(chosen, samples):
    torch.manual_seed(samples)
    model, (x, y) = small_model(), batch(samples)
    reference = copy.deepcopy(model)
    learner = Amphibian(model, 3, scale_init=0.05, scale_lr=0.3, glances=2, shuffle=False, **chosen)
    learner.observe(x, y, 0)
    scales = naive_observe(reference, x, y, learner.settings)
    torch.testing.assert_close(learner.scales, scales, rtol=1e-8, atol=1e-10)
    torch.testing.assert_close(model.state_dict(), reference.state_dict(), rtol=1e-8, atol=1e-10)


def test_second_order_matches_finite_differences_and_first_order_does_not():
    learner, (x, y) = Amphibian(small_model(), 3, scale_init=0.1), batch()
    loop, objective = learner.inner_loop, learner.gradients.on(x, y)
    weights, rates = learner.gradients.read(), learner.scale_vector
    u, v = torch.randn_like(weights), torch.randn_like(rates)
    ahead, behind = (
        loop.first_order(objective, weights + h * u, rates + h * v).loss for h in (1e-7, -1e-7)
    )
    slope = float(ahead - behind) / 2e-7
    exact = copy.deepcopy(loop.second_order(objective, weights, rates))
    first = loop.first_order(objective, weights, rates)
    assert float(exact.gradient @ u - exact.alignment @ v) == pytest.approx(slope, rel=1e-5)
    assert float(first.gradient @ u - first.alignment @ v) != pytest.approx(slope, rel=1e-2)


def test_negative_scales_freeze_their_weights_and_can_recover():
    learner, (x, y) = Amphibian(small_model(), 3, glances=1, inner_steps=1), batch()
    before = learner.gradients.read()
    learner.scale_vector.fill_(-5)
    learner.observe(x, y, 0)
    assert torch.equal(learner.gradients.read(), before)
    assert learner.scale_vector.min() >= -5
    assert learner.scale_vector.max() > -4.99
    assert set(learner.active_scales().values()) == {0}


def test_beta_acts_from_the_second_task_and_spares_the_head():
    model = small_model()
    plain, pulled = (
        Amphibian(copy.deepcopy(model), 3, beta=beta, glances=1, shuffle=False) for beta in (0, 0.2)
    )
    first, second = [batch(), batch()], [batch(task=1), batch(task=1)]
    for learner in plain, pulled:
        for x, y in first:
            learner.observe(x, y, 0)
        learner.end_task()
    anchor = copy.deepcopy(plain.model.state_dict())
    torch.testing.assert_close(pulled.model.state_dict(), anchor, rtol=0, atol=0)

    for learner in plain, pulled:
        learner.observe(*second[0], 1)
    drift = {name: w - anchor[name] for name, w in plain.model.state_dict().items()}
    for learner in plain, pulled:
        learner.observe(*second[1], 1)
    assert drift["fc1.weight"].abs().max() > 1e-3
    for name, weight in plain.model.state_dict().items():
        pull = 0 if name.startswith("head") else 0.2 * drift[name]
        torch.testing.assert_close(pulled.model.state_dict()[name], weight - pull)


def test_shuffling_changes_the_parts_and_keeps_labels_with_their_images():
    model, (x, y) = small_model(), batch()

    def outcome(**chosen):
        learner = Amphibian(copy.deepcopy(model), 3, **chosen)
        learner.observe(x, y, 0)
        return learner.gradients.read()

    assert not torch.allclose(outcome(shuffle=True), outcome(shuffle=False))
    torch.testing.assert_close(*(outcome(shuffle=s, inner_steps=1) for s in (True, False)))


def test_cifar_network_has_the_papers_scales():
    scales = Amphibian(cifar_network(), 5).scales
    hidden = [len(scales[f"{name}.weight"]) for name in ("conv1", "conv2", "conv3", "fc1", "fc2")]
    assert hidden == [27, 1440, 1440, 2560, 320]
    assert scales["head.weight"].shape == (100, 320)


@pytest.mark.parametrize("clip", [None, 0.5])
def test_sgd_is_torch_sgd(clip):
    model, (x, y) = small_model(), batch(task=1)
    reference = copy.deepcopy(model)
    SGD(model, 3, lr=0.1, glances=3, clip=clip).observe(x, y, 1)
    optimiser = torch.optim.SGD(reference.parameters(), lr=0.1)
    for _ in range(3):
        optimiser.zero_grad()
        F.cross_entropy(reference(x)[:, 3:], y - 3).backward()
        torch.nn.utils.clip_grad_norm_(reference.parameters(), clip or math.inf)
        optimiser.step()
    torch.testing.assert_close(model.state_dict(), reference.state_dict())
