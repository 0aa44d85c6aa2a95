"""Loss gradients at given weights. Methods state their rules; this package makes them fast."""

from torch import Tensor, nn

from amphibian_lib.errors import InputError, some
from amphibian_lib.gradients.layout import Layout
from amphibian_lib.gradients.objective import Loss, Objective
from amphibian_lib.gradients.products import FactoredGradient, Product
from amphibian_lib.gradients.recording import matrix_layers
from amphibian_lib.gradients.tracing import WEIGHT_LAYERS, is_intercepted, read_stack, trace
from amphibian_lib.gradients.tuned import TunedObjective
from amphibian_lib.gradients.workspace import Workspace
from amphibian_lib.host import known_on_host
from amphibian_lib.validation import require_known

__all__ = ["FactoredGradient", "Gradients", "Layout", "Loss", "Objective", "Product"]


class Gradients:
    """A model's trainable weights as one vector, and its losses as functions of that vector."""

    def __init__(
        self,
        model: nn.Module,
        classes_per_task: int | None = None,
        head: str | None = None,
        tuned: bool = True,
    ) -> None:
        self.model, self.classes_per_task = model, classes_per_task
        parameters = {name: p for name, p in model.named_parameters() if p.requires_grad}
        if not parameters:
            raise InputError("The model has no trainable parameters.")
        if any(nn.parameter.is_lazy(p) for p in parameters.values()):
            raise InputError("The model has lazy layers. Call it on a batch first, to size them.")
        if sparse := [n for n, m in model.named_modules() if getattr(m, "sparse", None) is True]:
            raise InputError(
                f"Sparse gradients are not supported. Set sparse=False in {some(sparse)}."
            )
        kinds = {(p.dtype, p.device): name for name, p in parameters.items()}
        if len(kinds) > 1:
            raise InputError(f"{some(kinds.values())} differ in type or device, and must not.")
        self.layout = Layout({name: p.shape for name, p in parameters.items()})
        self.workspace = Workspace()
        self._modules = list(model.modules())

        nodes = trace(model)
        self.stack = read_stack(model, nodes, list(parameters)) if tuned else None
        layers = {name: m for name, m in model.named_modules() if isinstance(m, WEIGHT_LAYERS)}
        if head is None:
            called = [str(n.target) for n in nodes if n.op == "call_module" and n.target in layers]
            head = next(reversed(called or list(layers)), None)
        else:
            require_known("head", [head], [name for name, _ in model.named_modules() if name])

        self.head_modules = [] if head is None else [*model.get_submodule(head).modules()]
        # Compared by identity, since a tied parameter is listed under only one of its names.
        in_head = {id(p) for module in self.head_modules for p in module.parameters(False)}
        in_matrices = {id(p) for m in layers.values() for p in m.parameters(False) if p.ndim > 1}
        #: Names of the head's parameters.
        self.head = [name for name, p in parameters.items() if id(p) in in_head]
        #: Names of the weights of linear and convolutional layers, the head's included.
        self.matrices = [name for name, p in parameters.items() if id(p) in in_matrices]
        names = {id(p): name for name, p in parameters.items()}
        #: The name of a matrix → that of the trainable bias that is added to its outputs.
        self.biases = {
            name: names[id(layer.bias)]
            for layer, name in matrix_layers(model).items()
            if id(layer.bias) in names
        }

    @property
    def is_tuned(self) -> bool:
        """Whether the tuned path applies. Hooks need real calls, so they switch it off."""
        return self.stack is not None and not any(map(is_intercepted, self.model.modules()))

    @property
    def _first(self) -> Tensor:
        return self.model.get_parameter(next(iter(self.layout.shapes)))

    def require_same_model(self) -> None:
        """Refuse changes to the model that these gradients would silently ignore."""
        trainable = {name: p for name, p in self.model.named_parameters() if p.requires_grad}
        shapes = {name: tuple(p.shape) for name, p in trainable.items()}
        if shapes != self.layout.shapes or list(self.model.modules()) != self._modules:
            raise InputError(
                "Layers were replaced, frozen or unfrozen after the learner was made. "
                "Make a new learner for the changed model."
            )
        if hooked := [name for name, p in trainable.items() if p._backward_hooks]:
            raise InputError(f"Hooks on parameters are never called, but {hooked} have them.")

    def read(self, out: Tensor | None = None) -> Tensor:
        """A copy of the model's trainable weights. Passing `out` saves an allocation."""
        weights = self._first.new_empty(self.layout.size) if out is None else out
        for name, view in self.layout.views(weights).items():
            view.copy_(self.model.get_parameter(name).detach())
        return weights

    def scratch(self, name: str, *count: int) -> Tensor:
        """A vector like the weights, or `count` of them, that keeps what was last put in it."""
        first, shape = self._first, (*count, self.layout.size)
        return self.workspace.get(f"{name} {count}", first, lambda: first.new_empty(shape))

    def write(self, weights: Tensor, only_if: Tensor | None = None) -> None:
        """Copy `weights` into the model."""
        if only_if is not None and (known := known_on_host(only_if)) is not None:
            return self.write(weights) if known else None
        for name, view in self.layout.views(weights).items():
            parameter = self.model.get_parameter(name).detach()
            parameter.copy_(view if only_if is None else view.where(only_if, parameter))
        return None

    def buffers_in_use(self) -> object:
        """Whoever holds this keeps the tuned path's present buffers from being freed."""
        return self.stack and [*self.stack.passes.values()]

    def on(self, x: Tensor, y: Tensor, all_outputs: bool = False) -> Objective:
        """The loss on a batch. Labels are global, so its samples may come from different tasks.

        With `all_outputs`, every sample is scored against the outputs of all tasks.
        """
        problem = self.model, self.layout, x, y, None if all_outputs else self.classes_per_task
        if self.stack and self.is_tuned and self.stack.suits(x):
            return TunedObjective(*problem, self.stack, self.workspace)
        return Objective(*problem)
