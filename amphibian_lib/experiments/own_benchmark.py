"""A user's data as a benchmark."""

import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import numpy as np
from torch.utils.data import Dataset as TorchDataset

from amphibian_lib.data.augment import crop_flip
from amphibian_lib.data.images import Dataset
from amphibian_lib.data.own import OwnData, Source
from amphibian_lib.data.splitting import completed
from amphibian_lib.data.stream import Task
from amphibian_lib.data.tasks import split_by_class, task_sizes
from amphibian_lib.errors import InputError, printable
from amphibian_lib.experiments.benchmark import Benchmark
from amphibian_lib.experiments.benchmarks import BENCHMARKS
from amphibian_lib.experiments.stream_settings import OwnSettings
from amphibian_lib.networks import network_for
from amphibian_lib.validation import require_known

#: A record names a user's data by this and the folder's own name, never by its path.
OWN = "own:"


def identify(benchmark: object) -> tuple[str, Source | None]:
    """The name for the record, and the user's data if `benchmark` is not one of ours."""
    if isinstance(benchmark, str) and benchmark in BENCHMARKS:
        return benchmark, None
    if isinstance(benchmark, str | os.PathLike):
        text = os.fspath(benchmark)
        if text and (folder := Path(text).expanduser()).is_dir():
            return OWN + printable(Path(os.path.abspath(folder)).name), folder.resolve()  # noqa: PTH100
        if text != Path(text).name or Path(text).is_file() or not isinstance(benchmark, str):
            raise InputError(f"{text} is not a folder.")
        require_known("benchmark", [text], BENCHMARKS)
    parts = benchmark.values() if isinstance(benchmark, Mapping) else [benchmark]
    if not parts or not all(isinstance(part, TorchDataset | list) for part in parts):
        raise InputError(
            "A benchmark is a name, a folder, a torch Dataset, or a dictionary of train, val and "
            f"test Datasets; not {type(benchmark).__name__}."
        )
    return OWN + type(next(iter(parts))).__name__, benchmark  # type: ignore[return-value]


def own_benchmark(own: OwnData, settings: OwnSettings, has_network: bool) -> Benchmark:
    dataset = own.dataset
    per_task = settings.classes_per_task or (5 if len(dataset.classes) >= 10 else 2)
    sizes, sample = task_sizes(len(dataset.classes), per_task), dataset.train.floats(np.arange(1))
    if settings.augment and sample.ndim != 4:
        raise InputError(f"augment needs images, but a sample is {tuple(sample.shape[1:])}.")
    if not has_network and sample.ndim == 4 and sample.shape[3] <= 4 < sample.shape[1]:
        raise InputError(f"A sample is {tuple(sample.shape[1:])}. Put an image's channels first.")
    if not (has_network or sample.is_floating_point()):
        raise InputError(
            "The samples are integers, such as tokens. Pass a network that takes them."
        )

    def make_tasks(dataset: Dataset, seed: int) -> list[Task]:
        return split_by_class(completed(dataset, seed), seed, per_task)

    return Benchmark(
        summary="a user's data",
        task_count=len(sizes),
        classes_per_task=max(sizes),
        load=lambda _: dataset,
        make_tasks=make_tasks,
        network=partial(network_for, sample.shape[1:], max(sizes) * (len(sizes) - 1) + sizes[-1]),
        augmentation=crop_flip,
        stream_settings=OwnSettings,
    )
