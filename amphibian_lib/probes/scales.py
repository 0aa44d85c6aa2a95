"""A method's own state after each task. These probes are cheap, and always on."""

import math

import numpy as np

from amphibian_lib.probes.probe import Probe

PERCENTILES = 5, 25, 50, 75, 95


class ActiveScales(Probe):
    """The share of each layer's scales that are positive."""

    def after_task(self, task: int) -> None:
        self.found.append(self.learner.active_scales())


class ScalePercentiles(Probe):
    """`PERCENTILES` of each layer's scales."""

    def after_task(self, task: int) -> None:
        self.found.append(
            {
                name.removesuffix(".weight"): [
                    float(f"{value:.4g}") for value in np.percentile(scales.cpu(), PERCENTILES)
                ]
                for name, scales in self.learner.layer_scales().items()
            }
        )


class Diagnostics(Probe):
    """Whatever the method itself reports."""

    def after_task(self, task: int) -> None:
        if numbers := self.learner.diagnostics():
            self.found.append(
                {n: float(f"{v:.4g}") if math.isfinite(v) else None for n, v in numbers.items()}
            )
