"""A stand-in for a CUDA graph, on the CPU.

It records a step on fake tensors, which hold no values, so a step that reads one back fails here as
it would on a GPU. A replay runs the recorded operations, and none of the step's Python.
"""

import torch
from torch._subclasses import FakeTensor, FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only


class Recorder(TorchDispatchMode):
    def __init__(self, fakes):
        super().__init__()
        self.fakes, self.calls = fakes, []

    def fake(self, tensor):
        """Given real tensors alone, the fake mode would really run an operation."""
        return tensor if isinstance(tensor, FakeTensor) else self.fakes.from_tensor(tensor)

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        if operation is torch.ops.prim.device.default:
            return operation(*args)
        if operation is torch.ops.aten.lift_fresh.default or (kwargs or {}).get("generator"):
            raise RuntimeError(f"{operation} takes values from the host")
        fake_args, fake_kwargs = tree_map_only(torch.Tensor, self.fake, (args, kwargs or {}))
        results = operation(*fake_args, **fake_kwargs)
        self.calls.append((operation, (args, kwargs or {}), results))
        return results


def capture(step):
    with FakeTensorMode(allow_non_fake_inputs=True) as fakes, Recorder(fakes) as recorder:
        step()

    @torch.no_grad()
    def replay():
        real = {}
        for operation, inputs, results in recorder.calls:
            args, kwargs = tree_map_only(FakeTensor, lambda fake: real[id(fake)], inputs)
            found = tree_leaves(operation(*args, **kwargs))
            real.update(zip(map(id, tree_leaves(results)), found, strict=True))

    return replay
