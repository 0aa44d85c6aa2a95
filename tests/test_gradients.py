"""The tuned path against `backward()`, and when it is chosen."""

import random

import pytest
import torch
import torch.nn.functional as F
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from torch import nn
from torch.utils.checkpoint import checkpoint

from amphibian_lib.gradients import Gradients
from amphibian_lib.gradients.tuned import TunedObjective
from amphibian_lib.networks import cifar_network


def backward(model, x, y):
    loss = F.cross_entropy(model(x.clone()), y)
    trainable = {name: p for name, p in model.named_parameters() if p.requires_grad}
    gradients = torch.autograd.grad(loss, [*trainable.values()], materialize_grads=True)
    return loss.detach(), dict(zip(trainable, gradients, strict=True))


def assert_matches_backward(model, x, y, part=slice(1, 3), **tolerance):
    gradients = Gradients(model)
    objective, weights, layout = gradients.on(x, y), gradients.read(), gradients.layout
    expected, of_part = backward(model, x, y), backward(model, x[part], y[part])
    for rows, truth in (slice(None), expected), (part, of_part), (slice(None), expected):
        loss, gradient = objective.gradient(weights, rows)
        torch.testing.assert_close((loss, layout.views(gradient)), truth, **tolerance)

    whole, partial = torch.full((2, layout.size), torch.nan, dtype=x.dtype)
    loss, layers = objective.by_layer(weights, part=part)
    for name, gradient, part_gradient in layers:
        layout.matrices(whole)[name].copy_(gradient)
        layout.matrices(partial)[name].copy_(part_gradient)
        for spent in gradient, part_gradient, layout.matrices(weights)[name]:
            spent.fill_(torch.nan)  # the caller is allowed to
    torch.testing.assert_close((loss, layout.views(whole)), expected, **tolerance)
    torch.testing.assert_close(layout.views(partial), of_part[1], **tolerance)
    assert_products_and_curvature_match(gradients, x, y, part, expected[1], **tolerance)
    return isinstance(objective, TunedObjective)


def assert_products_and_curvature_match(gradients, x, y, part, expected, **tolerance):
    model, layout, weights = gradients.model, gradients.layout, gradients.read()
    objective, total = gradients.on(x, y), torch.zeros_like(weights)
    factored = objective.factored(weights, lambda logits: 2 * F.cross_entropy(logits, y))[1]
    factored.add_to(total, 0.5)
    torch.testing.assert_close(layout.views(total), expected, **tolerance)
    torch.testing.assert_close(factored.norm() / 2, total.double().norm().to(total), **tolerance)
    if not isinstance(objective, TunedObjective):
        return
    torch.testing.assert_close(objective.logits(weights), model(x.clone()).detach(), **tolerance)
    direction, parameters = 0.01 * torch.randn_like(weights), [*model.parameters()]
    for share in 0, 0.3:
        loss = F.cross_entropy(model(x[part].clone()), y[part])
        inner = torch.autograd.grad(loss, parameters, create_graph=True)
        slope = sum(
            (u * g).sum() for u, g in zip(layout.views(direction).values(), inner, strict=True)
        )
        truth = torch.autograd.grad(
            share * F.cross_entropy(model(x.clone()), y) - slope, parameters
        )
        objective.inner_gradient(weights, part, out=total)(direction, share, total.zero_())
        torch.testing.assert_close(tuple(layout.views(total).values()), truth, **tolerance)


def pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


convolutions = st.fixed_dictionaries(
    {
        "out_channels": st.integers(1, 3),
        "kernel_size": pairs(1, 4),
        "stride": pairs(1, 3),
        "padding": pairs(0, 3) | st.sampled_from(["same", "valid"]),
        "dilation": pairs(1, 2),
        "bias": st.booleans(),
    }
)


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@settings(max_examples=100)
@given(
    st.lists(st.tuples(convolutions, st.booleans()), max_size=3),
    st.lists(st.tuples(st.integers(1, 4), st.booleans(), st.booleans()), max_size=2),
    pairs(1, 9),
    st.tuples(st.integers(1, 5), st.integers(0, 4), st.integers(1, 5)),
)
def test_any_stack_matches_backward(convs, linears, size, cut):
    torch.manual_seed(0)
    samples, start, length = cut
    x = torch.randn(samples, 2, *size).double()
    model = nn.Sequential()
    for conv, relu in convs:
        conv = conv | {"stride": 1} if conv["padding"] == "same" else conv
        model.append(nn.Conv2d(model(x).shape[1], **conv).double())
        model.extend([nn.ReLU()] * relu)
        try:
            model(x)
        except RuntimeError:  # the image is smaller than the kernel
            assume(False)
    model.append(nn.Flatten())
    for units, bias, relu in [*linears, (3, True, False)]:
        model.extend([nn.Linear(model(x).shape[1], units, bias).double(), *[nn.ReLU()] * relu])
    part = slice(start % samples, start % samples + length)
    assert assert_matches_backward(model, x, torch.randint(3, (samples,)), part)


def test_cifar_network_in_single_precision():
    x, y = torch.rand(10, 3, 32, 32), torch.randint(100, (10,))
    assert assert_matches_backward(cifar_network(), x, y, slice(2, 4), rtol=1e-3, atol=1e-3)


def test_large_patches_are_left_to_torch():
    model = nn.Sequential(nn.Conv2d(3, 1, 9), nn.Flatten(), nn.Linear(56 * 56, 3)).double()
    x, y = torch.randn(3, 3, 64, 64).double(), torch.randint(3, (3,))
    assert not assert_matches_backward(model, x, y)


class Handwritten(nn.Module):
    def __init__(self, between):
        super().__init__()
        self.out = nn.Linear(4, 3)  # registered first, called last
        self.conv, self.hidden = nn.Conv2d(2, 2, 3), nn.Linear(8, 4)
        self.between = between

    def forward(self, x):
        return self.out(self.hidden(self.between(self.conv(x))).relu())


@pytest.mark.parametrize(
    ("between", "tuned"),
    [
        (lambda x: F.relu(x).view(x.size(0), -1), True),
        (lambda x: torch.relu(x).reshape(x.shape[0], -1), True),
        (lambda x: F.relu(x.view(-1, 8), inplace=True), True),
        (lambda x: torch.flatten(x, 1), True),
        (lambda x: x.flatten(start_dim=1), True),
        (nn.Sequential(nn.Identity(), nn.Sequential(nn.ReLU(True), nn.Flatten())), True),
        (lambda x: x.tanh().view(x.size(0), -1), False),
        (lambda x: x.transpose(1, 2).flatten(1), False),
        (lambda x: (x + x.relu()).flatten(1), False),
        (lambda x: (x.relu(), x)[1].flatten(1), False),
        (lambda x: 2 * x.flatten(1), False),
        (nn.Sequential(nn.LeakyReLU(), nn.Flatten()), False),
        (nn.Sequential(nn.BatchNorm2d(2), nn.Flatten()), False),
        (nn.Sequential(nn.Conv2d(2, 2, 1, groups=2), nn.Flatten()), False),
        (
            nn.Sequential(nn.Conv2d(2, 2, 3, padding=1, padding_mode="circular"), nn.Flatten()),
            False,
        ),
        (nn.Sequential(nn.Linear(2, 2), nn.Flatten()), False),
        (nn.Sequential(nn.Flatten(), *[nn.Linear(8, 8)] * 2), False),
        (nn.Sequential(nn.Flatten(), nn.Linear(8, 8).requires_grad_(False)), False),
    ],
)
def test_a_users_model_is_tuned_only_where_that_is_right(between, tuned):
    model = Handwritten(between).double()
    x, y = torch.randn(4, 2, 4, 4).double(), torch.randint(3, (4,))
    parameters = [id(p) for p in model.parameters()]
    assert assert_matches_backward(model, x, y) == tuned
    assert [id(p) for p in model.parameters()] == parameters
    assert Gradients(model).head == ["out.weight", "out.bias"]


def without_gradient(x):
    with torch.no_grad():
        return x.flatten(1)


@pytest.mark.parametrize(
    "between",
    [
        lambda x: x.flatten(1) if torch.rand(()) < 2 else None,
        lambda x: x.flatten(1) if random.random() < 2 else None,
        without_gradient,
    ],
)
def test_what_a_trace_cannot_show_goes_through_autograd(between):
    x, y = torch.randn(4, 2, 4, 4), torch.randint(3, (4,))
    assert not assert_matches_backward(Handwritten(between), x, y)


def test_a_subclassed_layer_can_be_the_head():
    class Doubled(nn.Linear):
        def forward(self, x):
            return 2 * super().forward(x)

    model = nn.Sequential(nn.Linear(3, 3), nn.ReLU(), Doubled(3, 3))
    assert not assert_matches_backward(model, torch.randn(4, 3), torch.randint(3, (4,)))
    assert Gradients(model).head == ["2.weight", "2.bias"]


def test_checkpointed_activations_are_recomputed_at_the_given_weights():
    class Checkpointed(nn.Sequential):
        def forward(self, x):
            return checkpoint(super().forward, x, use_reentrant=False)

    layers = nn.Linear(3, 3), nn.Tanh(), nn.Linear(3, 3)
    x, y = torch.randn(4, 3), torch.randint(3, (4,))
    plain, checkpointed = (Gradients(kind(*layers)) for kind in (nn.Sequential, Checkpointed))
    weights = plain.read() + 1
    torch.testing.assert_close(*(g.on(x, y).gradient(weights) for g in (plain, checkpointed)))
    with pytest.raises(RuntimeError, match="activation checkpointing"):
        checkpointed.on(x, y).loss(weights.requires_grad_())


def test_tied_weights_get_the_sum_of_their_gradients():
    first, second = nn.Linear(3, 3), nn.Linear(3, 3)
    second.weight = first.weight
    model = nn.Sequential(first, nn.ReLU(), second)
    assert not assert_matches_backward(model, torch.randn(4, 3), torch.randint(3, (4,)))


def test_a_model_that_cannot_be_traced_uses_autograd_and_its_head_can_be_named():
    model = Handwritten(lambda x: x.flatten(1) if x.sum() > 0 else -x.flatten(1))
    assert not assert_matches_backward(model, torch.randn(4, 2, 4, 4), torch.randint(3, (4,)))
    assert Gradients(model, head="out").head == ["out.weight", "out.bias"]


def test_a_hook_added_later_is_honoured():
    model = Handwritten(nn.Flatten())
    gradients, x, y = Gradients(model), torch.randn(4, 2, 4, 4), torch.randint(3, (4,))
    assert gradients.is_tuned
    model.hidden.register_forward_hook(lambda module, inputs, output: 3 * output)
    loss, _ = gradients.on(x, y).gradient(gradients.read())
    torch.testing.assert_close(loss, backward(model, x, y)[0])


@pytest.mark.parametrize("tuned", [True, False])
def test_each_sample_is_scored_on_its_own_tasks_outputs(tuned):
    model, x, y = Handwritten(nn.Flatten()), torch.randn(3, 2, 4, 4), torch.tensor([1, 2, 0])
    gradients = Gradients(model, classes_per_task=2, tuned=tuned)
    loss, _ = gradients.on(x, y).gradient(gradients.read())
    # Output 2 is alone in its task, so the middle sample has no loss.
    expected = F.cross_entropy(model(x)[::2, :2], y[::2], reduction="sum") / 3
    torch.testing.assert_close(loss, expected.detach())


def test_two_objectives_can_be_used_in_turn():
    model, y = Handwritten(nn.Flatten()), torch.randint(3, (4,))
    gradients, inputs = Gradients(model), torch.randn(2, 4, 2, 4, 4)
    objectives = [gradients.on(x, y) for x in inputs]
    for index in 0, 1, 0:
        _, gradient = objectives[index].gradient(gradients.read())
        expected = backward(model, inputs[index], y)[1]
        torch.testing.assert_close(gradients.layout.views(gradient), expected)
