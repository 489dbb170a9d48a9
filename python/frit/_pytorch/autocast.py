"""`torch.autocast("frit")`, with the lists that PyTorch has for CUDA."""

import functools
from collections.abc import Callable
from typing import Any

import torch

from .. import _torch
from . import kernels, schemas
from .fallback import AUTOCAST, is_frit
from .schemas import Overload

_NARROW = """
    _native_multi_head_attention _transformer_encoder_layer_fwd _convolution conv1d conv2d conv3d conv_tbc
    conv_transpose1d conv_transpose2d.input conv_transpose3d.input convolution prelu addmm addmv addr matmul einsum mm
    mv linalg_vecdot linear addbmm baddbmm bmm chain_matmul linalg_multi_dot lstm_cell gru_cell rnn_tanh_cell
    rnn_relu_cell lstm.input gru.input rnn_tanh.input rnn_relu.input scaled_dot_product_attention
"""
_WIDE = """
    acos asin cosh erfinv exp expm1 log log10 log2 log1p reciprocal rsqrt sinh tan pow.Tensor_Scalar pow.Tensor_Tensor
    pow.Scalar softplus layer_norm native_layer_norm group_norm frobenius_norm.dim nuclear_norm nuclear_norm.dim
    cosine_similarity poisson_nll_loss cosine_embedding_loss nll_loss nll_loss2d hinge_embedding_loss kl_div l1_loss
    smooth_l1_loss huber_loss mse_loss margin_ranking_loss multilabel_margin_loss soft_margin_loss triplet_margin_loss
    multi_margin_loss binary_cross_entropy_with_logits dist pdist cdist renorm logsumexp upsample_nearest1d
    _upsample_nearest_exact1d upsample_nearest2d _upsample_nearest_exact2d upsample_nearest3d _upsample_nearest_exact3d
    upsample_linear1d upsample_bilinear2d _upsample_bilinear2d_aa upsample_trilinear3d upsample_bicubic2d
    _upsample_bicubic2d_aa cross_entropy_loss prod prod.dim_int softmax.int log_softmax.int cumprod cumsum
    linalg_vector_norm linalg_matrix_norm linalg_matrix_norm.str_ord sum sum.dim_IntList norm.Scalar norm.ScalarOpt_dim
"""
_WIDEST = """
    addcdiv addcmul atan2 bilinear cross dot vdot grid_sampler index_put tensordot scatter_add
"""
# They convert their own operands.
_IN_KERNEL = {"linear": "linear"} | dict.fromkeys(["conv1d", "conv2d", "conv3d", "convolution"], "convolution")
_FREQUENT = {"matmul", "bmm", "scaled_dot_product_attention", "layer_norm", "pow", "rsqrt", "softmax", "exp"}
_FREQUENT |= set(_IN_KERNEL)

_CAST = (torch.float32, torch.float16, torch.bfloat16)


def _cast(value: Any, dtype: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return value.to(dtype) if value.dtype is not dtype and value.dtype in _CAST and is_frit(value.device) else value
    return [_cast(item, dtype) for item in value] if type(value) is list else value


def _casting(op: Overload, choose: Callable[[Any], Any]) -> Callable[..., Any]:
    def kernel(*args: Any, **kwargs: Any) -> Any:
        dtype = choose(args)
        with torch._C._ExcludeDispatchKeyGuard(AUTOCAST):
            return op(*[_cast(value, dtype) for value in args], **kwargs)

    return kernel


_narrow = functools.partial(torch.get_autocast_dtype, "frit")


def _widest(args: Any) -> Any:
    has_wide = any(isinstance(value, torch.Tensor) and value.dtype == torch.float32 for value in args)
    return torch.float32 if has_wide else _narrow()


def _refuse(*_: Any) -> None:
    raise RuntimeError("binary_cross_entropy is unsafe to autocast; use binary_cross_entropy_with_logits")


def _kernel(op: Overload, policy: str) -> Callable[..., Any]:
    name = schemas.base_name(op)
    policy = _IN_KERNEL.get(name, policy)
    # PyTorch's own bindings parse arguments several times as fast as `torch.ops` does.
    function = getattr(torch._C._nn, name, None) or getattr(torch, name) if name in _FREQUENT else op._op
    general = _casting(op, (lambda _: torch.float32) if policy == "wide" else lambda _: _narrow())
    kernel: Callable[..., Any] = _torch.autocasting(policy, function, general, _narrow)
    return kernel


def register() -> None:
    kernels.library("_", "AutocastPrivateUse1").fallback(torch.library.fallthrough_kernel)
    library = kernels.library("aten", "AutocastPrivateUse1")
    for names, policy in ((_NARROW, "narrow"), (_WIDE, "wide")):
        for op in map(schemas.overload, names.split()):
            library.impl(op, _kernel(op, policy))
    for op in map(schemas.overload, _WIDEST.split()):
        library.impl(op, _casting(op, _widest))
    library.impl("binary_cross_entropy", _refuse)
