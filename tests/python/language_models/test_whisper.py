"""Whisper, audio files and `frit transcribe`. speech.ogg was spoken by Piper's LJ Speech voice."""

import copy
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from scipy.io import wavfile

import frit
from frit.models import Segment, Transcriber, Transcript, read_audio
from support import counting, sampled, to_frit
from tiny_encoders import change_config
from tiny_media import LETTERS, WHISPER_IDS, assert_matches, save_model, save_whisper

SPEECH = Path(__file__).with_name("speech.ogg")
LABELS = torch.tensor([[4, 9, 27, -100], [11, 4, 4, 27]])
CASES = [("WhisperForConditionalGeneration", {"labels": LABELS}), ("WhisperModel", {"decoder_input_ids": LABELS % 9})]


def tones(seconds, seed=0):
    """Ten random notes a second, over some noise."""
    random, count = np.random.default_rng(seed), int(16000 * seconds)
    pitches = np.repeat(random.uniform(0.05, 2.5, count // 1600 + 1), 1600)[:count]
    return (0.3 * np.sin(np.cumsum(pitches)) + 0.001 * random.standard_normal(count)).astype(np.float32)


def reference_segments(model, extractor, samples, **options):
    """transformers' times and text tokens, less those of the windows that start in the padding after a short sound."""
    padding = "max_length" if len(samples) < extractor.n_samples else "longest"
    features = extractor(samples, sampling_rate=16000, return_tensors="pt", truncation=False, padding=padding)
    found = model.generate(features.input_features, return_segments=True, **{"task": "transcribe"} | options)
    end, seconds = model.generation_config.eos_token_id, len(samples) / 16000
    rows, heard = [], 0.0
    for one in (segments := found["segments"][0]):
        if one["idxs"][0] == segments[0]["idxs"][0] and heard > seconds - 0.01:
            break
        heard, ids = float(one["end"]), [x for x in one["tokens"].tolist() if x < end]
        rows.append((round(min(float(one["start"]), seconds), 2), round(min(heard, seconds), 2), ids))
    return [row for row in rows if row[2]]


def segments_of(transcript):
    return [(round(one.start, 2), round(one.end, 2), one.tokens) for one in transcript.segments]


def spoken(segments):
    """The tiny model's segments that have more than spaces."""
    return [segment for segment in segments if set(segment[2]) != {len(LETTERS) - 1}]


def run(*words, **options):
    command = ["frit", "transcribe", *map(str, words), "--device", "cpu"]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)


@pytest.mark.parametrize(("architecture", "inputs"), sampled(CASES, set(), software_only=True))
def test_results_and_gradients(device, tmp_path, architecture, inputs):
    reference = save_model(tmp_path, architecture)
    features = torch.randn(2, 8, 100, generator=torch.Generator().manual_seed(1))
    assert_matches(frit.models.load(tmp_path, device=device), reference, inputs | {"input_features": features}, device)


def test_features_and_timestamps(device, tmp_path):
    model, extractor = save_whisper(tmp_path)
    transcriber, samples = Transcriber(tmp_path, device), tones(2.5)
    for part in (samples[:9000], samples[:16000]):
        expected = extractor(part, sampling_rate=16000).input_features[0]
        np.testing.assert_allclose(transcriber.features(frit.asarray(part)).numpy(), expected, atol=1e-4)
    expected = spoken(reference_segments(model, extractor, samples, return_timestamps=True))
    assert len(expected) > 3
    assert segments_of(transcriber.transcribe(frit.asarray(samples), sequential=True)) == expected
    with counting() as grown:
        transcriber.transcribe(frit.asarray(samples), sequential=True)
    assert grown.plans_built == 0 and grown.cpu_fallbacks == 0


@pytest.mark.parametrize("timestamps", [False, True])
def test_a_long_sound_is_cut_at_pauses_and_runs_in_batches(tmp_path, timestamps):
    model, extractor = save_whisper(tmp_path)
    samples = tones(4.2, seed=1)
    for pause in (12000, 27000, 39000, 53000):
        samples[pause - 100 : pause + 100] = 0
    transcriber, only_letters = Transcriber(tmp_path), copy.deepcopy(model.generation_config)
    only_letters.suppress_tokens = list(range(26, model.config.vocab_size))
    only_letters.save_pretrained(tmp_path)  # Each clip then is one segment.
    whole = Transcriber(tmp_path).transcribe(frit.asarray(samples)).segments
    cuts = [round(one.start * 16000) for one in whole]
    assert cuts == pytest.approx([0, 12000, 27000, 39000, 53000], abs=30) and whole[-1].end == 4.2
    expected = [
        ids
        for clip in np.split(samples, cuts[1:])
        for _, _, ids in spoken(reference_segments(model, extractor, clip, language="de", return_timestamps=timestamps))
    ]
    found = transcriber.transcribe(frit.asarray(samples), language="German", timestamps=timestamps, batch_size=3)
    assert [one.tokens for one in found.segments] == expected and found.language == "de"
    assert found.text == "".join(LETTERS[x] for ids in expected for x in ids).replace("Ġ", " ").strip()


def test_each_step_is_one_cached_plan(tmp_path):
    model, _ = save_whisper(tmp_path)
    model.generation_config.suppress_tokens.append(WHISPER_IDS["endoftext"])
    model.generation_config.save_pretrained(tmp_path)
    transcriber, samples, counts = Transcriber(tmp_path), frit.asarray(tones(1)), []
    for tokens in (3, 3, 19):
        with counting() as grown:
            transcriber.transcribe(samples, max_new_tokens=tokens)
        counts.append(grown)
    assert counts[2].plans_run - counts[1].plans_run == 16 and counts[2].plans_built == 1


def test_languages_translation_and_weights_that_float16_holds(tmp_path):
    model, extractor = save_whisper(tmp_path)
    model.half().float().save_pretrained(tmp_path)
    transcriber, samples = Transcriber(tmp_path), tones(1)
    features = extractor(samples, sampling_rate=16000, return_tensors="pt").input_features
    found = transcriber.transcribe(frit.asarray(samples), translate=True)
    assert WHISPER_IDS[found.language] == model.detect_language(features).item()
    assert segments_of(found) == reference_segments(model, extractor, samples, task="translate")
    model.generation_config.language = "french"
    model.generation_config.save_pretrained(tmp_path)
    assert Transcriber(tmp_path).transcribe(frit.asarray(samples)).language == "fr"
    assert transcriber.transcribe(frit.zeros(0)).text == ""


def test_a_model_for_english_alone(tmp_path):
    model, extractor = save_whisper(tmp_path)
    model.generation_config.is_multilingual = False
    del model.generation_config.lang_to_id, model.generation_config.task_to_id
    model.generation_config.save_pretrained(tmp_path)
    transcriber, samples = Transcriber(tmp_path), tones(1)
    found = transcriber.transcribe(frit.asarray(samples), timestamps=True)
    assert segments_of(found) == spoken(
        reference_segments(model, extractor, samples, task=None, return_timestamps=True)
    )
    with pytest.raises(frit.ValueError, match="only English"):
        transcriber.transcribe(frit.asarray(samples), language="de")


@pytest.mark.parametrize(("rate", "dtype"), [(44100, np.int16), (8000, np.float32), (16000, np.int32)])
def test_audio_is_mixed_and_resampled(tmp_path, rate, dtype):
    def wave(rate, hertz):
        return np.sin(2 * np.pi * hertz * np.arange(2 * rate) / rate)

    beyond = 0.2 * wave(rate, 9000) if rate > 18000 else 0  # It must not come back as an alias.
    channels = np.stack([0.7 * wave(rate, 440) + beyond, 0.3 * wave(rate, 440)], 1)
    path = tmp_path / "größe 声.mp3"
    wavfile.write(path, rate, (channels * (1 if dtype == np.float32 else np.iinfo(dtype).max)).astype(dtype))
    samples = read_audio(path).numpy()
    assert samples.shape == (32000,)
    np.testing.assert_allclose(samples[400:-400], 0.5 * wave(16000, 440)[400:-400], atol=1e-4)


def test_subtitles_and_the_command(tmp_path):
    segments = [Segment(0.0, 1.2346, "Grüß\n\ndich --> da", []), Segment(3599.9996, 36000.5, "<b>", [])]
    assert Transcript("", "de", segments).to_srt() == (
        "1\n00:00:00,000 --> 00:00:01,235\nGrüß  dich -- > da\n\n2\n01:00:00,000 --> 10:00:00,500\n<b>\n\n"
    )
    save_whisper(tmp_path)
    wavfile.write(audio := tmp_path / "a.wav", 16000, tones(1.7))
    transcriber = Transcriber(tmp_path)
    with audio.open("rb") as piped:
        assert run(tmp_path, "-", stdin=piped).stdout == transcriber.transcribe(audio).text + "\n"
    timed = transcriber.transcribe(audio, timestamps=True, language="fr")
    assert run(tmp_path, audio, "--language", "fr", "-o", tmp_path / "a.SRT").returncode == 0
    assert (tmp_path / "a.SRT").read_text() == timed.to_srt() != ""
    lines = run(tmp_path, audio, "--language", "fr", "--timestamps").stdout.splitlines()
    assert lines == [f"{one.start:.2f}\t{one.end:.2f}\t{one.text}" for one in timed.segments]
    assert "replace the recording" in run(tmp_path, audio, "-o", audio).stderr


def test_refusals(tmp_path):
    save_whisper(tmp_path, apply_spec_augment=True)
    transcriber, model, sound = Transcriber(tmp_path), frit.models.load(tmp_path), frit.zeros(99)
    (tmp_path / "a.m4a").write_bytes(b"\0\0\0\x20ftypM4A " + bytes(99))
    wavfile.write(tmp_path / "nan.wav", 16000, np.float32([0, np.nan]))
    wavfile.write(tmp_path / "slow.wav", 1, np.float32([0, 1]))
    labels = to_frit(LABELS)
    for call, error, message in [
        (lambda: read_audio(tmp_path / "a.m4a"), frit.FileError, r"a\.m4a.*convert"),
        (lambda: read_audio(tmp_path / "gone.wav"), frit.FileError, r"gone\.wav.*No such file"),
        (lambda: read_audio(tmp_path / "nan.wav"), frit.FileError, "not finite"),
        (lambda: read_audio(tmp_path / "slow.wav"), frit.FileError, "rate of 1 "),
        (lambda: transcriber.transcribe(sound, language="nl"), frit.ValueError, "'nl'; its codes are en de fr"),
        (lambda: transcriber.transcribe(sound[None]), frit.ValueError, r"floats \[samples\]"),
        (lambda: transcriber.transcribe(sound, max_new_tokens=21), frit.ValueError, "from 1 to 20"),
        (lambda: transcriber.features(frit.zeros(16001)), frit.ValueError, "at most 16000"),
        (lambda: model(frit.zeros((2, 8, 99)), labels=labels), frit.ValueError, r"\[batch, 8, 100\]"),
        (lambda: model.train()(frit.zeros((2, 8, 100)), labels=labels), frit.ValueError, "apply_spec_augment"),
        (lambda: frit.models.TextToText(tmp_path), frit.FileError, "frit transcribe"),
    ]:
        with pytest.raises(error, match=message):
            call()
    change_config(tmp_path, scale_embedding=True)
    with pytest.raises(frit.FileError, match="scale_embedding"):
        frit.models.load(tmp_path)


def published(name):
    kinds = (transformers.WhisperForConditionalGeneration, transformers.WhisperProcessor)
    return [kind.from_pretrained(name) for kind in kinds]


def words_of(text):
    return re.findall(r"[a-z]+", text.lower())


def test_published_whisper_hears_the_clip():
    done = run("openai/whisper-tiny", SPEECH)
    assert "bring a warm coat because the wind is cold on the water" in " ".join(words_of(done.stdout))
    assert "Language: en" in done.stderr


@pytest.mark.sweep
@pytest.mark.parametrize("name", ["openai/whisper-tiny", "openai/whisper-base"])
def test_published_models(device, name):
    model, processor = published(name)
    transcriber, clip, extractor = Transcriber(name, device), read_audio(SPEECH).numpy(), processor.feature_extractor
    features = extractor(clip, sampling_rate=16000, return_tensors="pt").input_features
    np.testing.assert_allclose(transcriber.features(SPEECH).numpy(), features[0], atol=1e-3)
    labels = model.generate(features)
    assert transcriber.transcribe(SPEECH).text == processor.decode(labels[0], skip_special_tokens=True).strip()
    long = np.concatenate([clip, clip[60000:], clip[:120000], clip, clip[60000:]])
    for samples in (clip, long):
        found = transcriber.transcribe(frit.asarray(samples), timestamps=True, sequential=True)
        assert segments_of(found) == reference_segments(model, extractor, samples, return_timestamps=True)
    model.model.encoder.embed_positions.requires_grad_(False)  # As its class has it; `from_pretrained` thaws it.
    inputs = {"input_features": features, "labels": labels}
    assert_matches(frit.models.load(name, device=device), model, inputs, device, "float16")
