"""A user's network in place of a benchmark's."""

import copy
import hashlib
from collections.abc import Callable

import torch
from torch import Tensor, nn

from amphibian_lib.errors import InputError
from amphibian_lib.methods.checks import checked_logits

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
    return copy.deepcopy(model).cpu()


@torch.no_grad()
def signature(network: Network, outputs: int, x: Tensor) -> str:
    """Check the network on the batch `x`, and name it.

    The name is the same for every seed, and differs if the layers, the starting weights, what is
    frozen or the forward pass do. So one network's record is never taken for another's.
    """
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        model = built(network, outputs)
        modes = [module.training for module in model.modules()]
        try:
            results = [checked_logits(model.train(mode)(x)) for mode in (False, True)]
        except (RuntimeError, ValueError, TypeError, IndexError, AssertionError) as error:
            raise InputError(
                f"The network fails on a batch of shape {tuple(x.shape)}: {error}"
            ) from error
    if results[0].shape[1] < outputs:
        raise InputError(f"The network has {results[0].shape[1]} outputs, and needs {outputs}.")
    # Rounded, so that another processor nearly always gives the same name.
    sizes = [f"{t.double().abs().mean():.4g}" for t in (*results, *model.parameters())]
    layers = [(type(m).__name__, m.extra_repr().partition(" at 0x")[0]) for m in model.modules()]
    facts = layers, modes, sizes, [p.requires_grad for p in model.parameters()]
    return f"{type(model).__name__} {hashlib.sha256(repr(facts).encode()).hexdigest()[:8]}"
