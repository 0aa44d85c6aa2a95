"""Where jobs run. Each function yields (job, its record or its error) as jobs end."""

import os
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import Any, TypeVar

import loky
import torch

from amphibian_lib.errors import Diverged, InputError, RunError
from amphibian_lib.experiments.records import Record
from amphibian_lib.sweeps.jobs import Job

T = TypeVar("T")
Ended = Iterator[tuple[Job, Record | Exception]]
SQUEUE = "squeue", "--noheader", "--array", "--all", "--name=amphibian", "--format=%i"
POLL_SECONDS = 10


def attempt(work: Callable[[], T]) -> T | Exception:
    try:
        return work()
    except (InputError, RunError) as error:
        return error
    except Exception as error:  # a user's data, method or network can fail in any way
        return RunError(f"{type(error).__name__}: {error}")


def devices_for(device: torch.device, workers: int | None) -> list[str]:
    """One for each worker: by default every physical core, or every GPU."""
    if device.type == "cpu":
        return ["cpu"] * (workers or loky.cpu_count(only_physical_cores=True))
    gpus = range(torch.cuda.device_count()) if device.index is None else [device.index]
    return [f"cuda:{gpus[index % len(gpus)]}" for index in range(workers or len(gpus))]


def on_this_machine(jobs: list[Job], devices: list[str]) -> Ended:
    """A worker is a process with one thread. One that dies takes only its own job with it."""
    started: list[Any] = []
    idle = SimpleQueue[tuple[str, Any]]()
    for device in devices:
        idle.put((device, None))

    def work(job: Job) -> Record | Exception:
        device, worker = idle.get()
        if worker is None:
            one_thread = {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
            orders = {"initializer": _end_with, "initargs": (os.getpid(),), "env": one_thread}
            started.append(worker := loky.ProcessPoolExecutor(1, **orders))
        future = worker.submit(attempt, partial(job, device=device))
        result = future.exception() or future.result()
        if isinstance(result, loky.BrokenProcessPool):
            result = RunError("Its process died, perhaps for lack of memory.")
        if isinstance(result, Exception) and not isinstance(result, InputError | Diverged):
            worker.shutdown(kill_workers=True)  # an error on a GPU can spoil the whole process
            worker = None
        idle.put((device, worker))
        return result

    threads, finished = ThreadPoolExecutor(len(devices)), False
    try:
        running = {threads.submit(work, job): job for job in jobs}
        yield from ((running[future], future.result()) for future in as_completed(running))
        finished = True
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        for worker in started:
            worker.shutdown(kill_workers=not finished)


def _end_with(parent: int) -> None:
    """A worker that outlived a killed sweep would keep its memory, and its run's lock."""

    def watch() -> None:
        while os.getppid() == first_parent:
            time.sleep(1)
        os._exit(1)

    first_parent = parent if os.name == "posix" else os.getppid()
    threading.Thread(target=watch, daemon=True).start()


@dataclass
class _Requeued:
    """submitit submits this again after a pre-emption or a timeout, and the run then resumes."""

    job: Job
    device: str

    def __call__(self) -> Record | Exception:
        return attempt(partial(self.job, device=self.device))

    def checkpoint(self) -> Any:
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self)


def on_slurm(jobs: list[Job], device: str, options: dict[str, Any], folder: Path) -> Ended:
    """One array job. `options` are sbatch's, with underscores for hyphens."""
    import submitit  # POSIX-only, so it is imported only when used

    try:
        executor = submitit.SlurmExecutor(folder, max_num_timeout=100)
    except RuntimeError as error:
        raise InputError(f"Slurm is not available here: {error}.") from error
    sbatch = {name.replace("_", "-"): value for name, value in options.items()}
    if {"job-name", "array", "output", "signal"} & sbatch.keys():
        raise InputError("The sweep sets Slurm's job-name, array, output and signal itself.")
    minutes = sbatch.pop("time", 60)
    with suppress(ValueError):
        minutes = int(minutes)
    if not isinstance(minutes, int) or minutes < 3:
        raise InputError(f"Slurm's time is a whole number of minutes, from 3; not {minutes}.")
    executor.update_parameters(job_name="amphibian", time=minutes, additional_parameters=sbatch)
    try:
        submitted = executor.submit_array([_Requeued(job, device) for job in jobs])
    except submitit.core.utils.FailedJobError as error:
        raise InputError(f"Slurm refused the jobs: {error}") from error
    waiting, absences = dict(zip(submitted, jobs, strict=True)), Counter[str]()
    while waiting:
        time.sleep(POLL_SECONDS)
        # submitit would ask sacct, which needs accounting, and without it would wait for ever.
        queue = subprocess.run(SQUEUE, capture_output=True, text=True, check=False)
        absences["squeue"] = absences["squeue"] + 1 if queue.returncode else 0
        if absences["squeue"] > 60:
            raise RunError(f"squeue keeps failing: {queue.stderr.strip()} The jobs may still run.")
        queued = {*queue.stdout.split()}
        for each in [
            each for each in waiting if each.job_id not in queued and not queue.returncode
        ]:
            absences[each.job_id] += 1
            if each.paths.result_pickle.exists() and not each.exception():
                yield waiting.pop(each), each.result()
            elif absences[each.job_id] > 6:  # a shared file system can be slow to show a result
                cause = f"Slurm job {each.job_id} ended with no result. Its log is in {folder}."
                yield waiting.pop(each), RunError(cause)
