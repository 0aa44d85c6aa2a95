"""What every method shares: the interface, the checks on a batch, and the saved state."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

import torch
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor, nn

from amphibian_lib.errors import InputError, RunError
from amphibian_lib.gradients import Gradients
from amphibian_lib.gradients.heads import exclude, foreign_outputs
from amphibian_lib.validation import Validated

METHODS: dict[str, type["Learner"]] = {}

Batches = Iterable[tuple[Tensor, Tensor]]


class _Heads(Validated):
    classes_per_task: PositiveInt | None = None
    task: NonNegativeInt | None = None


class Learner(nn.Module):
    """Wraps a model and updates it in place, one batch at a time.

    A method is a subclass with a `name`, its `Settings` and a `learn` step. It keeps its state
    in buffers and draws from `self.generator`, so that `state_dict()` holds everything.

    Args:
        model: Any module that maps a batch to logits. Parameters frozen by now are left alone.
        classes_per_task: Task t owns outputs t·c to t·c + c − 1. `None` means one shared head.
        head: The name of the output layer. By default, the last linear or convolutional layer.
        tuned: `False` sends all gradients through autograd.
        settings: Fields of the method's `Settings`.
    """

    class Settings(Validated):
        """A method's settings, with their types and defaults."""

    name: ClassVar[str]
    settings: Settings

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            METHODS[cls.name] = cls

    def __init__(
        self,
        model: nn.Module,
        classes_per_task: int | None = None,
        *,
        head: str | None = None,
        tuned: bool = True,
        **settings: Any,
    ) -> None:
        super().__init__()
        self.settings = self.Settings.parse(settings)
        heads = _Heads.parse({"classes_per_task": classes_per_task}, "argument")
        self.model, self.classes_per_task = model, heads.classes_per_task
        self.gradients = Gradients(model, self.classes_per_task, head, tuned)
        self.generator = torch.Generator().manual_seed(int(torch.randint(2**62, ())))
        self._outputs: int | None = None

    def learn(self, weights: Tensor, x: Tensor, y: Tensor) -> Tensor:
        """The method's rule: update the flat `weights` in place from a batch; return the loss."""
        raise NotImplementedError

    @torch.no_grad()
    def observe(self, x: Tensor, y: Tensor, task: int | None = None) -> Tensor:
        """Learn from one batch with global labels `y`, and return its loss."""
        weights = self.gradients.read(out=self.gradients.scratch("weights"))
        x, y = x.to(weights.device), y.to(weights.device)
        self._check_batch(x, y, task, weights.dtype)
        with _in_mode(self.model, training=True):
            loss = self.learn(weights, x, y.long())
        if not (loss.isfinite() and weights.sum().isfinite()):
            cause = "the weights overflowed" if loss.isfinite() else f"the loss is {float(loss)}"
            raise RunError(
                f"Training diverged: {cause}, although the inputs are finite. "
                f"Try smaller rates, or clipping. The settings were {self.settings}."
            )
        self.gradients.write(weights)
        return loss

    def end_task(self, data: Batches = ()) -> None:
        """Mark a task boundary. `data` holds the finished task, for methods that look at it."""

    def forward(self, x: Tensor, task: int | None = None) -> Tensor:
        """The model's logits, with those outside `task` set to the lowest finite value."""
        logits = self.model(x)
        if self.classes_per_task is None:
            return logits
        self._labels_of(task, logits.shape[1])
        tasks = torch.as_tensor(task, device=logits.device)
        return exclude(logits, foreign_outputs(logits.shape[1], tasks, self.classes_per_task))

    @torch.no_grad()
    def predict(self, x: Tensor, task: int | None = None) -> Tensor:
        """The most likely global label of each sample, within `task`. Changes no state."""
        with _in_mode(self.model, training=False):
            return self(x.to(next(self.model.parameters()).device), task).argmax(1).to(x.device)

    def active_scales(self) -> dict[str, float]:
        """The share of positive scales in each layer, for methods that learn scales."""
        return {}

    def get_extra_state(self) -> Tensor:
        return self.generator.get_state()

    def set_extra_state(self, state: Tensor) -> None:
        self.generator.set_state(state.cpu())

    def _labels_of(self, task: int | None, outputs: int) -> range:
        if self.classes_per_task is None:
            return range(outputs)
        task = _Heads.parse({"task": task}, "argument").task
        size = self.classes_per_task
        if task is None or task * size >= outputs:
            raise InputError(
                f"With {outputs} outputs and {size} classes per task, "
                f"task must be 0 to {(outputs - 1) // size}, not {task}."
            )
        return range(outputs)[task * size : (task + 1) * size]

    def _check_batch(self, x: Tensor, y: Tensor, task: int | None, dtype: torch.dtype) -> None:
        if y.shape != x.shape[:1] or not y.numel() or y.is_floating_point():
            raise InputError(
                "A batch needs at least one sample, and one integer label for each; "
                f"x has shape {tuple(x.shape)}, and y has shape {tuple(y.shape)} and {y.dtype}."
            )
        if x.is_floating_point() and x.dtype != dtype:
            raise InputError(f"The batch is {x.dtype}, but the model is {dtype}.")
        if not x.isfinite().all():
            raise InputError("The batch's inputs hold NaN or infinity.")
        if self._outputs is None:
            with _in_mode(self.model, training=False):
                self._outputs = self.model(x).shape[1]
        labels = self._labels_of(task, self._outputs)
        if strays := sorted({label for label in y.tolist() if label not in labels}):
            raise InputError(
                f"Labels are global, and must be {labels[0]} to {labels[-1]} here "
                f"(task {task}, classes_per_task={self.classes_per_task}); found {strays}."
            )


@contextmanager
def _in_mode(model: nn.Module, training: bool) -> Iterator[None]:
    modes = [(module, module.training) for module in model.modules()]
    # A training model is left as it is, so that layers which the user froze with eval() stay so.
    if not (training and model.training):
        model.train(training)
    try:
        yield
    finally:
        for module, mode in modes:
            if module.training != mode:
                module.training = mode
