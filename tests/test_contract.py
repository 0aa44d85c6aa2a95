"""`check_method` passes every registered method, and catches each fault that it promises to."""

import pytest
import torch
from conftest import quick

from amphibian_lib import ER, EWC, SGD, Amphibian, check_method
from amphibian_lib.experiments.own_settings import SAFE
from amphibian_lib.methods import METHODS


@pytest.mark.parametrize("name", METHODS)
def test_every_method_keeps_the_contract(name):
    check_method(METHODS[name], **quick(name))


@pytest.mark.parametrize("name", SAFE)
def test_so_do_the_settings_for_a_users_data(name):
    check_method(METHODS[name], **quick(name) | SAFE[name])


def test_amphibian_beta_keeps_the_contract():
    check_method(Amphibian, beta=0.1, glances=1)


class Momentum(SGD):
    velocity = 0

    def learn(self, weights, x, y):
        loss, gradient = self.gradients.on(x, y).gradient(weights)
        self.velocity = 0.9 * self.velocity + gradient
        weights -= 0.1 * self.velocity
        return loss


class GlobalNoise(SGD):
    def learn(self, weights, x, y):
        return super().learn(weights, x + torch.randn_like(x), y)


class Hoarder(SGD):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.kept = self.new_memory(7)

    def learn(self, weights, x, y):
        self.kept.offer(x)
        return super().learn(weights, x, y)


class DeadPenalty(EWC):
    def consolidate(self, data):
        self.anchor.copy_(self.gradients.read())


class LearnsWhenTested(SGD):
    def forward(self, *arguments):
        self.model.head.bias += 0.01
        return super().forward(*arguments)


@pytest.mark.parametrize(
    ("method", "settings", "message"),
    [
        (Momentum, {}, "resumed run ends differently"),
        (GlobalNoise, {}, "self.generator"),
        (Hoarder, {}, "stores 7 samples, but its memory setting allows 0"),
        (DeadPenalty, {}, "no effect on the next.\n.*same with strength=0"),
        (LearnsWhenTested, {}, "probing it changes how it learns"),
    ],
)
def test_a_planted_fault_is_named(method, settings, message):
    with pytest.raises(AssertionError, match=message):
        check_method(method, **settings)


def test_resuming_is_checked_with_a_full_memory():
    class Careless(ER):
        def learn(self, weights, x, y):
            full = len(self.memory) == self.settings.memory
            return super().learn(weights, x + full * torch.rand(()), y)

    with pytest.raises(AssertionError, match="A resumed run ends differently"):
        check_method(Careless, glances=1)
