"""What is left to do of a run, and roughly how long it will take."""

import time
from contextlib import suppress

from amphibian_lib.errors import Diverged
from amphibian_lib.experiments.experiment import prepared, threads
from amphibian_lib.experiments.records import Record, read_record
from amphibian_lib.experiments.runs import is_finished, record_path
from amphibian_lib.sweeps.jobs import Job

SECONDS, MOST_BATCHES = 0.5, 30


def finished_record(job: Job, introduce: bool) -> Record | None:
    """This loads the job's data, and so downloads and caches it. It can `introduce` a user's."""
    with prepared(job.request, introduce) as experiment:
        path = record_path(experiment, job.arguments.out)
        return read_record(path) if is_finished(path, experiment) else None


def estimated_minutes(job: Job) -> float:
    """From the fastest of a few early batches, on one thread.

    It leaves out evaluation, probes, task ends, and the growth of GEM's cost with each task.
    """
    with prepared(job.request) as experiment, threads(1), suppress(Diverged):
        stream, seconds = experiment.stream, [0.0]
        for index in range(MOST_BATCHES):
            start = time.perf_counter()
            experiment.learner.observe(*stream.batch(0, index % stream.batch_count(0)), 0)
            seconds.append(time.perf_counter() - start)
            if index >= 2 and sum(seconds) > SECONDS:
                break
    # The first batches set up buffers, and have little to replay.
    return min(seconds[-2:]) * sum(map(stream.batch_count, range(len(stream.tasks)))) / 60
