"""`frit run`, `frit bench` and ONNX in `frit inspect`."""

import re
import subprocess

import numpy as np
import onnx
import pytest

import frit
from onnx_samples import SAMPLES, parse

X = np.array([[1, 2], [3, 4]], np.float32)


def program(*arguments):
    return subprocess.run(["frit", *map(str, arguments)], capture_output=True, text=True, timeout=120)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(parse(SAMPLES["linear"]), "m.onnx")
    np.save("a=b.npy", X)


def test_run_writes_each_output(device):
    done = program("run", "--input", "x=a=b.npy", "m.onnx", "--output", "new/out", "--device", device)
    assert (done.returncode, done.stdout) == (0, "y: float32 [2, 3] in new/out/y.npy\n"), done.stderr
    np.testing.assert_array_equal(np.load("new/out/y.npy"), [[16, 20, 24], [26, 34, 42]])


def test_output_names_never_leave_the_folder_or_collide(tmp_path):
    names = ["../up", "/abs/y", "a/b", "a:b", "A_b", "\x1b[2J", "..", "n" * 300]
    model = parse("g (float[2, 2] x) => () {}")
    for number, name in enumerate(names):
        model.graph.node.append(onnx.helper.make_node("Sum", ["x"] * (number + 1), [name]))
        model.graph.output.add(name=name)
    onnx.save(model, "m.onnx")
    done = program("run", "m.onnx", "--input", "x=a=b.npy", "--output", "out", "--device", "cpu")
    assert done.returncode == 0 and "\x1b" not in done.stdout
    assert {path.name for path in tmp_path.iterdir()} == {"m.onnx", "a=b.npy", "out"}
    written = [line.rpartition(" in ")[2] for line in done.stdout.splitlines()]
    assert [np.load(file)[0, 0] for file in written] == list(range(1, len(names) + 1))


def test_float32_stands_for_what_npy_lacks():
    onnx.save(parse("g (bfloat16[2, 2] x) => (bfloat16 y) { y = Neg(x) }"), "m.onnx")
    assert program("run", "m.onnx", "--input", "x=a=b.npy", "--output", ".", "--device", "cpu").returncode == 0
    np.testing.assert_array_equal(np.load("y.npy"), -X, strict=True)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "'x' is missing; it must be float32 [batch, 2]"),
        (["--input", "x=wide.npy"], "must be float32 [batch, 2], not float64 [2, 2]"),
        (["--input", "wide.npy"], "needs NAME=FILE.npy"),
        (["--input", "z=wide.npy"], "there is no input 'z'"),
        (["--input", "x=absent.npy"], "absent.npy"),
        (["--input", "x=a=b.npy"] * 2, "names 'x' twice"),
    ],
)
def test_a_failed_run_says_why_and_writes_nothing(arguments, words, tmp_path):
    np.save("wide.npy", X.astype(np.float64))
    done = program("run", "m.onnx", "--output", "out", "--device", "cpu", *arguments)
    assert done.returncode == 1 and words in done.stderr
    assert not (tmp_path / "out").exists()


def test_bench_makes_up_inputs(device):
    done = program("bench", "m.onnx", "--size", "batch=5", "--seconds", "0", "--device", device)
    assert done.returncode == 0, done.stderr
    assert "x: float32 [5, 2]" in done.stdout
    assert re.search(r"run +[\d.]+ ms median.* of 3 runs\nkernels +[12] in each run", done.stdout)


def test_bench_names_the_open_axes():
    assert "no open axis 'n'; theirs are batch" in program("bench", "m.onnx", "--size", "n=5", "--device", "cpu").stderr
    assert "needs AXIS=N" in program("bench", "m.onnx", "--size", "batch=many", "--device", "cpu").stderr


def test_inspect_describes_even_a_model_that_cannot_load(tmp_path):
    model = parse(SAMPLES["linear"].replace("Add", "Strange"))
    model.producer_name = "maker\x1b[2J"
    model.metadata_props.add(key="note", value="two\nlines")
    (tmp_path / "model").write_bytes(model.SerializeToString())
    expected = [
        r"ONNX model, IR version 10, opset 18, local 1, from maker\x1b[2J",
        *("metadata", r"  note: two\x0alines"),
        *("inputs", "  x: float32 [batch, 2]", "outputs", "  y: float32 [batch, 3]"),
        *("initializers: 2", "  float32 elements: 9"),
        *("nodes: 2", "  MatMul: 1", "  Strange: 1", "not supported", "  Strange"),
    ]
    assert program("inspect", "model").stdout.splitlines() == frit.onnx.inspect_file("model").splitlines() == expected
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString()[:50])
    assert "damaged or cut short" in program("inspect", "m.onnx").stderr
