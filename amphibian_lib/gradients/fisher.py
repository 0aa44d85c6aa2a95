"""The Fisher information of a model at its own weights, in the two forms that methods keep.

Both are means over samples, and exact expectations over the labels of each sample's task:

    F = mean_x Σ_y p(y|x) · ∇log p(y|x) ∇log p(y|x)ᵀ

The model should be in evaluation mode, so that no sample affects another.
"""

from collections.abc import Container, Iterable, Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

from amphibian_lib.gradients import Gradients, Objective
from amphibian_lib.gradients.layout import Matrices
from amphibian_lib.gradients.matmul import add_lower_gram_, add_matmul_, matmul, mirrored
from amphibian_lib.gradients.recording import Call, record_calls

Batches = Iterable[tuple[Tensor, Tensor]]


def diagonal_fisher(gradients: Gradients, data: Batches) -> Tensor:
    """The diagonal of F, as a flat vector."""
    total, samples = torch.zeros_like(gradients.scratch("weights")), 0
    add = _add_by_layer if gradients.is_tuned else _add_by_sample
    for x, y in data:
        add(gradients, x, y, gradients.layout.matrices(total))
        samples += len(y)
    return total.div_(samples)


def kronecker_fisher(
    gradients: Gradients, data: Batches, matrices: Container[str]
) -> dict[str, tuple[Tensor, Tensor]]:
    """For each of `matrices`, A = E[aaᵀ] and G = E[δδᵀ], so that its block of F is about A ⊗ G.

    a is the layer's input, with a 1 appended if it has a bias in `gradients.biases`, and δ the
    gradient at its output. Over a convolution's positions, A is averaged and G summed.
    """
    A: Matrices = {}
    G: Matrices = {}
    rows: dict[str, int] = {}
    samples = 0
    for x, y in data:
        for call, deltas in _deltas(gradients.on(x, y), matrices):
            name, a = call.weight, call.rows().flatten(0, 1)
            a = F.pad(a, (0, 1), value=1) if name in gradients.biases else a
            for totals, values in (A, a), (G, deltas.flatten(0, 2)):
                if name not in totals:
                    totals[name] = values.new_zeros(values.shape[1], values.shape[1])
                add_lower_gram_(totals[name], values)
            rows[name] = rows.get(name, 0) + len(a)
        samples += len(y)
    return {name: (mirrored(A[name]) / rows[name], mirrored(G[name]) / samples) for name in A}


def _errors(objective: Objective, logits: Tensor) -> Iterator[Tensor]:
    """For each label y of the samples' tasks, √p(y|x) times ∂log p(y|x)/∂logits."""
    p, outputs = objective.masked(logits.detach()).softmax(1), logits.shape[1]
    size = objective.classes_per_task or outputs
    for offset in range(size):
        label = objective.y // size * size + offset
        one_hot = (torch.arange(outputs, device=p.device) == label[:, None]).to(p.dtype)
        yield (p * one_hot).sum(1, keepdim=True).sqrt() * (one_hot - p)


def _deltas(objective: Objective, matrices: Container[str]) -> Iterator[tuple[Call, Tensor]]:
    """Each use of one of `matrices`, and its δ indexed by (label, sample, position, output)."""
    with torch.enable_grad():
        logits, calls = record_calls(objective.model, objective.x)
    calls = [call for call in calls if call.weight in matrices and call.outputs.requires_grad]
    outputs = [call.outputs for call in calls]
    by_label = [
        torch.autograd.grad(logits, outputs, errors, retain_graph=True, materialize_grads=True)
        for errors in (_errors(objective, logits) if calls else ())
    ]
    for call, deltas in zip(calls, zip(*by_label, strict=True), strict=True):
        yield call, torch.stack([call.by_position(delta) for delta in deltas])


def _add_by_layer(gradients: Gradients, x: Tensor, y: Tensor, total: Matrices) -> None:
    """In a stack, a sample's gradient for a layer is its own δᵀ · rows."""
    for call, deltas in _deltas(gradients.on(x, y), total):
        matrix, rows = total[call.weight], call.rows()
        if rows.shape[1] == 1:  # the square of an outer product is the outer product of the squares
            add_matmul_(matrix, deltas.square().sum((0, 2)).T, rows[:, 0].square())
        else:
            for of_sample, patches in zip(deltas.unbind(1), rows, strict=True):
                for delta in of_sample:
                    gradient = matmul(delta.T, patches)
                    matrix.addcmul_(gradient, gradient)
        if call.weight in gradients.biases:
            total[gradients.biases[call.weight]].add_(deltas.sum(2).square().sum((0, 1)))


def _add_by_sample(gradients: Gradients, x: Tensor, y: Tensor, total: Matrices) -> None:
    parameters = [gradients.model.get_parameter(name) for name in total]
    for sample in zip(x.split(1), y.split(1), strict=True):
        with torch.enable_grad():
            logits = gradients.model(sample[0])
        for errors in _errors(gradients.on(*sample), logits):
            parts = torch.autograd.grad(
                logits, parameters, errors, retain_graph=True, materialize_grads=True
            )
            for matrix, part in zip(total.values(), parts, strict=True):
                part = (part.movedim(1, -1) if part.ndim == 4 else part).reshape(matrix.shape)
                matrix.addcmul_(part, part)
