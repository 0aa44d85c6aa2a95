"""Numbers printed in the papers. None of them was measured here."""

from typing import NamedTuple


class Published(NamedTuple):
    """Means and standard deviations over seeds, in percent."""

    acc: float
    acc_std: float
    bwt: float
    bwt_std: float
    seeds: int = 3
    #: Whether the Amphibian paper copied this row from the La-MAML paper.
    copied: bool = False

    @property
    def tolerance(self) -> float:
        """How close a measured ACC must be to count as reproduced."""
        return max(2.0, 2 * self.acc_std)

    def verdict(self, acc: float) -> str:
        return "reproduced" if abs(acc - self.acc) <= self.tolerance else "not reproduced"


#: Saha and Roy, Table 1, on Split CIFAR-100.
TABLE_1 = {
    "er": Published(47.8, 0.73, -12.4, 0.83, copied=True),
    "gem": Published(48.2, 1.10, -13.7, 0.70, copied=True),
    "agem": Published(46.9, 0.31, -13.4, 1.44, copied=True),
    "mer": Published(51.3, 1.05, -13.4, 1.44, copied=True),  # this BWT repeats A-GEM's
    "derpp": Published(53.4, 1.75, -8.16, 1.12),
    "cls-er": Published(60.5, 0.45, 0.90, 0.50),
    "la-maml": Published(61.1, 1.44, -9.00, 0.20, copied=True),
    "ewc": Published(50.4, 1.88, -1.53, 0.98),
    "si": Published(51.1, 0.69, -0.73, 0.24),
    "gpm": Published(59.1, 1.26, 0.0, 0.12),
    "sgp": Published(61.3, 1.25, 0.0, 0.13),
    "ncl": Published(56.5, 1.08, 0.0, 0.18),
    "amphibian": Published(65.0, 0.96, -1.30, 0.25),
}

#: Their Table 3, on Split CIFAR-100.
TABLE_3 = {
    "amphibian": TABLE_1["amphibian"],
    "la-maml-no-rehearsal": Published(56.1, 0.87, -12.8, 0.17),
    "meta-sgd": Published(51.3, 2.54, -15.7, 2.50),
    "maml": Published(49.0, 1.81, -18.0, 2.00),
}

#: The few-shot forward transfer in that table: mean and deviation.
TRANSFER = {
    "amphibian": (47.6, 1.97),
    "la-maml-no-rehearsal": (46.7, 1.89),
    "meta-sgd": (45.9, 1.44),
    "maml": (42.2, 1.48),
}

#: Amphibian's mean task learning efficiency on Split CIFAR-100 (their section 6.1).
LEARNING_EFFICIENCY = 21.0

#: Benchmark → method → its row. The paper does not name its seeds, so any class order may compare.
PUBLISHED = {
    "split-cifar100": TABLE_1 | TABLE_3,
    "split-cifar100-other-order": {"amphibian": TABLE_1["amphibian"]},
}
