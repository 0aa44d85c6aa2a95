"""Changes to a user's model that last only as long as a block."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm


@contextmanager
def buffers_kept(model: nn.Module, on_success: bool = True) -> Iterator[None]:
    """Put back BatchNorm's statistics and the like after an error, and perhaps after no error."""
    saved, restore = [(buffer, buffer.clone()) for buffer in model.buffers()], True
    try:
        yield
        restore = on_success
    finally:
        for buffer, value in saved if restore else ():
            buffer.copy_(value)


@contextmanager
def in_mode(model: nn.Module, training: bool) -> Iterator[None]:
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


@contextmanager
def statistics_held(model: nn.Module, hold: bool) -> Iterator[None]:
    """If `hold`, layers that keep running statistics use them, and do not update them."""
    with ExitStack() as stack:
        for module in model.modules() if hold else ():
            if getattr(module, "track_running_stats", False):
                stack.enter_context(in_mode(module, training=False))
        yield


@contextmanager
def lone_samples_allowed(model: nn.Module) -> Iterator[None]:
    """BatchNorm cannot normalise one value by itself, so there it uses its running statistics."""
    lone: list[nn.Module] = []

    def before(module: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        if module.training and inputs[0].numel() == inputs[0].shape[1]:
            lone.append(module.eval())

    def after(*_: object) -> None:
        while lone:
            lone.pop().train()

    with ExitStack() as stack:
        for module in model.modules():
            if isinstance(module, _BatchNorm) and module.training and module.track_running_stats:
                stack.enter_context(module.register_forward_pre_hook(before))
                stack.enter_context(module.register_forward_hook(after, always_call=True))
        yield
