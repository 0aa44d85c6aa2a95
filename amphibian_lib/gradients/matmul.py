"""Matrix products, on the faster of the two libraries that torch ships for processors.

`torch.mm` calls MKL, which uses AVX-512 on Intel's processors alone, and is the faster there.
oneDNN uses it on AMD's too, where it is twice as fast as MKL. The choice never depends on a
timing, so that runs stay repeatable.
"""

import torch
from torch import Tensor

ONEDNN_IS_FASTER = (
    torch.backends.mkldnn.is_available()
    and torch.backends.cpu.get_cpu_capability() == "AVX512"
    and "Intel" not in torch.cpu.get_capabilities()["cpu_name"]
)
FEWEST_TERMS = 2**20  # below this, oneDNN's cost for each call outweighs its speed

# oneDNN allocates each result. Once glibc has freed one large block, it keeps smaller ones for
# reuse, which spares a page fault for every 4 KB of every product.
torch.empty(30 * 2**20, dtype=torch.uint8, device="cpu")


def matmul(a: Tensor, b: Tensor, out: Tensor | None = None, bias: Tensor | None = None) -> Tensor:
    """a · b, plus `bias` in every row."""
    if _suits_onednn(a, b):
        return _onednn(a, b, bias) if out is None else out.copy_(_onednn(a, b, bias))
    return torch.mm(a, b, out=out) if bias is None else torch.addmm(bias, a, b, out=out)


def add_matmul_(total: Tensor, a: Tensor, b: Tensor, alpha: float = 1) -> Tensor:
    """total ← total + alpha · a · b."""
    if _suits_onednn(a, b):
        return total.add_(_onednn(a, b, None), alpha=alpha)
    return total.addmm_(a, b, alpha=alpha)


def add_lower_gram_(total: Tensor, rows: Tensor, block: int = 288) -> None:
    """Add rowsᵀ · rows on and below the diagonal, which is little more than half the work."""
    for start in range(0, len(total), block):
        stop = start + block
        add_matmul_(total[start:stop, :stop], rows[:, start:stop].T, rows[:, :stop])


def mirrored(lower: Tensor) -> Tensor:
    return lower.tril() + lower.tril(-1).T


def _suits_onednn(a: Tensor, b: Tensor) -> bool:
    large = a.numel() * b.shape[1] > FEWEST_TERMS
    return ONEDNN_IS_FASTER and large and a.is_cpu and a.dtype == torch.float32


def _onednn(a: Tensor, b: Tensor, bias: Tensor | None) -> Tensor:
    if bias is None and not a.is_contiguous() and b.shape[1] < len(a):
        # The left factor gets copied into row order, so put the smaller one there.
        return _onednn(b.T, a.T, None).T.contiguous()
    weight = b.T if b.T.is_contiguous() else b.contiguous().T  # other strides get a slow kernel
    return torch.ops.mkldnn._linear_pointwise(a, weight, bias, "none", [], "")
