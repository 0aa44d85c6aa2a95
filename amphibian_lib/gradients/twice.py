"""The layers of a convolutional network, with their second derivatives written out.

Autograd's own are right but slow: a convolution's goes through a transposed convolution,
BatchNorm's takes some seventy passes over the activations, and those of ReLU and max pooling write
and add tensors of zeros. These use the first-order kernels.
"""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd import Function
from torch.overrides import TorchFunctionMode

aten = torch.ops.aten
_RELUS = F.relu, torch.relu, Tensor.relu


class SecondOrderKernels(TorchFunctionMode):
    """Inside this mode, a forward pass can be differentiated twice quickly, but not three times."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if func is torch.conv2d and len(args) == 7 and args[0].ndim == 4:
            x, weight, bias, stride, padding, dilation, groups = args
            if all(isinstance(pair, tuple) for pair in (stride, padding, dilation)):
                shape = stride, padding, dilation, False, (0, 0), groups
                return _Convolution.apply(x, weight, bias, shape)
        if func is F.batch_norm and len(args) == 3 and kwargs["training"]:
            affine = kwargs["weight"], kwargs["bias"]
            if all(part is not None for part in affine):
                rest = *args[1:], True, kwargs["momentum"], kwargs["eps"]
                return _Normalisation.apply(args[0], *affine, rest)
        if func in _RELUS and len(args) == 1 and not kwargs.get("inplace"):
            return _Rectifier.apply(args[0])
        if func is F.max_pool2d and len(args) == 2 and args[0].ndim == 4:
            window = args[1], *map(kwargs.get, ("stride", "padding", "dilation", "ceil_mode"))
            if all(part is not None for part in window):
                return _Pooling.apply(args[0], window)
        return func(*args, **kwargs)


class _Rectifier(Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        ctx.save_for_backward(y := x.relu())
        return y

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Any:
        return aten.threshold_backward(dy, ctx.saved_tensors[0].detach(), 0)


class _Pooling(Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, window: Any) -> Tensor:
        y, winners = aten.max_pool2d_with_indices(x, *window)
        ctx.save_for_backward(x, winners)
        ctx.window = window
        return y

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Any:
        x, winners = ctx.saved_tensors
        return _PoolingGradient.apply(dy, x.detach(), winners, ctx.window), None


class _PoolingGradient(Function):
    """Hands each value to its window's winner. The way back reads the winners' values."""

    @staticmethod
    def forward(ctx: Any, dy: Tensor, x: Tensor, winners: Tensor, window: Any) -> Tensor:
        ctx.save_for_backward(winners)
        return aten.max_pool2d_with_indices_backward(dy, x, *window, winners)

    @staticmethod
    def backward(ctx: Any, u: Tensor) -> Any:
        winners = ctx.saved_tensors[0].movedim(1, 3)
        found = u.movedim(1, 3).flatten(1, 2).gather(1, winners.flatten(1, 2))
        return found.view(winners.shape).movedim(3, 1), None, None, None


def _convolution_backward(
    dy: Tensor, x: Tensor, weight: Tensor, shape: Any, wanted: list[bool]
) -> Any:
    return aten.convolution_backward(dy, x, weight, [len(weight)], *shape, wanted)


class _Convolution(Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, shape: Any) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.shape = shape
        return aten.convolution(x, weight, bias, *shape)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Any:
        wanted = [*ctx.needs_input_grad[:3]]
        return *_ConvolutionGradient.apply(dy, *ctx.saved_tensors, ctx.shape, wanted), None


class _ConvolutionGradient(Function):
    """(dy, x, W) → (dx, dW, db). It is linear in each, so its derivatives are convolutions too."""

    @staticmethod
    def forward(ctx: Any, dy: Tensor, x: Tensor, weight: Tensor, shape: Any, wanted: Any) -> Any:
        ctx.save_for_backward(dy, x, weight)
        ctx.set_materialize_grads(False)
        ctx.shape = shape
        found = _convolution_backward(dy, x, weight, shape, wanted)
        return tuple(part if want else None for part, want in zip(found, wanted, strict=True))

    @staticmethod
    def backward(ctx: Any, u: Tensor | None, U: Tensor | None, b: Tensor | None) -> Any:
        (dy, x, weight), shape = ctx.saved_tensors, ctx.shape
        wanted = [U is not None and ctx.needs_input_grad[1], u is not None, False]
        U = torch.zeros_like(weight) if U is None else U
        of_dy = aten.convolution(x, U, b, *shape)
        if u is not None:
            of_dy += aten.convolution(u, weight, None, *shape)
        found = _convolution_backward(dy, x if u is None else u, U, shape, wanted)
        return of_dy, *(found[i] if wanted[i] else None for i in (0, 1)), None, None


class _Normalisation(Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, gain: Tensor, bias: Tensor, rest: Any) -> Tensor:
        y, mean, scale = aten.native_batch_norm(x, gain, bias, *rest)
        ctx.save_for_backward(x, gain, mean, scale)
        return y

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Any:
        return *_NormalisationGradient.apply(dy, *ctx.saved_tensors), None


def _normalisation_backward(
    dy: Tensor, x: Tensor, gain: Tensor | None, mean: Tensor, scale: Tensor, of_x: bool = True
) -> Any:
    wanted, gain = [of_x, True, True], torch.ones_like(mean) if gain is None else gain
    return aten.native_batch_norm_backward(dy, x, gain, None, None, mean, scale, True, 0, wanted)


class _NormalisationGradient(Function):
    """With means ⟨·⟩ over a channel's n values, s = 1/σ and P(v) = v − ⟨v⟩ − x̂⟨v·x̂⟩:

        dx = γ·s·P(dy),    dγ = n⟨dy·x̂⟩,    dβ = n⟨dy⟩

    The derivatives of u·dx + g·dγ + b·dβ are then, with C = ⟨u·P(dy)⟩:

        by dy:  γ·s·P(u) + g·x̂ + b
        by γ:   n·s·C
        by x:   g·s·P(dy) − γ·s²·(C·x̂ + ⟨dy·x̂⟩·P(u) + ⟨u·x̂⟩·P(dy))
    """

    @staticmethod
    def forward(ctx: Any, dy: Tensor, x: Tensor, gain: Tensor, mean: Tensor, s: Tensor) -> Any:
        dx, d_gain, d_bias = _normalisation_backward(dy, x, gain, mean, s)
        ctx.save_for_backward(dy, x, gain, mean, s, d_gain, d_bias)
        return dx, d_gain, d_bias

    @staticmethod
    def backward(ctx: Any, u: Tensor, g: Tensor, b: Tensor) -> Any:
        dy, x, gain, mean, s, d_gain, d_bias = ctx.saved_tensors
        n, zero = x.numel() // len(mean), torch.zeros_like(mean)
        u_x, u_1 = (total / n for total in _normalisation_backward(u, x, None, mean, s, False)[1:])
        u_dy = _normalisation_backward(u, dy, None, zero, zero + 1, False)[1] / n
        dy_x, dy_1 = d_gain / n, d_bias / n
        C = u_dy - u_1 * dy_1 - u_x * dy_x

        def combined(of_x_hat: Tensor, constant: Tensor, *terms: tuple[Tensor, Tensor]) -> Tensor:
            """Both results are sums of x̂, 1, u and dy, with one coefficient for each channel."""
            total = aten.native_batch_norm(x, of_x_hat * s, constant, mean, zero + 1, False, 0, 0)[
                0
            ]
            for factor, values in terms:
                total.addcmul_(values, factor.view(-1, *[1] * (x.ndim - 2)))
            return total

        a = gain * s
        by_dy = combined(g - a * u_x, b - a * u_1, (a, u))
        of_dy, of_u = s * (g - a * u_x), -a * s * dy_x
        of_x_hat, constant = -a * s * C - of_dy * dy_x - of_u * u_x, -of_dy * dy_1 - of_u * u_1
        return by_dy, combined(of_x_hat, constant, (of_dy, dy), (of_u, u)), n * s * C, None, None
