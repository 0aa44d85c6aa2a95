"""Samples that stay on disk, or in other arrays, until a batch asks for them."""

import hashlib
import math
import weakref
from collections.abc import Sequence
from copy import copy
from typing import IO, Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from amphibian_lib.errors import RunError

Indices = NDArray[np.int64]
Hashes = NDArray[np.bytes_]


def hash_of(sample: NDArray[Any]) -> bytes:
    return hashlib.sha256(sample.tobytes()).digest()


class LazyPixels:
    """Indexed like an array of samples, but only the samples asked for are ever in memory."""

    def __init__(self, count: int, sample_shape: Sequence[int], dtype: DTypeLike) -> None:
        self._rows: Indices = np.arange(count)
        self._sample_shape, self.dtype = tuple(sample_shape), np.dtype(dtype)

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self._rows), *self._sample_shape

    def __getitem__(self, indices: Indices) -> NDArray[Any]:
        rows = self._rows[indices]
        batch = np.zeros((rows.size, *self._sample_shape), self.dtype)
        for row, sample in zip(rows.ravel().tolist(), batch, strict=True):
            self._fill(sample, row)
        return batch.reshape(*rows.shape, *self._sample_shape)

    def select(self, indices: Indices) -> Self:
        """Some of the samples, in the order given, still unread."""
        selection = copy(self)
        selection._rows = self._rows[indices]
        return selection

    def _fill(self, sample: NDArray[Any], row: int) -> None:
        raise NotImplementedError


Pixels = NDArray[Any] | LazyPixels


def holds_images(pixels: Pixels) -> bool:
    """Two equal images are copies of one. Two equal rows of a table may well be two samples."""
    return len(pixels.shape) >= 4


class _Closing:
    """Closes a file once no selection refers to it."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file = file
        weakref.finalize(self, file.close)


class PixelFile(LazyPixels):
    """Samples laid end to end in an open file. Each is checked against its hash as it is read.

    It is read rather than mapped, since mapped pages would count as the process's memory.
    """

    def __init__(
        self, file: IO[bytes], hashes: Hashes, sample_shape: Sequence[int], dtype: DTypeLike
    ) -> None:
        super().__init__(len(hashes), sample_shape, dtype)
        self._open, self.hashes = _Closing(file), hashes
        self._bytes = math.prod(sample_shape) * self.dtype.itemsize

    def _fill(self, sample: NDArray[Any], row: int) -> None:
        file = self._open.file
        file.seek(row * self._bytes)
        content = file.read(self._bytes)
        if hashlib.sha256(content).digest() != self.hashes[row : row + 1].tobytes():
            raise RunError(f"The image cache {file.name} is damaged. Delete it, and run again.")
        sample[...] = np.frombuffer(content, self.dtype).reshape(sample.shape)


class Joined(LazyPixels):
    """Sets of square images end to end, each centred on a black RGB square of side `size`."""

    def __init__(self, parts: Sequence[Pixels], size: int) -> None:
        self._parts, self._starts = parts, np.cumsum([0, *(part.shape[0] for part in parts)])
        super().__init__(self._starts[-1], (size, size, 3), np.uint8)

    def _fill(self, sample: NDArray[Any], row: int) -> None:
        part = int(np.searchsorted(self._starts, row, side="right")) - 1
        [image] = self._parts[part][np.array([row - self._starts[part]])]
        margin = (len(sample) - len(image)) // 2
        sample[margin : margin + len(image), margin : margin + len(image)] = image
