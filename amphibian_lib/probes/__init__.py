"""Measurements of a learner that leave it unchanged."""

from amphibian_lib.probes.curves import LearningCurves
from amphibian_lib.probes.landscape import LossLandscapes
from amphibian_lib.probes.probe import Probe
from amphibian_lib.probes.scales import ActiveScales, Diagnostics, ScalePercentiles
from amphibian_lib.probes.transfer import FewShotTransfer

__all__ = ["ALWAYS", "OPTIONAL", "Probe"]

#: By their names in a record's `probes`.
ALWAYS: dict[str, type[Probe]] = {
    "active_scales": ActiveScales,
    "scales": ScalePercentiles,
    "diagnostics": Diagnostics,
}
OPTIONAL: dict[str, type[Probe]] = {
    "curves": LearningCurves,
    "landscapes": LossLandscapes,
    "transfer": FewShotTransfer,
}
