"""`torch.autocast("frit")`, with the lists that PyTorch has for CUDA."""

from collections.abc import Callable
from typing import Any

import torch

from . import kernels, schemas
from .fallback import is_frit
from .schemas import Overload

_NARROW = """
    _convolution conv1d conv2d conv3d conv_tbc conv_transpose1d conv_transpose2d.input conv_transpose3d.input convolution
    prelu addmm addmv addr matmul einsum mm mv linalg_vecdot linear addbmm baddbmm bmm chain_matmul linalg_multi_dot
    lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell lstm.input gru.input rnn_tanh.input rnn_relu.input
    scaled_dot_product_attention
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

_KEY = torch._C.DispatchKeySet(torch._C.DispatchKey.AutocastPrivateUse1)
_CAST = (torch.float32, torch.float16, torch.bfloat16)


def _cast(value: Any, dtype: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return value.to(dtype) if value.dtype is not dtype and value.dtype in _CAST and is_frit(value.device) else value
    return [_cast(item, dtype) for item in value] if type(value) is list else value


def _casting(op: Overload, choose: Callable[[Any], Any]) -> Callable[..., Any]:
    def kernel(*args: Any, **kwargs: Any) -> Any:
        dtype = choose(args)
        with torch._C._ExcludeDispatchKeyGuard(_KEY):
            return op(*[_cast(value, dtype) for value in args], **kwargs)

    return kernel


def _narrow(_: Any) -> Any:
    return torch.get_autocast_dtype("frit")


def _widest(args: Any) -> Any:
    has_wide = any(isinstance(value, torch.Tensor) and value.dtype == torch.float32 for value in args)
    return torch.float32 if has_wide else _narrow(args)


def _refuse(*_: Any) -> None:
    raise RuntimeError("binary_cross_entropy is unsafe to autocast; use binary_cross_entropy_with_logits")


def register() -> None:
    kernels.library("_", "AutocastPrivateUse1").fallback(torch.library.fallthrough_kernel)
    library = kernels.library("aten", "AutocastPrivateUse1")
    for names, choose in ((_NARROW, _narrow), (_WIDE, lambda _: torch.float32), (_WIDEST, _widest)):
        for op in map(schemas.overload, names.split()):
            library.impl(op, _casting(op, choose))
    library.impl("binary_cross_entropy", _refuse)
