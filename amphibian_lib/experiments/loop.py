"""The one training loop."""

import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import partial
from statistics import fmean

from tqdm import tqdm

from amphibian_lib.data.stream import Split, Stream
from amphibian_lib.errors import Diverged
from amphibian_lib.experiments.progress import Progress
from amphibian_lib.experiments.stepping import LateDivergence, Stepper, stepper_for
from amphibian_lib.methods import Learner
from amphibian_lib.probes import Probe
from amphibian_lib.probes.accuracy import Scorer, scorer_for

CHECKPOINT_SECONDS = 30.0


def train(
    learner: Learner,
    stream: Stream,
    progress: Progress,
    split: Split,
    probes: Collection[Probe],
    save: Callable[[], None],
    label: str | None,
) -> None:
    """Go on from `progress` to the end of the stream. A `label` turns the progress bar on."""
    counts = [stream.batch_count(task) for task in range(len(stream.tasks))]
    stepper, last_saved = stepper_for(learner), time.monotonic()
    scorer = scorer_for(learner, [task.splits[split] for task in stream.tasks])
    show = tqdm if label else partial(tqdm, disable=True)  # disable=False overrides TQDM_DISABLE
    with (
        show(
            desc=label,
            total=sum(counts),
            initial=sum(counts[: progress.task]) + progress.batch,
            unit="batch",
            mininterval=1,
            smoothing=0,
        ) as bar,
        _locating_divergence(progress),
    ):
        while progress.task < len(counts):
            if progress.batch < counts[progress.task]:
                with progress.timing("probes"):
                    for probe in probes:
                        probe.before_batch(progress.task, progress.batch)
                _learn_batch(stepper, stream, progress)
                bar.update()
            else:
                with progress.timing("train"):
                    stepper.settle()
                _finish_task(learner, stream, progress, scorer)
                with progress.timing("probes"):
                    for probe in probes:
                        probe.after_task(progress.task - 1)
                scores = [score for score in progress.accuracy[-1] if score is not None]
                bar.set_postfix_str(f"ACC {fmean(scores):.1f} after task {progress.task}", False)
            if time.monotonic() - last_saved >= CHECKPOINT_SECONDS:
                with progress.timing("train"):
                    stepper.settle()
                with progress.timing("checkpoint"):
                    save()
                last_saved = time.monotonic()


@contextmanager
def _locating_divergence(progress: Progress) -> Iterator[None]:
    try:
        yield
    except Diverged as error:
        progress.batch -= error.batches if isinstance(error, LateDivergence) else 0
        where = f"task {progress.task + 1}, batch {progress.batch + 1}"
        raise Diverged(f"Stopped at {where}. {error}") from error


def _learn_batch(stepper: Stepper, stream: Stream, progress: Progress) -> None:
    with progress.timing("batches"):
        original, y = stream.plain_batch(progress.task, progress.batch)
        x = stream.augmented(original, progress.task, progress.batch)
    stepper.learner.augmentation = stream.augmentation_of(progress.task)
    with progress.timing("train"):
        stepper.step(x, y, progress.task, original)
    progress.batch += 1


def _finish_task(learner: Learner, stream: Stream, progress: Progress, scorer: Scorer) -> None:
    seen = stream.tasks[: progress.task + 1]
    with progress.timing("train"):
        learner.end_task(seen[-1].splits["train"].batches(stream.batch_size))
    latest = progress.task
    # Scoring every past task each time would make a long online stream's cost quadratic.
    first = latest if stream.protocol == "online" and len(seen) < len(stream.tasks) else 0
    with progress.timing("evaluate"):
        row: list[float | None] = [None] * first
        row += [scorer(task, stream.competing(latest)) for task in range(first, len(seen))]
    progress.accuracy.append(row)
    progress.training_so_far.append((progress.seconds["train"], progress.cpu_seconds["train"]))
    progress.batch = 0
