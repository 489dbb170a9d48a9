"""Tensors, numerics and deep learning, on the CPU and any GPU."""

from math import e, inf, nan, pi

from . import data, nn, optim
from ._core import Device, DType
from ._creation import arange, asarray, eye, full, full_like, linspace, manual_seed, normal, ones, ones_like, rand, randint, randn, uniform, zeros, zeros_like
from ._elementwise import negative, abs, sign, square, reciprocal, floor, ceil, round, trunc, sqrt, rsqrt, exp, expm1, log, log2, log10, log1p, sin, cos, tan, asin, acos, atan, sinh, cosh, tanh, asinh, acosh, atanh, erf, isnan, isinf, isfinite, logical_not, bitwise_invert, relu, sigmoid, add, subtract, multiply, divide, floor_divide, remainder, pow, maximum, minimum, atan2, copysign, equal, not_equal, less, less_equal, greater, greater_equal, logical_and, logical_or, logical_xor, bitwise_and, bitwise_or, bitwise_xor, bitwise_left_shift, bitwise_right_shift, where, clip
from ._errors import Error, ValueError, ShapeError, DTypeError, IndexError, AutogradError, FileError, DeviceError, OutOfMemory, DeviceLost
from ._io import load, read_idx, save
from ._manipulation import astype, result_type, reshape, flatten, expand_dims, squeeze, permute_dims, matrix_transpose, broadcast_to, concat, stack, gather, take, matmul
from ._reduction import sum, prod, mean, max, min, any, all, argmax, argmin, var, std
from ._runtime import DeviceInfo, Stats, stats, devices, set_default_device, set_memory_limit, eval, no_grad, enable_grad, best_device, default_device, is_grad_enabled, num_threads, release_cached_memory, reset_peak_bytes, set_deterministic, set_dump, set_eager, set_log_callback, set_num_threads, set_strict, set_webgpu_default_limits, synchronize
from ._tensor import Tensor

bool = DType.bool
uint8 = DType.uint8
int32 = DType.int32
int64 = DType.int64
float16 = DType.float16
bfloat16 = DType.bfloat16
float32 = DType.float32
float64 = DType.float64
newaxis = None

__all__ = ['AutogradError', 'DType', 'DTypeError', 'Device', 'DeviceError', 'DeviceInfo', 'DeviceLost', 'Error', 'FileError', 'IndexError', 'OutOfMemory', 'ShapeError', 'Stats', 'Tensor', 'ValueError', 'abs', 'acos', 'acosh', 'add', 'all', 'any', 'arange', 'argmax', 'argmin', 'asarray', 'asin', 'asinh', 'astype', 'atan', 'atan2', 'atanh', 'best_device', 'bfloat16', 'bitwise_and', 'bitwise_invert', 'bitwise_left_shift', 'bitwise_or', 'bitwise_right_shift', 'bitwise_xor', 'bool', 'broadcast_to', 'ceil', 'clip', 'concat', 'copysign', 'cos', 'cosh', 'data', 'default_device', 'devices', 'divide', 'e', 'enable_grad', 'equal', 'erf', 'eval', 'exp', 'expand_dims', 'expm1', 'eye', 'flatten', 'float16', 'float32', 'float64', 'floor', 'floor_divide', 'full', 'full_like', 'gather', 'greater', 'greater_equal', 'inf', 'int32', 'int64', 'is_grad_enabled', 'isfinite', 'isinf', 'isnan', 'less', 'less_equal', 'linspace', 'load', 'log', 'log10', 'log1p', 'log2', 'logical_and', 'logical_not', 'logical_or', 'logical_xor', 'manual_seed', 'matmul', 'matrix_transpose', 'max', 'maximum', 'mean', 'min', 'minimum', 'multiply', 'nan', 'negative', 'newaxis', 'nn', 'no_grad', 'normal', 'not_equal', 'num_threads', 'ones', 'ones_like', 'optim', 'permute_dims', 'pi', 'pow', 'prod', 'rand', 'randint', 'randn', 'read_idx', 'reciprocal', 'release_cached_memory', 'relu', 'remainder', 'reset_peak_bytes', 'reshape', 'result_type', 'round', 'rsqrt', 'save', 'set_default_device', 'set_deterministic', 'set_dump', 'set_eager', 'set_log_callback', 'set_memory_limit', 'set_num_threads', 'set_strict', 'set_webgpu_default_limits', 'sigmoid', 'sign', 'sin', 'sinh', 'sqrt', 'square', 'squeeze', 'stack', 'stats', 'std', 'subtract', 'sum', 'synchronize', 'take', 'tan', 'tanh', 'trunc', 'uint8', 'uniform', 'var', 'where', 'zeros', 'zeros_like']
