"""The derivation chapters hold for another seed, and their checks catch wrong algebra."""

from pathlib import Path

import jupytext
import matplotlib.pyplot as plt
import pytest
import torch

NOTEBOOKS = Path(__file__).parents[1] / "notebooks"

#: For each chapter, pieces of its code, and a plausible mistake in each.
MISTAKES = {
    "online_problem": [
        ("move @ H @ move / 2", "move @ H @ move"),
        ("range(T - 1)) / (T - 1)", "range(T - 1)) / T"),
    ],
    "gradient_space": [
        ("torch.outer(W @ x - y, x))", "torch.outer(y - W @ x, x))"),
        ("(scales * x * old).sum()", "(x * old).sum()"),
        ("F.unfold(images, 3,", "F.unfold(images.mT, 3,"),
    ],
    "inner_loop": [
        ("alpha * x.T @ x / len(x)", "alpha * x.T @ x"),
        ("(path[i] @ x[i] - y[i])", "(path[0] @ x[i] - y[i])"),
        ("reversed(range(len(batch)))", "range(len(batch))"),
        ("(path[i], batch[i])", "(path[0], batch[i])"),
        ("Lambda: H @ Lambda", "Lambda: Lambda @ H"),
    ],
    "alignment": [
        ("p * (1 - p), x, x", "p, x, x"),
        ("@ g_bar[0] for e", "@ G_bar for e"),
        ("(scales * g_bar.sum(0))", "(scales * g_bar.mean(0))"),
        ("H_parts.sum(0) @ (scales * G_bar)", "scales * (H_parts.sum(0) @ G_bar)"),
        ("(theta, s / 2)", "(theta, s / 3)"),
    ],
    "scale_update": [
        ("positive=straight_through", "positive=torch.relu"),
        ("hold=torch.detach", "hold=torch.clone"),
        ("scales + eta * G * S", "scales - eta * G * S"),
        ("theta - scales.relu() * G,", "theta - scales * G,"),
    ],
    "from_scratch": [
        ("G = grad(loss)(fast, x, y, task)", "G = grad(loss)(theta, x, y, task)"),
        ("g.clamp(-1, 1)", "g"),
        ("clip(shared) | clip(A)", "clip(shared | A)"),
        ("scales[n].relu() * G[n] for n in G", "scales[n] * G[n] for n in G"),
    ],
    "amphibian_beta": [
        ("(j - torch.arange(j + 1.0))", "(j + 1 - torch.arange(j + 1.0))"),
        ("** 2 / scales", "** 2 * scales"),
        ('task == 0 or name.startswith("head")', "task == 0"),
    ],
}


@pytest.fixture(autouse=True)
def as_in_a_kernel(monkeypatch):
    """The chapters draw figures and change global defaults, which must not reach other tests."""
    plt.switch_backend("agg")
    monkeypatch.setattr(plt, "show", lambda: plt.close("all"))
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    with plt.rc_context(), torch.random.fork_rng(devices=[]):
        yield
    torch.set_num_threads(threads)
    torch.set_default_dtype(torch.float32)


def run_changed(chapter, old, new):
    cells = jupytext.read(NOTEBOOKS / f"{chapter}.py").cells
    source = "\n".join(cell.source for cell in cells if cell.cell_type == "code")
    if source.count(old) != 1:
        raise LookupError(f"{chapter} should contain {old!r} once.")
    exec(source.replace(old, new), {})


@pytest.mark.parametrize("chapter", MISTAKES)
def test_it_holds_for_another_seed(chapter):
    run_changed(chapter, "\nseed = 0\n", "\nseed = 1\n")


@pytest.mark.parametrize(
    ("chapter", "right", "wrong"),
    [(chapter, *mistake) for chapter, mistakes in MISTAKES.items() for mistake in mistakes],
)
def test_a_planted_mistake_stops_it(chapter, right, wrong):
    with pytest.raises(AssertionError):
        run_changed(chapter, right, wrong)
