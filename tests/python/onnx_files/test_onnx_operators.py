"""Random attributes and shapes that the node tests leave out, against ONNX Runtime on the CPU."""

import itertools
import random

import numpy as np
import pytest
from onnx import helper, numpy_helper

import frit
from support import assert_close

ROUNDS = 40


def floats(*shape):
    return np.random.standard_normal(shape).astype(np.float32)


def ints(*values):
    return np.array(values, np.int64)


def several(count, low, high):
    return [random.randint(low, high) for _ in range(count)]


def pick(*choices):
    return random.choice(choices)


def sliding(count, dilates=True):
    window = several(count, 1, 3)
    attributes = {"kernel_shape": window, "strides": several(count, 1, 3)}
    if random.random() < 0.3:
        return attributes | {
            "auto_pad": pick("VALID", "SAME_UPPER", "SAME_LOWER"),
            "strides": [min(2, size) for size in window],
        }
    pads = [random.randrange(size) for size in window]
    attributes["pads"] = pads + pick(pads, [random.randrange(size) for size in window])
    return attributes | ({"dilations": several(count, 1, 2)} if dilates else {})


def conv():
    count, groups = pick(1, 2, 3), pick(1, 2)
    attributes = sliding(count) | {"group": groups}
    return (
        "Conv",
        [floats(2, 2 * groups, *several(count, 5, 8)), floats(4, 2, *attributes["kernel_shape"]), floats(4)],
        attributes,
    )


def conv_transpose():
    count, groups = pick(1, 2, 3), pick(1, 2)
    attributes = sliding(count) | {"group": groups}
    if "pads" in attributes:
        attributes["output_padding"] = [random.randrange(stride) for stride in attributes["strides"]]
    inputs = [floats(2, 4, *several(count, 4, 6)), floats(4, 3, *attributes["kernel_shape"]), floats(3 * groups)]
    return "ConvTranspose", inputs, attributes


def conv_integer():
    attributes = sliding(2)
    x, w = (
        np.random.randint(200, 256, shape, np.uint8)
        for shape in ((1, 300, 5, 6), (2, 300, *attributes["kernel_shape"]))
    )
    return "ConvInteger", [x, w, np.uint8(3), np.uint8(1)], attributes


def matmul_integer():
    a, b = (np.random.randint(200, 256, shape, np.uint8) for shape in ((2, 3, 700), (700, 4)))
    return "MatMulInteger", [a, b, np.uint8(3), np.arange(4, dtype=np.uint8)], {}


def pool():
    op, count = pick("MaxPool", "AveragePool", "LpPool"), pick(1, 2, 3)
    attributes = sliding(count, dilates=op == "MaxPool")
    attributes |= {"ceil_mode": pick(0, 1)} if "pads" in attributes and op != "LpPool" else {}
    attributes |= {"count_include_pad": pick(0, 1)} if op == "AveragePool" else {}
    outputs = pick(1, 2) if op == "MaxPool" else 1
    attributes |= {"storage_order": pick(0, 1)} if outputs == 2 else {}
    return op, [floats(2, 2, *several(count, 5, 9))], attributes, outputs


def resize():
    positions = pick("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric", "half_pixel_symmetric")
    attributes = {"mode": pick("nearest", "linear", "cubic"), "coordinate_transformation_mode": positions}
    attributes["nearest_mode"] = pick("floor", "ceil", "round_prefer_floor", "round_prefer_ceil")
    scales = np.array([1, 1, pick(2, 3, 1.5, 0.5), pick(2, 4, 0.75, 1.25)], np.float32)
    return (
        "Resize",
        [floats(1, 2, 4, 8), None, *pick([scales], [None, ints(1, 2, pick(2, 8, 16), pick(4, 16))])],
        attributes,
    )


def grid_sample():
    attributes = {"mode": pick("nearest", "linear", "cubic"), "padding_mode": pick("zeros", "border", "reflection")}
    return "GridSample", [floats(2, 2, 4, 5), floats(2, 3, 4, 2) * 1.5], attributes | {"align_corners": pick(0, 1)}


def roi_align():
    boxes = np.sort(np.random.uniform(-2, 12, (3, 2, 2)), 1).reshape(3, 4).astype(np.float32)
    attributes = {"output_height": 2, "output_width": 3, "sampling_ratio": pick(0, 2), "spatial_scale": pick(1.0, 0.5)}
    attributes["coordinate_transformation_mode"] = pick("half_pixel", "output_half_pixel")
    return "RoiAlign", [floats(2, 2, 8, 9), boxes, ints(1, 0, 1)], attributes


def suppression():
    count = pick(5, 60, 1500)
    inputs = [
        np.abs(floats(2, count, 4)),
        floats(2, 2, count),
        ints(pick(3, 2000)),
        np.float32([0.3]),
        np.float32([-1]),
    ]
    return "NonMaxSuppression", inputs, {"center_point_box": pick(0, 1)}


def recurrent():
    op, gates, outputs = pick(("RNN", 1, 2), ("GRU", 3, 2), ("LSTM", 4, 3))
    attributes = {"hidden_size": 3, "direction": pick("forward", "reverse", "bidirectional")} | pick({}, {"clip": 0.8})
    attributes |= {"linear_before_reset": pick(0, 1)} if op == "GRU" else {}
    ways = 2 if attributes["direction"] == "bidirectional" else 1
    inputs = [floats(4, 2, 5), floats(ways, 3 * gates, 5), floats(ways, 3 * gates, 3), floats(ways, 6 * gates)]
    inputs += [pick(None, np.int32([2, 4])), floats(ways, 2, 3)] + [floats(ways, 2, 3), floats(ways, 9)] * (
        op == "LSTM"
    )
    return op, inputs, attributes, outputs


def data(*shape):
    """Small integers are the host's when they are constants."""
    return np.random.randint(-9, 9, shape).astype(pick(np.int64, np.float32))


def slicing():
    ends = [pick(random.randint(-7, 7), -(2**63), 2**62) for _ in range(4)]
    return (
        "Slice",
        [data(3, 4, 5), ints(*ends[:2]), ints(*ends[2:]), ints(-1, pick(0, 1)), ints(pick(1, -1, 2), pick(-3, 9))],
        {},
    )


def padding():
    mode = pick("constant", "edge", "reflect", "wrap")
    return "Pad", [floats(5, 6), ints(*several(4, -2 if mode == "constant" else 0, 3))], {"mode": mode}


def arithmetic():
    op = pick("Add", "Sub", "Mul", "Div", "Max", "Min", "Less", "GreaterOrEqual", "Equal", "Mod")
    a = data(*pick((), (1,), (1, 1, 1), (2, 3)))
    b = (data(*pick((), (1, 1), (3,), (2, 1))) * 2 + 1).astype(a.dtype)
    return op, [a, b], {"fmod": int(a.dtype == np.float32 or pick(0, 1))} if op == "Mod" else {}


def arrangement():
    x, axis = data(2, 3, 4), random.randint(-3, 2)
    return pick(
        ("Gather", [x, np.random.randint(-2, 2, pick((), (1,), (2, 1)))], {"axis": axis}),
        ("Concat", [x, -x], {"axis": axis}),
        ("Transpose", [x], {"perm": random.sample(range(3), 3)}),
        ("Split", [x], {"axis": axis, "num_outputs": 2}, 2),
        ("Expand", [x[:, :1], ints(2, 1, 2, 1)], {}),
        ("Where", [data(3, 1) > 0, x, x[0, 0, 0]], {}),
        ("Cast", [x / np.float32(4)], {"to": pick(1, 6, 7, 9, 10)}),
        ("ReduceProd", [x[0, 0]], {"keepdims": pick(0, 1)}),
        ("Unique", [x % 2], {"axis": axis, "sorted": pick(0, 1)}, 4),
        ("Det", [floats(2, 5, 5)], {}),
    )


def model_of(op, inputs, attributes, outputs=1, *, constants):
    arrays = {f"in{i}": np.asarray(value) for i, value in enumerate(inputs) if value is not None}
    names = [f"out{i}" for i in range(outputs)]
    node = helper.make_node(op, [f"in{i}" * (f"in{i}" in arrays) for i in range(len(inputs))], names, **attributes)
    graph = helper.make_graph([node], op, [], list(map(helper.make_empty_tensor_value_info, names)))
    for name, array in list(arrays.items()):
        if constants(name):
            graph.initializer.append(numpy_helper.from_array(arrays.pop(name), name))
        else:
            graph.input.append(
                helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            )
    return helper.make_model(
        graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)]
    ).SerializeToString(), arrays


MAKERS = [
    conv,
    conv_transpose,
    conv_integer,
    matmul_integer,
    pool,
    resize,
    grid_sample,
    roi_align,
    suppression,
    recurrent,
]
MAKERS += [slicing, padding, arithmetic, arrangement]


@pytest.mark.parametrize("make", MAKERS)
def test_operator_agrees_with_onnxruntime(make):
    import onnxruntime

    random.seed(0)
    np.random.seed(0)
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = 1
    # Operators take other ways for inputs, for constants, and for a mixture.
    kinds = itertools.cycle([lambda name: False, lambda name: True, lambda name: name != "in0"])
    for constants in itertools.islice(kinds, ROUNDS):
        op, inputs, *rest = make()
        model, arrays = model_of(op, inputs, *rest, constants=constants)
        wanted = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"]).run(None, arrays)
        for actual, expected in zip(frit.onnx.load(model).run(arrays).values(), wanted, strict=True):
            try:
                assert actual.dtype.name == expected.dtype.name
                assert_close(actual, expected)
            except AssertionError as error:
                error.add_note(
                    f"{op} {rest} of {[value if np.size(value) < 9 else np.shape(value) for value in inputs]}"
                )
                raise


def test_sequences_inside_a_graph():
    import onnx.parser

    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["" : 20]>
        doubled_rows (float[N, 2] x) => (float[M, 2] y, float[1, 2] last) <int64 end = {-1}, int64 first = {0}> {
            rows = SplitToSequence(x)
            count = SequenceLength(rows)
            none = SequenceEmpty()
            doubled = Loop(count, "", none)
            <body = body(int64 i, bool go, seq(float[1, 2]) before) => (bool on, after) {
                on = Identity(go)
                row = SequenceAt(rows, i)
                twice = Add(row, row)
                after = SequenceInsert(before, twice)
            }>
            last = SequenceAt(rows, end)
            shorter = SequenceErase(doubled)
            whole = SequenceInsert(shorter, last, first)
            y = ConcatFromSequence<axis = 0>(whole)
        }
    """)
    y, last = frit.onnx.load(model.SerializeToString())(frit.arange(6.0).reshape(3, 2))
    assert y.tolist() == [[4, 5], [0, 2], [4, 6]] and last.tolist() == [[4, 5]]
