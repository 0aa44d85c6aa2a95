"""Splits that a data set does not bring with it."""

from dataclasses import replace

import numpy as np

from amphibian_lib.data.images import Dataset, Images
from amphibian_lib.data.pixels import holds_images
from amphibian_lib.data.stream import Draw, generator
from amphibian_lib.data.tasks import VALIDATION_SHARE
from amphibian_lib.errors import InputError, some

TEST_SHARE = 0.2


def hold_out(images: Images, share: float, seed: int, draw: Draw) -> tuple[Images, Images]:
    """The images kept, and a `share` of each class held out: at least one, and never all.

    Copies of an image go together, so that none is both trained on and scored.
    """
    held = np.zeros(len(images), bool)
    for label in np.unique(images.labels).tolist():
        members = images.of_class(label)
        distinct, copies = np.unique(
            images.hashes[members] if holds_images(images.pixels) else members, return_inverse=True
        )
        count = min(max(1, round(share * len(distinct))), len(distinct) - 1)
        held[members] = generator(seed, draw, label).permutation(len(distinct))[copies] < count
    held_out = images.subset(np.flatnonzero(held))
    return without(images.subset(np.flatnonzero(~held)), held_out), held_out


def without(images: Images, others: Images) -> Images:
    if not holds_images(images.pixels):
        return images
    return images.subset(np.flatnonzero(~np.isin(images.hashes, others.hashes)))


def completed(dataset: Dataset, seed: int) -> Dataset:
    """All three splits, with no image in two of them. Missing ones come out of the training set."""
    train, test, validation = without(dataset.train, dataset.test), dataset.test, dataset.validation
    if validation is not None:
        validation = without(validation, test)
        train = without(train, validation)
    if not len(test):
        train, test = hold_out(train, TEST_SHARE, seed, Draw.TEST)
    if validation is None:
        train, validation = hold_out(train, VALIDATION_SHARE, seed, Draw.HOLD_OUT)
    if few := [
        name
        for label, name in enumerate(dataset.classes)
        if not len(train.of_class(label)) or not len(test.of_class(label))
    ]:
        raise InputError(
            f"These classes need one image to train on and a different one to test: {some(few)}."
        )
    return replace(dataset, train=train, test=test, validation=validation)
