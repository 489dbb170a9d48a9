"""Loading and running ONNX models: the interface, what is recognised, and what is refused."""

import copy
import os
import re
import threading

import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import frit
from onnx_samples import SAMPLES, attention, layer_norm, parse
from support import assert_close, assert_equal, counting, run_python

X = np.array([[1, 2], [3, 4]], np.float32)
Y = X @ np.arange(1, 7).reshape(2, 3) + [7, 8, 9]


def load(model, *arguments, **options):
    model = parse(model) if isinstance(model, str) else model
    return frit.onnx.load(model.SerializeToString(), *arguments, **options)


def random_inputs(model):
    draw = np.random.default_rng(0).normal
    shapes = {info.name: [size if isinstance(size, int) else 2 for size in info.shape] for info in model.inputs}
    values = {name: draw(size=shape).astype(np.float32) for name, shape in shapes.items()}
    return {info.name: values[info.name] > 0 if info.dtype == frit.bool else values[info.name] for info in model.inputs}


def assert_follows_the_reference(text, inputs=None, **options):
    model = load(text, **options)
    inputs = inputs or random_inputs(model)
    for actual, expected in zip(
        model.run(inputs).values(), ReferenceEvaluator(parse(text)).run(None, inputs), strict=True
    ):
        assert_close(actual, expected)


def operations_in(text, **options):
    model = load(text, **options)
    inputs = random_inputs(model)
    with frit.profile() as found:
        frit.eval(*model.run(inputs).values())
    return found.table()


def refusal(model, **options):
    with pytest.raises(frit.FileError) as caught:
        load(model, **options)
    return str(caught.value)


def test_a_model_loads_from_a_file_or_memory_and_lists_its_values(tmp_path, device):
    onnx.save(parse(SAMPLES["linear"]), tmp_path / "größe.onnx")
    data = (tmp_path / "größe.onnx").read_bytes()
    for source in (tmp_path / "größe.onnx", str(tmp_path / "größe.onnx"), data, bytearray(data), memoryview(data)):
        model = frit.onnx.load(source, device=device)
        assert model.inputs == [frit.onnx.ValueInfo("x", frit.float32, ("batch", 2))]
        assert model.outputs == [("y", frit.float32, ("batch", 3))]
        assert model.run({"x": X})["y"].device == model.device == device
        assert_equal(model.run({"x": X})["y"], Y)
        assert_equal(model(frit.asarray(X)), Y)
    assert model(X[:0]).shape == (0, 3)


def test_importing_frit_loads_no_protobuf():
    done = run_python("""
        import frit
        assert "protobuf" not in open("/proc/self/maps").read()
    """)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("name", ["linear", "shapes"])
def test_a_model_moves_with_or_without_weights(name, device):
    model = load(SAMPLES[name], "cpu")
    expected = model(X)
    assert expected.device == frit.Device("cpu")
    assert model.to(device)(X).device == device
    assert_close(model(X), expected.numpy())
    outer = frit.nn.Sequential(load(SAMPLES[name], "cpu")).to(device)
    assert outer(frit.asarray(X)).device == device


def test_a_model_is_a_module():
    model = load(SAMPLES["linear"].replace(" w", " training").replace("[3] b", "[3] run").replace("(b,", "(run,"))
    assert isinstance(model, frit.nn.Module) and model.training is False
    assert [(name, variable.requires_grad) for name, variable in model.named_parameters()] == [
        ("training", False),
        ("run", False),
    ]
    twin = copy.deepcopy(model)
    model.load_state_dict({"training": frit.zeros(2, 3), "run": frit.ones(3)})
    assert_equal(model.run({"x": X})["y"], np.ones((2, 3)))
    assert_equal(twin(X), Y)
    with frit.autocast(frit.bfloat16):
        assert twin(X).dtype == frit.bfloat16


def test_gradients_reach_weights_and_inputs(device):
    model = load(SAMPLES["linear"], trainable=True)
    x = frit.asarray(X, requires_grad=True)
    model(x).sum().backward()
    assert_equal(x.grad, [[6, 15], [6, 15]])
    assert [variable.grad.tolist() for variable in model.parameters()] == [[[4] * 3, [6] * 3], [2] * 3]


def test_numbers_and_scales_are_not_trained():
    text = """
        g (float[1, 1, 2] x) => (float y)
        <float[1] c = {2}, float[3] s = {1, 1, 2}, float[4, 1] w = {1, 2, 3, 4}, float[1] b = {5}> {
          m = Mul(x, c)  r = Resize(m, "", s)  p = MatMul(r, w)  y = Add(p, b) }"""
    assert list(load(text, trainable=True).state_dict()) == ["w", "b"]


def test_threads_share_a_model():
    model, results = load(SAMPLES["linear"]), {}

    def work(number):
        results[number] = [model(X * number).numpy() for _ in range(50)][-1]

    threads = [threading.Thread(target=work, args=(number,)) for number in range(4)]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    for number in range(4):
        np.testing.assert_array_equal(results[number], (Y - [7, 8, 9]) * number + [7, 8, 9])


RECOGNISED = {
    "attention": "attention",
    "guarded_attention": "attention",
    "filled_attention": "attention",
    "layer_norm": "layer_norm",
    "rms_norm": "rms_norm",
    "gelu": "gelu",
    "tanh_gelu": "gelu",
}


@pytest.mark.parametrize("name", sorted(set(SAMPLES) - {"loop", "functions"}))
def test_samples_follow_the_reference(name, device):
    assert_follows_the_reference(SAMPLES[name])


@pytest.mark.parametrize("name", RECOGNISED)
def test_pieces_are_recognised(name):
    assert RECOGNISED[name] in operations_in(SAMPLES[name])


LOOKALIKES = {
    "softmax over queries": attention("p = MatMul(q, k) w = Softmax <axis = 2> (p) y = MatMul(w, v)"),
    "a mask that adds an axis": attention(
        "p = MatMul(q, k) m = Add(p, mask) w = Softmax(m) y = MatMul(w, v)", "float[3, 1, 1, 1, 5] mask"
    ),
    "a mild filling": attention(
        "p = MatMul(q, k) m = Where(mask, c, p) w = Softmax(m) y = MatMul(w, v)", "bool[3, 5] mask"
    ),
    "weights that are used again": attention(
        "p = MatMul(q, k) w = Softmax(p) t = MatMul(w, v) s = ReduceMax(w) y = Add(t, s)"
    ),
    "a norm of the first axis": layer_norm([0]),
    "a mean that drops its axis": layer_norm([1], keepdims=0),
    "another constant": SAMPLES["gelu"].replace("1.4142135", "1.414"),
}


@pytest.mark.parametrize("name", LOOKALIKES)
def test_lookalikes_keep_their_own_meaning(name):
    assert_follows_the_reference(LOOKALIKES[name])
    assert not re.search("attention|layer_norm|gelu", operations_in(LOOKALIKES[name]))


def test_a_query_whose_keys_are_all_masked_by_the_lowest_number_sees_them_all(device):
    inputs = random_inputs(load(SAMPLES["attention"]))
    inputs["mask"][:] = np.finfo(np.float32).min
    assert_follows_the_reference(SAMPLES["attention"], inputs)


def test_batch_norm_is_folded_unless_the_model_is_trainable():
    assert set(load(SAMPLES["batch_norm"]).state_dict()) == {"w", "c"}
    trainable = load(SAMPLES["batch_norm"], trainable=True)
    assert (set(dict(trainable.named_parameters())), set(dict(trainable.named_buffers()))) == (set("wcsb"), set("mv"))
    assert_follows_the_reference(SAMPLES["batch_norm"], trainable=True)
    assert_follows_the_reference(
        SAMPLES["batch_norm"].replace("y = Batch", "n = Batch").replace("v) }", "v) y = Add(n, t) }")
    )


@pytest.mark.parametrize("name", ["shapes", "branch"])
def test_sizes_are_worked_out_on_the_host(name, device):
    model = load(SAMPLES[name])
    x = frit.asarray(X if name == "shapes" else X[0])
    with counting() as grown:
        y = model(x)
    assert (grown.waits, grown.plans_run, grown.allocations) == (0, 0, 0)
    assert_close(y, X / np.sqrt(2) if name == "shapes" else [2, 6])


def test_a_branch_follows_each_call(device):
    model = load(SAMPLES["branch"])
    assert_equal(model(X.ravel()), -X.ravel())
    assert_equal(model(X[0]), [2, 6])


@pytest.mark.parametrize(("most", "rounds"), [(0, 0), (3, 3), (100, 6)])
def test_a_loop_ends_by_its_count_or_its_condition(most, rounds, device):
    y, seen = load(SAMPLES["loop"])(X[0], np.int64(most))
    assert_equal(y, X[0] * 2**rounds)
    assert_equal(seen, np.arange(rounds)[:, None] * X[0])


def test_functions_take_attributes_and_defaults():
    assert_equal(load(SAMPLES["functions"])(np.array([-4, 0, 1], np.float32)), [-2, 0, 4])


def test_unsorted_nodes_and_initializers_among_the_inputs_load():
    model = parse(SAMPLES["linear"])
    model.graph.node.reverse()
    model.graph.input.append(helper.make_tensor_value_info("w", TensorProto.FLOAT, [2, 3]))
    assert_equal(load(model)(X), Y)


def test_a_long_chain_needs_no_deep_stack():
    nodes = [helper.make_node("Add", [f"v{i}", "v0"], [f"v{i + 1}"]) for i in reversed(range(30_000))]
    model = parse("g (float v0) => (float v30000) {}")
    model.graph.node.extend(nodes)
    assert load(model)(np.float32(1)).item() == 30_001


def test_a_large_constant_is_not_made_at_load():
    text = "g (float x) => (float y) <int64[2] s = {1000000, 1000000}> { c = ConstantOfShape(s)  y = Add(c, x) }"
    assert load(text)(np.float32(1)).shape == (10**6, 10**6)
    doubling = " ".join(f"c{i + 1} = Concat <axis = 0> (c{i}, c{i})" for i in range(40))
    assert load(f"g () => (float c40) <float[1] c0 = {{1}}> {{ {doubling} }}")().shape == (2**40,)


@pytest.mark.parametrize("raw", [False, True])
def test_initializers_of_every_element_type(raw):
    for name, code in TensorProto.DataType.items():
        if name in ("UNDEFINED", "STRING"):
            continue
        values = np.array([1, 2, 4, 1, 0.5] if name == "FLOAT8E8M0" else [1, -2, 0, -1.5, 1])
        values = (np.abs(values) if name.startswith("U") else values).astype(helper.tensor_dtype_to_np_dtype(code))
        model = parse("g () => (float y) { y = Identity(w) }")
        model.graph.initializer.append(
            numpy_helper.from_array(values, "w") if raw else helper.make_tensor("w", code, [5], values)
        )
        assert load(model)().to(frit.complex128).tolist() == values.astype(np.complex128).tolist(), name


def test_sparse_initializers():
    model = parse("g () => (float y) { y = Neg(w) }")
    for indices in ([1, 5], [[0, 1], [1, 2]]):
        parts = numpy_helper.from_array(X[0], "w"), numpy_helper.from_array(np.array(indices))
        model.graph.ClearField("sparse_initializer")
        model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [2, 3]))
        assert_equal(load(model)(), [[0, -1, 0], [0, 0, -2]])
    model.graph.sparse_initializer[0].dims[1] = 2
    assert "out of range" in refusal(model)


def test_a_quantized_pair_gives_pytorchs_values(device):
    text = """
        g (float[n] x) => (float y) <float s = {0.125}, int8 z = {3}> {
          q = QuantizeLinear(x, s, z)  y = DequantizeLinear(q, s, z) }"""
    x = torch.arange(-300, 300) / 16
    assert_equal(load(text)(x.numpy()), torch.fake_quantize_per_tensor_affine(x, 0.125, 3, -128, 127))


def test_everything_that_is_not_supported_is_listed():
    message = refusal("""
        g (float[2] x, bool c) => (float y) {
          a = com.example.Wonder(x)  b = Unheard(a)  d = Resize <mode = "magic"> (b)  e = Relu <slope = 1.0> (d)
          s = Cast <to = 8> (e)
          y = If(c) <then_branch = t () => (float p) { p = Hidden(s) },
                     else_branch = f () => (float q) { q = Unheard(x) }> }""")
    assert message.endswith(
        "it needs what frit does not support: Hidden, Relu with the attribute slope, Resize with mode 'magic', "
        "Unheard, com.example.Wonder, tensors of string"
    )
    assert "opset 99 (the newest is" in refusal(parse(SAMPLES["linear"], opset=99))
    assert "Add of opset 6" in refusal(parse(SAMPLES["linear"], opset=6))


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("a = Add(x, b)  b = Neg(a)  y = Neg(b)", "has a cycle through"),
        ("y = Add(x, y)", "has a cycle through Add 'y'"),
        ("y = If(x) <then_branch = t () => (float a) { a = Neg(y) }, else_branch = e () => (float x) {}>", "cycle"),
        ("y = Neg(nowhere)", "reads the value 'nowhere', which nothing makes"),
        ("y = Neg(x)  y = Abs(x)", "makes the value 'y' twice"),
        ("y = Add(x)", "Add 'y' lacks input 1"),
        ("y = Neg(x, x)", "has 2 inputs; the most is 1"),
        ("y = Concat(x, x)", "Concat without the attribute axis"),
        ("c = Constant <value_ints = [1, 2]> ()  y = Gather(c, c)", "index 2 is out of range"),
    ],
)
def test_unsound_graphs_are_refused(body, words):
    assert words in refusal(f"g (float[2] x) => (float y) {{ {body} }}")


def nested(depth):
    """The bytes are put together here, since Python's protobuf has a limit of its own."""

    def field(number, data):
        size, length = len(data), b""
        while size > 127:
            length, size = length + bytes([size & 127 | 128]), size >> 7
        return bytes([number << 3 | 2]) + length + bytes([size]) + data

    plain = parse("g () => (bool c) {}").graph
    graph = plain.SerializeToString()
    kind = onnx.AttributeProto(name="then_branch", type=onnx.AttributeProto.GRAPH).SerializeToString()
    for level in range(depth):
        node = helper.make_node("If", ["c"], [f"y{level}"], else_branch=plain).SerializeToString()
        rest = parse(f"g ({'bool c' if level == depth - 1 else ''}) => (bool y{level}) {{}}").graph.SerializeToString()
        graph = field(1, node + field(5, kind + field(6, graph))) + rest
    return onnx.ModelProto(opset_import=[helper.make_opsetid("", 18)]).SerializeToString() + field(7, graph)


def test_nesting_has_a_limit():
    assert frit.onnx.load(nested(32))(np.True_).item() is True
    for depth in (33, 2000):
        with pytest.raises(frit.FileError, match="nest more than 32 deep"):
            frit.onnx.load(nested(depth))


def test_functions_cannot_grow_without_bounds():
    def function(name, body):
        return f'<domain: "local", opset_import: ["" : 18]> {name} (a) => (b) {{ {body} }}'

    graph = "g (float x) => (float y) { y = local.f0(x) }"
    assert "calls itself" in refusal(graph + function("f0", "b = local.f0(a)"))
    doubling = [function(f"f{i}", f"t = local.f{i + 1}(a)  b = local.f{i + 1}(t)") for i in range(30)]
    assert "more than 1000000 nodes" in refusal(graph + "".join(doubling) + function("f30", "b = Neg(a)"))


def test_damaged_files_are_refused(tmp_path):
    data = parse(SAMPLES["linear"]).SerializeToString()
    ends_in_a_whole_field = len(data) - len(helper.make_opsetid("local", 1).SerializeToString()) - 2
    for length in set(range(len(data))) - {ends_in_a_whole_field}:
        with pytest.raises(frit.FileError, match="damaged or cut short"):
            frit.onnx.load(data[:length])
    with pytest.raises(frit.FileError, match="Git LFS"):
        frit.onnx.load(b"version https://git-lfs.github.com/spec/v1\n")
    for path, words in ((tmp_path / "absent.onnx", "absent.onnx': No such file"), (tmp_path, "not a regular file")):
        with pytest.raises(frit.FileError, match=words):
            frit.onnx.load(path)
    for sizes, words in (
        ([2, 4], "'w': float32 [2, 4] needs 32 bytes, but it has 24"),
        ([2**62, 4], "has the shape"),
        ([-2, -3], "has the shape"),
    ):
        model = parse(SAMPLES["linear"])
        model.graph.initializer[0].dims[:] = sizes
        assert words in refusal(model)


@pytest.fixture
def external(tmp_path):
    """Writes a model whose weight `w` has the given keys of external data."""
    (tmp_path / "model/sub").mkdir(parents=True)
    for name in ("model/sub/w.bin", "secret.bin"):
        (tmp_path / name).write_bytes(b"abc" + np.arange(1, 7, dtype=np.float32).tobytes())

    def write(location, **keys):
        model = parse(SAMPLES["linear"])
        weight = model.graph.initializer[0]
        weight.ClearField("float_data")
        weight.data_location = TensorProto.EXTERNAL
        for key, value in {"location": location, "offset": 3, **keys}.items():
            weight.external_data.add(key=key, value=str(value))
        (tmp_path / "model/m.onnx").write_bytes(model.SerializeToString())
        return tmp_path / "model/m.onnx"

    return write


def test_external_data(external, tmp_path, monkeypatch):
    path = external("./sub/w.bin", length=24)
    assert_equal(frit.onnx.load(path)(X), Y)
    assert_equal(frit.onnx.load(path.read_bytes(), data_folder=path.parent)(X), Y)
    monkeypatch.chdir(path.parent)
    assert_equal(frit.onnx.load("m.onnx")(X), Y)
    with pytest.raises(frit.FileError, match="give data_folder"):
        frit.onnx.load(path.read_bytes())


def test_external_data_in_hugging_faces_cache(external, tmp_path):
    external("data").rename(tmp_path / "model/sub/blob")
    (tmp_path / "snapshot").mkdir()
    (tmp_path / "snapshot/m.onnx").symlink_to("../model/sub/blob")
    (tmp_path / "snapshot/data").symlink_to("../model/sub/w.bin")
    assert_equal(frit.onnx.load(tmp_path / "snapshot/m.onnx")(X), Y)


def test_bad_external_data_is_refused(external, tmp_path):
    (tmp_path / "model/link").symlink_to(tmp_path / "secret.bin")
    (tmp_path / "model/up").symlink_to(tmp_path)
    os.mkfifo(tmp_path / "model/pipe")
    outside = ["../secret.bin", "sub/../../secret.bin", tmp_path / "secret.bin", "link", "up/secret.bin"]
    for location, keys, words in [
        *((location, {}, "outside the model's folder") for location in outside),
        ("absent", {}, "'absent': No such file"),
        ("pipe", {}, "not a regular file"),
        ("", {}, "is no file's name"),
        ("sub/w.bin", {"offset": 4}, "has only 27"),
        ("sub/w.bin", {"offset": 2**64 - 1}, "has only 27"),
        ("sub/w.bin", {"offset": -1}, "has the offset '-1'"),
        ("sub/w.bin", {"length": 20}, "needs 24 bytes"),
    ]:
        with pytest.raises(frit.FileError, match=f"the tensor 'w': .*{words}"):
            frit.onnx.load(external(location, **keys))


@pytest.mark.parametrize(
    ("inputs", "error", "words"),
    [
        ({"x": X.astype(np.float64)}, frit.DTypeError, "'x' must be float32 [batch, 2], not float64 [2, 2]"),
        ({"x": X[0]}, frit.ShapeError, "'x' must be float32 [batch, 2], not float32 [2]"),
        ({"x": X[:, :1]}, frit.ShapeError, "'x' must be float32 [batch, 2], not float32 [2, 1]"),
        ({}, frit.ValueError, "'x' is missing; it must be float32 [batch, 2]"),
        ({"x": X, "z": X}, frit.ValueError, "no input 'z'; the model's are 'x' (float32 [batch, 2])"),
    ],
)
def test_a_wrong_input_names_what_is_expected(inputs, error, words, device):
    with pytest.raises(error, match=re.escape(words)):
        load(SAMPLES["linear"]).run(inputs)


def test_a_failed_run_names_the_axis_or_the_node():
    model = load("g (float[n] a, float[n] b) => (float y) { y = Add(a, b) }")
    with pytest.raises(frit.ShapeError, match=re.escape("'b' must be float32 [n], not float32 [4]: n is 2 in 'a'")):
        model(X[0], X.ravel())
    with pytest.raises(frit.ShapeError, match=r"Add 'y': .*\[2\] and \[4\]"):
        load("g (float[n] a, float[m] b) => (float y) { y = Add(a, b) }")(X[0], X.ravel())
    with pytest.raises(frit.ValueError, match="given 1 inputs"):
        model(X[0])


def test_text_from_a_file_is_escaped():
    model = parse(SAMPLES["linear"])
    model.graph.node[0].op_type = "\x1b[2JEvil" + "x" * 1000
    message = refusal(model)
    assert r"\x1b[2JEvil" in message and len(message) < 400
    model.graph.node[0].op_type = ""
    assert "an operator without a name" in refusal(model)
