"""What can be checked of the CUDA back end without a GPU: NVRTC compiles its kernels, and they are cached."""

import os

import pytest
import torch

import frit
from cuda_support import CUDA, HAS_COMPILER, compiles
from frit.nn import functional as F
from support import run_python, sampled, to_frit
from table_support import CASES, draw, results, stored_and_view


@pytest.mark.parametrize(
    ("number", "row"), sampled(enumerate(CASES), range(0, len(CASES), 4)), ids=[case.name for case in CASES]
)
def test_kernels_of_each_operation_compile(number, row):
    # Neighbouring rows take different dtypes, sizes and layouts. Any kernel holds all primitives of its dtypes.
    dtype, shapes = getattr(torch, row.dtypes[number % len(row.dtypes)]), row.shapes[number % len(row.shapes)]
    stored, views = zip(
        *(stored_and_view(shape, ["dense", "transposed", "dense", "offset", "dense"][number % 5]) for shape in shapes),
        strict=True,
    )
    drawn = [draw(row, i, shape, dtype, False, shapes) for i, shape in enumerate(stored)]
    inputs = [to_frit(x, requires_grad=row.differentiates(i, x)) for i, x in enumerate(drawn)]

    def work():
        outputs = results(row.run, inputs, views)
        if outputs[0].requires_grad:
            outputs[0].backward(frit.ones_like(outputs[0]))
        return outputs

    compiles(work)


@pytest.mark.parametrize("architecture", sampled([75, 90], {0}))
def test_kernels_of_a_training_step_compile(architecture):
    layer = frit.nn.TransformerEncoderLayer(136, 1, 32)
    optimizer = frit.optim.AdamW(layer.parameters())

    def work():
        with frit.autocast(frit.bfloat16):
            F.cross_entropy(layer(frit.randn(40, 136)).half(), frit.randint(0, 136, (40,))).backward()
        frit.nn.utils.clip_grad_norm_(layer.parameters(), 1)
        if HAS_COMPILER:
            optimizer.step()
        return []

    compiles(work, architecture)


def test_kernels_with_long_positions_compile():
    compiles(lambda: [frit.ones(1 << 16, dtype=frit.uint8).contiguous().expand((1 << 16) + 1, -1).any(1)])


def test_kernels_of_long_sorts_compile():
    compiles(lambda: [frit.sort(frit.randn(600_000)), frit.random.permutation(20_000)])


def test_compiled_kernels_are_kept_and_damage_is_noticed(tmp_path):
    def compiled_anew():
        script = "import frit; frit.ones(5).exp().tolist(); print(frit.stats().kernels_compiled - 1)"
        done = run_python(script, os.environ | {"FRIT_CUDA_PRECOMPILE": "90", "FRIT_KERNEL_CACHE": str(tmp_path / "é")})
        assert (done.returncode == 0) == HAS_COMPILER, done.stderr
        return done.stdout.strip()

    counts = [compiled_anew(), compiled_anew()]
    for entry in tmp_path.glob("é/*"):
        entry.write_bytes(entry.read_bytes()[:-9] + b"different")
    assert [*counts, compiled_anew(), compiled_anew()] == (["1", "0", "1", "0"] if HAS_COMPILER else [""] * 4)


def test_cuda_works_or_says_what_is_missing():
    if CUDA.available:
        assert frit.ones(2, device="cuda").sum().item() == 2
    else:
        with pytest.raises(frit.DeviceError, match=r"cuda:0 is not available: .*(driver|missing|headers)"):
            frit.ones(2, device="cuda")


def test_a_gpu_that_is_newer_than_the_compiler_gets_ptx():
    compiles(lambda: [frit.rand(1234).sin()], 990)
