"""A chapter's parameters. papermill only warns about a misspelt name, and checks no types."""

import tempfile
from pathlib import Path
from typing import Any, Literal

from pydantic import PositiveInt

from amphibian_lib.experiments.records import Record
from amphibian_lib.experiments.request import ProbeNames, Seed
from amphibian_lib.experiments.runs import run
from amphibian_lib.validation import Validated, require_known

PROFILES = {"reduced": "digits", "full": "split-cifar100"}
OFFLINE = "digits", "split-digits", "rainbow-digits"


class Parameters(Validated):
    """Every parameter that a chapter may declare. All but `profile` are arguments of `run`."""

    profile: Literal["reduced", "full"] = "reduced"
    seed: Seed = 0
    method: str = "amphibian"
    benchmark: str | None = None
    tasks: PositiveInt | None = None
    settings: dict[str, Any] | None = None
    data: Path | None = None
    out: Path | None = None
    device: str = "auto"
    probes: ProbeNames = None

    @property
    def chosen_benchmark(self) -> str:
        """The `benchmark`, or else the profile's."""
        return self.benchmark or PROFILES[self.profile]

    def run(self, **changes: Any) -> Record:
        """Call `run` with these parameters.

        With no `out`, an offline run is thrown away, so that it is live every time. Longer runs
        go to `runs`, so that they can resume.
        """
        arguments = self.model_dump(exclude={"profile"})
        arguments.update({"benchmark": self.chosen_benchmark, **changes})
        with tempfile.TemporaryDirectory() as temporary:
            default = temporary if arguments["benchmark"] in OFFLINE else "runs"
            arguments["out"] = arguments["out"] or default
            return run(**arguments)


def read_parameters(namespace: dict[str, Any]) -> Parameters:
    """Check a notebook's `globals()` against `_declared`, a copy made by its parameters cell."""
    # Used once, so that running this cell again does not object to later cells' variables.
    declared = namespace.pop("_declared", namespace)
    known = [name for name in Parameters.model_fields if name in declared]
    injected = [
        name
        for name, value in namespace.items()
        if not name.startswith("_") and (name not in declared or declared[name] is not value)
    ]
    require_known("parameter", injected, known)
    return Parameters.parse({name: namespace[name] for name in known}, "parameter")
