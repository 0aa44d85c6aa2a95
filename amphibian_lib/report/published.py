"""Numbers printed in the papers. None of them was measured here."""

from typing import NamedTuple


class Published(NamedTuple):
    """Means and standard deviations over seeds, in percent."""

    acc: float
    acc_std: float
    bwt: float
    bwt_std: float
    seeds: int = 3

    @property
    def tolerance(self) -> float:
        """How close a measured ACC must be to count as reproduced."""
        return max(2.0, 2 * self.acc_std)


#: Saha and Roy, Table 1, by (benchmark, method).
TABLE_1 = {
    (benchmark, "amphibian"): Published(65.0, 0.96, -1.30, 0.25)
    for benchmark in ("split-cifar100", "split-cifar100-authors-order")
}
