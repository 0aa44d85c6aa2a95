"""A user's code may draw from the global generators of Python, NumPy and torch."""

import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch


def random_state() -> dict[str, Any]:
    """That of the three on the processor, in types that load without unpickling."""
    kind, keys, *rest = np.random.get_state()
    of_numpy = kind, np.asarray(keys).tolist(), *rest
    return {"python": random.getstate(), "numpy": of_numpy, "torch": torch.get_rng_state()}


def set_random_state(state: dict[str, Any]) -> None:
    random.setstate(state["python"])
    np.random.set_state(state["numpy"])
    torch.set_rng_state(state["torch"])


@contextmanager
def draws_undone(*devices: torch.device) -> Iterator[None]:
    """Put the generators back afterwards, with those of any GPUs among `devices`."""
    before = random_state()
    try:
        with torch.random.fork_rng(devices=[each for each in devices if each.type == "cuda"]):
            yield
    finally:
        set_random_state(before)


@contextmanager
def seeded(seed: int, gpus: Sequence[int] = ()) -> Iterator[None]:
    """Seed the generators, and put them back afterwards."""
    with draws_undone(*(torch.device("cuda", gpu) for gpu in gpus)):
        random.seed(seed)
        np.random.seed(seed)
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            torch.cuda.default_generators[gpu].manual_seed(seed)
        yield
