"""Reads audio for `speech_to_text` where torchaudio has lost sox (2.9 on), or cannot load its compiled part."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import logging
import os
import sys
from types import ModuleType
from typing import Any

import numpy as np
import torch

logger = logging.getLogger("fairseq.data.audio")


@functools.cache
def _import_error(name: str) -> Exception | None:
    try:
        importlib.import_module(name)
    except (ImportError, OSError) as error:
        return error
    return None


@functools.cache
def _warn_once(message: str) -> None:
    logger.warning(message)


def convert_waveform_without_sox(
    waveform: Any,
    sample_rate: int,
    normalize_volume: bool = False,
    to_mono: bool = False,
    to_sample_rate: int | None = None,
) -> tuple[Any, int]:
    """sox's `gain -n`, `rate` and `channels 1`, in fairseq's order, on channels x samples."""
    samples = np.asarray(waveform)
    if normalize_volume and samples.any():
        samples = samples / np.abs(samples).max()
    if to_sample_rate is not None and to_sample_rate != sample_rate:
        from scipy.signal import resample_poly

        _warn_once("torchaudio has no sox, so SciPy resamples the audio; its filter differs slightly from sox's")
        samples = resample_poly(samples, to_sample_rate, sample_rate, axis=1).astype(samples.dtype)
        sample_rate = to_sample_rate
    if to_mono and len(samples) > 1:
        samples = samples.mean(axis=0, keepdims=True)
    return (torch.from_numpy(samples) if torch.is_tensor(waveform) else samples), sample_rate


@functools.cache
def _kaldi_features_alone() -> ModuleType:
    """torchaudio's filter banks are plain torch code, so they run even if its CUDA build lies beside a CPU torch."""
    package: Any = importlib.util.find_spec("torchaudio")
    path = os.path.join(os.path.dirname(package.origin), "compliance", "kaldi.py")
    spec: Any = importlib.util.spec_from_file_location("torchaudio_kaldi_features", path)
    module = importlib.util.module_from_spec(spec)
    sys.modules["torchaudio"] = ModuleType("torchaudio")  # the file imports it, but only its MFCCs use it
    try:
        spec.loader.exec_module(module)
    finally:
        del sys.modules["torchaudio"]
    return module


def work_without_sox(audio_utils: Any) -> None:
    convert_with_sox = audio_utils.convert_waveform
    torchaudio_fbank = audio_utils._get_torchaudio_fbank

    def convert_waveform(*args: Any, **kwargs: Any) -> Any:
        convert = convert_waveform_without_sox if _import_error("torchaudio.sox_effects") else convert_with_sox
        return convert(*args, **kwargs)

    def fbank(waveform: Any, sample_rate: int, n_bins: int = 80) -> Any:
        if not isinstance(_import_error("torchaudio"), OSError):
            return torchaudio_fbank(waveform, sample_rate, n_bins)
        kaldi = _kaldi_features_alone()
        return kaldi.fbank(torch.from_numpy(waveform), num_mel_bins=n_bins, sample_frequency=sample_rate).numpy()

    audio_utils.convert_waveform = convert_waveform
    audio_utils._get_torchaudio_fbank = fbank
