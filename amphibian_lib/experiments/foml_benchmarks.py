"""FOML's benchmarks. Its methods' defaults are the appendix's, so there are few settings here."""

from dataclasses import replace
from functools import partial

from amphibian_lib import networks
from amphibian_lib.data import sources
from amphibian_lib.data.celeba import celeba
from amphibian_lib.data.pairs import pair_tasks
from amphibian_lib.data.rainbow import FEW_LOOKS, LOOKS, rainbow_tasks
from amphibian_lib.experiments import digits_settings
from amphibian_lib.experiments.benchmark import Benchmark

_RAINBOW = Benchmark(
    summary="56 tasks of coloured, scaled and turned digits, as in FOML",
    task_count=56,
    classes_per_task=None,
    load=partial(sources.small_images, name="mnist"),
    make_tasks=partial(rainbow_tasks, looks=LOOKS, train=900, held_out=175),
    network=networks.rainbow_network,
    sizes=(60_000, 10_000),
    settings={"icarl": {"memory": 50 * 900}, "amphibian": {"glances": 1}},
)
_PAIRS = Benchmark(
    summary="1,200 tasks of same-or-different CIFAR-100 pairs, as in FOML",
    task_count=1200,
    classes_per_task=None,
    load=sources.cifar100,
    make_tasks=partial(pair_tasks, count=1200),
    network=partial(networks.Siamese, (32, 32, 32, 64, 64, 64, 128)),
    digest=sources.CIFAR100_DIGEST,
)

FOML_BENCHMARKS = {
    "rainbow-digits": replace(
        _RAINBOW,
        summary="14 short tasks of digits on seven colours, at two angles; small and offline",
        task_count=14,
        load=lambda _: sources.digits(),
        make_tasks=partial(rainbow_tasks, looks=FEW_LOOKS, train=250, held_out=250),
        network=partial(networks.strided_network, (3, 28, 28), (8, 16, 32), (), 10),
        threads=1,
        sizes=(4000, 1000),
        settings=digits_settings.RAINBOW_DIGITS,
    ),
    "rainbow-mnist": _RAINBOW,
    "rainbow-mnist-variable": replace(
        _RAINBOW,
        summary="the same, with 5 to 10 digits in each task",
        make_tasks=partial(_RAINBOW.make_tasks, variable=True),  # type: ignore[call-arg]
    ),
    "online-cifar100": _PAIRS,
    "online-cifar100-variable": replace(
        _PAIRS,
        summary="the same, with 5 to 10 classes in each task",
        make_tasks=partial(pair_tasks, count=1200, variable=True),
    ),
    "online-celeba": replace(
        _PAIRS,
        summary="1,200 tasks of same-or-different CelebA faces, as in FOML",
        load=celeba,
        network=partial(networks.Siamese, (64, 64, 64, 128, 128, 128, 512)),
        digest=None,
    ),
}
