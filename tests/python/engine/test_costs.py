"""Laziness takes no more memory than eager execution would."""

import pytest

import frit
from support import run_python

MIB = 1 << 20
PROGRAMS = {
    "rows written beside a view": """
        x = frit.ones(4096, 1024); view = x[7]; frit.eval(x)
        for i in range(1, 50):
            x[i] = x[i - 1] * 0.5 + 1
            x[i] += 1
            x[i, 0].item()
        assert view[0].item() > 3
    """,
    "lookups in a loop": """
        table = frit.nn.Embedding(4096, 512)
        sum(table(frit.asarray([i])).sum() for i in range(30)).backward()
        assert table.weight.grad.sum().item() == 30 * 512
    """,
    "independent iterations": """
        x = frit.ones(512, 512); frit.eval(x)
        peaks = [frit.max((y := frit.exp(x * (i / 100))) / y.sum()) for i in range(100)]
        assert frit.stack(peaks).sum().item() > 0
    """,
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_peak_memory(name):
    done = run_python(f"        import frit{PROGRAMS[name]}    print(frit.stats().peak_bytes)")
    assert int(done.stdout or "-1") in range(30 * MIB), done.stderr


SMALL_RESULTS = {
    "clone": lambda x: x[3].clone(),
    "parameter": lambda x: frit.nn.Parameter(x[3]),
    "topk": lambda x: frit.topk(x, 1).values,
    "topk's indices": lambda x: frit.topk(x.reshape(-1), 500).indices,
    "median": lambda x: frit.median(x, axis=1),
    "quantile": lambda x: frit.quantile(x, 0.5, axis=1),
    "mode": lambda x: frit.mode(x.round())[0],
    "unique": lambda x: frit.unique_values(x.round()),
    "unique's counts": lambda x: frit.unique_counts(x.round()).counts,
    "mask": lambda x: x[x > 4],
    "nonzero": lambda x: frit.nonzero(x > 4)[0],
    "diag": frit.diag,
    "multinomial": lambda x: frit.multinomial(x.abs(), 2),
    "eigvalsh": lambda x: frit.linalg.eigvalsh(x),
    "qr": lambda x: frit.linalg.qr(x.reshape(-1, 4))[1],
    "lstm": lambda x: frit.nn.LSTM(16, 16).requires_grad_(False)(x.reshape(-1, 16, 16))[1][0],
}


@pytest.mark.parametrize("name", SMALL_RESULTS)
def test_a_small_result_keeps_nothing_large(name):
    frit.synchronize()
    before = frit.stats().bytes_in_use
    result = SMALL_RESULTS[name](frit.randn(512, 512))
    result.numpy()
    assert frit.stats().bytes_in_use - before < MIB // 4


@pytest.mark.parametrize("kind", ["vulkan", "webgpu"])
def test_a_long_plan_is_several_submissions(kind):
    # Planning is enough, so the program leaves before the software GPU gets far.
    done = run_python(f"""
        import os, frit
        def leave(message):
            if message.startswith("submissions"):
                print(message, flush=True)
                os._exit(0)
        x = a = frit.ones(2048, 2048, device="{kind}")
        for _ in range(40):
            x = x @ a
        frit.set_log_callback(leave)
        frit.set_dump(True)
        frit.eval(x)
    """)
    assert int(done.stdout.split()[-1]) > 2, done.stderr
