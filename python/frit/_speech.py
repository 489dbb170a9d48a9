"""From speech to text."""

from __future__ import annotations

import os
from typing import NamedTuple

from ._arguments import DeviceLike
from ._components import native_llm
from ._core import DType
from ._handle import raw
from ._io import PathLike
from ._models import native_options
from ._tensor import Tensor, wrap


def read_audio(path: PathLike, sample_rate: int = 16000) -> Tensor:
    """Reads WAV, FLAC, Ogg or MP3 as float32 [samples] on the CPU. It averages the channels, and resamples."""
    return wrap(native_llm.read_audio(path, sample_rate))


def decode_audio(data: bytes, sample_rate: int = 16000, max_seconds: float | None = None) -> Tensor:
    """`read_audio` for a file's contents. A sound that is longer than `max_seconds` raises `FileError`."""
    return wrap(native_llm.decode_audio(data, sample_rate, max_seconds))


class Segment(NamedTuple):
    """Its times are in seconds."""

    start: float
    end: float
    text: str
    tokens: list[int]


class Transcript(NamedTuple):
    text: str
    language: str
    segments: list[Segment]

    def to_srt(self) -> str:
        """The segments as SubRip subtitles."""
        return native_llm.to_srt([native_llm.Segment(*segment) for segment in self.segments])

    def to_vtt(self) -> str:
        """The segments as WebVTT subtitles."""
        return native_llm.to_vtt([native_llm.Segment(*segment) for segment in self.segments])


class Transcriber:
    """A Whisper model with its tokenizer. A sound is a file, or floats [samples] at `sample_rate`."""

    def __init__(
        self,
        name: PathLike,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
        *,
        revision: str = "main",
        local_files_only: bool = False,
        progress: bool = True,
    ) -> None:
        options = native_options(device, dtype, revision, local_files_only, progress)
        self._native = native_llm.Transcriber(os.fsdecode(name), options)
        self.name: str = self._native.name()
        self.sample_rate: int = self._native.sample_rate()

    def _samples(self, sound: PathLike | Tensor) -> Tensor:
        return sound if isinstance(sound, Tensor) else read_audio(sound, self.sample_rate)

    def transcribe(
        self,
        sound: PathLike | Tensor,
        *,
        language: str | None = None,
        translate: bool = False,
        timestamps: bool = False,
        sequential: bool = False,
        batch_size: int = 8,
        max_new_tokens: int | None = None,
        progress: bool = False,
    ) -> Transcript:
        """A long sound is cut at pauses into windows that run in batches. With `sequential`, each window starts at the
        last timestamp of the one before, as in transformers. `timestamps` makes a segment of each phrase."""
        options = native_llm.TranscribeOptions(language or "", translate, timestamps, sequential, batch_size)
        options.progress = progress
        if max_new_tokens is not None:
            options.max_new_tokens = max_new_tokens
        found = self._native.transcribe(raw(self._samples(sound)), options)
        segments = [Segment(one.start, one.end, one.text, one.tokens) for one in found.segments]
        return Transcript(found.text, found.language, segments)

    def features(self, sound: PathLike | Tensor) -> Tensor:
        """One row of `input_features`, for training: the log-mel spectrogram of at most 30 s."""
        return wrap(self._native.features(raw(self._samples(sound))))
