"""One method on one benchmark: reuse its record, resume it, or start it."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import torch

from amphibian_lib.data.images import Dataset
from amphibian_lib.data.sources import data_folder
from amphibian_lib.data.stream import MixedStream, Stream
from amphibian_lib.errors import Diverged, InputError, RunError
from amphibian_lib.experiments.benchmarks import BENCHMARKS
from amphibian_lib.experiments.checkpoints import load_checkpoint, save_checkpoint
from amphibian_lib.experiments.files import exclusive
from amphibian_lib.experiments.loop import train
from amphibian_lib.experiments.outcome import summarise, time_taken, where_it_stopped
from amphibian_lib.experiments.progress import Progress
from amphibian_lib.experiments.provenance import describe_environment
from amphibian_lib.experiments.records import (
    DIVERGED,
    FORMAT,
    Record,
    read_record,
    run_name,
    write_record,
)
from amphibian_lib.experiments.request import Arguments, Request
from amphibian_lib.methods import METHODS, Learner
from amphibian_lib.probes import ALWAYS, OPTIONAL
from amphibian_lib.probes.fingerprint import fingerprint

log = logging.getLogger(__name__)


def run(
    method: str,
    benchmark: str,
    seed: int = 0,
    tasks: int | None = None,
    settings: dict[str, Any] | None = None,
    data: str | Path | None = None,
    out: str | Path = "runs",
    device: str = "auto",
    progress: bool = True,
    probes: Sequence[str] | str | None = None,
) -> Record:
    """Train a method on a benchmark, write the record under `out`, and return it.

    A finished run is reused, and an interrupted one goes on from its checkpoint.

    Args:
        method: A method's name, such as `"amphibian"` or `"sgd"`.
        benchmark: A benchmark's name, such as `"digits"` or `"split-cifar100"`.
        seed: Sets the stream and the initial weights, which are the same for every method.
        tasks: Stop after this many tasks. By default, run them all.
        settings: Values that replace the benchmark's settings for this method.
        data: The folder of data sets. By default `AMPHIBIAN_DATA`, else the user's cache.
        out: The folder for records and checkpoints.
        device: `"auto"`, `"cpu"`, `"cuda"` or `"cuda:N"`.
        progress: Show a progress bar with the time left.
        probes: Further measurements: `"curves"`, `"landscapes"`, `"transfer"` or `"all"`. If a
            finished run lacks one, it is run again and its record replaced.
    """
    given = Arguments.parse(locals(), "argument")
    request, timer = Request.resolve(given), Progress()
    with timer.timing("load"):
        dataset = BENCHMARKS[request.benchmark].load(data_folder(given.data))
        stream = _open_stream(request, dataset)

    gpus = range(torch.cuda.device_count()) if request.device.type == "cuda" else []
    with torch.random.fork_rng(devices=gpus), _threads(BENCHMARKS[request.benchmark].threads):
        learner = _new_learner(request, stream)
        record = _describe(request, dataset, stream, learner)
        path = given.out.expanduser() / f"{run_name(record)}.json"
        if not _is_finished(path, request):
            with exclusive(path.parent / "checkpoints" / f"{path.stem}.lock"):
                if not _is_finished(path, request):  # another process may have just finished it
                    _finish(record, path, request, learner, stream, timer, given.progress)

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


def _is_finished(path: Path, request: Request) -> bool:
    return path.exists() and {*request.probes} <= _read_own(path)["probes"].keys()


def _finish(
    record: Record,
    path: Path,
    request: Request,
    learner: Learner,
    stream: Stream,
    timer: Progress,
    bar: bool,
) -> None:
    """Train to the end and write the record. One that it replaces loses no probe and no result."""
    earlier = _read_own(path) if path.exists() else None
    wanted = {*request.probes, *(earlier["probes"] if earlier else ())}
    request = replace(request, probes=[name for name in OPTIONAL if name in wanted])
    checkpoint = path.parent / "checkpoints" / f"{'+'.join([path.stem, *request.probes])}.pt"
    environment = describe_environment(request.device)
    progress = _resumed(learner, checkpoint, request.device, environment)
    progress.add_time(timer.seconds, timer.cpu_seconds)
    try:
        found = _train(request, learner, stream, checkpoint, progress, bar)
    except Diverged:
        record = record | where_it_stopped(progress) | {"provenance": environment}
        write_record(path.with_suffix(DIVERGED), record)
        raise
    chance = sum(100 / len(task.classes) for task in stream.tasks) / len(stream.tasks)
    record = record | summarise(progress, learner, chance)
    record |= {"probes": found, "provenance": environment | {"time": time_taken(progress)}}
    if earlier and earlier["accuracy"] != record["accuracy"]:
        kept = path.with_suffix(f".{datetime.now(UTC):%Y%m%dT%H%M%S}.replaced")
        write_record(kept, earlier)
        record["notes"].append(f"An earlier run gave another result, kept as {kept.name}.")
    write_record(path, record)
    checkpoint.unlink(missing_ok=True)
    path.with_suffix(DIVERGED).unlink(missing_ok=True)


@contextmanager
def _threads(limit: int | None) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(limit or before)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _open_stream(request: Request, dataset: Dataset) -> Stream:
    benchmark, split = BENCHMARKS[request.benchmark], request.stream_settings.evaluate_on
    if dataset.digest != benchmark.digest:
        log.warning("These images differ from the published data of %s.", request.benchmark)
    stream = benchmark.stream(dataset, request.seed, request.stream_settings)
    tasks = stream.tasks[: request.tasks]
    if empty := [task.classes for task in tasks if not len(task.splits[split])]:
        raise InputError(f"The classes {empty[0]} have too few images for a {split} split.")
    kind = MixedStream if METHODS[request.method].mixes_tasks else Stream
    return kind(tasks, stream.seed, stream.batch_size, stream.augmentation)


def _new_learner(request: Request, stream: Stream) -> Learner:
    benchmark = BENCHMARKS[request.benchmark]
    torch.default_generator.manual_seed(request.seed)
    if request.device.type == "cuda":
        torch.cuda.manual_seed_all(request.seed)
    model = benchmark.network().to(request.device)
    return METHODS[request.method](
        model,
        benchmark.classes_per_task,
        augmentation=stream.augmentation,
        **dict(request.method_settings),
    )


def _describe(request: Request, dataset: Dataset, stream: Stream, learner: Learner) -> Record:
    """The part of the record that is known before training."""
    return {
        "format": FORMAT,
        "method": request.method,
        "benchmark": request.benchmark,
        "seed": request.seed,
        "tasks": request.tasks,
        "protocol": "task-incremental" if learner.classes_per_task else "shared head",
        "settings": request.settings,
        "fingerprint": fingerprint(type(learner), dict(request.method_settings)),
        "network": {name: list(p.shape) for name, p in learner.model.named_parameters()},
        "data": {
            "digest": dataset.digest,
            "as_published": dataset.digest == BENCHMARKS[request.benchmark].digest,
            "samples": {
                split: [len(task.splits[split]) for task in stream.tasks]
                for split in stream.tasks[0].splits
            },
            "classes": [task.classes for task in stream.tasks],
        },
    }


def _resumed(
    learner: Learner, checkpoint: Path, device: torch.device, environment: dict[str, Any]
) -> Progress:
    progress = Progress()
    if checkpoint.exists():
        progress = load_checkpoint(checkpoint, learner, device)
        log.info("Resuming at task %d, batch %d.", progress.task + 1, progress.batch + 1)
    if environment not in progress.environments:
        progress.environments.append(environment)
    return progress


def _train(
    request: Request,
    learner: Learner,
    stream: Stream,
    checkpoint: Path,
    progress: Progress,
    bar: bool,
) -> dict[str, Any]:
    """Go on to the end of the stream, and return what each probe found."""
    split = request.stream_settings.evaluate_on
    probes = {
        name: kind(learner, stream, split, progress.probes.setdefault(name, []))
        for name, kind in (ALWAYS | {name: OPTIONAL[name] for name in request.probes}).items()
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
