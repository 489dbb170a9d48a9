"""Runs every example of the manual as it stands there, and checks what it leaves."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import scipy
from numpy.testing import assert_allclose

import frit
import ranks_manual
from finetune_support import chats, write_lines
from frit import nn
from manual_support import PAGES, ROOT, blocks, example
from ranks_support import passes
from tiny_models import save_tiny_llama

HARNESS = ROOT / "tests" / "cpp" / "manual_test.cpp"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def close(actual, expected, tolerance=1e-4):
    actual, expected = (x.tolist() if isinstance(x, frit.Tensor) else x for x in (actual, expected))
    assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)


def test_no_example_is_left_out():
    python = Path(__file__).read_text() + Path(ranks_manual.__file__).read_text()
    python += (ROOT / "tests/python/pytorch/test_pytorch_manual.py").read_text()
    assert set(re.findall(r'example\(\s*"([\w-]+)"', python)) == blocks("python").keys()
    assert set(re.findall(r'#include "([\w-]+)\.inc"', HARNESS.read_text())) == blocks("cpp").keys()


def test_links_lead_somewhere():
    def anchors(page):
        titles = re.findall(r"^#+ (.*)", page.read_text(), re.M)
        return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}

    for page in PAGES:
        prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.S)
        for file, anchor in re.findall(r"]\((?!https:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / file if file else page
            assert target.exists() and (not anchor or anchor in anchors(target)), f"{page.name}: {file}#{anchor}"


def test_cpp_examples_with_published_weights(tmp_path):
    for name, code in blocks("cpp").items():
        (tmp_path / f"{name}.inc").write_text(code)  # The harness has their headers already, so these do nothing.
    build = Path(shutil.which("frit")).parents[1]
    settings = dict(re.findall(r"^(\w+):\w+=(.*)", (build / "CMakeCache.txt").read_text(), re.M))
    environment = settings["FRIT_ENVIRONMENT"]
    libraries = f"{build}/lib:{environment}/lib"
    command = [settings["CMAKE_CXX_COMPILER"], "-std=c++20", HARNESS, "-I.", f"-I{ROOT}/include", "-o", "manual"]
    command += [f"-isystem{environment}/include", f"-L{build}/lib", f"-L{environment}/lib", f"-Wl,-rpath,{libraries}"]
    command += [f"-l{name}" for name in ("frit", "frit_hub", "frit_llm", "frit_onnx", "gtest_main", "gtest")]
    subprocess.run([*command, f"-Wl,-rpath-link,{libraries}"], check=True)
    (tmp_path / "photos/train/turned").mkdir(parents=True)
    shutil.copy(HARNESS.parent / "images/turned.jpg", tmp_path / "photos/train/turned")
    subprocess.run(["./manual", "--gtest_brief=1"], check=True)


def test_guide():
    close(example("guide-1").net[0].weight, frit.load("net.safetensors")["0.weight"], 0)


def test_tutorial():
    sample = ROOT / "examples/data/fashion-mnist"
    shutil.copytree(sample, "fashion-mnist")
    run = example("tutorial-1")
    close(run.x.grad, [2, 4, 6])
    run = example("tutorial-2", **vars(run))
    run = example("tutorial-3", **vars(run))
    assert run.accuracy > 0.7
    run = example("tutorial-4", **vars(run))
    close(run.served(run.test_images[:5]), run.net(run.test_images[:5]))


def test_custom_kernel():
    assert example("autograd-1", x=frit.arange(3.0), y=frit.ones(3)).z.tolist() == [1, 3, 5]


def test_compile():
    x, target = frit.randn(16, 8), frit.ones(16, 1)
    assert example("compile-1", x=x, target=target).loss.item() < 0.2


def test_mixture_of_experts():
    run = example("transformers-1")
    close(run.outputs, frit.einsum("ti,tio->to", run.tokens, run.experts[run.choices]))


def test_published_tokenizer():
    run = example("tokenizers-1")
    assert (run.ids, run.text) == ([101, 7592, 1010, 2088, 102], "hello, world")
    assert run.batch["token_type_ids"].tolist() == [[0, 0, 0, 0, 0, 1, 1, 1], [0, 0, 0, 1, 1, 1, 0, 0]]


def test_published_encoder():
    same, near, far = example("encoders-1").similarities.tolist()
    assert same == pytest.approx(1, abs=1e-5) and near > 0.5 > far
    run = example("encoders-2")
    assert run.output.logits.shape == (2, 2) and all(p.grad is not None for p in run.model.parameters())


def test_published_decoder():
    assert all(p.grad is not None for p in example("decoders-1").model.parameters())


def test_fine_tuning():
    save_tiny_llama(Path("llama"))
    write_lines(Path("chats.jsonl"), chats(8))
    assert example("fine-tuning-1", name="llama").result.steps == 1
    run = example("fine-tuning-2", name="llama", ids=frit.asarray([[5, 6, 7]]))
    close(frit.models.load("adapter")(run.ids).logits, run.model(run.ids).logits)


@pytest.mark.sweep
def test_published_image_model():
    shutil.copy(HARNESS.parent / "images/turned.jpg", "photo.jpg")
    run = example("images-1")
    assert run.best.label in run.classifier.labels and run.embeddings.shape == (1, 2048)


def test_published_whisper():
    shutil.copy(ROOT / "tests/python/language_models/speech.ogg", ".")
    assert re.match(r"1\n00:00:00,000 --> .*home before dark", example("speech-1").subtitles, re.S)


def test_data():
    inputs, targets = next(iter(frit.data.DataLoader(example("data-1").Squares(), batch_size=4)))
    assert inputs.shape == (4, 3) and targets.tolist() == [0, 1, 4, 9]
    reviews = [{"ids": [7] * (i + 1), "label": int(i == 0)} for i in range(10)]
    run = example("data-2", reviews=reviews)
    (batch,) = run.loader
    assert batch["ids"].shape[0] == batch["labels"].shape[0] == 9 and len(run.validation) == 1


def test_training():
    x = frit.randn(64, 2)
    loader, net = frit.data.DataLoader(frit.data.TensorDataset(x, x.argmax(1)), batch_size=16), nn.Linear(2, 2)
    optimizer = frit.optim.AdamW(net.parameters(), lr=0.1)
    run = example("training-1", net=net, optimizer=optimizer, training=loader, validation=loader)
    assert run.result.history[-1]["val_accuracy"] > 0.9


def test_several_ranks(tmp_path):
    passes(2, ranks_manual.examples, tmp_path)


def test_fft():
    signal = frit.randn(15, requires_grad=True)
    close(example("fft-1", signal=signal, gains=frit.ones(8)).smooth, signal)
    close(signal.grad, 2 * signal)


def test_linear_algebra():
    a, b = (frit.randn(3, 3) + 4 * frit.eye(3)).requires_grad_(), frit.randn(3)
    close(a @ example("linalg-1", a=a, b=b).x, b)
    close(a.grad, np.linalg.inv(a.tolist()).T)
    run = example("matrix-functions-1", a=a.detach(), rates=a.detach(), dt=0.1)
    close(run.step, scipy.linalg.expm(0.1 * np.array(a.tolist())))
    close(run.sine, scipy.linalg.sinm(np.array(a.tolist())))
    x = frit.randn(9, 1, 1) * frit.randn(10, 1) * frit.randn(11)
    close(example("matrix-functions-2", x=x).approximation, x, 1e-2)


def test_special_functions():
    run = example("special-1")
    close(run.median, scipy.special.gammaincinv([2, 30], 0.5))
    close(run.ai, scipy.special.airy(np.linspace(-10, 2, 100))[0])


def test_sparse():
    assert set(example("sparse-1").a.data.grad.tolist()) == {8}
    assert example("sparse-2", edge_index=[[0, 1], [1, 2]], x=frit.randn(3, 32)).logits.shape == (3, 8)


def test_solvers():
    a = frit.sparse.diags([-1, 3, -1], [-1, 0, 1], (50, 50), dtype=frit.float64)
    b = frit.randn(50, dtype=frit.float64, requires_grad=True)
    run = example("solvers-1", a=a, b=b)
    close(a @ run.x, b)
    close(a @ b.grad, frit.ones(50))
    close(example("solvers-2", linalg=run.linalg, a=a, n=50, shift=2).shifted @ b, a @ b + 2 * b)
    close(example("solvers-3", linalg=run.linalg, a=a, b=b, other=2 * a.data).x, run.x / 2)


def test_onnx():
    net = nn.Sequential(nn.Conv2d(3, 2, 8, 8), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    pixels = frit.randn(2, 3, 224, 224)
    example("onnx-export-1", net=net)
    close(frit.onnx.load("net.onnx").run({"images": pixels})["logits"], net(pixels))
    frit.onnx.export(net, pixels, "model.onnx", input_names=["pixels"], output_names=["logits"])
    close(example("onnx-1", array=np.asarray(pixels)).logits, net(pixels))
    assert len(example("onnx-2").optimizer.param_groups[0]["params"]) == 2


def test_quantization():
    linear, x = nn.Linear(128, 4), frit.randn(128)
    close(example("quantization-1", linear=linear).tuned(x), linear(x), 0.15)


def test_published_language_model(capsys):
    run = example("language-models-1")
    assert 0 < len(run.ids) <= 40 and capsys.readouterr().out.startswith(run.model.tokenizer.decode(run.ids))


def test_published_model_with_a_grammar():
    model = frit.llm.load("HuggingFaceTB/SmolLM2-135M-Instruct", device="cpu")
    assert json.loads(example("grammars-1", model=model).answer)["age"] >= 0


def test_serving(tmp_path, capsys):
    import openai

    save_tiny_llama(tmp_path, context=64)
    with frit.serve.Server(frit.llm.load(tmp_path, device="cpu"), port=0) as server:

        class Redirected:  # The example's port may be taken.
            @staticmethod
            def OpenAI(base_url, api_key):
                return openai.OpenAI(base_url=base_url.replace("http://127.0.0.1:8000", server.url), api_key=api_key)

        assert example("serving-1", openai=Redirected).chunk.choices[0].finish_reason in ("stop", "length")


def test_the_architecture_page_shows_the_real_plan_and_kernel(device):
    messages = []
    frit.set_log_callback(messages.append)
    try:
        assert len(example("architecture-1").numbers) == 64
    finally:
        frit.set_dump(False)
        frit.set_log_callback(None)
    page, log = (ROOT / "docs/architecture.md").read_text(), "\n".join(messages)
    if device.type != "cuda":
        assert re.search(r"```text\n(#0.*?)\n```", page, re.S)[1] in log
    if device.type == "webgpu":
        lines = re.search(r"```wgsl\n(.*?)```", page, re.S)[1].splitlines()
        assert [line for line in lines if line.partition("//")[0].strip() not in log] == []
