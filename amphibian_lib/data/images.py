"""Labelled images, in an order that depends on their content alone."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from amphibian_lib.data.pixels import Hashes, Indices, Joined, PixelFile, Pixels, hash_of


@dataclass(frozen=True)
class Images:
    """`pixels` of type uint8 are indexed by (sample, row, column, channel).

    Those of any other type are a user's own tensors, and reach the network as they are.
    """

    pixels: Pixels
    labels: NDArray[np.int64]
    hashes: Hashes

    @classmethod
    def sorted(
        cls, pixels: NDArray[Any] | PixelFile, labels: Sequence[int] | NDArray[np.int64]
    ) -> Self:
        """Order by label, then by hash, so that a download and a folder give the same stream."""
        known = isinstance(pixels, PixelFile)
        hashes = pixels.hashes if known else np.array([*map(hash_of, pixels)], "S32")  # type: ignore
        unsorted = cls(pixels, np.asarray(labels, dtype=np.int64), hashes)
        return unsorted.subset(np.lexsort((hashes, unsorted.labels)))

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def digest(self) -> str:
        keys = np.rec.fromarrays([self.labels.astype(">u4"), self.hashes])
        return hashlib.sha256(keys.tobytes()).hexdigest()

    def subset(self, indices: Indices) -> Self:
        pixels = self.pixels
        pixels = pixels[indices] if isinstance(pixels, np.ndarray) else pixels.select(indices)
        return type(self)(pixels, self.labels[indices], self.hashes[indices])

    def of_class(self, label: int) -> Indices:
        """The indices of one class."""
        return np.arange(*np.searchsorted(self.labels, [label, label + 1]))

    def floats(self, indices: Indices) -> Tensor:
        """A batch in [0, 1], indexed as `indices` is, and then by (channel, row, column)."""
        batch = self.pixels[indices]
        if batch.dtype != np.uint8:
            return torch.from_numpy(batch)
        return torch.from_numpy(np.moveaxis(batch, -1, -3).copy()).float().div_(255)


@dataclass(frozen=True)
class Dataset:
    """Splits whose labels index `classes`. With no `validation`, each seed holds out its own."""

    classes: list[str]
    train: Images
    test: Images
    validation: Images | None = None

    @property
    def digest(self) -> str:
        """Identifies the images and labels, whatever files they came from."""
        splits = [s for s in (self.train, self.test, self.validation) if s is not None]
        return hashlib.sha256(" ".join(s.digest for s in splits).encode()).hexdigest()[:16]


def joined(datasets: dict[str, Dataset], size: int) -> Dataset:
    """Several data sets as one, in which each keeps its own classes. Images become RGB."""
    classes = [f"{name} {label}" for name, each in datasets.items() for label in each.classes]
    offsets = np.cumsum([0, *(len(each.classes) for each in datasets.values())])

    def join(parts: list[Images]) -> Images:
        labels = [part.labels + offset for part, offset in zip(parts, offsets, strict=False)]
        hashes = np.concatenate([part.hashes for part in parts])
        return Images(Joined([part.pixels for part in parts], size), np.concatenate(labels), hashes)

    sets = datasets.values()
    return Dataset(classes, join([d.train for d in sets]), join([d.test for d in sets]))
