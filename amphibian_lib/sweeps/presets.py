"""The runs behind each table and figure of the papers."""

from amphibian_lib.sweeps.jobs import Grid

_CIFAR, _TINY, _FIVE = "split-cifar100", "split-tinyimagenet", "five-datasets"
_FREE = ["amphibian", "ewc", "si", "gpm", "sgp", "ncl"]
_ALL = [*_FREE, "er", "gem", "agem", "derpp", "cls-er", "la-maml", "mer"]
_META = ["amphibian", "la-maml-no-rehearsal", "meta-sgd", "maml"]
_ONLINE, _PAIRS = ["foml", "tfs", "toe", "ftl", "ftml", "lwf", "icarl"], "online-cifar100"

PRESETS: dict[str, list[Grid]] = {
    "table-1": [Grid(_ALL, [_CIFAR, _TINY, _FIVE])],
    "table-2": [Grid(["amphibian", "gpm", "la-maml"], ["split-imagenet100"])],
    "table-3": [Grid(_META, [_CIFAR], probes=["transfer"])],
    "figure-3": [Grid(_FREE, [_CIFAR, _TINY], probes=["curves"])],
    "figure-4a": [Grid([m for m in _ALL if m != "mer"], ["split-miniimagenet"])],
    "figure-4b": [Grid([*_FREE, "la-maml"], [_CIFAR, _TINY], probes=["transfer"])],
    "figure-4c": [Grid(_ALL, [_CIFAR, _TINY])],
    "figure-5": [Grid(["amphibian"], [_CIFAR], {"beta": [0, 0.001, 0.01, 0.1]}, ["transfer"])],
    "figure-6": [Grid(["amphibian"], [_CIFAR], probes=["landscapes"])],
    "figure-a1": [Grid(_ALL, [_CIFAR, _TINY, _FIVE])],
    "figure-a2": [Grid(["amphibian"], [_TINY], probes=["landscapes"])],
    "figure-a3": [Grid(["amphibian"], [_CIFAR])],
    "foml-rainbow": [Grid([*_ONLINE, "adam"], ["rainbow-mnist"])],
    "foml-table-1": [
        Grid(_ONLINE[:-1], [_PAIRS]),
        Grid(["foml"], [_PAIRS], {"memory": [50 * 500]}),
        Grid(["foml"], [_PAIRS], {"keep": [0.1]}),
        Grid(["foml"], [f"{_PAIRS}-variable"]),
    ],
    "foml-table-2": [Grid(_ONLINE, [_PAIRS])],
    "foml-table-3": [
        Grid(["foml"], [_PAIRS], {noise: [0.05, 0.1, 0.15]})
        for noise in ("stream_noise", "buffer_noise")
    ],
    "foml-table-4": [
        Grid(["foml"], [_PAIRS], {"beta1": [2e-4, 5e-4, 1e-3, 2e-3, 5e-3]}),
        Grid(["foml"], [_PAIRS], {"beta1": [1e-3], "beta2": [2e-3, 5e-3]}),
    ],
    "foml-figure-5": [
        Grid(["foml"], [_PAIRS], {"boundaries": [False, True]}),
        Grid(["foml"], [_PAIRS], {"meta_update": ["reptile"]}),
    ],
}
