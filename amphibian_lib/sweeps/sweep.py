"""Methods × benchmarks × seeds × settings."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Set, ValuesView
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import NonNegativeInt
from tqdm import tqdm

from amphibian_lib.errors import InputError
from amphibian_lib.experiments.experiment import prepared
from amphibian_lib.experiments.own_network import Network
from amphibian_lib.experiments.records import Record, read_record
from amphibian_lib.experiments.request import resolve_probes
from amphibian_lib.experiments.runs import is_finished, record_path
from amphibian_lib.sweeps.costs import estimated_minutes
from amphibian_lib.sweeps.jobs import Grid, Job, jobs_of
from amphibian_lib.sweeps.presets import PRESETS
from amphibian_lib.sweeps.slurm import on_slurm
from amphibian_lib.sweeps.workers import Ended, attempt, devices_for, on_this_machine
from amphibian_lib.validation import Validated, require_known

log = logging.getLogger(__name__)


class Outcome(NamedTuple):
    """What became of one run. Just one of its last three fields is set."""

    job: Job
    record: Record | None = None
    error: str | None = None
    #: In a dry run, roughly how long the whole run would take on one thread.
    minutes: float | None = None


class _Options(Validated):
    workers: NonNegativeInt | None
    dry_run: bool


def sweep(
    methods: Iterable[str] | str = (),
    benchmarks: Any = (),
    seeds: Iterable[int] | int | None = None,
    settings: Mapping[str, Any] | None = None,
    preset: str | None = None,
    tasks: int | None = None,
    probes: Iterable[str] | str = (),
    data: str | Path | None = None,
    out: str | Path = "runs",
    device: str = "auto",
    network: Network | None = None,
    workers: int | None = None,
    slurm: Mapping[str, Any] | None = None,
    dry_run: bool = False,
) -> list[Outcome]:
    """Run every combination, and return an `Outcome` for each.

    Finished runs are reused and broken ones resumed. A run that fails stops no other; failures are
    logged at the end. Arguments that are not listed here are those of `run`.

    Args:
        methods: Names of methods. With a preset, they replace the preset's.
        benchmarks: Names, folders or Datasets. With a preset, they replace the preset's.
        seeds: By default 0, or the papers' three seeds for a preset.
        settings: For each name, a value or a list of values to try. A setting is left out for the
            methods that lack it.
        preset: A table or figure of the papers, such as `"table-1"`.
        workers: Runs at once on this machine. By default, one for each core or GPU. With 0, the
            runs take turns in this process.
        slurm: Submit the runs to Slurm with these sbatch options, and wait. `time` is in minutes.
        dry_run: Train nothing, and estimate the cost. This does fetch the data.
    """
    options = _Options.parse({"workers": workers, "dry_run": dry_run}, "argument")
    given = Grid(
        as_list(methods),
        as_list(benchmarks),
        {name: as_list(values) for name, values in (settings or {}).items()},
        resolve_probes(as_list(probes)),
    )
    seeds = as_list(seeds) if seeds is not None else [0, 1, 2] if preset else [0]
    shared: dict[str, Any] = {"tasks": tasks, "data": data, "out": out, "network": network}
    shared["device"] = device if slurm is None else "cpu"  # a login node may have no GPU
    jobs = jobs_of(_grids(given, preset), seeds, **shared, progress=False)
    if not jobs:
        raise InputError("Give methods and benchmarks, or a preset; and no empty list of values.")

    outcomes: dict[int, Outcome] = {}
    introduced: set[str] = set()
    for job in tqdm(jobs, "Checking runs", delay=2):
        request = job.request
        introduce = request.source is not None and request.benchmark not in introduced
        introduced.add(request.benchmark)
        needs_check = introduce or options.dry_run or slurm is not None
        if needs_check and (outcome := _known_outcome(job, introduce, options.dry_run)):
            outcomes[id(job)] = outcome
    left = [job for job in jobs if id(job) not in outcomes]
    ended = _start(left, device, options.workers, slurm) if left else ()
    # Where each run is logged, a bar would only get in the way.
    for job, result in ended if log.isEnabledFor(logging.INFO) else tqdm(ended, "Runs", len(left)):
        if isinstance(result, Exception):
            outcomes[id(job)], state = Outcome(job, error=str(result)), "failed"
        else:
            outcomes[id(job)], state = Outcome(job, result), f"ACC {result['acc']:.2f}%"
        log.info("%d of %d. %s: %s", len(outcomes), len(jobs), job, state)
    for job in jobs:
        if error := outcomes[id(job)].error:
            log.warning("Failed: %s\n  %s", job, error)
    return [outcomes[id(job)] for job in jobs]


def as_list(given: Any) -> list[Any]:
    """The values of any collection, or a lone value."""
    if isinstance(given, np.ndarray):
        return given.tolist()
    return (
        [*given]
        if isinstance(given, list | tuple | range | Set | ValuesView | Iterator)
        else [given]
    )


def _grids(given: Grid, preset: str | None) -> list[Grid]:
    if preset is None:
        return [given] if given.methods and given.benchmarks else []
    require_known("preset", [preset], PRESETS)
    return [
        replace(
            grid,
            methods=given.methods or grid.methods,
            benchmarks=given.benchmarks or grid.benchmarks,
            settings={**grid.settings, **given.settings},
            probes=[*grid.probes, *given.probes],
        )
        for grid in PRESETS[preset]
    ]


def _known_outcome(job: Job, introduce: bool, estimate: bool) -> Outcome | None:
    """This loads the job's data, and so downloads and caches it. It can `introduce` a user's."""

    def look() -> Outcome | None:
        with prepared(job.request, introduce) as experiment:
            path = record_path(experiment, job.arguments.out)
            if is_finished(path, experiment):
                return Outcome(job, read_record(path))
            return Outcome(job, minutes=estimated_minutes(experiment)) if estimate else None

    found = attempt(look)
    return Outcome(job, error=str(found)) if isinstance(found, Exception) else found


def _start(
    jobs: list[Job], device: str, workers: int | None, slurm: Mapping[str, Any] | None
) -> Ended:
    if slurm is not None:
        return on_slurm(jobs, device, {**slurm}, jobs[0].arguments.out.expanduser() / "slurm")
    if workers == 0:
        return ((job, attempt(job)) for job in jobs)
    return on_this_machine(jobs, devices_for(jobs[0].request.device, workers)[: len(jobs)])
