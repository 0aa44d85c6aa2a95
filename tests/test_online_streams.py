"""FOML's streams."""

from itertools import pairwise

import numpy as np
import pytest
import torch
from conftest import write_images

from amphibian_lib import InputError, run
from amphibian_lib.data import sources
from amphibian_lib.data.images import Dataset, Images
from amphibian_lib.data.pairs import pair_tasks
from amphibian_lib.data.rainbow import FEW_LOOKS, painted, rainbow_tasks
from amphibian_lib.experiments.benchmarks import BENCHMARKS


def numbered(classes, *sizes):
    """A data set of one-pixel images, which are enough for dealing out."""
    splits = (
        Images.sorted(np.zeros((n, 1, 1, 1), np.uint8), np.arange(n) % classes) for n in sizes
    )
    return Dataset([*map(str, range(classes))], *splits)


def test_rainbow_mnist_has_56_looks_and_uses_no_image_twice():
    tasks = BENCHMARKS["rainbow-mnist"].make_tasks(numbered(10, 60_000, 10_000), 0)
    assert len({task.classes[0] for task in tasks}) == 56
    train, held, test = (
        {index for task in tasks for index in task.splits[split].indices}
        for split in tasks[0].splits
    )
    assert (len(train), len(test), len(train & held)) == (56 * 900, 56 * 175, 0)


def test_a_digit_is_white_on_its_colour_halved_and_turned():
    x = torch.zeros(1, 1, 28, 28)
    x[..., :2, :2] = 1
    [image] = painted(x, "orange", half=True, degrees=90)
    assert (image == 1).all(0).nonzero().tolist() == [[20, 7]]
    torch.testing.assert_close(image[:, 0, 0], torch.tensor([1, 127 / 255, 0]))


def test_variable_tasks_have_five_to_ten_digits():
    tasks = rainbow_tasks(sources.digits(), 0, FEW_LOOKS, 250, 250, variable=True)
    counts = [len({*task.splits["train"].labels}) for task in tasks]
    assert counts == [len(task.classes) for task in tasks]
    assert 5 <= min(counts) < max(counts) <= 10


@pytest.mark.parametrize("variable", [False, True])
def test_pairs_are_labelled_truly_and_tasks_change_smoothly(variable):
    tasks = pair_tasks(numbered(20, 600, 100), 0, 30, variable)
    assert {len({*a.classes} & {*b.classes}) for a, b in pairwise(tasks)} == {3}
    assert {len(task.classes) for task in tasks} == ({*range(5, 11)} if variable else {5})
    for task in tasks:
        for samples in task.splits.values():
            first, second = samples.images.labels[samples.indices].T
            np.testing.assert_array_equal(first == second, samples.labels)
            assert samples.labels.mean() == 0.5
            assert np.diff(samples.indices).all()
            assert {*map(str, first), *map(str, second)} == {*task.classes}
    train, held = (
        {index for task in tasks for index in task.splits[split].indices.flat}
        for split in ("train", "validation")
    )
    assert not train & held


def test_positions_give_back_the_streams_samples():
    stream = BENCHMARKS["rainbow-digits"].stream(sources.digits(), 0)
    torch.testing.assert_close(stream.at(np.arange(530, 540)), stream.batch(2, 3))


def test_celeba_in_its_published_layout(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="CelebA is not downloaded"):
        run("tfs", "online-celeba", data=tmp_path, out=tmp_path)
    root = write_images(tmp_path / "celeba", {"img_align_celeba": 219}, suffix="jpg")
    (root / "identity_CelebA.txt").write_text("".join(f"{n}.jpg {n % 11}\n" for n in range(219)))
    monkeypatch.setattr("amphibian_lib.data.pairs.PAIRS", {"train": 2, "validation": 2, "test": 2})
    dataset = BENCHMARKS["online-celeba"].load(tmp_path)
    assert (len(dataset.classes), len(dataset.train), len(dataset.test)) == (10, 160, 40)
    record = run("foml", "online-celeba", tasks=2, data=tmp_path, out=tmp_path)
    assert (record["chance"], record["network"]["head.weight"]) == (50, [1, 512])
