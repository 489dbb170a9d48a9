"""The server's embeddings, transcriptions and choice of models, as clients see them."""

import io
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.io import wavfile

import frit
from frit.models import Embedder, Segment, Transcriber, Transcript, decode_audio, read_audio
from frit.serve import Server
from serve_support import ask, client_of, metrics, program, send, wait_for, wait_until
from tiny_encoders import save_encoder, save_tokenizer
from tiny_media import save_whisper
from tiny_models import save_tiny_llama

SPEECH = Path(__file__).with_name("speech.ogg")
TEXTS = ["a b c", "z", "", "q " * 500]


def wav_of(seconds, rate=16000):
    samples = 0.3 * np.sin(np.arange(int(seconds * rate)) ** 1.2 / 20)
    wavfile.write(file := io.BytesIO(), rate, samples.astype(np.float32))
    return file.getvalue()


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    bert, whisper, llama = map(tmp_path_factory.mktemp, ("bert", "whisper", "llama"))
    reference, tokenizer = save_encoder(bert, "BertModel"), save_tokenizer(bert)
    save_whisper(whisper)
    save_tiny_llama(llama)
    models = {"embedder": Embedder(bert, "cpu"), "transcriber": Transcriber(whisper, "cpu")}
    with Server(frit.llm.load(llama, device="cpu"), port=0, max_audio_bytes=3 << 20, **models) as server:
        folders = {"bert": bert, "whisper": whisper, "llama": llama}
        client = client_of(server.port)
        yield SimpleNamespace(
            **folders, **models, reference=reference, tokenizer=tokenizer, client=client, port=server.port
        )


def test_embeddings_are_those_of_transformers(tiny):
    import openai

    tiny.tokenizer.enable_truncation(tiny.embedder.max_length)
    rows = [tiny.tokenizer.encode(text).ids for text in TEXTS]
    with torch.no_grad():
        expected = [tiny.reference(torch.tensor([row])).last_hidden_state[0].mean(0) for row in rows]
    assert tiny.embedder.tokenize(TEXTS) == rows
    create = tiny.client.embeddings.create
    replies = [create(model="any", input=given) for given in (TEXTS, rows)]  # The client asks for base64.
    replies.append(create(model="any", input=TEXTS, encoding_format="float", dimensions=16))
    for reply in replies:
        openai.types.CreateEmbeddingResponse.model_validate(reply.to_dict())
        assert [item.index for item in reply.data] == [0, 1, 2, 3] and reply.model == str(tiny.bert)
        assert reply.usage.prompt_tokens == reply.usage.total_tokens == sum(map(len, rows))
        np.testing.assert_allclose([item.embedding for item in reply.data], np.stack(expected), atol=1e-5)
    assert np.array_equal(*(np.float32(reply.data[0].embedding) for reply in replies[1:]))
    for one in (TEXTS[0], rows[0]):
        np.testing.assert_allclose(create(model="any", input=one).data[0].embedding, expected[0], atol=1e-5)


def test_langchain_embeds(tiny):
    from langchain_openai import OpenAIEmbeddings

    theirs = OpenAIEmbeddings(base_url=str(tiny.client.base_url), api_key="unused", check_embedding_ctx_length=False)
    with ThreadPoolExecutor(4) as pool:
        queries = list(pool.map(theirs.embed_query, TEXTS))
    for embeddings in (theirs.embed_documents(TEXTS), queries):
        np.testing.assert_allclose(embeddings, tiny.embedder.embed(TEXTS).numpy(), atol=1e-5)


def test_bad_embedding_requests_are_told_why(tiny):
    for request, reason in [
        ({}, "'input' must be"),
        ({"input": []}, "'input' must be"),
        ({"input": ["a", [1]]}, "'input' must be"),
        ({"input": [1.5]}, "'input' must be"),
        ({"input": [[]]}, "row 0 has 0 tokens"),
        ({"input": [[1], [9906]]}, "row 1 has token 9906"),
        ({"input": [1] * 141}, "from 1 to 140"),
        ({"input": ["a"] * 2049}, "over 2048"),
        ({"input": "a", "dimensions": 8}, "which is 16"),
        ({"input": "a", "encoding_format": "hex"}, "'float' or 'base64'"),
    ]:
        status, reply = ask(tiny.port, "/v1/embeddings", request)
        assert status == 400 and reason in reply["error"]["message"]


@pytest.mark.filterwarnings("ignore:deprecated")  # OpenAI is retiring its translations.
def test_transcriptions_in_each_format(tiny):
    sound, audio = wav_of(2.5, 8000), tiny.client.audio
    request = {"model": "any", "file": ("sound.wav", sound)}
    plain, timed = (tiny.transcriber.transcribe(decode_audio(sound), timestamps=times) for times in (False, True))
    assert plain.text and audio.transcriptions.create(**request, temperature=0).text == plain.text
    for name, expected in {"text": plain.text + "\n", "srt": timed.to_srt(), "vtt": timed.to_vtt()}.items():
        assert audio.transcriptions.create(**request, response_format=name) == expected
    reply = audio.transcriptions.create(**request, response_format="verbose_json", timestamp_granularities=["segment"])
    assert (reply.text, reply.language, reply.duration) == (timed.text, timed.language, 2.5)
    assert [Segment(one.start, one.end, one.text, one.tokens) for one in reply.segments] == timed.segments
    german = tiny.transcriber.transcribe(decode_audio(sound), language="de")
    assert audio.transcriptions.create(**request, language="de").text == german.text
    english = tiny.transcriber.transcribe(decode_audio(sound), translate=True)
    assert audio.translations.create(**request).text == english.text != plain.text


def test_bad_transcription_requests_are_told_why(tiny):
    import openai

    for changes, reason in [
        ({"file": b""}, "'file' must be"),
        ({"file": b"no sound" * 300_000}, "it is not WAV"),  # Larger than other bodies may be.
        ({"file": b"0" * (3 << 20)}, "larger than the limit"),
        ({"file": SPEECH.read_bytes()[:200]}, "decode_audio"),
        ({"language": "elvish"}, "elvish"),
        ({"response_format": "xml"}, "'response_format' must be"),
        ({"prompt": "Names"}, "'prompt' is not supported"),
        ({"temperature": 0.5}, "'temperature' must be 0"),
        ({"stream": True}, "'stream' is not supported"),
        ({"timestamp_granularities": ["word"]}, "must be 'segment'"),
        ({"extra_body": {str(i): "a" for i in range(100)}}, "over 64 fields"),
    ]:
        with pytest.raises(openai.APIStatusError, match=reason) as refusal:
            tiny.client.audio.transcriptions.create(**{"model": "any", "file": wav_of(0.1)} | changes)
        assert refusal.value.status_code in (400, 413)
    path = "/v1/audio/transcriptions"
    assert ask(tiny.port, path, {})[0] == 415
    for kind in ("multipart/form-data", "multipart/form-data; boundary=b"):
        assert ask(tiny.port, path, b"--b\r\nbroken", {"Content-Type": kind})[0] == 400


def test_sounds_in_memory_and_webvtt():
    assert np.array_equal(decode_audio(SPEECH.read_bytes()).numpy(), read_audio(SPEECH).numpy())
    with pytest.raises(frit.FileError, match="longer than 1 seconds"):
        decode_audio(SPEECH.read_bytes(), max_seconds=1)
    subtitles = Transcript("", "en", [Segment(0.5, 3661, "<b> &\n\n-->", [])]).to_vtt()
    assert subtitles == "WEBVTT\n\n00:00:00.500 --> 01:01:01.000\n&lt;b> &amp;  -- >\n\n"


@pytest.mark.sweep
def test_a_long_transcription_fills_the_queue_until_its_client_leaves(tiny):
    def upload(seconds):
        head = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n'
        body = head + wav_of(seconds, 1000) + b"\r\n--b--\r\n"
        return server.port, "/v1/audio/transcriptions", body, {"Content-Type": "multipart/form-data; boundary=b"}

    with Server(tiny.transcriber, port=0, max_queue=0) as server:
        plans, long = frit.stats().plans_run, send(*upload(3000))
        wait_until(lambda: frit.stats().plans_run > plans)
        assert ask(*upload(0.1))[1]["error"]["code"] == "queue_full"
        long.close()
        wait_until(lambda: metrics(server.port).get('http_responses_total{code="499"}') == 1)
        assert ask(*upload(0.1))[0] == 200


def test_the_program_finds_each_models_role(tiny):
    listed = [entry.id for entry in tiny.client.models.list()]
    assert listed == [str(tiny.llama), str(tiny.bert), str(tiny.whisper)]
    with program(tiny.bert, "--model-name", "main", "--transcription-model", tiny.whisper) as (_, port):
        assert [entry.id for entry in client_of(port).models.list()] == ["main", str(tiny.whisper)]
        assert ask(port, "/v1/embeddings", {"input": "a"})[0] == ask(port, "/metrics")[0] == 200
        status, reply = ask(port, "/v1/responses", {"input": "a"})
        assert (status, reply["error"]["message"]) == (404, "this server has no language model")
    with program(tiny.whisper) as (_, port):
        assert client_of(port).audio.transcriptions.create(model="any", file=wav_of(1)).text
        assert "--embedding-model" in ask(port, "/v1/embeddings", {"input": "a"})[1]["error"]["message"]
    for arguments, reason in [
        ([], "MODEL is required"),
        ([tiny.bert, "--cache-bits", "8"], "only a language model"),
        ([tiny.bert, "--embedding-model", tiny.bert], "only one model of each kind"),
    ]:
        done = subprocess.run(["frit", "serve", "--device", "cpu", *arguments], capture_output=True, text=True)
        assert done.returncode != 0 and reason in done.stderr


def test_the_programs_adapters_cache_and_drafts(tiny, tmp_path):
    import peft
    import transformers

    from tiny_models import assert_greedy

    references = {"any": transformers.LlamaForCausalLM.from_pretrained(tiny.llama)}
    for name in ("first", "second"):
        settings = peft.LoraConfig(target_modules="all-linear", init_lora_weights=False, task_type="CAUSAL_LM")
        references[name] = peft.get_peft_model(transformers.LlamaForCausalLM.from_pretrained(tiny.llama), settings)
        references[name].eval().save_pretrained(tmp_path / name)
    references["named"] = references.pop("second")
    prompt = list(range(5, 105))

    def generate(name):
        ids = ask(port, "/v1/generate", {"model": name, "token_ids": prompt})[1]["generated_ids"]
        return ids[len(prompt) :]

    adapters = ["--adapter", tmp_path / "first", "--adapter", f"named={tmp_path / 'second'}"]
    with program(tiny.llama, *adapters, "--draft-model", tiny.llama, "--draft-tokens", "3") as (_, port):
        with ThreadPoolExecutor(3) as pool:
            for name, ids in zip(references, pool.map(generate, references), strict=True):
                assert_greedy(references[name], prompt, ids)
        generate("any")
        wait_for(port, requests_running=0)
        usual = metrics(port)
        assert usual["accepted_tokens_total"] > 0 and usual["cached_tokens_total"] > 0
    with program(tiny.llama, "--no-prefix-cache", "--cache-bits", "8", "--max-cache-bytes", "32KiB") as (_, port):
        assert generate("any") == generate("any")
        wait_for(port, requests_running=0, cached_tokens_total=0, prompt_tokens_total=200)
        assert ask(port, "/v1/models")[1]["data"][0]["max_model_len"] > 2 * (32 << 10) / 256  # Bytes in float32.


@pytest.mark.parametrize("count", [1000, pytest.param(10_000, marks=pytest.mark.sweep)])
def test_memory_stays_flat_under_64_clients(tiny, monkeypatch, count):
    """Each prompt is new to the prefix cache. With one arena, malloc's own growth for each thread hides no leak."""
    monkeypatch.setenv("MALLOC_ARENA_MAX", "1")
    schema = {"type": "json_schema", "schema": {"type": "array", "items": {"type": "integer"}}}

    def client(number):
        words = " ".join(map(str, range(number, number + 2)))
        limits = {"max_tokens": 8, "max_output_tokens": 8, "stream": number % 2 == 0}
        path, request = [
            ("/v1/chat/completions", {"messages": [{"role": "user", "content": words}]}),
            ("/v1/responses", {"input": words, "text": {"format": schema}}),
            ("/v1/embeddings", {"input": words}),
        ][number % 3]
        if number % 10 == 0:
            return send(port, path, request | limits).close()
        assert ask(port, path, request | limits)[0] == 200

    def memory_after(numbers):
        with ThreadPoolExecutor(64) as pool:
            list(pool.map(client, numbers))
        wait_for(port, requests_running=0, requests_waiting=0, cache_used_bytes=0)
        status = Path(f"/proc/{process.pid}/status").read_text()
        return int(re.search(r"RssAnon:\s*(\d+) kB", status)[1]), metrics(port)["cache_bytes"]

    limits = ["--max-batch", "4", "--prefill-chunk", "16", "--max-cache-bytes", "128KiB"]  # So there are few plans.
    with program(tiny.llama, "--embedding-model", tiny.bert, *limits) as (process, port):
        (resident, cache), (resident_later, cache_later) = (
            memory_after(range(count * i, count * (i + 1))) for i in (1, 2)
        )
    print("KiB resident:", resident, resident_later)
    assert cache_later == cache and resident_later - resident < 2000


@pytest.mark.sweep
def test_published_models_through_the_program():
    from langchain_openai import OpenAIEmbeddings

    with program("openai/whisper-tiny", "--embedding-model", "sentence-transformers/all-MiniLM-L6-v2") as (_, port):
        client = client_of(port)
        assert "bring a warm coat" in client.audio.transcriptions.create(model="any", file=SPEECH).text.lower()
        theirs = OpenAIEmbeddings(base_url=str(client.base_url), api_key="unused", check_embedding_ctx_length=False)
        cat, kitten, shares = np.array(theirs.embed_documents(["A cat sleeps", "A kitten naps", "Shares fell"]))
        assert cat @ kitten > 0.5 > 0.2 > cat @ shares
