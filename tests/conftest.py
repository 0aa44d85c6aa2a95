import os

import numpy as np
import pytest
import torch
from hypothesis import settings
from PIL import Image

from amphibian_lib.methods import METHODS

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Results are bit-identical only at equal thread counts, and tests compare across processes.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def seeded_and_registry_restored():
    torch.manual_seed(0)
    before = dict(METHODS)
    yield
    METHODS.clear()
    METHODS.update(before)


@pytest.fixture(scope="session")
def small_cifar():
    """Noise in CIFAR-100's shape: {split: (pixels, labels)}, 2 train and 1 test image a class."""
    random = np.random.default_rng(0)
    return {
        split: (random.integers(0, 256, (count, 32, 32, 3), np.uint8), np.arange(count) % 100)
        for split, count in (("train", 200), ("test", 100))
    }


@pytest.fixture
def data(tmp_path, small_cifar):
    """A data folder that holds `small_cifar` as images."""
    for split, (pixels, labels) in small_cifar.items():
        for index, (image, label) in enumerate(zip(pixels, labels, strict=True)):
            folder = tmp_path / "data" / "cifar100" / split / f"class{label:02}"
            folder.mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(folder / f"{index}.png", compress_level=0)
    return tmp_path / "data"
