"""Augmentation of a whole batch at once."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

PADDING = 4
BRIGHTNESS = 63 / 255


def crop_flip(x: Tensor, random: np.random.Generator) -> Tensor:
    """The authors' TinyImageNet recipe: a crop of the zero-padded image, and a flip."""
    samples, _, height, width = x.shape
    corners = random.integers(0, 2 * PADDING + 1, (samples, 2))
    flips = random.random(samples) < 0.5
    crops = (
        image[:, top : top + height, left : left + width]
        for image, (top, left) in zip(F.pad(x, [PADDING] * 4), corners, strict=True)
    )
    return torch.stack([c.flip(-1) if flip else c for c, flip in zip(crops, flips, strict=True)])


def crop_flip_brighten(x: Tensor, random: np.random.Generator) -> Tensor:
    """The authors' CIFAR recipe, which adds a brightness factor."""
    x = crop_flip(x, random)
    factors = random.uniform(1 - BRIGHTNESS, 1 + BRIGHTNESS, (len(x), 1, 1, 1))
    return x.mul_(torch.from_numpy(factors).to(x)).clamp_(max=1)
