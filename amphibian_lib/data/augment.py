"""Augmentation of a whole batch at once."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

PADDING = 4
BRIGHTNESS = 63 / 255


def crop_flip_brighten(x: Tensor, random: np.random.Generator) -> Tensor:
    """The authors' CIFAR recipe: a crop of the zero-padded image, a flip, a brightness factor."""
    samples, _, height, width = x.shape
    corners = random.integers(0, 2 * PADDING + 1, (samples, 2))
    flips = random.random(samples) < 0.5
    factors = random.uniform(1 - BRIGHTNESS, 1 + BRIGHTNESS, (samples, 1, 1, 1))
    crops = (
        image[:, top : top + height, left : left + width]
        for image, (top, left) in zip(F.pad(x, [PADDING] * 4), corners, strict=True)
    )
    x = torch.stack([c.flip(-1) if flip else c for c, flip in zip(crops, flips, strict=True)])
    return x.mul_(torch.from_numpy(factors).to(x)).clamp_(max=1)
