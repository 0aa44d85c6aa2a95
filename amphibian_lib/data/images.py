"""Labelled images in memory, in an order that depends on their content alone."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor


@dataclass(frozen=True)
class Images:
    """`pixels` is uint8, indexed by (sample, row, column, channel)."""

    pixels: NDArray[np.uint8]
    labels: NDArray[np.int64]
    digest: str

    @classmethod
    def sorted(cls, pixels: NDArray[np.uint8], labels: Sequence[int] | NDArray[np.int64]) -> Self:
        """Order by label, then by hash, so that a download and a folder give the same stream."""
        keys = [
            int(label).to_bytes(4) + hashlib.sha256(image.tobytes()).digest()
            for label, image in zip(labels, pixels, strict=True)
        ]
        order = np.array(sorted(range(len(keys)), key=keys.__getitem__))
        digest = hashlib.sha256(b"".join(keys[i] for i in order)).hexdigest()
        return cls(pixels[order], np.asarray(labels, dtype=np.int64)[order], digest)

    def of_class(self, label: int) -> NDArray[np.int64]:
        """The indices of one class."""
        return np.flatnonzero(self.labels == label)

    def floats(self, indices: NDArray[np.int64]) -> Tensor:
        """A batch in [0, 1], indexed by (sample, channel, row, column)."""
        return torch.from_numpy(self.pixels[indices].transpose(0, 3, 1, 2).copy()).float().div_(255)


@dataclass(frozen=True)
class Dataset:
    """Both splits, whose labels index `classes`."""

    classes: list[str]
    train: Images
    test: Images

    @property
    def digest(self) -> str:
        """Identifies the images and labels, whatever files they came from."""
        return hashlib.sha256(f"{self.train.digest} {self.test.digest}".encode()).hexdigest()[:16]
