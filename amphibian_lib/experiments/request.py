"""What a run is asked to do, checked before any data is read."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

import torch
from pydantic import Field, PositiveInt

from amphibian_lib import probes
from amphibian_lib.data.own import Source
from amphibian_lib.errors import InputError
from amphibian_lib.experiments.benchmarks import BENCHMARKS
from amphibian_lib.experiments.own_benchmark import OWN, identify
from amphibian_lib.experiments.own_network import Network
from amphibian_lib.experiments.own_settings import SAFE
from amphibian_lib.experiments.stream_settings import OwnSettings, StreamSettings
from amphibian_lib.methods import METHODS, Learner
from amphibian_lib.validation import Validated, require_known

Seed = Annotated[int, Field(ge=0, lt=2**32)]
ProbeNames = list[str] | str | None


class Arguments(Validated):
    """The arguments of `run`."""

    method: str
    benchmark: Any
    seed: Seed
    tasks: PositiveInt | None
    settings: dict[str, Any] | None
    data: Path | None
    out: Path
    device: str
    progress: bool
    probes: ProbeNames
    network: Any


@dataclass(frozen=True)
class Request:
    """A run's arguments, with every default filled in."""

    method: str
    benchmark: str
    seed: int
    tasks: int | None
    method_settings: Learner.Settings
    stream_settings: StreamSettings
    device: torch.device
    probes: list[str]
    data: Path | None
    #: The user's own data and network, if any.
    source: Source | None
    network: Network | None

    @classmethod
    def resolve(cls, given: Arguments) -> Self:
        require_known("method", [given.method], METHODS)
        name, source = identify(given.benchmark)
        own_network = given.network is not None
        request = cls(
            given.method,
            name,
            given.seed,
            given.tasks,
            *resolve_settings(given.method, name, given.settings or {}, own_network),
            resolve_device(given.device),
            resolve_probes(given.probes),
            given.data,
            source,
            given.network,
        )
        if source is None:
            request.require_tasks(BENCHMARKS[name].task_count)
        return request

    @property
    def settings(self) -> dict[str, Any]:
        return self.method_settings.model_dump(mode="json") | self.stream_settings.model_dump()

    def require_tasks(self, available: int) -> None:
        if (self.tasks or 0) > available:
            raise InputError(f"{self.benchmark} has {available} tasks, not {self.tasks}.")


def resolve_settings(
    method: str, benchmark: str, given: dict[str, Any], own_network: bool = False
) -> tuple[Learner.Settings, StreamSettings]:
    """The method's defaults, overridden by the benchmark's choices for it, then by `given`.

    With a user's own data or network, the choices are those that are safe on any.
    """
    require_known("method", [method], METHODS)
    of_method, safe = METHODS[method].Settings, SAFE.get(method, {})
    of_stream: type[StreamSettings] = OwnSettings
    values = safe | given
    if not benchmark.startswith(OWN):
        require_known("benchmark", [benchmark], BENCHMARKS)
        known = BENCHMARKS[benchmark]
        chosen = known.stream_defaults | known.settings.get(method, {})
        of_stream, values = known.stream_settings, chosen | (values if own_network else given)
    require_known("setting", given, [*of_method.model_fields, *of_stream.model_fields])
    return (
        of_method.parse({k: v for k, v in values.items() if k in of_method.model_fields}),
        of_stream.parse({k: v for k, v in values.items() if k in of_stream.model_fields}),
    )


def resolve_probes(given: ProbeNames) -> list[str]:
    """Names of optional probes, from a list or from text with commas. `all` stands for them all."""
    words = ",".join([given] if isinstance(given, str) else given or [])
    names = words.replace(",", " ").split()
    require_known("probe", names, [*probes.OPTIONAL, "all"])
    return [name for name in probes.OPTIONAL if name in names or "all" in names]


def resolve_device(name: str) -> torch.device:
    """`auto` is a CUDA device if there is one, else the CPU."""
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    gpus = ["cuda", *gpus] if torch.cuda.is_available() else []
    require_known("or unavailable device", [name], ["auto", "cpu", *gpus])
    return torch.device(("cuda" if gpus else "cpu") if name == "auto" else name)
