"""Runs one form of an entry on copies of a sample, and collects all that can be observed."""

import torch
from torch.utils import _pytree as pytree

from . import definitions

WIDER = {torch.bfloat16: torch.float64, torch.float16: torch.float64, torch.float32: torch.float64}
WIDER[torch.complex64] = torch.complex128


def is_inexact(x):
    return x.is_floating_point() or x.is_complex()


def widened(x):
    return x.to(WIDER.get(x.dtype, x.dtype))


def tensors_in(tree):
    return [leaf for leaf in pytree.tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def copied(tree, device, change=None):
    """Copies whole storages, so that strides, offsets and aliasing stay. `change` maps their floats."""
    storages, tensors = {}, {}

    def tensor(x):
        if x.layout != torch.strided:
            return x.detach().to(device, copy=True).requires_grad_(x.requires_grad)
        key = x.untyped_storage()._cdata, x.dtype
        if key not in storages:
            whole = torch.empty(0, dtype=x.dtype).set_(x.untyped_storage())
            storages[key] = (change(whole) if change and is_inexact(x) else whole).to(device, copy=True)
        view = storages[key].as_strided(x.shape, x.stride(), x.storage_offset())
        view = view.conj() if x.is_conj() else view
        return (torch._neg_view(view) if x.is_neg() else view).detach().requires_grad_(x.requires_grad)

    def leaf(value):
        if isinstance(value, torch.Tensor):
            return tensors[id(value)] if id(value) in tensors else tensors.setdefault(id(value), tensor(value))
        if isinstance(value, torch.dtype) and change is widened:
            return WIDER.get(value, value)
        return device if isinstance(value, str | torch.device) and str(value) == "cpu" else value

    return pytree.tree_map(leaf, tree, is_leaf=lambda value: isinstance(value, torch.Size))


def arguments(op, sample, device, change=None):
    args, kwargs = copied((sample.args, sample.kwargs), device, change)
    if op.is_factory_function and not tensors_in(args):
        kwargs = kwargs | {"device": device}
    for place in definitions.ON_THE_HOST.get(op.name, ()):
        args = (*args[:place], sample.args[place], *args[place + 1 :])
    return args, kwargs


def cotangent(x, number):
    """Eighths, which every dtype holds exactly."""
    parts = torch.randint(-16, 17, (2, *x.shape), generator=torch.Generator().manual_seed(number)) / 8
    return (torch.complex(*parts) if x.is_complex() else parts[0]).to(x.dtype).to(x.device)


def labelled(label, tree):
    return {f"{label} {number}": leaf for number, leaf in enumerate(pytree.tree_leaves(tree))}


def functional(op, sample, device, change=None):
    args, kwargs = arguments(op, sample, device, change)
    inputs = tensors_in((args, kwargs))
    result = op.op(*args, **kwargs)
    seen = definitions.defining(op, result, args, kwargs)
    found = labelled("result", seen) | labelled("input", inputs if op.name not in definitions.UNWRITTEN else [])
    ends = sample.differentiated(result) if seen is result and sample.differentiated else seen
    ends, leaves = [x for x in tensors_in(ends) if x.requires_grad], [x for x in inputs if x.requires_grad]
    if ends and leaves:
        seeds = [cotangent(x, number) for number, x in enumerate(ends)]
        found |= labelled("gradient", torch.autograd.grad(ends, leaves, seeds, materialize_grads=True))
    return found


def overlaps_itself(x):
    places = torch.arange(x.untyped_storage().nbytes() // x.element_size()).as_strided(x.shape, x.stride())
    return len(places.unique()) < x.numel()


@torch.no_grad()
def in_place(op, sample, device, change=None):
    if overlaps_itself(tensors_in(sample.args)[0]):
        raise NotImplementedError("PyTorch leaves the result undefined")
    args, kwargs = arguments(op, sample, device, change)
    result = op.inplace_variant(*args, **kwargs)
    return labelled("result", definitions.defining(op, args[0], args, kwargs)) | {"identity": result is args[0]}


def out_for(x, device, change, is_resized):
    dtype = WIDER.get(x.dtype, x.dtype) if change is widened else x.dtype
    if is_resized:
        return torch.empty(0, dtype=dtype, device=device)
    return torch.ones((*x.shape, 2), dtype=dtype).to(device)[..., 1]


@torch.no_grad()
def into_out(op, sample, device, change=None):
    """Samples take turns between an `out` that must grow and one with gaps, which some CPU kernels ignore."""
    args, kwargs = arguments(op, sample, "cpu")
    shapes = op.op(*args, **kwargs)
    is_resized = sample.number % 2 or device == "cpu" or op.name in definitions.UNWRITTEN
    outs = [out_for(x, device, change, is_resized) for x in tensors_in(shapes)]
    out = outs[0] if isinstance(shapes, torch.Tensor) else tuple(outs)
    args, kwargs = arguments(op, sample, device, change)
    op.op(*args, **kwargs, out=out)
    if device == "cpu" and [x.shape for x in outs] != [x.shape for x in tensors_in(shapes)]:
        raise NotImplementedError("PyTorch itself forgets `out`, as `ihfftn` does along one axis")
    return labelled("result", definitions.defining(op, out, args, kwargs))


def forms_of(op):
    return [functional] + [in_place] * (op.inplace_variant is not None) + [into_out] * bool(op.supports_out)


def observed(form, op, sample, device, change=None):
    """On the host."""
    found = form(op, sample, device, change)
    is_placed = op.is_factory_function or "device" in sample.kwargs or tensors_in(sample.args)
    if (
        is_placed
        and op.name not in definitions.LEAVE_THE_DEVICE
        and any(x.device.type != device for x in tensors_in(found))
    ):
        found["device"] = "another"
    return pytree.tree_map_only(torch.Tensor, lambda x: x.detach().cpu().to_dense().resolve_conj(), found)
