"""The benchmarks: each one's data, tasks, network, and the settings that methods use on it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from pydantic import PositiveInt
from torch import nn

from amphibian_lib import networks
from amphibian_lib.data import sources
from amphibian_lib.data.augment import crop_flip_brighten
from amphibian_lib.data.images import Dataset
from amphibian_lib.data.rotation import split_by_angle
from amphibian_lib.data.standardise import standardised
from amphibian_lib.data.stream import Augmentation, Stream, Task
from amphibian_lib.data.tasks import other_classes, split_by_class
from amphibian_lib.experiments import digits_settings, paper_settings
from amphibian_lib.validation import Validated


class StreamSettings(Validated):
    """Settings that every method takes."""

    batch_size: PositiveInt = 10
    """Samples in each batch of the stream."""
    augment: bool = True
    """Augment training images, if the benchmark does. As printed: `False`."""
    standardise: bool = False
    """Give each channel zero mean and unit deviation, as the La-MAML code does."""
    evaluate_on: Literal["test", "validation"] = "test"
    """The split that is scored. Choose settings on `"validation"`."""


@dataclass(frozen=True)
class Benchmark:
    summary: str
    task_count: int
    classes_per_task: int | None
    load: Callable[[Path], Dataset]
    make_tasks: Callable[[Dataset, int], list[Task]]
    network: Callable[[], nn.Module]
    augmentation: Augmentation | None = None
    #: A limit on torch's threads. On a tiny network they mostly wait for each other.
    threads: int | None = None
    #: The digest of the data as published.
    digest: str | None = None
    #: Method name → settings that replace that method's defaults.
    settings: dict[str, dict[str, Any]] = field(default_factory=dict)

    def stream(self, dataset: Dataset, seed: int, settings: StreamSettings | None = None) -> Stream:
        settings = settings or StreamSettings()
        augmentation = self.augmentation if settings.augment else None
        stream = Stream(self.make_tasks(dataset, seed), seed, settings.batch_size, augmentation)
        return standardised(stream, dataset.train) if settings.standardise else stream


BENCHMARKS = {
    "digits": Benchmark(
        summary="10 tasks of rotated MNIST digits; small and offline",
        task_count=10,
        classes_per_task=10,
        load=lambda _: sources.digits(),
        make_tasks=lambda dataset, seed: split_by_angle(dataset, seed, 10, train_per_class=50),
        network=networks.digits_network,
        threads=1,
        digest="3bf022de6f4296d4",
        settings=digits_settings.DIGITS,
    ),
    "split-cifar100": Benchmark(
        summary="20 tasks of 5 CIFAR-100 classes, as in the paper",
        task_count=20,
        classes_per_task=5,
        load=sources.cifar100,
        make_tasks=lambda dataset, seed: split_by_class(dataset, seed, classes_per_task=5),
        network=networks.cifar_network,
        augmentation=crop_flip_brighten,
        digest="88ec460dbd4a2dae",
        settings=paper_settings.SPLIT_CIFAR100,
    ),
}
BENCHMARKS["split-cifar100-other-order"] = replace(
    BENCHMARKS["split-cifar100"],
    summary="the same, with class orders that the authors' code does not draw",
    make_tasks=lambda dataset, seed: split_by_class(dataset, seed, 5, other_classes),
)
