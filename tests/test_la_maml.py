"""La-MAML and its ablations, against an inner loop unrolled through autograd."""

import copy

import pytest
import torch
from conftest import flat, step_of, task_loss, tiny_batch, tiny_network
from torch.func import functional_call
from torch.testing import assert_close

from amphibian_lib import MAML, InputError, LaMAML, LaMAMLNoRehearsal, MetaSGD


def unrolled(model, rates, batch, scored, clip):
    """The clipped gradients of the meta-loss: the weights', and the rates'."""
    weights = fast = dict(model.named_parameters())
    rates = {name: rate.clone().requires_grad_() for name, rate in rates.items()}
    losses = []
    for x, y in zip(batch[0].split(2), batch[1].split(2), strict=True):
        inner = task_loss(functional_call(model, fast, x), y)
        steps = torch.autograd.grad(inner, [*fast.values()], create_graph=True)
        steps = dict(zip(fast, steps, strict=True))
        fast = {name: fast[name] - rates[name] * steps[name].clamp(-clip, clip) for name in fast}
        losses.append(task_loss(functional_call(model, fast, scored[0]), scored[1]))
    loss = torch.stack(losses).mean()
    both = (
        flat(torch.autograd.grad(loss, [*of.values()], retain_graph=True))
        for of in (weights, rates)
    )
    return [gradient * min(1, clip / (gradient.norm() + 1e-6)) for gradient in both]


@pytest.mark.parametrize("tuned", [True, False])
@pytest.mark.parametrize("samples", [10, 9])
def test_a_glance_follows_the_exact_meta_gradient(tuned, samples):
    learner = LaMAML(tiny_network(), 2, glances=1, memory=1, tuned=tuned)
    learner.observe(*tiny_batch(0), 0)
    learner.rates.uniform_(-0.1, 0.2)
    rates, (x, y) = learner.gradients.layout.views(learner.rates), tiny_batch(1, samples, size=4)
    order = torch.randperm(samples, generator=copy.deepcopy(learner.generator))
    scored = [torch.cat(pair) for pair in zip((x, y), learner.memory.samples(), strict=True)]
    of_weights, of_rates = unrolled(learner.model, rates, (x[order], y[order]), scored, clip=1)
    new_rates = flat(rates.values()) - 0.3 * of_rates

    step = step_of(learner, x, y, 1)
    assert_close(flat(rates.values()), new_rates)
    assert_close(step, -new_rates.relu() * of_weights)
    assert (new_rates <= 0).any()
    assert not step[new_rates <= 0].any()


def test_with_nothing_to_tell_them_apart_the_four_coincide():
    model, batch = tiny_network(), tiny_batch(size=4)
    same = {"memory": 0, "rate_lr": 0, "rate_init": 0.1, "clip": 1, "glances": 2}
    steps = []
    for method in LaMAML, LaMAMLNoRehearsal, MetaSGD, MAML:
        torch.manual_seed(1)
        outer = {"outer_lr": 0.1} if issubclass(method, MetaSGD) else {}
        steps.append(step_of(method(copy.deepcopy(model), 2, **same, **outer), *batch, 0))
    assert_close(steps, steps[:1] * 4)


@pytest.mark.parametrize(("method", "rate"), [(MetaSGD, 0.1), (MAML, 0.075)])
def test_the_ablations_step_at_a_constant_rate(method, rate):
    learner, (x, y) = method(tiny_network(), 2, glances=1), tiny_batch(size=4)
    rates = {name: torch.full_like(p, rate) for name, p in learner.model.named_parameters()}
    order = torch.randperm(10, generator=copy.deepcopy(learner.generator))
    gradient, _ = unrolled(learner.model, rates, (x[order], y[order]), (x, y), clip=2)
    assert_close(step_of(learner, x, y, 0), -rate * gradient)
    assert (learner.rates != rate).any() == (method is MetaSGD)


def test_a_rehearsal_free_ablation_refuses_a_memory():
    with pytest.raises(InputError, match="memory=5"):
        MetaSGD(tiny_network(), 2, memory=5)
