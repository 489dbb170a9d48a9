"""Matrix Market files, as SciPy and as others write them."""

import gzip

import numpy as np
import pytest
import scipy.io
import scipy.sparse

import frit
from frit import sparse
from sparse_support import random_matrix
from support import assert_equal

BANNER = "%%MatrixMarket matrix coordinate real general\n"


def with_symmetry(symmetry, dtype):
    a = random_matrix((11, 11 if symmetry != "general" else 7), dtype=dtype)
    mirrors = {"symmetric": a.T, "skew-symmetric": -a.T, "hermitian": a.T.conj()}
    return a + mirrors[symmetry] if symmetry in mirrors else a


@pytest.mark.parametrize("symmetry", ["general", "symmetric", "skew-symmetric", "hermitian"])
@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_files_go_to_and_from_scipy(tmp_path, symmetry, dtype):
    a = with_symmetry(symmetry, dtype)
    for written in (a, a.toarray()):
        scipy.io.mmwrite(tmp_path / "theirs.mtx", written, symmetry=symmetry, precision=17)
        found = sparse.read_matrix_market(tmp_path / "theirs.mtx", dtype=frit.DType[dtype])
        assert (found.format, found.nnz) == ("coo", a.nnz)
        assert_equal(found.to_dense(), a.toarray())
    for name in ("ours.mtx", "ours.mtx.gz"):
        sparse.write_matrix_market(sparse.from_scipy(a.tocsc()), tmp_path / name, symmetry=symmetry, comment="a\r\nb")
        np.testing.assert_array_equal(scipy.io.mmread(tmp_path / name, spmatrix=False).toarray(), a.toarray())


def test_a_large_packed_file_comes_back_whole(tmp_path, device):
    a = sparse.from_scipy(random_matrix((700, 700), 30))
    sparse.write_matrix_market(a, tmp_path / "é.mtx.gz")
    found = sparse.read_matrix_market(tmp_path / "é.mtx.gz")
    assert (found.dtype, found.device) == (frit.float32, device)
    for name in ("data", "row", "col"):
        assert_equal(getattr(found, name), getattr(a, name))


PLAIN = BANNER + "2 3 3\n1 1 1.5\n2 3 -200\n1 2 0.25\n"
SPELLINGS = {
    "crlf": PLAIN.replace("\n", "\r\n"),
    "cr": PLAIN.replace("\n", "\r"),
    "bom": "\ufeff" + PLAIN,
    "upper case": PLAIN.upper(),
    "no last line end": PLAIN.rstrip(),
    "blank lines and tabs": "\n" + PLAIN.replace("\n", " \n\n  ").replace("2 3", "2\t 3"),
    "comments": PLAIN.replace("\n", "\n% café\n%\n").replace("1.5", "1.5 % first"),
    "fortran": BANNER + "2 3 4\n+1 1 +.15D+01\n2 3 -0.2d3\n1 2 0.25+000\n2 2 1E-400\n",
    "duplicates": BANNER + "2 3 5\n1 1 1\n2 3 -200\n1 1 .5\n1 2 1.25\n1 2 -1\n",
    "array": "%MatrixMarket matrix array double general\n2 3\n1.5\n0\n.25\n0\n0\n-2e2\n",
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_spellings(tmp_path, name):
    for data in (SPELLINGS[name].encode(), gzip.compress(SPELLINGS[name].encode())):
        (tmp_path / "a").write_bytes(data)
        assert sparse.read_matrix_market(tmp_path / "a").to_dense().tolist() == [[1.5, 0.25, 0], [0, 0, -200]]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("coordinate pattern symmetric\n2 2 2\n1 1\n2 1", [[1, 1], [1, 0]]),
        ("coordinate integer symmetric\n2 2 1\n1 2 7", [[0, 7], [7, 0]]),
        ("coordinate real general\n1 2 2\n1 1 NaN\n1 2 -Infinity", [[np.nan, -np.inf]]),
        ("coordinate real general\n2 1 0", [[0], [0]]),
        ("array real general\n0 0", np.zeros((0, 0))),
        ("array real skew-symmetric\n1 1", [[0]]),
    ],
)
def test_kinds_of_file(tmp_path, text, expected):
    (tmp_path / "a").write_text("%%MatrixMarket matrix " + text)
    assert_equal(sparse.read_matrix_market(tmp_path / "a").to_dense(), expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "starts with %%MatrixMarket"),
        ("2 2 0\n", "starts with %%MatrixMarket"),
        ("%%MatrixMarket matrix coordinate real\n", "four more words"),
        (BANNER.replace("real", "boolean"), "'boolean' in place of one of: real"),
        (BANNER, "ends before its sizes"),
        (BANNER + "2 2\n", "rows, columns and entries"),
        (BANNER + "-2 2 0\n", "number of rows must be"),
        (BANNER + "2 2 99999999999999999999\n", "number of entries must be"),
        (BANNER + "2000000000 2 1\n1 1 1\n", "too large for only 1 entries"),
        (BANNER + "1000000000 2 1000000000\n1 1 1\n", "ends after 1 of 1000000000"),
        ("%%MatrixMarket matrix array real general\n2000000000 2000000000\n", "32-bit"),
        (BANNER + "2 2 1\n0 1 1\n", "line 3: a row must be a whole number from 1 to 2, not '0'"),
        (BANNER + "2 2 1\n1 3 1\n", "a column must be"),
        (BANNER + "2 2 1\n1 1\n", "needs 3 numbers"),
        (BANNER + "2 2 1\n1 1 1 2\n", "needs 3 numbers"),
        (BANNER + "2 2 1\n1 1 1,5\n", "'1,5' is not a number"),
        (BANNER + "2 2 1\n1 1 1e999\n", "does not fit float64"),
        (BANNER + "2 2 1\n1 1 1e99\n", "too large for float32; ask for float64"),
        (BANNER + "2 2 1\n1 1 1\n2 2 1\n", "more entries than the 1"),
        (BANNER.replace("general", "symmetric") + "2 3 0\n", "must be square"),
        (BANNER.replace("general", "symmetric") + "2 2 2\n1 2 1\n2 1 1\n", "mirror image"),
        pytest.param(BANNER + "1" * (2 << 20), "longer than a megabyte", id="long line"),
    ],
)
def test_bad_files_are_refused(tmp_path, text, message):
    (tmp_path / "a").write_text(text)
    with pytest.raises(frit.FileError, match=message):
        sparse.read_matrix_market(tmp_path / "a")


def test_other_failures_are_named(tmp_path):
    file = tmp_path / "a.mtx"
    file.write_bytes(gzip.compress(PLAIN.encode())[:-12])
    with pytest.raises(frit.FileError, match="truncated"):
        sparse.read_matrix_market(file)
    sparse.write_matrix_market(sparse.identity(2) * 1j, file)
    with pytest.raises(frit.ValueError, match="not hermitian"):
        sparse.write_matrix_market(sparse.identity(2) * 1j, file, symmetry="hermitian")
    with pytest.raises(frit.DTypeError, match="cannot be read as float32"):
        sparse.read_matrix_market(file, dtype=frit.float32)
    assert sparse.read_matrix_market(file).data.tolist() == [1j, 1j]


def test_a_skew_symmetric_file_may_have_a_diagonal(tmp_path):
    (tmp_path / "a.mtx").write_text("%%MatrixMarket matrix coordinate real skew-symmetric\n2 2 2\n2 2 7\n2 1 4\n")
    assert frit.sparse.read_matrix_market(tmp_path / "a.mtx").to_dense().tolist() == [[0, -4], [4, 7]]


@pytest.mark.parametrize(("field", "value"), [("real", "1e-60"), ("complex", "1 1e-60")])
def test_no_value_becomes_zero(tmp_path, field, value):
    (tmp_path / "a.mtx").write_text(f"%%MatrixMarket matrix coordinate {field} general\n1 1 1\n1 1 {value}\n")
    with pytest.raises(frit.FileError, match="too small"):
        frit.sparse.read_matrix_market(tmp_path / "a.mtx")
