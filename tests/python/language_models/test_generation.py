"""Finding a model, sampling, the scheduler, and `frit generate` and `frit chat`."""

import json
import shutil
import subprocess
from types import SimpleNamespace

import pytest
import torch

import frit
from frit.llm import Scheduler
from generation_support import prompts_of
from hub_mock import mock_hub
from support import run_python, sampled
from tiny_models import assert_greedy, save_tiny_llama

PROMPT = [50, 300, 7, 121, 50, 333]
PAGE_BYTES = 2 * 2 * 32 * 16 * 4


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    folder = tmp_path_factory.mktemp("llama")
    reference = save_tiny_llama(folder)
    return SimpleNamespace(folder=folder, reference=reference, model=frit.llm.load(folder, device="cpu"))


@pytest.fixture
def folder(tiny, tmp_path):
    return shutil.copytree(tiny.folder, tmp_path / "copy")


def reference_logits(tiny, ids):
    with torch.no_grad():
        return tiny.reference(torch.tensor([ids])).logits[0, -1]


def run(*command, **options):
    return subprocess.run(["frit", *map(str, command)], capture_output=True, timeout=600, **options)


def test_a_batch_gives_the_greedy_tokens_of_transformers(tiny, device):
    model = frit.llm.load(tiny.folder)
    prompts = prompts_of(1, 31, 32, 33, 70)
    results = model.generate_batch(prompts, max_new_tokens=6, ignore_eos=True, max_batch=3, prefill_chunk=32)
    assert model.device == device and [len(ids) for ids in results] == [6] * 5
    for prompt, ids in zip(prompts, results, strict=True):
        assert_greedy(tiny.reference, prompt, ids)


def test_greedy_and_sampling_requests_share_steps(tiny, device):
    model = frit.llm.load(tiny.folder)
    options = [{}, {"temperature": 1, "seed": 1}, {}, {"repetition_penalty": 5}]
    scheduler, results = Scheduler(model), [[], [], [], []]
    for chosen in options:
        scheduler.add(PROMPT, max_new_tokens=5, **chosen)
    while not scheduler.idle():
        for update in scheduler.step():
            results[update.request].append(update.token)
    assert results == [tiny.model.generate(PROMPT, max_new_tokens=5, **chosen) for chosen in options]
    assert scheduler.stats().steps == 5 and results[0] != results[1]


@pytest.mark.parametrize("name", sampled(["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"], {1}))
def test_published_greedy_text(name, device):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    text, count = "The three largest cities of France are", 20 if device.type == "cpu" else 6
    tokenizer = AutoTokenizer.from_pretrained(name)
    inputs = tokenizer(text, return_tensors="pt")
    reference = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    expected = tokenizer.decode(reference.generate(**inputs, max_new_tokens=count, do_sample=False)[0])
    del reference
    model = frit.llm.load(name, dtype=frit.float32)
    assert text + model.tokenizer.decode(model.generate(model.tokenizer.encode(text), max_new_tokens=count)) == expected


def test_a_greedy_step_reads_the_device_once(tiny):
    scheduler = Scheduler(tiny.model)
    for prompt in prompts_of(*[3] * 8):
        scheduler.add(prompt, max_new_tokens=80, ignore_eos=True)
    for _ in range(4):
        scheduler.step()
    before = frit.stats()
    for _ in range(70):
        assert len(scheduler.step()) == 8
    assert (frit.stats().waits - before.waits, frit.stats().plans_built - before.plans_built) == (70, 0)


def test_a_full_cache_makes_requests_give_way(tiny):
    prompts = prompts_of(30, 20, 40, 10, 60, 5)
    scheduler, results = Scheduler(tiny.model, max_cache_bytes=5 * PAGE_BYTES, prefill_chunk=16), {}
    for prompt in prompts:
        scheduler.add(prompt, max_new_tokens=70, ignore_eos=True)
    while not scheduler.idle():
        for update in scheduler.step():
            results.setdefault(update.request, []).append(update.token)
    stats = scheduler.stats()
    assert stats.preemptions > 0 and (stats.cache_bytes, stats.cache_bytes_used) == (5 * PAGE_BYTES, 0)
    for number, prompt in enumerate(prompts):
        assert len(results[number]) == 70
        assert_greedy(tiny.reference, prompt, results[number])
    with pytest.raises(frit.ValueError, match="context length of 160, which is all that the cache's limit allows"):
        scheduler.check(PROMPT, max_new_tokens=155)


def test_the_cache_grows_and_keeps_its_contents(tiny):
    scheduler, ids, sizes = Scheduler(tiny.model), [], set()
    scheduler.add(PROMPT, max_new_tokens=600, ignore_eos=True)
    while not scheduler.idle():
        ids += [update.token for update in scheduler.step()]
        sizes.add(scheduler.stats().cache_bytes // PAGE_BYTES)
    assert sizes == {16, 32}
    assert_greedy(tiny.reference, PROMPT, ids)


def test_a_long_prompt_holds_up_no_one(tiny):
    scheduler = Scheduler(tiny.model, prefill_chunk=16)
    long, short = (scheduler.add(prompt, max_new_tokens=50, ignore_eos=True) for prompt in prompts_of(500, 5))
    assert [[update.request for update in scheduler.step()] for _ in range(10)] == [[short]] * 10
    assert scheduler.stats().prompt_tokens == 160
    assert scheduler.cancel(long) and not scheduler.cancel(long) and scheduler.stats().cache_bytes_used == PAGE_BYTES


@pytest.mark.parametrize(("repetition", "presence", "frequency"), [(1.8, 0, 0), (1, -2, 0), (0.7, 0.5, -0.4)])
def test_penalties(tiny, repetition, presence, frequency):
    expected = []
    for _ in range(30):
        scores = reference_logits(tiny, PROMPT + expected)
        for id in set(PROMPT + expected):
            scores[id] *= repetition if scores[id] < 0 else 1 / repetition
            scores[id] -= presence * (id in expected) + frequency * expected.count(id)
        expected.append(int(scores.argmax()))
    options = {"repetition_penalty": repetition, "presence_penalty": presence, "frequency_penalty": frequency}
    assert tiny.model.generate(PROMPT, max_new_tokens=30, ignore_eos=True, **options) == expected


def test_seeds_and_extremes(tiny):
    def draw(**options):
        return tiny.model.generate(PROMPT, max_new_tokens=20, ignore_eos=True, **options)

    assert draw(temperature=1, seed=1) == draw(temperature=1, seed=1) != draw(temperature=1, seed=2)
    assert draw(temperature=1) != draw(temperature=1)
    assert draw() == draw(temperature=1e-300) == draw(temperature=9, top_k=1) == draw(temperature=9, top_p=0)
    assert len(set(draw(temperature=1e300, repetition_penalty=1e-300, seed=0))) > 1


def test_stop_strings_and_streaming(tiny):
    def stream(**options):
        updates = []
        ids = tiny.model.generate(PROMPT, max_new_tokens=40, ignore_eos=True, on_update=updates.append, **options)
        assert [update.token for update in updates] == ids and not any(u.finish_reason for u in updates[:-1])
        return ids, "".join(update.text for update in updates), updates[-1].finish_reason

    ids, text, reason = stream()
    assert (text, reason) == (tiny.model.tokenizer.decode(ids, skip_special_tokens=True), "length")
    for start in range(len(text) - 4):
        stop = text[start : start + 4]
        assert stream(stop=["never seen", stop])[1:] == (text[: text.index(stop)], "stop")
    assert stream(stop=text[-3:] + "never seen") == (ids, text, "length")


def test_end_tokens_and_lengths(tiny, folder):
    ids = tiny.model.generate(PROMPT, max_new_tokens=10, ignore_eos=True)
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": [0, ids[4]]}))
    model = frit.llm.load(folder)
    assert model.eos_token_ids == (0, ids[4]) and model.generate(PROMPT) == ids[: ids.index(ids[4]) + 1]
    assert model.generate(PROMPT, max_new_tokens=0) == []
    assert len(model.generate([5] * (model.context_length - 3), ignore_eos=True)) == 3
    (folder / "generation_config.json").unlink()
    assert frit.llm.load(folder).eos_token_ids == (2,)


@pytest.mark.parametrize(
    ("ids", "options", "reason"),
    [
        ([], {}, "the prompt is empty"),
        ([9999], {}, "token 9999 is outside the vocabulary"),
        ([-1], {}, "token -1 is outside the vocabulary"),
        ([5] * 2048, {}, "exceed the context length of 2048"),
        ([5], {"max_new_tokens": 2**63 - 1}, "exceed the context length of 2048"),
        ([5], {"max_new_tokens": -1}, "max_new_tokens must be 0 or more"),
        ([5], {"max_new_tokens": 1.5}, "max_new_tokens cannot be 1.5"),
        ([5], {"temperature": float("nan")}, "temperature must be"),
        ([5], {"top_p": 1.5}, "top_p must be from 0 to 1"),
        ([5], {"stop": [""]}, "must not be empty"),
    ],
)
def test_bad_requests(tiny, ids, options, reason):
    with pytest.raises(frit.ValueError, match=reason):
        tiny.model.generate(ids, **options)


def test_ctrl_c_ends_a_generation(tiny):
    # Python drops a KeyboardInterrupt that lands in a finalizer or a collector's callback, and this process has both.
    program = f"""
        import signal, threading, time
        import frit

        model = frit.llm.load({str(tiny.folder)!r}, device="cpu")
        before = frit.stats().plans_run

        def interrupt_in_mid_generation():
            while frit.stats().plans_run < before + 10:
                time.sleep(0.001)
            signal.raise_signal(signal.SIGINT)

        threading.Thread(target=interrupt_in_mid_generation, daemon=True).start()
        try:
            model.generate_batch([{PROMPT}] * 100, max_new_tokens=2000, ignore_eos=True, max_batch=1)
        except KeyboardInterrupt:
            print(frit.stats().plans_run - before)
    """
    done = run_python(program)
    assert done.returncode == 0, done.stderr
    assert 10 <= int(done.stdout) < 100 * 2000  # The whole job runs at least a plan for each token.


def test_a_folder_without_a_tokenizer_works_on_ids(tiny, folder):
    (folder / "tokenizer.json").unlink()
    model = frit.llm.load(folder)
    assert model.generate(PROMPT, max_new_tokens=3) == tiny.model.generate(PROMPT, max_new_tokens=3)
    for asks_for_text in (lambda: model.tokenizer, lambda: model.generate(PROMPT, stop="x"), lambda: model.chat([])):
        with pytest.raises(frit.FileError, match=r"works on token ids, but not on text: .* has no tokenizer\.json"):
            asks_for_text()


def test_a_repository_with_only_pytorchs_weights(tiny, tmp_path, monkeypatch):
    folder = tmp_path / "older"
    torch.save(save_tiny_llama(folder).state_dict(), folder / "pytorch_model.bin")
    files = {path.name: path.read_bytes() for path in folder.iterdir() if path.suffix != ".safetensors"}
    expected = tiny.model.generate(PROMPT, max_new_tokens=5)
    with mock_hub(monkeypatch, tmp_path / "home", "some/model", files):
        assert frit.llm.load("some/model").generate(PROMPT, max_new_tokens=5) == expected


def test_a_repository_is_fetched_and_then_works_offline(tiny, tmp_path, monkeypatch):
    save_tiny_llama(tmp_path / "sharded", max_shard_size="60KB")
    files = {path.name: path.read_bytes() for path in (tmp_path / "sharded").iterdir()}
    expected = tiny.model.generate(PROMPT, max_new_tokens=5)
    with mock_hub(monkeypatch, tmp_path / "home", "some/model", files | {"pytorch_model.bin": b""}) as hub:
        assert {path.name for path in frit.llm.resolve("some/model").iterdir()} == set(files)
        assert "model.safetensors.index.json" in files
        with pytest.raises(frit.FileError, match=r"not a folder, and fetching it failed.*no such repository"):
            frit.llm.load("other/model")
        hub.status = [503]
        assert frit.llm.load("some/model").generate(PROMPT, max_new_tokens=5) == expected
        with pytest.raises(frit.FileError, match="cannot be reached"):
            frit.llm.load("some/model", revision="b" * 40)
        hub.requests.clear()
        monkeypatch.setenv("HF_HUB_OFFLINE", "1")
        assert frit.llm.load("some/model").tokenizer.encode("hello") == tiny.model.tokenizer.encode("hello")
        for name, reason in [
            (tmp_path / "absent", "there is no folder"),
            (tmp_path, "has no config.json"),
            (tiny.folder / "config.json", "is a file"),
        ]:
            with pytest.raises(frit.FileError, match=reason):
                frit.llm.load(name)
        assert hub.requests == []


def shown(text):
    return "".join(f"\\x{ord(c):02x}" if (c < " " and c not in "\n\t") or "\x7f" <= c < "\xa0" else c for c in text)


def test_frit_generate_spells_out_control_characters(tiny):
    options = {"max_new_tokens": 400, "temperature": 50, "seed": 3, "ignore_eos": True}
    ids = tiny.model.generate(tiny.model.tokenizer.encode("Grüße"), **options)
    text = tiny.model.tokenizer.decode(ids, skip_special_tokens=True)
    flags = ["--max-new-tokens", 400, "--temperature", 50, "--seed", 3, "--ignore-eos", "--device", "cpu"]
    done = run("generate", tiny.folder, "--prompt", "Grüße", *flags)
    assert (done.stdout.decode(), done.stderr) == (shown(text) + "\n", b"") and shown(text) != text
    stops = ["--stop", "never seen", "--stop", "e"]
    done = run("generate", *stops, tiny.folder, "--prompt", "-", *flags, input="Grüße".encode())
    assert done.stdout.decode() == shown(text[: text.index("e")]) + "\n"
    done = run("generate", tiny.folder, "--prompt", "", "--device", "cpu")
    assert done.returncode == 1 and b"the prompt is empty" in done.stderr


def test_frit_chat_remembers_the_conversation(tiny, folder):
    messages, answers = [{"role": "system", "content": "Be brief"}], []
    for line in ("hello", "and then?"):
        messages.append({"role": "user", "content": line})
        answers.append(tiny.model.chat(messages, max_new_tokens=8))
        messages.append({"role": "assistant", "content": answers[-1]})
    typed = b"hello\r\n\n\xff\n" + b"1" * 3000 + b"\nand then?\n/clear\nhello\n"
    done = run("chat", folder, "--system", "Be brief", "-n", 8, "--device", "cpu", input=typed)
    assert done.stdout.decode() == "".join(shown(answer) + "\n" for answer in [*answers, answers[0]])
    assert done.returncode == 0 and b"not valid UTF-8" in done.stderr and b"exceed the context" in done.stderr
    (folder / "tokenizer_config.json").unlink()
    done = run("chat", folder, "--device", "cpu", input=b"")
    assert done.returncode == 1 and b"no chat template" in done.stderr
