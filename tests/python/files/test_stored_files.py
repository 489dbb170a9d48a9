"""Files that earlier releases wrote still open, whole."""

import pickle
import shutil
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

import frit
from stored_files import loader, make_trainer, ramp
from stored_modules import first

STORED = Path(__file__).parents[2] / "stored"


@pytest.mark.parametrize("name", ["checkpoint-1", "pieces-1"])
def test_a_stored_run_goes_on_like_an_unbroken_one(name, tmp_path):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    unbroken, trainer = make_trainer(4)
    expected = trainer.fit(loader()).history
    resumed, trainer = make_trainer(4, tmp_path / f"{name}.safetensors")
    resumed.load_state_dict({"weight": frit.ones(3, 4), "bias": frit.ones(3)})  # Only the file can undo this.
    history = trainer.fit(loader()).history
    assert_allclose([epoch["loss"] for epoch in history], [epoch["loss"] for epoch in expected], rtol=1e-5)
    assert_allclose(resumed.weight.tolist(), unbroken.weight.tolist(), atol=1e-5)


def test_quantized_weights():
    weights = frit.quant.load_weights(STORED / "quantized-1.safetensors")
    assert weights.pop("plain").tolist() == ramp(2, 2).tolist()
    assert {name: matrix.bits for name, matrix in weights.items()} == {"int4": 4, "int8": 8}
    for matrix in weights.values():
        step = 7 / 2 ** (matrix.bits - 1)
        assert_allclose(frit.quant.dequantize(matrix).tolist(), ramp(2, 64).tolist(), atol=step)


def test_records():
    records = frit.data.RecordDataset(STORED / "records-1.rrec")
    found = [(part.dtype, part.tolist()) for i in range(len(records)) for part in records[i]]
    assert found == [
        *((frit.float32, ramp(2, 3).tolist()), (frit.int64, 7)),
        *((frit.uint8, [1, 255]), (frit.float16, [[-1, -0.9375]])),
    ]


def test_pickled_layers_give_their_results():
    stored = pickle.loads((STORED / "modules-1.pickle").read_bytes())
    assert len(stored) > 50
    for layer, inputs, expected in stored:
        assert_allclose(first(layer(*inputs)).tolist(), expected.tolist(), atol=1e-5, err_msg=repr(layer))
