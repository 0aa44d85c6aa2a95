"""Augmentation of a whole batch at once."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from amphibian_lib.host import from_host

PADDING = 4
BRIGHTNESS = 63 / 255


def crop_flip(x: Tensor, random: np.random.Generator) -> Tensor:
    """The authors' TinyImageNet recipe: a crop of the zero-padded image, and a flip."""
    samples, _, height, width = x.shape

    def draw() -> list[Tensor]:
        top, left = random.integers(0, 2 * PADDING + 1, (samples, 2)).T[..., None, None]
        flips = random.random((samples, 1, 1)) < 0.5
        rows, columns = np.ogrid[:height, :width]
        columns = left + np.where(flips, width - 1 - columns, columns)
        return [
            torch.from_numpy((top + rows) * (width + 2 * PADDING) + columns).view(samples, 1, -1)
        ]

    [pixels] = from_host(draw, x.device)
    padded = F.pad(x, [PADDING] * 4).flatten(2)
    return padded.gather(2, pixels.expand(-1, x.shape[1], -1)).view(x.shape)


def crop_flip_brighten(x: Tensor, random: np.random.Generator) -> Tensor:
    """The authors' CIFAR recipe, which adds a brightness factor."""
    x, limits = crop_flip(x, random), (1 - BRIGHTNESS, 1 + BRIGHTNESS, (len(x), 1, 1, 1))
    [factors] = from_host(lambda: [torch.from_numpy(random.uniform(*limits))], x.device)
    return x.mul_(factors.to(x.dtype)).clamp_(max=1)
