"""The summary of a user's data that is printed before training."""

import numpy as np

from amphibian_lib.data.own import OwnData
from amphibian_lib.data.pixels import holds_images
from amphibian_lib.data.stream import Stream
from amphibian_lib.errors import printable, some

TASKS_SHOWN = 20


def overview(own: OwnData, stream: Stream) -> str:
    """What was found, and what will be trained on."""
    given, tasks = own.dataset, stream.tasks
    made = {"test": not len(given.test), "validation": given.validation is None}
    totals = [
        f"{sum(len(task.splits[split]) for task in tasks):,} {split}"
        + (" (held out by the seed)" if made.get(split) else "")
        for split in tasks[0].splits
    ]
    shape = "×".join(map(str, stream.plain_batch(0, 0)[0].shape[1:]))
    lines = [
        f"{len(given.classes)} classes of {shape}. In {len(tasks)} tasks: {', '.join(totals)}."
    ]
    lines += ["task   train  validation   test  class"]
    for number, task in enumerate(tasks[:TASKS_SHOWN], 1):
        labels = np.unique(task.splits["train"].labels)
        for label, name in zip(labels, task.classes, strict=True):
            counts = [int((samples.labels == label).sum()) for samples in task.splits.values()]
            lines.append("{:>4} {:>7} {:>11} {:>6}  {}".format(number, *counts, printable(name)))
    if len(tasks) > TASKS_SHOWN:
        lines.append(f"The record lists the other {len(tasks) - TASKS_SHOWN} tasks.")
    if own.repeated:
        lines.append(
            f"In both train and a held-out split, so not trained on: {some(own.repeated, 20)}."
        )
    elif not made["test"] and holds_images(given.train.pixels):
        lines.append("No image is in both train and test.")
    if own.left_out:
        lines.append(f"Not an image, or in no class, so left out: {some(own.left_out)}.")
    return "\n".join(lines)
