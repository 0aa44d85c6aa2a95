"""What defines a benchmark: its data, tasks, network, and the settings that methods use on it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from torch import nn

from amphibian_lib.data.images import Dataset
from amphibian_lib.data.standardise import Statistics, standardised, statistics
from amphibian_lib.data.stream import Augmentation, Protocol, Stream, Task
from amphibian_lib.experiments.stream_settings import StreamSettings

#: Method name → settings that replace that method's defaults.
MethodSettings = dict[str, dict[str, Any]]


@dataclass(frozen=True)
class Benchmark:
    summary: str
    task_count: int
    #: The outputs of each task's head. `None` means that all tasks share their labels.
    classes_per_task: int | None
    load: Callable[[Path], Dataset]
    make_tasks: Callable[[Dataset, int], list[Task]]
    network: Callable[[], nn.Module]
    augmentation: Augmentation | None = None
    #: A limit on torch's threads. On a tiny network they mostly wait for each other.
    threads: int | None = None
    #: The digest of the data as published.
    digest: str | None = None
    #: The fewest training images and the number of test images as published, for data whose digest
    #: is unknown or depends on the decoder.
    sizes: tuple[int, int] | None = None
    settings: MethodSettings = field(default_factory=dict)
    #: The stream's settings, and the values that replace their defaults.
    stream_settings: type[StreamSettings] = StreamSettings
    stream_defaults: dict[str, Any] = field(default_factory=dict)
    #: What `standardise` uses in place of the training set's own statistics.
    statistics: Statistics | None = None

    def is_published(self, dataset: Dataset) -> bool:
        if self.sizes:
            return len(dataset.train) >= self.sizes[0] and len(dataset.test) == self.sizes[1]
        return dataset.digest == self.digest

    def stream(self, dataset: Dataset, seed: int, settings: StreamSettings | None = None) -> Stream:
        settings = settings or self.stream_settings(**self.stream_defaults)
        protocol: Protocol = "task-incremental" if self.classes_per_task else "online"
        if getattr(settings, "class_incremental", False):
            protocol = "class-incremental"
        augmentation = self.augmentation if settings.augment else None
        tasks = self.make_tasks(dataset, seed)
        stream = Stream(tasks, seed, settings.batch_size, augmentation, protocol)
        if settings.standardise:
            return standardised(stream, self.statistics or statistics(stream))
        return stream
