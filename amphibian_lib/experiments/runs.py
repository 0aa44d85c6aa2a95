"""One method on one benchmark: reuse its record, resume it, or start it."""

import logging
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from amphibian_lib.data.own import Source
from amphibian_lib.errors import Diverged, RunError
from amphibian_lib.experiments.checkpoints import load_checkpoint, save_checkpoint
from amphibian_lib.experiments.experiment import Experiment, prepared
from amphibian_lib.experiments.loop import train
from amphibian_lib.experiments.outcome import summarise, time_taken, where_it_stopped
from amphibian_lib.experiments.own_network import Network
from amphibian_lib.experiments.progress import Progress
from amphibian_lib.experiments.provenance import describe_environment
from amphibian_lib.experiments.records import DIVERGED, Record, read_record, run_name, write_record
from amphibian_lib.experiments.request import Arguments, Request
from amphibian_lib.files import exclusive
from amphibian_lib.probes import ALWAYS, OPTIONAL

log = logging.getLogger(__name__)


def run(
    method: str,
    benchmark: str | Source,
    seed: int = 0,
    tasks: int | None = None,
    settings: dict[str, Any] | None = None,
    data: str | Path | None = None,
    out: str | Path = "runs",
    device: str = "auto",
    progress: bool = True,
    probes: Sequence[str] | str | None = None,
    network: Network | None = None,
) -> Record:
    """Train a method on a benchmark, write the record under `out`, and return it.

    A finished run is reused, and an interrupted one goes on from its checkpoint.

    Args:
        method: A method's name, such as `"amphibian"` or `"sgd"`.
        benchmark: A benchmark's name, such as `"digits"` or `"split-cifar100"`. Or your own data:
            the path of an image folder, a torch `Dataset` of pairs (x, label), or a dictionary of
            `"train"`, `"val"` and `"test"` ones.
        seed: Sets the stream and the initial weights, which are the same for every method.
        tasks: Stop after this many tasks. By default, run them all.
        settings: Values that replace the benchmark's settings for this method.
        data: The folder of data sets. By default `AMPHIBIAN_DATA`, else the user's cache.
        out: The folder for records and checkpoints.
        device: `"auto"`, `"cpu"`, `"cuda"` or `"cuda:N"`.
        progress: Show a summary of your own data, and a progress bar with the time left.
        probes: Further measurements: `"curves"`, `"landscapes"`, `"transfer"` or `"all"`. If a
            finished run lacks one, it is run again and its record replaced.
        network: Your own `nn.Module`, of which a copy is trained, or a function that builds one
            from the number of outputs. A function gives each seed its own initial weights.
    """
    given = Arguments.parse(locals(), "argument")
    with prepared(Request.resolve(given), given.progress) as experiment:
        path = record_path(experiment, given.out)
        if not is_finished(path, experiment):
            with exclusive(path.parent / "checkpoints" / f"{path.stem}.lock"):
                if not is_finished(path, experiment):  # another process may have just finished it
                    _finish(experiment, path, given.progress)

    record = _read_own(path)
    log.info("Record: %s", path)
    for note in record["notes"]:
        log.warning(note)
    return record


def _read_own(path: Path) -> Record:
    record = read_record(path)
    if run_name(record) != path.stem:
        raise RunError(
            f"{path} holds the record of another run. It was left as it is; move it away."
        )
    return record


def record_path(experiment: Experiment, out: Path) -> Path:
    return out.expanduser() / f"{run_name(experiment.record)}.json"


def is_finished(path: Path, experiment: Experiment) -> bool:
    return path.exists() and {*experiment.request.probes} <= _read_own(path)["probes"].keys()


def _finish(experiment: Experiment, path: Path, bar: bool) -> None:
    """Train to the end and write the record. One that it replaces loses no probe and no result."""
    earlier = _read_own(path) if path.exists() else None
    wanted = {*experiment.request.probes, *(earlier["probes"] if earlier else ())}
    probes = [name for name in OPTIONAL if name in wanted]
    checkpoint = path.parent / "checkpoints" / f"{'+'.join([path.stem, *probes])}.pt"
    environment = describe_environment(experiment.request.device)
    progress = _resumed(experiment, checkpoint, environment)
    try:
        found = _train(experiment, probes, checkpoint, progress, bar)
    except Diverged:
        record = experiment.record | where_it_stopped(progress) | {"provenance": environment}
        write_record(path.with_suffix(DIVERGED), record)
        raise
    record = experiment.record | summarise(progress, experiment.learner, experiment.stream.chance)
    record |= {"probes": found, "provenance": environment | {"time": time_taken(progress)}}
    if earlier and earlier["accuracy"] != record["accuracy"]:
        kept = path.with_suffix(f".{datetime.now(UTC):%Y%m%dT%H%M%S}.replaced")
        write_record(kept, earlier)
        record["notes"].append(f"An earlier run gave another result, kept as {kept.name}.")
    write_record(path, record)
    checkpoint.unlink(missing_ok=True)
    path.with_suffix(DIVERGED).unlink(missing_ok=True)


def _resumed(experiment: Experiment, checkpoint: Path, environment: dict[str, Any]) -> Progress:
    progress = Progress()
    if checkpoint.exists():
        progress = load_checkpoint(checkpoint, experiment.learner, experiment.request.device)
        log.info("Resuming at task %d, batch %d.", progress.task + 1, progress.batch + 1)
    if environment not in progress.environments:
        progress.environments.append(environment)
    progress.add_time(experiment.loading.seconds, experiment.loading.cpu_seconds)
    return progress


def _train(
    experiment: Experiment, optional: list[str], checkpoint: Path, progress: Progress, bar: bool
) -> dict[str, Any]:
    """Go on to the end of the stream, and return what each probe found."""
    request, learner, stream = experiment.request, experiment.learner, experiment.stream
    split = request.stream_settings.evaluate_on
    probes = {
        name: kind(learner, stream, split, progress.probes.setdefault(name, []))
        for name, kind in (ALWAYS | {name: OPTIONAL[name] for name in optional}).items()
    }
    train(
        learner,
        stream,
        progress,
        split,
        probes.values(),
        save=lambda: save_checkpoint(checkpoint, learner, progress, request.device),
        label=f"{request.method} on {request.benchmark}" if bar else None,
    )
    with progress.timing("probes"):
        return {name: probe.result() for name, probe in probes.items()}
