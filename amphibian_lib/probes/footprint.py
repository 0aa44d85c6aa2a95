"""What a learner keeps, in bytes."""

from torch import nn

from amphibian_lib.memory import Memory
from amphibian_lib.methods import Learner


def footprint(learner: Learner) -> dict[str, int]:
    """The bytes of the model and of all the method's other state, and the samples that it stores.

    Scratch memory, which a step overwrites before reading, is not state and is not counted.
    """
    model = _bytes(learner.model)
    samples = sum(len(part) for part in learner.modules() if isinstance(part, Memory))
    return {"model_bytes": model, "extra_bytes": _bytes(learner) - model, "samples": samples}


def _bytes(module: nn.Module) -> int:
    return sum(tensor.nbytes for tensor in (*module.parameters(), *module.buffers()))
