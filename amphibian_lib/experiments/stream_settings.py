"""The settings that belong to a benchmark's stream, and so to every method."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from amphibian_lib.validation import Validated


class StreamSettings(Validated):
    """Settings that every benchmark takes."""

    batch_size: PositiveInt = 10
    """Samples in each batch of the stream."""
    augment: bool = True
    """Augment training images, if the benchmark does. As printed: `False`."""
    standardise: bool = False
    """Give each channel zero mean and unit deviation, as the La-MAML code does."""
    evaluate_on: Literal["test", "validation"] = "test"
    """The split that is scored. Choose settings on `"validation"`."""


class SplitSettings(StreamSettings):
    """For a benchmark that can be run with or without the task being known at test time."""

    class_incremental: bool = False
    """Hide the task at test time, so that all classes seen so far compete."""
    mask_training: bool = False
    """When class-incremental, still train each sample on its own task's outputs alone."""


class OwnSettings(SplitSettings):
    """For a user's data."""

    augment: bool = False
    """Crop and flip training images. A flip can change a label, so it is off."""
    classes_per_task: Annotated[int, Field(ge=2)] | None = None
    """By default 5, or 2 if there are fewer than ten classes."""
    image_size: Annotated[int, Field(ge=8, le=512)] = 32
    """The side of the square that images are cropped and scaled to."""
