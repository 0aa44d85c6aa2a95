"""A user's network in place of a benchmark's."""

import copy
import hashlib
from collections.abc import Callable

import torch
from torch import Tensor, nn

from amphibian_lib.errors import InputError
from amphibian_lib.methods.checks import checked_logits
from amphibian_lib.seeding import seeded

#: A model, or a function that builds one for a given number of outputs.
Network = nn.Module | Callable[[int], nn.Module]


def built(network: Network, outputs: int) -> nn.Module:
    """A model of the run's own, so that the user's is never trained."""
    model = network if isinstance(network, nn.Module) or not callable(network) else network(outputs)
    if not isinstance(model, nn.Module):
        raise InputError(
            "network must be an nn.Module, or a function from the number of outputs to one; "
            f"found {type(model).__name__}."
        )
    if any(map(nn.parameter.is_lazy, model.parameters())):
        raise InputError("The network has lazy layers. Call it on a batch first, to size them.")
    return copy.deepcopy(model).cpu()


@torch.no_grad()
def signature(network: Network, outputs: int, x: Tensor) -> str:
    """Check the network on the batch `x`, and name it.

    The name is the same for every seed, and differs if the layers, the starting weights, what is
    frozen or the forward pass do. So one network's record is never taken for another's.
    """
    with seeded(0):
        model = built(network, outputs)
        attributes = [
            (type(module).__name__, {k: v for k, v in vars(module).items() if _is_plain(v)})
            for module in model.modules()
        ]
        tensors = [t.clone() for t in model.state_dict().values() if isinstance(t, Tensor)]
        for parameter in model.parameters():
            if parameter.is_floating_point() and not parameter.any():
                parameter.normal_(std=0.1)  # a head of zeros would hide the forward pass
        try:
            results = [checked_logits(model.train(mode)(x)) for mode in (False, True)]
        except (RuntimeError, ValueError, TypeError, IndexError, AssertionError) as error:
            raise InputError(
                f"The network fails on a batch of shape {tuple(x.shape)}: {error}"
            ) from error
        # Rounded, so that another processor nearly always gives the same name.
        sizes = [f"{(t.double() * torch.rand(t.shape)).abs().sum():.4g}" for t in results + tensors]
    if results[0].shape[1] < outputs:
        raise InputError(
            f"The network has {results[0].shape[1]} outputs, and needs {outputs}: each task's head "
            "is as wide as the largest task. As network, you can pass a function of that number."
        )
    facts = attributes, sizes, [p.requires_grad for p in model.parameters()]
    return f"{type(model).__name__} {hashlib.sha256(repr(facts).encode()).hexdigest()[:8]}"


def _is_plain(value: object) -> bool:
    if isinstance(value, tuple | list):
        return all(map(_is_plain, value))
    return isinstance(value, int | float | str)
