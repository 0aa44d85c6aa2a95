"""Read a model's forward pass, to find its head and see whether the tuned path fits it."""

import copy
import operator
import random
from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import fx, nn

from amphibian_lib.gradients.layers import Stage
from amphibian_lib.gradients.stack import Stack

WEIGHT_LAYERS = (nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d)


class _Tracer(fx.Tracer):
    """Notes what the graph cannot show: `no_grad` blocks, and routes chosen by chance."""

    def __init__(self) -> None:
        super().__init__()
        self._random_states = torch.get_rng_state(), random.getstate()

    def is_leaf_module(self, m: nn.Module, module_qualified_name: str) -> bool:
        return isinstance(m, WEIGHT_LAYERS) or super().is_leaf_module(m, module_qualified_name)

    def create_node(self, *args: Any, **kwargs: Any) -> fx.Node:
        node, (of_torch, of_python) = super().create_node(*args, **kwargs), self._random_states
        drew = not torch.equal(torch.get_rng_state(), of_torch) or random.getstate() != of_python
        node.meta["plain"] = torch.is_grad_enabled() and not drew
        return node


def trace(model: nn.Module) -> list[fx.Node]:
    """The operations of a training pass in order, or none if they depend on the data."""
    try:
        with torch.random.fork_rng(devices=[]), torch.enable_grad():
            return list(_Tracer().trace(copy.deepcopy(model).train()).nodes)
    except Exception:  # tracing runs the user's code on stand-ins, which can fail in any way
        return []


def is_intercepted(module: nn.Module) -> bool:
    """Whether calling `module` runs code that its class does not show."""
    hooks = (
        module._forward_hooks,
        module._forward_pre_hooks,
        module._backward_hooks,
        module._backward_pre_hooks,
    )
    return any(hooks) or "forward" in vars(module)


def read_stack(model: nn.Module, nodes: list[fx.Node], trainable: list[str]) -> Stack | None:
    """The stack that `nodes` compute, if they are one and it uses each parameter exactly once."""
    chain = [node for node in nodes if not _reads_shape(node)]
    stages: list[Stage] = []
    has_images, is_flat, relu, input_ndim = False, False, False, None
    for before, node in pairwise(chain):
        if not node.args or node.args[0] is not before or not node.meta["plain"]:
            return None
        name = str(node.target)
        module = model.get_submodule(name) if node.op == "call_module" else None
        if type(module) is nn.Conv2d and not is_flat:
            if module.groups != 1 or module.padding_mode != "zeros":
                return None
            stages.append(Stage(name, module, relu))
            has_images, relu, input_ndim = True, False, 4
        elif type(module) is nn.Linear and (is_flat or not has_images):
            stages.append(Stage(name, module, relu))
            input_ndim = input_ndim if is_flat else 2
            has_images, is_flat, relu = False, True, False
        elif _is_relu(node, module):
            relu = True
        elif _is_flatten(node, module):
            is_flat = True
        elif node.op != "output" and type(module) is not nn.Identity:
            return None
    used = [f"{s.name}.{name}" for s in stages for name, _ in s.module.named_parameters()]
    if has_images or relu or not stages or sorted(used) != sorted(trainable):
        return None
    return Stack(stages, input_ndim)


def _is_relu(node: fx.Node, module: nn.Module | None) -> bool:
    if module is not None:
        return type(module) is nn.ReLU
    return node.target in (F.relu, torch.relu, "relu")


def _is_flatten(node: fx.Node, module: nn.Module | None) -> bool:
    if module is not None:
        return type(module) is nn.Flatten and (module.start_dim, module.end_dim) == (1, -1)
    if node.target in (torch.flatten, "flatten"):
        return (node.args[1:], node.kwargs) in [((1,), {}), ((1, -1), {}), ((), {"start_dim": 1})]
    if node.target in ("view", "reshape"):
        match node.args[1:]:
            case fx.Node(args=(_, 0)), -1:  # x.view(x.size(0), -1)
                return True
            case -1, int():
                return True
    return False


def _reads_shape(node: fx.Node) -> bool:
    if node.target is operator.getitem:
        return isinstance(node.args[0], fx.Node) and _reads_shape(node.args[0])
    is_size = node.op == "call_method" and node.target == "size"
    return is_size or (node.target is getattr and node.args[1:] == ("shape",))
