"""Attention as programs spell it out, for any library with PyTorch's interface.

Each function takes the library, queries [2, 4, length, size], keys, values and a bool mask of the keys that are seen.
"""

import math
import re

LOWEST = -3.4028234663852886e38


def repeat_kv(x, repeats):
    batch, heads, length, size = x.shape
    return x[:, :, None].expand(batch, heads, repeats, length, size).reshape(batch, heads * repeats, length, size)


def nanogpt(_, q, k, v, seen):
    scores = (q @ k.transpose(-2, -1)) * (1.0 / math.sqrt(k.shape[-1]))
    return scores.masked_fill(seen == 0, -math.inf).softmax(dim=-1) @ v


def unmasked(_, q, k, v, __):
    return ((q * 0.3) @ k.transpose(-2, -1)).softmax(dim=-1) @ v


def additive(library, q, k, v, seen, lowest=-math.inf):
    scores = q @ k.transpose(2, 3) * 0.25 + library.where(seen, 0.0, lowest)
    return (scores.float().softmax(dim=-1).to(q.dtype) @ v).transpose(1, 2).contiguous()


def additive_lowest(library, q, k, v, seen):
    return additive(library, q, k, v, seen, LOWEST)


def finite_filling(library, q, k, v, seen):
    return (library.where(seen, q @ k.transpose(2, 3), -1e9) / 4).softmax(dim=-1) @ v


def capped(library, q, k, v, seen):
    scores = library.tanh(q @ k.transpose(2, 3) * 0.5 / 3) * 3
    return scores.masked_fill(~seen, -math.inf).softmax(dim=-1) @ v


def by_einsum(library, q, k, v, seen):
    q, k, v = (x.transpose(1, 2) for x in (q, k, v))
    scores = library.einsum("bqhd,bkhd->bhqk", q, k).masked_fill(~seen, -math.inf) / 4
    return library.einsum("bhqk,bkhd->bqhd", scores.softmax(dim=3), v)


def joined_heads(library, q, k, v, seen):
    scores = library.matmul(q.flatten(0, 1) / 4, k.flatten(0, 1).transpose(1, 2))
    scores = scores.view(2, 4, *scores.shape[1:]) + library.where(seen, 0.0, -math.inf)
    return library.matmul(scores.flatten(0, 1).softmax(dim=-1), v.flatten(0, 1))


def shifted(library, q, k, v, seen):
    scores = q @ k.transpose(2, 3) / 4 + library.where(seen, 0.0, -math.inf)
    return (scores - scores.amax(dim=-1, keepdim=True).detach()).softmax(dim=-1) @ v


def causal(library, q, k, v, _):
    seen = library.ones(q.shape[2], k.shape[2], device=q.device).tril()
    return nanogpt(library, q, k, v, seen)


def causal_additive(library, q, k, v, _):
    mask = library.full((q.shape[2], k.shape[2]), -math.inf, device=q.device).triu(1)
    return (q @ k.transpose(2, 3) / 4 + mask).softmax(dim=-1) @ v


def causal_positions(library, q, k, v, _):
    rows, columns = (library.arange(x.shape[2], device=q.device) for x in (q, k))
    return additive_lowest(library, q, k, v, columns <= rows[:, None])


def almost_causal(library, q, k, v, _):
    return nanogpt(library, q, k, v, library.ones(q.shape[2], k.shape[2], device=q.device).tril(1))


def repeated(library, q, k, v, seen):
    return additive(library, q, repeat_kv(k[:, :2], 2), repeat_kv(v[:, :2], 2), seen)


def one_key_head(library, q, k, v, seen):
    return nanogpt(library, q, k[:, :1], v[:, :1], seen)


def grouped_einsum(library, q, k, v, seen):
    scores = library.einsum("bkgqd,bktd->bkgqt", q.reshape(2, 2, 2, *q.shape[2:]), k[:, :2]) / 4
    return library.einsum("bkgqt,bktd->bkgqd", scores.masked_fill(~seen[:, None], -math.inf).softmax(dim=-1), v[:, :2])


SPELLINGS = {
    spelling.__name__: spelling
    for spelling in (
        *(nanogpt, additive_lowest, finite_filling, repeated, capped, causal, by_einsum, unmasked, additive),
        *(joined_heads, causal_additive, causal_positions, almost_causal, one_key_head, grouped_einsum, shifted),
    )
}


def plans_in(messages):
    return [message for message in messages if message.startswith("plan on")]


def attention_kernels(messages):
    """The lines of dumped plans that start a pass of flash attention."""
    return [line for plan in plans_in(messages) for line in plan.splitlines() if "attention of" in line]


def largest_buffer(messages):
    return max(int(size) for size in re.findall(r"^#\d+: (\d+) bytes", "\n".join(plans_in(messages)), re.MULTILINE))
