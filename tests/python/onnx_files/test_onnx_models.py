"""Real models, as PyTorch's two exporters and Optimum write them."""

import numpy as np
import pytest
import torch

import frit
from onnx_models import ARCHITECTURES, build, export, exported
from support import assert_close, counting, is_hardware_gpu

SIZES = [(1, 7), (3, 12)]


def wants_everything(config):
    return config.getoption("cover") or config.getoption("full")


def pytest_generate_tests(metafunc):
    config = metafunc.config
    if "run" not in metafunc.fixturenames:
        return
    if wants_everything(config):
        models = [(name, "published" if entry.repository else "full") for name, entry in ARCHITECTURES.items()]
        runs = [(*model, dynamo, place) for model in models for dynamo in (False, True) for place in config.devices]
    else:
        places = [place for place in config.devices if place not in config.sampled_devices]
        runs = [(name, "small", True, place) for name in ARCHITECTURES if name != "minilm" for place in places]
        runs += [("resnet50", "published", False, place) for place in places]
    metafunc.parametrize("run", runs, ids=["-".join(map(str, run)) for run in runs])


def arrays(inputs):
    return {name: tensor.numpy() for name, tensor in inputs.items()}


def assert_agrees(actual, expected):
    assert actual.shape == expected.shape
    assert expected.std() > 1e-2
    np.testing.assert_allclose(actual.numpy(), expected, rtol=0, atol=1e-3)


def assert_agrees_with_onnxruntime(path, place, all_inputs):
    import onnxruntime

    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    model = frit.onnx.load(path, place)
    for inputs in map(arrays, all_inputs):
        for actual, expected in zip(model.run(inputs).values(), session.run(None, inputs), strict=True):
            assert_agrees(actual, expected)
    return model


def assert_warm_run_is_one_plan(model, inputs, most_kernels):
    given = {name: frit.asarray(array, device=model.device) for name, array in arrays(inputs).items()}
    frit.eval(*model.run(given).values())
    with counting() as recording:
        outputs = model.run(given)
    assert (recording.plans_run, recording.waits, recording.allocations) == (0, 0, 0)
    del outputs
    with counting() as run:
        frit.eval(*model.run(given).values())
    assert (run.plans_run, run.plans_built, run.cpu_fallbacks) == (1, 0, 0)
    assert run.kernels_launched <= most_kernels


def test_published_and_seeded_weights_agree_with_onnxruntime(run):
    name, weights, dynamo, place = run
    inputs = [ARCHITECTURES[name].inputs(*sizes) for sizes in SIZES]
    assert_agrees_with_onnxruntime(exported(name, weights, dynamo), place, inputs)


def test_published_minilm_agrees_with_onnxruntime(device, request):
    path = frit.hub.download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx", progress=False)
    sizes = SIZES + ([] if str(device.type) in request.config.sampled_devices else [(1, 1), (2, 130), (32, 16)])
    inputs = [ARCHITECTURES["minilm"].inputs(*size) for size in sizes]
    model = assert_agrees_with_onnxruntime(path, device, inputs)
    assert model.inputs[0] == ("input_ids", frit.int64, ("batch_size", "sequence_length"))
    assert model.outputs == [("last_hidden_state", frit.float32, ("batch_size", "sequence_length", 384))]
    assert_warm_run_is_one_plan(model, inputs[1], most_kernels=72)


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_seeded_weights_agree_with_pytorch(name, device, request):
    is_real_gpu = is_hardware_gpu(device)
    weights = "full" if is_real_gpu or (device.type == "cpu" and wants_everything(request.config)) else "small"
    reference = build(name, weights)
    model = frit.onnx.load(exported(name, weights, dynamo=False), device)
    for sizes in SIZES[device.type in request.config.sampled_devices :]:
        inputs = ARCHITECTURES[name].inputs(*sizes)
        assert_agrees(model.run(arrays(inputs))["output"], reference(*inputs.values()).numpy(force=True))
    layers = sum(
        isinstance(layer, torch.nn.Conv2d | torch.nn.Linear | torch.nn.LayerNorm) for layer in reference.modules()
    )
    # A GPU may split a product, or leave its activation to another kernel.
    assert_warm_run_is_one_plan(model, inputs, most_kernels=layers * (2 if device.type == "cpu" else 3) + 12)


@pytest.mark.parametrize("name", ["resnet50", "distilbert"])
def test_fine_tuning_follows_pytorch(name, tmp_path):
    reference = build(name, "small")
    inputs = ARCHITECTURES[name].inputs(4, 6)
    model = frit.onnx.load(
        export(reference, inputs, tmp_path / "model.onnx", False, do_constant_folding=False), trainable=True
    )
    assert not model.training
    for module in reference.modules():
        module.train(isinstance(module, torch.nn.BatchNorm2d))
    model.train()
    target = torch.randn_like(build(name, "small")(*inputs.values()))
    optimizers = frit.optim.SGD(model.parameters(), lr=0.05), torch.optim.SGD(reference.parameters(), lr=0.05)
    for _ in range(2):
        ((model(*arrays(inputs).values()) - frit.asarray(target.numpy())) ** 2).mean().backward()
        ((reference(*inputs.values()) - target) ** 2).mean().backward()
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
    assert set(dict(model.named_parameters())) == set(dict(reference.named_parameters()))
    state = model.state_dict()
    for key, expected in reference.state_dict().items():
        if not key.endswith("num_batches_tracked"):
            assert_close(state[key], expected, least_scale=10)
