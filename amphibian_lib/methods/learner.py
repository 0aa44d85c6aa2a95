"""What every method shares: the interface, the checks on a batch, and the saved state."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from amphibian_lib.data.stream import Augmentation
from amphibian_lib.errors import Diverged, InputError
from amphibian_lib.gradients import Gradients
from amphibian_lib.gradients.heads import exclude
from amphibian_lib.host import from_host
from amphibian_lib.memory import Memory
from amphibian_lib.methods import checks
from amphibian_lib.methods.modes import buffers_kept, in_mode, lone_samples_allowed
from amphibian_lib.seeding import draws_undone
from amphibian_lib.validation import Validated

METHODS: dict[str, type[Learner]] = {}

Batches = Iterable[tuple[Tensor, Tensor]]
#: The samples at some positions in the stream, counted from the first that a learner saw.
Archive = Callable[[Tensor], tuple[Tensor, Tensor]]


class Learner(nn.Module):
    """Wraps a model and updates it in place, one batch at a time.

    A method is a subclass with a `name`, its `Settings` and a `learn` step, and perhaps
    `consolidate`. It keeps its state in buffers and in `new_memory()`, and draws from
    `self.generator`, so that `state_dict()` holds everything.

    Args:
        model: Any module that maps a batch to logits. Parameters frozen by now are left alone.
        classes_per_task: Task t owns outputs t·c to t·c + c − 1. `None` means one shared head.
        head: The name of the output module. By default, the last linear or convolutional layer.
        tuned: `False` sends all gradients through autograd.
        augmentation: Called as `augmentation(x, numpy_generator)` by methods that augment replayed
            samples afresh.
        archive: Gives (x, y) for a tensor of positions in the stream. With one, FOML and its
            baselines store positions in place of samples.
        settings: Fields of the method's `Settings`.
    """

    class Settings(Validated):
        """A method's settings, with their types and defaults."""

    name: ClassVar[str]
    #: Whether the method is given all tasks at once, so that a batch's labels may be of any.
    mixes_tasks: ClassVar[bool] = False
    settings: Settings
    #: During `learn`, the batch as it was before augmentation.
    original: Tensor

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
        augmentation: Augmentation | None = None,
        archive: Archive | None = None,
        **settings: Any,
    ) -> None:
        super().__init__()
        self.settings = self.Settings.parse(settings)
        heads = checks.Heads.parse({"classes_per_task": classes_per_task}, "argument")
        self.model, self.classes_per_task = model, heads.classes_per_task
        self.gradients = Gradients(model, self.classes_per_task, head, tuned)
        self.generator = torch.Generator().manual_seed(int(torch.randint(2**62, ())))
        self.augmentation, self.archive = augmentation, archive
        self.tasks_done = self.samples_seen = 0
        self._outputs: int | None = None

    def learn(self, weights: Tensor, x: Tensor, y: Tensor) -> Tensor:
        """The method's rule: update the flat `weights` in place from a batch; return the loss."""
        raise NotImplementedError

    def consolidate(self, data: Batches) -> None:
        """The method's rule at a task boundary. The model is in evaluation mode."""

    def logits(self, x: Tensor) -> Tensor:
        """The score of every label, for a method that does not leave that to the model."""
        return self.model(x)

    def layer_scales(self) -> dict[str, Tensor]:
        """The rates that the method has learned for each layer's weights, if it learns any."""
        return {}

    def treat(self, name: str) -> str:
        """What the method does with one trainable parameter, in a few words."""
        return "updated"

    def diagnostics(self) -> dict[str, float]:
        """Any numbers that the method wants recorded after each task."""
        return {}

    def sample_budget(self, batch_size: int) -> int | None:
        """The most samples that it may store, or `None` for no limit."""
        return getattr(self.settings, "memory", 0)

    def phase(self) -> Hashable:
        """Everything besides the batch's shape that `learn`'s Python depends on.

        While this stays the same, a GPU replays one captured step. `None` prevents that, and is the
        default for a method defined outside this library, whose Python may change at any step.
        """
        if not type(self).__module__.startswith(__package__ or ""):
            return None
        return self.tasks_done, *(len(m) for m in self.modules() if isinstance(m, Memory))

    def shuffled(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        count = len(y)
        [order] = from_host(lambda: [torch.randperm(count, generator=self.generator)], y.device)
        return x[order], y[order]

    def new_memory(self, capacity: int) -> Memory:
        """An empty store of samples. Assigned to an attribute, it is saved with the learner."""
        return Memory(capacity, next(self.model.parameters()), self.generator)

    def augment(self, x: Tensor) -> Tensor:
        """`x` under the learner's `augmentation`, if it has one."""
        if self.augmentation is None:
            return x
        random = np.random.default_rng(0)

        def reseed() -> list[Tensor]:
            seed = int(torch.randint(2**62, (), generator=self.generator))
            random.bit_generator.state = np.random.PCG64(seed).state
            return []

        from_host(reseed, x.device)
        return self.augmentation(x, random)

    @torch.inference_mode(False)
    @torch.no_grad()
    def observe(
        self, x: Tensor, y: Tensor, task: int | None = None, original: Tensor | None = None
    ) -> Tensor:
        """Learn from one batch with global labels `y`, and return its loss.

        If `x` is already augmented, pass the `original` too, for methods that store that instead.
        """
        self.gradients.require_same_model()
        x, y = self._checked(x, y, checks.Heads() if self.mixes_tasks else self._heads(task))
        original = x if original is None else checks.checked_original(original, x, self.model)
        with buffers_kept(self.model, on_success=False):
            loss, finite = self.update(x, y, original)
            if not finite:
                cause = "the weights overflowed" if loss.isfinite() else f"the loss is {loss}"
                raise Diverged(
                    f"Training diverged: {cause}, although the inputs are finite. "
                    f"Try smaller rates, or clipping. The settings were {self.settings}."
                )
        return loss

    @torch.no_grad()
    def update(self, x: Tensor, y: Tensor, original: Tensor) -> tuple[Tensor, Tensor]:
        """`observe` without its checks, and so without waiting for a GPU.

        Returns the loss, and whether the step was finite. If it was not, the weights are unchanged.
        """
        weights = self.gradients.read(out=self.gradients.scratch("weights"))
        self.original, count = original, len(y)
        with in_mode(self.model, training=True), lone_samples_allowed(self.model):
            loss = self.learn(weights, x, y)
        del self.original
        finite = loss.isfinite() & weights.sum().isfinite()
        self.gradients.write(weights, only_if=finite)

        def count_samples() -> list[Tensor]:
            self.samples_seen += count
            return []

        from_host(count_samples, y.device)
        return loss, finite

    @torch.inference_mode(False)
    @torch.no_grad()
    def end_task(self, data: Batches = ()) -> None:
        """Mark a task boundary. `data` holds the finished task, for methods that look at it."""
        self.gradients.require_same_model()
        with in_mode(self.model, training=False):
            self.consolidate(self._task_batches(data))
        self.tasks_done += 1

    def forward(self, x: Tensor, task: int | None = None, classes: int | None = None) -> Tensor:
        """The model's logits, with those that do not compete set to the lowest finite value."""
        return self.narrowed(checks.checked_logits(self.logits(x)), task, classes)

    def narrowed(self, logits: Tensor, task: int | None, classes: int | None) -> Tensor:
        labels = range(classes) if classes else self._heads(task).labels(logits.shape[1])
        outputs = torch.arange(logits.shape[1], device=logits.device)
        return exclude(logits, (outputs < labels.start) | (outputs >= labels.stop))

    @torch.no_grad()
    def predict(self, x: Tensor, task: int | None = None, classes: int | None = None) -> Tensor:
        """The most likely global label of each sample, within `task`. Changes no state.

        If the task is unknown, give the number of `classes` seen so far, and those compete.
        """
        with in_mode(self.model, training=False):
            labels = self(checks.checked_inputs(x, self.model), task, classes).argmax(1)
        return labels.to(torch.as_tensor(x).device)

    def treatment(self) -> dict[str, str]:
        """What the method does with each of the model's parameters, by name."""
        return {
            name: self.treat(name) if parameter.requires_grad else "left alone"
            for name, parameter in self.model.named_parameters()
        }

    def active_scales(self) -> dict[str, float]:
        """The share of positive scales in each layer, for methods that learn scales."""
        return {
            name.removesuffix(".weight"): int((scales > 0).sum()) / scales.numel()
            for name, scales in self.layer_scales().items()
        }

    def get_extra_state(self) -> dict[str, Any]:
        return {
            "generator": self.generator.get_state(),
            "tasks_done": self.tasks_done,
            "samples_seen": self.samples_seen,
        }

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.generator.set_state(state["generator"].cpu())
        self.tasks_done, self.samples_seen = state["tasks_done"], state["samples_seen"]

    def _checked(self, x: Tensor, y: Tensor, heads: checks.Heads) -> tuple[Tensor, Tensor]:
        x = checks.checked_inputs(x, self.model)
        y = checks.checked_labels(y, x)
        if self._outputs is None:
            with in_mode(self.model, training=False), torch.no_grad(), draws_undone(x.device):
                self._outputs = checks.checked_logits(self.model(x)).shape[1]
        checks.require_labels_of_task(y, heads, self._outputs)
        return x, y

    def _task_batches(self, data: Batches) -> Iterator[tuple[Tensor, Tensor]]:
        """Checked as they are read, so that only a method which needs them asks for them."""
        batch = None
        for batch in data:
            if not isinstance(batch, tuple | list) or len(batch) != 2:
                raise InputError("end_task takes batches (x, y); for one batch, pass [(x, y)].")
            yield self._checked(batch[0], batch[1], checks.Heads())
        if batch is None:
            raise InputError(
                f"{type(self).__name__} looks at each finished task. "
                "Call end_task(batches), with its training data as batches (x, y)."
            )

    def _heads(self, task: int | None) -> checks.Heads:
        given = {"classes_per_task": self.classes_per_task, "task": task}
        return checks.Heads.parse(given, "argument")
