"""Results that are not unique are compared by what defines them."""

import torch

# Their memory has not been written, so only shapes, strides and dtypes count.
UNWRITTEN = {"empty", "empty_like", "empty_permuted", "empty_strided", "new_empty", "new_empty_strided"}
UNWRITTEN |= {"resize_", "resize_as_"}
# The places of arguments that PyTorch wants on the CPU for every device.
ON_THE_HOST = {"tensor_split": [1]}
# Their samples mix devices on purpose.
LEAVE_THE_DEVICE = {"tensor_split", "to"}


def layout(result, *_, **__):
    return torch.zeros_like(result), list(result.stride()) if result.numel() > 1 else []


def gram(x):
    """It is the identity, whatever the signs of orthonormal columns."""
    return (x.mH @ x).detach()


def singular(u, s, vh):
    count = s.shape[-1]
    return s, (u[..., :count] * s[..., None, :]) @ vh[..., :count, :], gram(u), gram(vh.mH)


def old_singular(result, x, some=True, compute_uv=True):
    return singular(result[0], result[1], result[2].mH)


def hermitian_eigenpairs(result, *_, **__):
    values, vectors = result
    return values, (vectors * values[..., None, :]) @ vectors.mH, gram(vectors)


def spectrum(values, *_, **__):
    """Eigenvalues come in no order. The sums of their first n powers determine them."""
    scaled = values / values.detach().abs().sum(-1, keepdim=True)
    return [values.sum(-1)] + [(scaled**power).sum(-1) for power in range(2, values.shape[-1] + 1)]


def eigenpairs(result, *_, **__):
    values, vectors = result
    lengths = torch.linalg.vector_norm(vectors.detach(), dim=-2)
    return spectrum(values), torch.linalg.solve(vectors, vectors * values[..., None, :], left=False), lengths


def orthogonal_triangular(result, *_, **__):
    """Each column of Q may change its sign with a row of R."""
    q, r = result
    return (r.detach().abs(), q @ r, gram(q)) if q.dim() > 1 else (q, r.abs())


def picked(x, dim, values, indices):
    """Of equal elements any may be named, so positions are judged by the elements at them."""
    if x.dim() == 0 or x.numel() == 0:
        return values, indices
    return values, x.detach().gather(dim, indices if indices.dim() == x.dim() else indices.unsqueeze(dim))


def largest(result, x, k, dim=-1, largest=True, sorted=True):
    values, found = picked(x, dim, *result)
    return (values, found) if sorted else (values.sort(dim).values, found.sort(dim).values)


def ranked(result, x, dim=-1, keepdim=False):
    return result if isinstance(result, torch.Tensor) else picked(x, dim, *result)


def in_order(result, x, dim=-1, descending=False, stable=False):
    return result if stable else picked(x, dim, *result)


def order(result, x, dim=-1, descending=False, stable=False):
    return result if stable else picked(x, dim, None, result)[1]


def normalized(result, *_, **__):
    """The means and deviations of 16-bit floats are float32, as on CUDA. The CPU rounds them."""
    return result[0], *(statistic.to(result[0].dtype) for statistic in result[1:])


def sorted_columns(result, *_, **__):
    """16-bit floats have ties, whose gradients depend on their order unless that of a value follows from it."""
    return result if result.element_size() > 2 else (result.detach(), result.square().sum(0))


NORMS = [
    "native_batch_norm",
    "_native_batch_norm_legit",
    "_batch_norm_with_update",
    "native_group_norm",
    "native_layer_norm",
]
DEFINITIONS = dict.fromkeys(NORMS, normalized) | dict.fromkeys(UNWRITTEN, layout)
DEFINITIONS |= {
    # A pair of singular vectors, and an eigenvector, may change sign or phase.
    "linalg.svd": lambda result, *_, **__: singular(*result),
    "svd": old_singular,
    "svd_lowrank": lambda result, *_, **__: old_singular(result, None),
    "pca_lowrank": lambda result, *_, **__: old_singular(result, None),
    "linalg.eigh": hermitian_eigenpairs,
    "linalg.eig": eigenpairs,
    "linalg.eigvals": spectrum,
    "linalg.qr": orthogonal_triangular,
    "qr": orthogonal_triangular,
    "topk": largest,
    "kthvalue": lambda result, x, k, *rest, **options: ranked(result, x, *rest, **options),
    "median": ranked,
    "nanmedian": ranked,
    "mode": ranked,
    "sort": in_order,
    "argsort": order,
    "msort": sorted_columns,
}


def defining(op, result, args, kwargs):
    return DEFINITIONS[op.name](result, *args, **kwargs) if op.name in DEFINITIONS else result
