from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from amphibian_lib.data import sources
from amphibian_lib.data.augment import crop_flip_brighten
from amphibian_lib.data.images import Dataset, Images
from amphibian_lib.data.rotation import rotate_and_halve
from amphibian_lib.data.stream import MixedStream, Stream, generator
from amphibian_lib.experiments.benchmarks import BENCHMARKS
from amphibian_lib.experiments.stream_settings import StreamSettings

CIFAR, DIGITS = BENCHMARKS["split-cifar100"], BENCHMARKS["digits"]


@pytest.fixture(scope="module")
def cifar_sized():
    """As many images as CIFAR-100. Each is 2×2, and its first value is its class."""
    splits = []
    for count in 50_000, 10_000:
        pixels = np.random.default_rng(count).integers(0, 256, (count, 2, 2, 3), np.uint8)
        pixels[:, 0, 0, 0] = labels = np.arange(count) % 100
        splits.append(Images.sorted(pixels, labels))
    return Dataset([str(label) for label in range(100)], *splits)


def test_split_cifar100_has_the_papers_shape(cifar_sized):
    stream = CIFAR.stream(cifar_sized, 0, StreamSettings(augment=False))
    assert len(stream.tasks) == CIFAR.task_count == 20
    order = torch.tensor([int(name) for task in stream.tasks for name in task.classes])
    assert sorted(order.tolist()) == list(range(100))
    for index, task in enumerate(stream.tasks):
        for split, per_class in ("train", 450), ("validation", 50), ("test", 100):
            x, y = task.splits[split][:]
            assert y.bincount().tolist() == [0] * 5 * index + [per_class] * 5
            assert torch.equal((255 * x[:, 0, 0, 0]).round().long(), order[y])
    used = [task.splits[s].indices for task in stream.tasks for s in ("train", "validation")]
    assert sorted(np.concatenate(used)) == list(range(50_000))


def test_the_authors_order_is_pythons_shuffle(cifar_sized):
    stream = CIFAR.stream(cifar_sized, 0)
    assert stream.tasks[0].classes == ["23", "8", "11", "7", "48"]


def test_the_batches_are_one_shuffled_pass(cifar_sized):
    stream = CIFAR.stream(cifar_sized, 0, StreamSettings(augment=False, batch_size=16))
    batches = [stream.batch(3, index) for index in range(stream.batch_count(3))]
    assert [len(y) for _, y in batches] == [16] * 140 + [10]
    assert torch.equal(torch.cat([x for x, _ in batches]), stream.tasks[3].splits["train"][:][0])
    assert len(set(batches[0][1].tolist())) > 2


def test_the_stream_depends_on_the_seed_alone(cifar_sized):
    first = CIFAR.stream(cifar_sized, 1).batch(2, 5)
    torch.manual_seed(9)
    again = CIFAR.stream(cifar_sized, 1)
    again.batch(0, 0)
    torch.testing.assert_close(again.batch(2, 5), first, rtol=0, atol=0)
    assert CIFAR.stream(cifar_sized, 2).tasks[0].classes != again.tasks[0].classes


def test_the_stream_and_network_are_those_of_the_stored_records(cifar_sized):
    """A record's fingerprint covers its method alone. If these change, rerun `results/`."""
    x, y = BENCHMARKS["split-cifar100-other-order"].stream(cifar_sized, 0).batch(1, 7)
    images = crop_flip_brighten(torch.linspace(0, 1, 6144).view(2, 3, 32, 32), generator(0, 3))
    torch.manual_seed(0)
    with torch.no_grad():
        logits = CIFAR.network()(images)
    assert y.tolist() == [8, 6, 7, 6, 8, 8, 9, 7, 5, 5]
    assert [float(x.sum()), *logits[:, 0].tolist()] == pytest.approx(
        [1.7925, 0.16687, 1.0689], rel=1e-3
    )


def test_augmentation_is_a_crop_a_flip_and_a_brightness_factor():
    image = torch.rand(3, 32, 32) / 2 + 0.1
    crops = F.pad(image, [4] * 4).unfold(1, 32, 1).unfold(2, 32, 1).permute(1, 2, 0, 3, 4)
    candidates = torch.stack([crops, crops.flip(-1)]).flatten(0, 2).flatten(1)
    x = crop_flip_brighten(image.expand(2000, -1, -1, -1), np.random.default_rng(0)).flatten(1)
    cosines, matches = (F.normalize(x) @ F.normalize(candidates).T).max(1)
    assert cosines.min() > 1 - 1e-5
    assert len(matches.unique()) == 2 * 9 * 9
    factors = x.norm(dim=1) / candidates[matches].norm(dim=1)
    assert [*factors.aminmax()] == pytest.approx([1 - 63 / 255, 1 + 63 / 255], abs=2e-3)
    assert crop_flip_brighten(torch.ones(50, 3, 8, 8), np.random.default_rng(0)).max() == 1


def test_a_quarter_turn_is_rot90():
    x = torch.rand(2, 1, 8, 8)
    torch.testing.assert_close(rotate_and_halve(x, 90), F.avg_pool2d(x.rot90(1, (2, 3)), 2))


def test_no_digit_is_both_trained_on_and_scored_in_any_task():
    dataset = sources.digits()
    assert dataset.digest == DIGITS.digest
    tasks = DIGITS.stream(dataset, 0).tasks
    assert len(tasks) == DIGITS.task_count
    train, validation, test = (
        {image.tobytes() for t in tasks for image in t.splits[s].images.pixels[t.splits[s].indices]}
        for s in ("train", "validation", "test")
    )
    assert (len(validation), len(test)) == (400, 1000)
    assert len(train | validation | test) == len(train) + 1400


def test_a_mixed_stream_deals_every_sample_once():
    tasks = BENCHMARKS["digits"].stream(sources.digits(), seed=0).tasks[:3]
    streams = (kind(tasks, 0, 30, None) for kind in (Stream, MixedStream))
    plain, mixed = (
        [stream.batch(task, i) for task in range(3) for i in range(stream.batch_count(task))]
        for stream in streams
    )
    assert len(set((mixed[0][1] // 10).tolist())) == 3
    keys = [
        sorted((int(label), x.numpy().tobytes()) for b in bs for x, label in zip(*b, strict=True))
        for bs in (plain, mixed)
    ]
    assert keys[0] == keys[1]


def test_standardising_comes_after_augmentation_and_covers_every_split(data):
    benchmark = BENCHMARKS["split-cifar100"]
    dataset = benchmark.load(data)
    plain, scaled = (
        benchmark.stream(dataset, 0, StreamSettings(standardise=on)) for on in (False, True)
    )
    pixels = torch.cat([task.splits["train"][:][0] for task in plain.tasks])
    mean, deviation = pixels.mean((0, 2, 3), True), pixels.std((0, 2, 3), keepdim=True)
    for take in (lambda s: s.batch(1, 0)), (lambda s: s.tasks[1].splits["test"][:]):
        torch.testing.assert_close(take(scaled)[0], (take(plain)[0] - mean) / deviation)


def test_standardising_follows_the_streams_own_transforms():
    rainbow = BENCHMARKS["rainbow-digits"]
    stream = rainbow.stream(sources.digits(), 0, StreamSettings(standardise=True))
    pixels = torch.cat([task.splits["train"][:][0] for task in stream.tasks])
    deviation, mean = torch.std_mean(pixels, (0, 2, 3))
    assert [*mean.tolist(), *deviation.tolist()] == pytest.approx([0, 0, 0, 1, 1, 1], abs=0.01)


def test_a_mixed_batch_augments_each_sample_as_its_own_task_would(cifar_sized):
    first, second = CIFAR.stream(cifar_sized, 0).tasks[:2]
    mixed = MixedStream([first, replace(second, augmented=False)], 0, 50, lambda x, _: x + 1)
    for period in 0, 1:
        (x, y), plain = mixed.batch(period, 0), mixed.plain_batch(period, 0)[0]
        assert torch.equal((x != plain).flatten(1).any(1), y < 5)
