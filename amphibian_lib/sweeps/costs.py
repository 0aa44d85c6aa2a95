"""Roughly how long a run will take."""

import time
from contextlib import suppress

from amphibian_lib.errors import Diverged
from amphibian_lib.experiments.experiment import Experiment, threads

SECONDS, MOST_BATCHES = 0.5, 30


def estimated_minutes(experiment: Experiment) -> float:
    """From a few early batches, on one thread. They train the experiment's learner.

    It leaves out evaluation, probes, task ends, and the growth of GEM's cost with each task.
    """
    stream, seconds = experiment.stream, [0.0]
    with threads(1), suppress(Diverged):
        for index in range(MOST_BATCHES):
            start = time.perf_counter()
            experiment.learner.observe(*stream.batch(0, index % stream.batch_count(0)), 0)
            seconds.append(time.perf_counter() - start)
            if index >= 2 and sum(seconds) > SECONDS:
                break
    # The first batches set up buffers, and have little to replay.
    return min(seconds[-2:]) * sum(map(stream.batch_count, range(len(stream.tasks)))) / 60
