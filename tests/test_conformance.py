"""Amphibian against recorded outputs of the authors' code."""

import json
from pathlib import Path

import pytest
import torch
from torch import nn

from amphibian_lib import Amphibian


def network(channels, flat, hidden, outputs):
    return nn.Sequential(
        nn.Conv2d(3, channels, 3, stride=2, padding=1),
        nn.ReLU(),
        nn.Conv2d(channels, channels, 3, stride=2, padding=1),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(flat, hidden),
        nn.ReLU(),
        nn.Linear(hidden, outputs),
    ).double()


def tensors(lists):
    return {name: torch.tensor(values, dtype=torch.float64) for name, values in lists.items()}


@pytest.mark.parametrize("tuned", [True, False])
@pytest.mark.parametrize("name", ["amphibian", "amphibian-beta"])
def test_every_update_matches_the_authors(name, tuned):
    case = json.loads((Path(__file__).parent / "conformance" / f"{name}.json").read_text())
    model = network(**case["network"])
    model.load_state_dict(tensors(case["weights"]))
    learner = Amphibian(model, shuffle=False, tuned=tuned, **case["settings"])
    assert learner.gradients.is_tuned == tuned
    task = 0
    for batch in case["batches"]:
        if batch["task"] != task:
            learner.end_task()
            task = batch["task"]
        x = torch.tensor(batch["x"], dtype=torch.float64)
        learner.observe(x, torch.tensor(batch["y"]), task)
        actual = {"weights": dict(model.state_dict()), "scales": learner.scales}
        expected = {key: tensors(batch[key]) for key in actual}
        torch.testing.assert_close(actual, expected, rtol=0, atol=1e-11)
