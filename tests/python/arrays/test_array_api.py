"""The array API standard, against array-api-strict. Hypothesis draws the same cases on every run."""

import inspect
import itertools
import operator

import array_api_strict as strict
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as drawn

import frit
from support import assert_takes_the_same_arguments, has

DTYPES = list(strict.__array_namespace_info__().dtypes())
SHAPES = drawn.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=4)
FUNCTIONS = [
    name for name in strict.__all__ if inspect.isfunction(getattr(strict, name)) and "strict" not in name.lower()
]
OPERATORS = ["add", "sub", "mul", "truediv", "floordiv", "mod", "and_", "or_", "xor", "lt", "ge", "eq", "ne"]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
seeded = settings(
    derandomize=True, database=None, deadline=None, max_examples=120, suppress_health_check=list(HealthCheck)
)


def counted(shape, dtype="int32"):
    return np.arange(1, np.prod(shape) + 1).reshape(shape).astype(dtype)


def assert_agrees(ours, theirs):
    expected = np.from_dlpack(theirs) if not isinstance(theirs, np.ndarray | np.generic) else theirs
    assert (ours.shape, ours.dtype.name) == (expected.shape, expected.dtype.name)
    np.testing.assert_allclose(ours.numpy(), expected, rtol=1e-6)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions_have_the_standard_signatures(name):
    assert_takes_the_same_arguments(getattr(frit, name), getattr(strict, name))


@pytest.mark.parametrize("extension", ["fft", "linalg"])
def test_extensions_have_the_standard_signatures(extension):
    ours, theirs = getattr(frit, extension), getattr(strict, extension)
    for name in theirs.__all__:
        assert_takes_the_same_arguments(getattr(ours, name), getattr(theirs, name))


def test_tensors_have_the_standard_members():
    x, theirs = frit.ones(2, 2), strict.ones((2, 2))
    assert {name for name in dir(theirs) if not name.startswith("_") or name.startswith(("__r", "__i", "__dl"))} <= set(
        dir(x)
    )
    for name in ["__dlpack__", "__array_namespace__", "to_device"]:
        assert_takes_the_same_arguments(getattr(x, name), getattr(theirs, name))
    assert x.__array_namespace__(api_version="2024.12") is frit
    with pytest.raises(ValueError, match="version"):
        x.__array_namespace__(api_version="1999.12")


def test_inspection(device):
    info, theirs = frit.__array_namespace_info__(), strict.__array_namespace_info__()
    assert info.default_device() == device
    assert device in info.devices()
    assert info.capabilities().keys() == theirs.capabilities().keys()
    assert info.default_dtypes()["real floating"] == frit.asarray(1.0).dtype
    for kind in [None, "bool", "signed integer", "integral", "real floating", "numeric", ("bool", "complex floating")]:
        assert set(info.dtypes(kind=kind)) == {name for name in theirs.dtypes(kind=kind) if has(device, name)}


def test_promotion_is_the_standards():
    for a, b in itertools.product(DTYPES, DTYPES):
        ours, theirs = (frit.DType[a], frit.DType[b]), (getattr(strict, a), getattr(strict, b))
        assert frit.can_cast(*ours) == strict.can_cast(*theirs)
        try:
            expected = strict.result_type(*theirs)
        except TypeError:
            continue
        assert getattr(strict, frit.result_type(*ours).name) == expected
    assert frit.result_type(frit.uint8, 3) == frit.uint8
    assert frit.result_type(frit.float64, 1j) == frit.complex128
    assert frit.result_type(frit.bool, 1.5, True) == frit.float32


@seeded
@given(data=st.data())
def test_operators_broadcast_and_promote(device, data):
    dtypes = [name for name in DTYPES if has(device, name)]
    shapes = data.draw(
        drawn.mutually_broadcastable_shapes(num_shapes=2, max_dims=4, min_side=0, max_side=4)
    ).input_shapes
    first = data.draw(st.sampled_from(dtypes))
    second = data.draw(
        st.sampled_from(
            [
                name
                for name in dtypes
                if np.dtype(name).kind in {"i": "iu", "u": "iu", "f": "fc", "c": "fc", "b": "b"}[np.dtype(first).kind]
            ]
        )
    )
    operands = [(counted(shape) % 7 + 1).astype(dtype) for shape, dtype in zip(shapes, (first, second), strict=True)]
    if (place := data.draw(st.sampled_from([None, None, 0, 1]))) is not None:
        operands[place] = data.draw(st.sampled_from([True, 3, 2.5, 1 + 2j]))
    apply = getattr(operator, data.draw(st.sampled_from(OPERATORS)))
    try:
        expected = apply(*(strict.asarray(x) if isinstance(x, np.ndarray | np.generic) else x for x in operands))
    except TypeError:
        return  # The standard leaves this mix open.
    assert_agrees(
        apply(*(frit.asarray(x) if isinstance(x, np.ndarray | np.generic) else x for x in operands)), expected
    )


@seeded
@given(shapes=st.lists(drawn.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=2), max_size=3))
def test_shapes_broadcast_or_are_refused(shapes):
    try:
        expected = [x.shape for x in strict.broadcast_arrays(*map(strict.ones, shapes))]
    except ValueError:
        with pytest.raises(frit.ShapeError):
            frit.broadcast_shapes(*shapes)
    else:
        assert [x.shape for x in frit.broadcast_arrays(*map(frit.ones, shapes))] == expected


def converted(library, index):
    items = index if isinstance(index, tuple) else (index,)
    return tuple(library.asarray(item) if isinstance(item, np.ndarray) else item for item in items)


def check_index(library, shape, index, data):
    """Reads, and then writes something that broadcasts."""
    ours, theirs = frit.asarray(counted(shape)), library.asarray(counted(shape))
    selected = theirs[converted(library, index)]
    assert_agrees(ours[converted(frit, index)], selected)
    kept = selected.shape[data.draw(st.integers(0, selected.ndim)) :]
    value = -counted(tuple(data.draw(st.sampled_from([size, 1])) for size in kept))
    expected = counted(shape)
    try:
        expected[index] = value
    except TypeError:
        return  # NumPy wants no more axes for one mask.
    ours[converted(frit, index)] = frit.asarray(value)
    assert_agrees(ours, expected)


@seeded
@given(shape=SHAPES, data=st.data())
def test_basic_indices(device, shape, data):
    index = data.draw(drawn.basic_indices(shape, allow_newaxis=True))
    try:
        strict.asarray(counted(shape))[index]
    except IndexError:
        check_index(np, shape, index, data)  # The standard leaves slices beyond the ends and missing axes open.
    else:
        check_index(strict, shape, index, data)


@seeded
@given(shape=drawn.array_shapes(max_dims=3, max_side=4), data=st.data())
def test_integer_array_indices(device, shape, data):
    check_index(
        strict,
        shape,
        data.draw(drawn.integer_array_indices(shape, result_shape=drawn.array_shapes(max_side=3), dtype="int64")),
        data,
    )


@seeded
@given(shape=SHAPES, data=st.data())
def test_masks(device, shape, data):
    check_index(strict, shape, data.draw(drawn.arrays(bool, shape[: data.draw(st.integers(0, len(shape)))])), data)


@seeded
@given(shape=drawn.array_shapes(max_dims=4, max_side=4), data=st.data())
def test_mixed_indices_follow_numpy(device, shape, data):
    def item(size):
        places = drawn.arrays("int64", st.sampled_from([(1,), (2,), (3, 1)]), elements=st.integers(-size, size - 1))
        return st.one_of(
            st.integers(-size, size - 1),
            st.slices(size),
            places,
            places.map(np.ndarray.tolist),
            drawn.arrays(bool, size),
        )

    index = [data.draw(item(size)) for size in shape[: data.draw(st.integers(1, len(shape)))]]
    for extra in data.draw(st.sets(st.sampled_from([None, ...]))):
        index.insert(
            data.draw(st.integers(0, len(index))) if extra is None or len(index) == len(shape) else len(index), extra
        )
    try:
        counted(shape)[tuple(index)]
    except IndexError:
        with pytest.raises(IndexError):
            frit.asarray(counted(shape))[tuple(index)].tolist()
    else:
        check_index(np, shape, tuple(index), data)


def test_copies_are_made_or_refused_as_asked(device):
    x = frit.arange(6)
    assert frit.asarray(x, copy=False) is x
    assert frit.astype(x, frit.int64, copy=False) is x
    for copy in [frit.asarray(x, copy=True), frit.astype(x, frit.int64), frit.reshape(x, (6,), copy=True)]:
        copy[0] = 9
    assert x[0].item() == 0
    number = frit.asarray(False)
    number[()][()] = True
    assert number.item()
    for call in [
        lambda: frit.asarray([1], copy=False),
        lambda: frit.asarray(x, frit.int8, copy=False),
        lambda: frit.reshape(x.reshape(2, 3).T, (6,), copy=False),
    ]:
        with pytest.raises(ValueError, match="copy"):
            call()


@pytest.mark.parametrize(
    "call",
    [
        lambda xp: xp.linspace(1, 2 + 4j, 5, endpoint=False, dtype=xp.complex64),
        lambda xp: xp.eye(3, 4, k=-1, dtype=xp.int16),
        lambda xp: xp.eye(2, k=2**40, dtype=xp.bool),
        lambda xp: xp.arange(250, 3, -7, dtype=xp.uint8),
        lambda xp: xp.full_like(xp.empty_like(xp.empty((2, 3), dtype=xp.int8)), 4),
        lambda xp: xp.expand_dims(xp.arange(3), axis=(-1, 0)),
        lambda xp: xp.clip(xp.arange(9, dtype=xp.uint8), 2, 300),
        lambda xp: xp.diff(xp.arange(4) ** 2, prepend=xp.asarray([5]), append=xp.asarray([1, 2])),
        lambda xp: xp.searchsorted(xp.asarray([3, 1, 2]), 2, side="right", sorter=xp.asarray([1, 2, 0])),
        lambda xp: xp.isin(xp.arange(4), 2),
        lambda xp: xp.unique_counts(xp.asarray([2, 2])).counts + xp.unique_inverse(xp.asarray([7])).inverse_indices,
        lambda xp: xp.matrix_transpose(xp.tensordot(xp.arange(3), xp.arange(2), axes=0)),
        lambda xp: xp.asarray([np.inf, 1, -1], dtype=xp.float32) / xp.asarray([2, np.inf, np.inf], dtype=xp.float32),
    ],
)
def test_optional_arguments(device, call):
    assert_agrees(call(frit), call(strict))
