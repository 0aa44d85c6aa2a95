"""What a run is asked to do, checked before any data is read."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

import torch
from pydantic import Field, PositiveInt

from amphibian_lib import probes
from amphibian_lib.errors import InputError
from amphibian_lib.experiments.benchmarks import BENCHMARKS, StreamSettings
from amphibian_lib.methods import METHODS, Learner
from amphibian_lib.validation import Validated, require_known

Seed = Annotated[int, Field(ge=0, lt=2**32)]
ProbeNames = list[str] | str | None


class Arguments(Validated):
    """The arguments of `run`."""

    method: str
    benchmark: str
    seed: Seed
    tasks: PositiveInt | None
    settings: dict[str, Any] | None
    data: Path | None
    out: Path
    device: str
    progress: bool
    probes: ProbeNames


@dataclass(frozen=True)
class Request:
    """A run's arguments, with every default filled in."""

    method: str
    benchmark: str
    seed: int
    tasks: int
    method_settings: Learner.Settings
    stream_settings: StreamSettings
    device: torch.device
    probes: list[str]

    @classmethod
    def resolve(cls, given: Arguments) -> Self:
        method_settings, stream_settings = resolve_settings(
            given.method, given.benchmark, given.settings or {}
        )
        available = BENCHMARKS[given.benchmark].task_count
        tasks = given.tasks or available
        if tasks > available:
            raise InputError(f"{given.benchmark} has {available} tasks, not {tasks}.")
        return cls(
            given.method,
            given.benchmark,
            given.seed,
            tasks,
            method_settings,
            stream_settings,
            resolve_device(given.device),
            resolve_probes(given.probes),
        )

    @property
    def settings(self) -> dict[str, Any]:
        return self.method_settings.model_dump(mode="json") | self.stream_settings.model_dump()


def resolve_settings(
    method: str, benchmark: str, given: dict[str, Any]
) -> tuple[Learner.Settings, StreamSettings]:
    """The method's defaults, overridden by the benchmark's choices for it, then by `given`."""
    require_known("method", [method], METHODS)
    require_known("benchmark", [benchmark], BENCHMARKS)
    of_method, of_stream = METHODS[method].Settings, StreamSettings
    require_known("setting", given, [*of_method.model_fields, *of_stream.model_fields])
    values = BENCHMARKS[benchmark].settings.get(method, {}) | given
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
