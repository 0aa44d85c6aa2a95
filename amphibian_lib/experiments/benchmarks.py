"""The benchmarks, by name."""

from dataclasses import replace
from functools import partial

from amphibian_lib import networks
from amphibian_lib.data import imagenet, sources
from amphibian_lib.data.augment import crop_flip, crop_flip_brighten
from amphibian_lib.data.rotation import split_by_angle
from amphibian_lib.data.tasks import other_classes, split_by_class, split_each_set
from amphibian_lib.experiments import digits_settings, paper_settings
from amphibian_lib.experiments.benchmark import Benchmark
from amphibian_lib.experiments.foml_benchmarks import FOML_BENCHMARKS
from amphibian_lib.experiments.stream_settings import SplitSettings

_CIFAR = Benchmark(
    summary="20 tasks of 5 CIFAR-100 classes, as in the paper",
    task_count=20,
    classes_per_task=5,
    load=sources.cifar100,
    make_tasks=partial(split_by_class, classes_per_task=5),
    network=networks.cifar_network,
    augmentation=crop_flip_brighten,
    digest=sources.CIFAR100_DIGEST,
    settings=paper_settings.SPLIT_CIFAR100,
)


def _sets(summary: str, names: tuple[str, ...], sizes: tuple[int, int]) -> Benchmark:
    return Benchmark(
        summary=summary,
        task_count=5 * len(names),
        classes_per_task=2,
        load=partial(sources.several, names=names),
        make_tasks=split_each_set,
        network=partial(networks.wide_network, 10 * len(names)),
        augmentation=crop_flip_brighten,
        sizes=sizes,
        settings=paper_settings.FIVE_DATASETS,
        stream_settings=SplitSettings,
    )


def _on_resnet(size: int, classes: int, per_task: int) -> partial[Benchmark]:
    """The paper's protocol for ImageNet-100 (224 pixels), or for miniImageNet (84)."""
    protocol = {"batch_size": 25} if size == 224 else {"class_incremental": True}
    return partial(
        Benchmark,
        task_count=classes // per_task,
        classes_per_task=per_task,
        make_tasks=partial(split_by_class, classes_per_task=per_task, validation_share=0.02),
        network=partial(networks.resnet18, size, classes),
        settings=paper_settings.RESNET,
        stream_settings=SplitSettings,
        stream_defaults={"standardise": True, **protocol},
        statistics=imagenet.STATISTICS,
    )


BENCHMARKS = {
    "digits": Benchmark(
        summary="10 tasks of rotated MNIST digits; small and offline",
        task_count=10,
        classes_per_task=10,
        load=lambda _: sources.digits(),
        make_tasks=partial(split_by_angle, count=10, train_per_class=50),
        network=networks.digits_network,
        threads=1,
        digest=sources.DIGITS_DIGEST,
        settings=digits_settings.DIGITS,
    ),
    "split-digits": Benchmark(
        summary="5 tasks of 2 MNIST digits, class-incremental; small and offline",
        task_count=5,
        classes_per_task=2,
        load=lambda _: sources.digits(),
        make_tasks=partial(split_by_class, classes_per_task=2),
        network=partial(networks.strided_network, (1, 28, 28), (8, 16), (64,), 10),
        threads=1,
        digest=sources.DIGITS_DIGEST,
        settings=digits_settings.SPLIT_DIGITS,
        stream_settings=SplitSettings,
        stream_defaults={"class_incremental": True},
    ),
    "split-cifar100": _CIFAR,
    "split-cifar100-other-order": replace(
        _CIFAR,
        summary="the same, with class orders that the authors' code does not draw",
        make_tasks=partial(split_by_class, classes_per_task=5, order=other_classes),
    ),
    "split-tinyimagenet": Benchmark(
        summary="40 tasks of 5 TinyImageNet classes, as in the paper",
        task_count=40,
        classes_per_task=5,
        load=imagenet.tiny_imagenet,
        make_tasks=partial(split_by_class, classes_per_task=5),
        network=networks.tiny_imagenet_network,
        augmentation=crop_flip,
        sizes=(100_000, 10_000),
        settings=paper_settings.SPLIT_TINYIMAGENET,
        stream_settings=SplitSettings,
        stream_defaults={"standardise": True},
        statistics=imagenet.STATISTICS,
    ),
    "five-datasets": _sets(
        "25 tasks of 2 classes from five data sets in turn, as in the paper",
        sources.FIVE_DATASETS,
        (260_119, 57_880),
    ),
    "five-datasets-no-svhn": _sets(
        "the same without SVHN: 20 tasks",
        tuple(name for name in sources.FIVE_DATASETS if name != "svhn"),
        (186_862, 31_848),
    ),
    "split-imagenet100": _on_resnet(224, 100, 5)(
        summary="20 tasks of 5 ImageNet classes, as in the paper",
        load=imagenet.imagenet100,
        sizes=(120_000, 5000),
    ),
    "split-miniimagenet": _on_resnet(84, 100, 10)(
        summary="10 class-incremental tasks of 10 miniImageNet classes, as in the paper",
        load=imagenet.mini_imagenet,
        sizes=(50_000, 10_000),
    ),
    "imagenette-224": _on_resnet(224, 10, 2)(
        summary="a stand-in for split-imagenet100: 5 tasks of 2 Imagenette classes",
        load=partial(imagenet.imagenette, size=224),
        sizes=(9469, 3925),
    ),
    "imagenette-84": _on_resnet(84, 10, 2)(
        summary="a stand-in for split-miniimagenet: the same, smaller and class-incremental",
        load=partial(imagenet.imagenette, size=84),
        sizes=(9469, 3925),
    ),
    **FOML_BENCHMARKS,
}
