import re
import tracemalloc

import librosa
import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastnmf._audio import clips as audio_clips
from fastnmf._audio.decoding import AUDIO_SUFFIXES
from fastnmf.speech import AudioFile, read_clip

RATE = 16_000
PCM = (10_000 * np.sin(2 * np.pi * 440 * np.arange(RATE) / RATE) * np.hanning(RATE)).astype(np.int16)
TONE = PCM / np.float32(32768)


@pytest.fixture
def wav(tmp_path):
    path = tmp_path / "tône 音.wav"
    soundfile.write(path, PCM, RATE)
    return path


@pytest.mark.parametrize("container", ["WAV", "FLAC", "AIFF", "AU", "NIST", "RF64"])
def test_lossless_formats_give_same_samples(tmp_path, container):
    soundfile.write(tmp_path / "clip", PCM, RATE, format=container)
    signal, rate = read_clip(tmp_path / "clip")
    assert (rate, signal.dtype) == (RATE, np.float32)
    assert_array_equal(signal, TONE)


@pytest.mark.parametrize("suffix", ["ogg", "mp3"])
def test_lossy_formats_give_nearly_same_samples(tmp_path, suffix):
    soundfile.write(tmp_path / f"clip.{suffix}", TONE, RATE)
    assert_allclose(read_clip(tmp_path / f"clip.{suffix}")[0], TONE, atol=0.02)


def test_real_files_of_every_format_match_soundfile(data_dir):
    paths = [path for path in (data_dir / "audio-formats").glob("*/*") if path.suffix in AUDIO_SUFFIXES]
    assert len(paths) > 40
    for path in paths:
        expected, rate = soundfile.read(path, always_2d=True)
        signal, read_rate = read_clip(path)
        assert read_rate == rate
        assert_allclose(signal, expected.mean(axis=1), atol=1e-6, err_msg=str(path))


@pytest.mark.parametrize(
    "samples",
    [
        TONE,
        TONE.astype(">f8"),
        TONE.tolist(),
        PCM,
        PCM.astype(np.int32) << 16,
        [TONE, TONE],
        np.c_[TONE, TONE],
    ],
    ids=["float32", "big-endian", "list", "int16", "int32", "channels first", "channels last"],
)
def test_every_layout_of_a_signal_gives_same_samples(samples):
    assert_array_equal(read_clip((samples, RATE))[0], TONE)


def test_unsigned_pcm_is_centered():
    assert read_clip((np.array([0, 128, 192], np.uint8), RATE))[0].tolist() == [-1, 0, 0.5]


def test_channels_are_averaged_and_left_unchanged():
    stereo = np.c_[TONE, np.zeros_like(TONE)]
    assert_array_equal(read_clip((stereo, RATE))[0], TONE / 2)
    assert_array_equal(stereo[:, 0], TONE)


@pytest.mark.parametrize("polarities", [(1, -1), (1, -1, -1, 1), (1, 1, -1)])
def test_channels_in_opposite_phase_do_not_cancel(polarities):
    assert_allclose(read_clip((np.outer(TONE, polarities), RATE))[0], TONE, atol=1e-7)


def test_opposite_offsets_do_not_invert_channel():
    assert_allclose(read_clip((np.c_[TONE + 0.5, TONE - 0.5], RATE))[0], TONE, atol=1e-7)


def test_resampling_matches_librosa(wav):
    assert_allclose(read_clip(wav, sample_rate=11_025)[0], librosa.load(wav, sr=11_025)[0], atol=1e-6)


@pytest.mark.parametrize("suffix", ["wav", "flac"])
def test_start_and_end_select_exact_samples(tmp_path, suffix):
    path = tmp_path / f"long.{suffix}"
    soundfile.write(path, PCM, RATE)

    @given(st.lists(st.integers(0, RATE), min_size=2, max_size=2, unique=True).map(sorted))
    def check_span(span):
        clip = AudioFile(path, start=span[0] / RATE, end=span[1] / RATE)
        assert_array_equal(read_clip(clip)[0], TONE[span[0] : span[1]])
        assert audio_clips.read_clip_info(clip) == (RATE, (span[1] - span[0]) / RATE)

    check_span()


def test_missing_or_rounded_end_is_end_of_recording(wav):
    for end in (None, 1.01):
        assert_array_equal(read_clip(AudioFile(wav, start=0.5, end=end))[0], TONE[RATE // 2 :])


@pytest.mark.parametrize(
    ("start", "end", "cause"),
    [
        (1, None, "past the end"),
        (0, 500, "past the end"),
        (-1, 1, "0 <="),
        (0.5, 0.2, "0 <="),
        (np.nan, 1, "0 <="),
    ],
)
def test_span_outside_recording_is_rejected(wav, start, end, cause):
    with pytest.raises(ValueError, match=f"{wav.name}.*{cause}"):
        read_clip(AudioFile(wav, start=start, end=end))


@pytest.mark.parametrize("name", ["clip.raw", "clip.PCM", "clip.au", "clip.vox"])
def test_headerless_pcm_is_read_only_at_a_given_rate(tmp_path, name):
    PCM.astype("<i2").tofile(tmp_path / name)
    signal, rate = read_clip(AudioFile(tmp_path / name, raw_rate=8000))
    assert rate == 8000
    assert_array_equal(signal, TONE)
    with pytest.raises(ValueError, match=f"{name} has no header"):
        read_clip(tmp_path / name)


def test_error_names_invalid_file_and_cause(tmp_path, wav):
    (tmp_path / "empty.wav").touch()
    (tmp_path / "text.wav").write_text("path,label\n" * 20)
    soundfile.write(tmp_path / "header.wav", [], RATE)
    soundfile.write(tmp_path / "nan.wav", [0, np.nan, 0], RATE, "FLOAT")
    soundfile.write(tmp_path / "truncated.flac", PCM, RATE)
    (tmp_path / "truncated.flac").write_bytes((tmp_path / "truncated.flac").read_bytes()[:3000])
    causes = {
        "missing.wav": "No such file",
        "empty.wav": "empty",
        "text.wav": "cannot be decoded",
        "header.wav": "no samples",
        "nan.wav": "NaN",
        "truncated.flac": "cannot be decoded",
    }
    errors = audio_clips.find_unreadable_clips([wav, *(tmp_path / name for name in causes)])
    assert list(errors) == [1, 2, 3, 4, 5, 6]
    for error, (name, cause) in zip(errors.values(), causes.items(), strict=True):
        assert name in str(error)
        assert cause in str(error)


@pytest.mark.parametrize(
    ("clip", "cause"),
    [
        (TONE, "no rate is ever guessed"),
        ((RATE, TONE), "no rate is ever guessed"),
        (np.array([TONE, TONE]), "no rate is ever guessed"),
        ((TONE, None), "sample rate"),
        ((TONE, 16), "sample rate"),
        ((TONE[:0], RATE), "no samples"),
        ((TONE * 1j, RATE), "real numbers"),
        ((np.ones((2, 2, 9)), RATE), "one or two axes"),
        (([0, np.inf], RATE), "infinite"),
    ],
)
def test_error_names_invalid_signal_and_cause(clip, cause):
    with pytest.raises(ValueError, match=cause) as caught:
        read_clip(clip, index=7)
    assert "clip 7" in str(caught.value)


def test_overlong_file_is_rejected_from_header_but_allows_spans(tmp_path):
    path = tmp_path / "day.wav"
    soundfile.write(path, np.ones(1000 * (audio_clips.MAX_CLIP_SECONDS + 1), np.int16), 1000)
    tracemalloc.start()
    with pytest.raises(ValueError, match=re.escape("day.wav is longer than the limit of 3600 s")):
        read_clip(path)
    assert len(read_clip(AudioFile(path, start=3599, end=3600.5))[0]) == 1500
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < path.stat().st_size / 10


@pytest.mark.parametrize("rate", [1, audio_clips.MAX_SAMPLE_RATE + 1])
def test_sample_rate_out_of_range_is_rejected(tmp_path, rate):
    soundfile.write(tmp_path / "odd.wav", PCM[:10], rate)
    with pytest.raises(ValueError, match=rf"odd\.wav must be from 1000 to 384000 Hz, not {rate}"):
        audio_clips.read_clip_info(tmp_path / "odd.wav")


@pytest.mark.parametrize(
    ("rates", "expected"), [([8000], 8000), ([8000, 11_025], 11_025), ([8000, 48_000], RATE)]
)
def test_default_rate_is_maximum_up_to_16_khz(rates, expected):
    clips = [(TONE, rate) for rate in rates]
    assert audio_clips.choose_sample_rate(clips) == expected
    assert audio_clips.choose_sample_rate(clips, 22_050) == 22_050


@pytest.mark.parametrize("clips", ["a.wav", AudioFile("a.wav"), (TONE, RATE), []])
def test_single_clip_is_rejected_as_clip_list(clips):
    with pytest.raises(ValueError, match="Expected"):
        audio_clips.as_clip_list(clips)
