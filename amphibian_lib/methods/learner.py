"""What every method shares: the interface, the checks on a batch, and the saved state."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from amphibian_lib.errors import RunError
from amphibian_lib.gradients import Gradients
from amphibian_lib.gradients.heads import exclude
from amphibian_lib.methods import checks
from amphibian_lib.validation import Validated

METHODS: dict[str, type["Learner"]] = {}

Batches = Iterable[tuple[Tensor, Tensor]]


class Learner(nn.Module):
    """Wraps a model and updates it in place, one batch at a time.

    A method is a subclass with a `name`, its `Settings` and a `learn` step. It keeps its state
    in buffers and draws from `self.generator`, so that `state_dict()` holds everything.

    Args:
        model: Any module that maps a batch to logits. Parameters frozen by now are left alone.
        classes_per_task: Task t owns outputs t·c to t·c + c − 1. `None` means one shared head.
        head: The name of the output module. By default, the last linear or convolutional layer.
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
        heads = checks.Heads.parse({"classes_per_task": classes_per_task}, "argument")
        self.model, self.classes_per_task = model, heads.classes_per_task
        self.gradients = Gradients(model, self.classes_per_task, head, tuned)
        self.generator = torch.Generator().manual_seed(int(torch.randint(2**62, ())))
        self._outputs: int | None = None

    def learn(self, weights: Tensor, x: Tensor, y: Tensor) -> Tensor:
        """The method's rule: update the flat `weights` in place from a batch; return the loss."""
        raise NotImplementedError

    @torch.inference_mode(False)
    @torch.no_grad()
    def observe(self, x: Tensor, y: Tensor, task: int | None = None) -> Tensor:
        """Learn from one batch with global labels `y`, and return its loss."""
        self.gradients.require_same_model()
        x = checks.checked_inputs(x, self.model)
        y = checks.checked_labels(y, x)
        if self._outputs is None:
            with _in_mode(self.model, training=False):
                self._outputs = checks.checked_logits(self.model(x)).shape[1]
        checks.require_labels_of_task(y, self._heads(task), self._outputs)

        weights = self.gradients.read(out=self.gradients.scratch("weights"))
        with _in_mode(self.model, training=True), _buffers_kept_on_error(self.model):
            loss = self.learn(weights, x, y)
            if not (loss.isfinite() and weights.sum().isfinite()):
                cause = "the weights overflowed" if loss.isfinite() else f"the loss is {loss}"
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
        logits = checks.checked_logits(self.model(x))
        labels = self._heads(task).labels(logits.shape[1])
        outputs = torch.arange(logits.shape[1], device=logits.device)
        return exclude(logits, (outputs < labels.start) | (outputs >= labels.stop))

    @torch.no_grad()
    def predict(self, x: Tensor, task: int | None = None) -> Tensor:
        """The most likely global label of each sample, within `task`. Changes no state."""
        with _in_mode(self.model, training=False):
            labels = self(checks.checked_inputs(x, self.model), task).argmax(1)
        return labels.to(torch.as_tensor(x).device)

    def active_scales(self) -> dict[str, float]:
        """The share of positive scales in each layer, for methods that learn scales."""
        return {}

    def get_extra_state(self) -> Tensor:
        return self.generator.get_state()

    def set_extra_state(self, state: Tensor) -> None:
        self.generator.set_state(state.cpu())

    def _heads(self, task: int | None) -> checks.Heads:
        given = {"classes_per_task": self.classes_per_task, "task": task}
        return checks.Heads.parse(given, "argument")


@contextmanager
def _buffers_kept_on_error(model: nn.Module) -> Iterator[None]:
    saved = [(buffer, buffer.clone()) for buffer in model.buffers()]
    try:
        yield
    except Exception:
        for buffer, value in saved:
            buffer.copy_(value)
        raise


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
