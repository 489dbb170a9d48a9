"""`frit finetune` against transformers with PEFT, and its runs: memory, interruptions and ranks."""

import json
import random
import signal
import subprocess
import sys
import urllib.request

import numpy as np
import peft
import pytest
import torch
import transformers
from safetensors.torch import load_file

import frit
import tiny_encoders
from finetune_support import batches_of, chat_tokens, chats, losses_of, reference_losses, token_loss, write_lines
from gguf_files import write_gguf
from ranks_support import launch
from support import counting
from tiny_decoders import DECODERS, save_decoder
from tiny_models import assert_greedy, save_tiny_llama, save_tokenizer

CAUSAL = transformers.AutoModelForCausalLM
CHATS = chats(24)


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    folder = tmp_path_factory.mktemp("llama")
    save_tiny_llama(folder)
    return folder


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_lines(tmp_path_factory.mktemp("data") / "chats.jsonl", CHATS)


def steps_of(model, records, length, batch_size):
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    return batches_of([chat_tokens(tokenizer, record) for record in records], length, batch_size)


def started_adapter(model, folder):
    settings = peft.LoraConfig(task_type="CAUSAL_LM", r=8, lora_alpha=16, target_modules="all-linear")
    theirs = peft.get_peft_model(CAUSAL.from_pretrained(model, dtype=torch.float32), settings)
    theirs.save_pretrained(folder)
    return theirs


def assert_same_weights(first, second, tolerance):
    ours, expected = (load_file(folder / "adapter_model.safetensors") for folder in (first, second))
    torch.testing.assert_close(ours, expected, rtol=0, atol=tolerance)


def test_lora_follows_peft(llama, data, tmp_path, device):
    theirs, batches = started_adapter(llama, tmp_path / "start"), steps_of(llama, CHATS, 128, 4)
    options = {"max_length": 128, "batch_size": 4, "micro_batch_size": 2, "lr": 1e-2, "device": device}
    with counting() as counts:
        ours = losses_of(tmp_path / "start", data, tmp_path / "out", **options)
    assert counts.cpu_fallbacks == 0
    np.testing.assert_allclose(ours, reference_losses(theirs, batches, 1e-2), rtol=1e-3)
    reloaded = peft.AutoPeftModelForCausalLM.from_pretrained(tmp_path / "out")
    assert token_loss(reloaded, batches[0]).item() == pytest.approx(token_loss(theirs, batches[0]).item(), rel=1e-3)
    assert {path.name for path in (tmp_path / "out").iterdir()} == {"adapter_config.json", "adapter_model.safetensors"}


@pytest.mark.parametrize("family", DECODERS)
def test_each_familys_adapter_trains_and_opens_as_in_peft(tmp_path, family):
    base, start, out = (tmp_path / name for name in ("base", "start", "out"))
    calm = {"attn_pdrop": 0, "embd_pdrop": 0, "resid_pdrop": 0} if family == "gpt2" else {}
    save_decoder(family, base, vocab_size=610, **calm)
    save_tokenizer(base)
    frit.models.Adapter(frit.models.load(base), rank=2).save(start, base)
    theirs = peft.AutoPeftModelForCausalLM.from_pretrained(start, is_trainable=True, attn_implementation="eager")
    texts = ["the quick fox", "a lazy dog", "you are helpful and quick"] * 4
    sequences = [([*frit.llm.Tokenizer(base).encode(text), 2],) * 2 for text in texts]
    data = write_lines(tmp_path / "text.jsonl", [{"text": text} for text in texts])
    ours = losses_of(start, data, out, max_length=16, batch_size=2, lr=1e-2)
    np.testing.assert_allclose(ours, reference_losses(theirs, batches_of(sequences, 16, 2), 1e-2), rtol=1e-3)
    ids = sequences[2][0]
    expected = theirs(torch.tensor([ids])).logits[0].detach()
    np.testing.assert_allclose(frit.llm.load(out).logits(ids).numpy(), expected, atol=5e-3)
    np.testing.assert_allclose(frit.models.load(out)(frit.asarray([ids])).logits[0].numpy(), expected, atol=5e-3)


def test_an_adapter_trains_over_a_gguf_file(data, tmp_path):
    model = save_decoder("llama", tmp_path / "base", vocab_size=610)
    file = write_gguf(model, save_tokenizer(tmp_path / "base"), tmp_path / "model.gguf")
    expected = losses_of(tmp_path / "base", data, tmp_path / "plain", lr=1e-2, batch_size=4)
    assert losses_of(file, data, tmp_path / "out", lr=1e-2, batch_size=4) == pytest.approx(expected, rel=1e-3)
    ours, plain = (frit.llm.load(tmp_path / name).logits([5, 6, 7]).numpy() for name in ("out", "plain"))
    np.testing.assert_allclose(ours, plain, atol=1e-2)


@pytest.mark.sweep
def test_published_smollm2_follows_peft(tmp_path):
    name, records = "HuggingFaceTB/SmolLM2-135M-Instruct", chats(100)
    theirs, batches = started_adapter(name, tmp_path / "start"), steps_of(name, records, 192, 2)
    data = write_lines(tmp_path / "chats.jsonl", records)
    ours = losses_of(tmp_path / "start", data, tmp_path / "out", max_length=192, batch_size=2, lr=1e-3)
    expected = reference_losses(theirs, batches, 1e-3)
    print("largest difference:", np.abs(np.divide(ours, expected) - 1).max(), "over", len(ours), "steps", ours)
    np.testing.assert_allclose(ours, expected, rtol=0.02)
    assert np.mean(ours[-3:]) < 0.7 * ours[0]


@pytest.mark.parametrize("tied", [False, True])
def test_all_weights_follow_transformers(llama, data, tmp_path, tied):
    theirs = CAUSAL.from_config(transformers.AutoConfig.from_pretrained(llama, tie_word_embeddings=tied))
    theirs.save_pretrained(tmp_path / "base")
    transformers.AutoTokenizer.from_pretrained(llama).save_pretrained(tmp_path / "base")
    batches = steps_of(llama, CHATS, 128, 4)
    ours = losses_of(tmp_path / "base", data, tmp_path / "out", full=True, max_length=128, batch_size=4, lr=3e-3)
    np.testing.assert_allclose(ours, reference_losses(theirs, batches, 3e-3), rtol=1e-3)
    reloaded = CAUSAL.from_pretrained(tmp_path / "out")
    assert token_loss(reloaded, batches[0]).item() == pytest.approx(token_loss(theirs, batches[0]).item(), rel=1e-3)
    assert frit.llm.load(tmp_path / "out").chat([{"role": "user", "content": "the fox"}], max_new_tokens=3)


@pytest.mark.parametrize("bits", [4, 8])
def test_lora_over_quantized_weights_follows_peft(llama, data, tmp_path, bits):
    theirs = started_adapter(llama, tmp_path / "start")
    for name, parameter in theirs.named_parameters():
        if name.endswith("base_layer.weight"):
            packed = frit.quant.quantize(frit.asarray(parameter.numpy()), bits=bits)
            parameter.copy_(torch.tensor(frit.quant.dequantize(packed).numpy()))
    ours = losses_of(tmp_path / "start", data, tmp_path / "out", bits=bits, max_length=128, batch_size=4, lr=1e-2)
    np.testing.assert_allclose(ours, reference_losses(theirs, steps_of(llama, CHATS, 128, 4), 1e-2), rtol=2e-3)


@pytest.mark.parametrize("dtype", [frit.bfloat16, frit.float16])
def test_mixed_precision_follows_peft(llama, data, tmp_path, dtype):
    theirs = started_adapter(llama, tmp_path / "start")
    ours = losses_of(tmp_path / "start", data, tmp_path / "out", dtype=dtype, max_length=128, batch_size=4, lr=3e-3)
    np.testing.assert_allclose(ours, reference_losses(theirs, steps_of(llama, CHATS, 128, 4), 3e-3), rtol=0.02)
    assert {x.dtype for x in load_file(tmp_path / "out/adapter_model.safetensors").values()} == {torch.float32}


def test_the_last_examples_are_held_out(llama, data, tmp_path):
    result = frit.models.finetune(llama, data, tmp_path, validation=0.25, shuffle=False, epochs=1, lr=1e-2)
    [held_out] = steps_of(llama, CHATS[18:], 10_000, 1)
    expected = token_loss(peft.AutoPeftModelForCausalLM.from_pretrained(tmp_path), held_out).item()
    assert result.history[0]["val_loss"] == pytest.approx(expected, rel=1e-4)


def test_later_steps_build_no_plans(llama, data, tmp_path):
    built = []
    frit.models.finetune(
        llama, data, tmp_path, batch_size=2, validation=0, log_every=1,
        on_log=lambda _: built.append(frit.stats().plans_built),
    )  # fmt: skip
    epoch = len(built) // 3
    assert epoch > 3 and built[2] == built[epoch - 2] and built[epoch] == built[-1]


def test_a_run_fits_the_memory_that_it_has(llama, tmp_path):
    data = write_lines(tmp_path / "text.jsonl", [{"text": "the quick brown fox " * 300}])

    def run(name, limit=0, **options):
        plans = []
        frit.synchronize()
        before = frit.stats().bytes_in_use
        frit.set_memory_limit("cpu", limit and before + int(limit))
        frit.reset_peak_bytes()
        try:
            losses = losses_of(llama, data, tmp_path / name, max_length=128, on_start=plans.append, lr=1e-2, **options)
        finally:
            frit.set_memory_limit("cpu", 0)
        return (plans[0].micro_batch_size, plans[0].gradient_checkpointing), losses, frit.stats().peak_bytes - before

    fit, expected, peak = run("roomy", batch_size=4)
    assert fit == (4, False)
    fit, losses, _ = run("tight", 0.8 * peak, batch_size=4)
    assert fit[0] < 4 and losses == pytest.approx(expected, rel=1e-4)
    _, losses, _ = run("recomputed", batch_size=4, gradient_checkpointing=True)
    assert losses == pytest.approx(expected, rel=1e-4)
    with pytest.raises(frit.OutOfMemory, match="1 x 128 tokens, even with gradient checkpointing"):
        run("none", 0.2 * peak)


def peak_of(folder, **sizes):
    """The bytes that a step over 4 bits takes beyond what it keeps, for one row of 1024 tokens."""
    config = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "vocab_size": 1000} | sizes
    CAUSAL.from_config(transformers.LlamaConfig(**config, num_attention_heads=2)).save_pretrained(folder)
    save_tokenizer(folder)
    data = write_lines(folder / "text.jsonl", [{"prompt": "a", "completion": " fox" * 2000}])
    options = {"bits": 4, "rank": 1, "max_length": 1024, "gradient_checkpointing": True}
    kept = []
    losses_of(
        folder, data, folder / "out", **options,
        on_start=lambda _: frit.reset_peak_bytes(), on_epoch=lambda _: kept.append(frit.stats().bytes_in_use),
    )  # fmt: skip
    return frit.stats().peak_bytes - kept[0]


def test_the_logits_are_never_held_whole(tmp_path):
    assert peak_of(tmp_path, vocab_size=65536) < 0.3 * 4 * 1024 * 65536


def test_a_further_layer_keeps_only_its_input(tmp_path):
    sizes = {"hidden_size": 128, "intermediate_size": 2048}
    few, many = (peak_of(tmp_path / str(layers), num_hidden_layers=layers, **sizes) for layers in (2, 5))
    assert (many - few) / 3 < 1.5 * 4 * 1024 * 128  # Each of its large matrices is twice that input.


def test_an_interrupted_run_goes_on(llama, data, tmp_path):
    options = {"batch_size": 2, "epochs": 2, "lr": 1e-2, "dropout": 0.1, "log_every": 1}
    whole = frit.models.finetune(llama, data, tmp_path / "whole", **options)
    steps = []
    out = tmp_path / "parts"
    first = frit.models.finetune(llama, data, out, on_log=steps.append, should_stop=lambda: len(steps) == 2, **options)
    assert first.interrupted and first.steps == 3 and not (out / "adapter_config.json").exists()
    assert all("lora_" in key for key in load_file(out / "checkpoint.safetensors") if key.startswith("model."))
    with pytest.raises(frit.ValueError, match=r"unfinished run whose lr was 0\.01, not 0\.5"):
        frit.models.finetune(llama, data, out, **options | {"lr": 0.5})
    with pytest.raises(frit.ValueError, match="whose data's checksum"):
        frit.models.finetune(llama, write_lines(tmp_path / "other.jsonl", CHATS[1:]), out, **options)

    def interrupt(report):
        steps.append(report)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        frit.models.finetune(llama, data, out, on_log=interrupt, **options)
    second = frit.models.finetune(llama, data, out, on_log=steps.append, **options)
    assert [report.step for report in steps] == list(range(1, whole.steps + 1))
    assert second.history[-1] == pytest.approx(whole.history[-1])
    assert_same_weights(out, tmp_path / "whole", 1e-6)
    with pytest.raises(frit.FileError, match="name a new or empty folder"):
        frit.models.finetune(llama, data, out, **options)


def test_ctrl_c_stops_the_program_with_a_checkpoint(llama, data, tmp_path):
    command = ["frit", "finetune", llama, "--data", data, "--out", tmp_path, "--epochs", "100000", "--device", "cpu"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        next(line for line in process.stdout if line.startswith("step 1 "))
        process.send_signal(signal.SIGINT)
        assert "repeat the command" in process.stdout.read()
    assert process.returncode == 130 and (tmp_path / "checkpoint.safetensors").exists()


def test_a_result_answers_as_it_has_learnt(llama, tmp_path):
    record = {"messages": [{"role": "user", "content": "hello"}, {"role": "assistant", "content": "the lazy dog"}]}
    data, out = write_lines(tmp_path / "one.jsonl", [record]), tmp_path / "out"
    options = ["--epochs", "40", "--lr", "1e-2", "--device", "cpu"]
    subprocess.run(["frit", "finetune", llama, "--data", data, "--out", out, *options], check=True, capture_output=True)
    chat = ["frit", "chat", out, "--temperature", "0", "--device", "cpu"]
    assert subprocess.check_output(chat, input="hello\n", text=True).strip() == "the lazy dog"
    with frit.serve.Server(frit.llm.load(out), port=0) as server:
        body = json.dumps({"messages": record["messages"][:1], "temperature": 0}).encode()
        asked = urllib.request.Request(
            f"http://127.0.0.1:{server.port}/v1/chat/completions", body, {"Content-Type": "application/json"}
        )
        assert json.load(urllib.request.urlopen(asked))["choices"][0]["message"]["content"] == "the lazy dog"
    subprocess.run(["frit", "quantize", out, tmp_path / "small"], check=True)
    assert frit.llm.load(tmp_path / "small").chat(record["messages"][:1], temperature=0) == "the lazy dog"
    generated = frit.llm.load(out).generate([5, 6], max_new_tokens=4, temperature=0, ignore_eos=True)
    assert_greedy(peft.AutoPeftModelForCausalLM.from_pretrained(out), [5, 6], generated)


@pytest.mark.parametrize("interface", ["program", pytest.param("python", marks=pytest.mark.sweep)])
def test_two_ranks_train_as_one_does(llama, data, tmp_path, interface):
    options = {"batch_size": 4, "epochs": 2, "lr": 1e-3, "validation": 0.1}
    alone = frit.models.finetune(llama, data, tmp_path / "one", **options)
    if interface == "python":
        names = ", ".join(repr(str(path)) for path in (llama, data, tmp_path / "two"))
        done = launch(
            2, sys.executable, "-c", f"import frit; frit.models.finetune({names}, data_parallel=True, **{options})"
        )
    else:
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
        done = launch(2, "frit", "finetune", llama, "--data", data, "--out", tmp_path / "two", "--device=cpu", *flags)
        assert done.stdout.count(f"val_loss {alone.history[0]['val_loss']:.3f}"[:-1]) == 1, done.stdout + done.stderr
    assert done.returncode == 0, done.stderr
    assert_same_weights(tmp_path / "two", tmp_path / "one", 1e-4)
    assert len(list((tmp_path / "two").iterdir())) == 2


def test_only_the_module_for_ranks_links_mpi():
    program = subprocess.check_output(["which", "frit"], text=True).strip()
    libraries = subprocess.check_output(["ldd", program], text=True)
    assert "libfrit_llm" in libraries and "libmpi" not in libraries


@pytest.mark.sweep(software_only=True)
@pytest.mark.parametrize("full", [False, True])
def test_a_classifier_follows_transformers(tmp_path, device, full):
    base, start, out = (tmp_path / name for name in ("base", "start", "out"))
    names, draw = ["bad", "good", "so-so"], random.Random(0)
    settings = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0, "id2label": dict(enumerate(names))}
    tiny_encoders.save_encoder(base, "BertForSequenceClassification", **settings)
    tokenizer = tiny_encoders.save_tokenizer(base)
    rows = [(" ".join(draw.choices("abcdefg", k=draw.randint(1, 9))), draw.randrange(3)) for _ in range(14)]
    (tmp_path / "data.csv").write_text("text,label\n" + "".join(f"{text},{names[label]}\n" for text, label in rows))
    theirs = transformers.AutoModelForSequenceClassification.from_pretrained(base)
    if not full:
        theirs = peft.get_peft_model(theirs, peft.LoraConfig(task_type="SEQ_CLS"))
        theirs.save_pretrained(start)

    def run(model, batch):
        encoded = tokenizer.encode_batch([text for text, _ in batch])
        ids, mask = (torch.tensor([getattr(row, name) for row in encoded]) for name in ("ids", "attention_mask"))
        return model(input_ids=ids, attention_mask=mask, labels=torch.tensor([label for _, label in batch]))

    ours = losses_of(
        base if full else start, tmp_path / "data.csv", out, full=full, batch_size=4, lr=1e-2, device=device
    )
    batches = [rows[i : i + 4] for i in range(0, 14, 4)]
    np.testing.assert_allclose(ours, reference_losses(theirs, batches, 1e-2, lambda *a: run(*a).loss), rtol=1e-3)
    classifier = frit.models.Classifier(out)
    assert classifier.labels == tuple(names)
    expected = run(theirs, rows).logits.softmax(-1).detach().numpy()
    np.testing.assert_allclose(classifier.scores([text for text, _ in rows]).numpy(), expected, atol=2e-3)
    if full:
        assert json.loads((out / "config.json").read_text())["label2id"] == {"bad": 0, "good": 1, "so-so": 2}


def test_an_encoder_gets_a_head_for_the_labels(tmp_path):
    tiny_encoders.save_encoder(tmp_path / "base", "DistilBertModel")
    tiny_encoders.save_tokenizer(tmp_path / "base")
    (tmp_path / "data.csv").write_text("label,review\n" + "10,a a\n9,b b\n-1,c c\n" * 8)
    command = ["frit", "finetune", "base", "--data", "data.csv", "--out", "out", "--lr", "2e-2", "--epochs", "12"]
    printed = subprocess.check_output([*command, "--device", "cpu"], cwd=tmp_path, text=True)
    assert "val_accuracy 1.0000\nsaved to out" in printed
    lines = subprocess.check_output(["frit", "classify", tmp_path / "out", "b b", "a a", "c c", "--device", "cpu"])
    assert [line.split()[0] for line in lines.decode().splitlines()] == ["9", "10", "-1"]
    theirs = peft.AutoPeftModelForSequenceClassification.from_pretrained(tmp_path / "out", num_labels=3)
    assert theirs(torch.tensor([[0, 4 + i, 4 + i, 2] for i in range(3)])).logits.argmax(1).tolist() == [2, 1, 0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bits": 3}, "bits must be 4 or 8"),
        ({"bits": 4, "full": True}, "bits excludes full"),
        ({"max_length": 4096}, "the model takes 2048"),
        ({"validation": 1}, "validation"),
        ({"lr": 1e30, "full": True, "log_every": 1}, "the loss is .*lower lr"),
    ],
)
def test_bad_settings_leave_no_result(llama, data, tmp_path, options, message):
    with pytest.raises(frit.ValueError, match=message):
        frit.models.finetune(llama, data, tmp_path, **options)
    assert not list(tmp_path.glob("*model.safetensors"))
