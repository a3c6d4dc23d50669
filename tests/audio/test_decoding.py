import os
import sys
import tracemalloc

import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose, assert_array_equal

from fastnmf._audio import decoding
from fastnmf._audio.clips import AudioFile, open_signal_blocks, read_clip, read_clip_info

RATE = 16_000
# Bursts of noise between silences make a variable-rate encoder use its bit reservoir.
SIGNAL = np.random.default_rng(0).normal(0, 0.1, 6 * RATE) * (np.sin(np.arange(6 * RATE) / 3000) > 0)


@pytest.fixture(autouse=True)
def use_short_blocks(monkeypatch):
    monkeypatch.setattr(decoding, "BLOCK_SAMPLES", 5000)


def write_variable_rate_mp3(path, signal=SIGNAL):
    soundfile.write(path, signal, RATE, bitrate_mode="VARIABLE", compression_level=0.3)


def decode_in_one_read(path):
    return soundfile.read(path, soundfile.info(path).frames, dtype="float32")[0]


def assert_clip_and_spans_match(path, expected):
    assert_allclose(read_clip(path)[0], expected, atol=1e-6)
    assert read_clip_info(path).duration == len(expected) / RATE
    with open_signal_blocks(path) as source:
        assert_allclose(np.concatenate(list(source.blocks)), expected, atol=1e-6)
    for start in (0.25, 1.25, 2.5, 3.75, 4.875):
        actual = read_clip(AudioFile(path, start=start, end=start + 1))[0]
        assert_allclose(actual, expected[int(start * RATE) :][:RATE], atol=1e-6)


def test_variable_rate_mp3_is_exact_across_blocks_and_seeks(tmp_path):
    write_variable_rate_mp3(path := tmp_path / "clip.mp3")

    assert_clip_and_spans_match(path, decode_in_one_read(path))


@pytest.mark.parametrize("signal", [SIGNAL, np.roll(SIGNAL, -10_000)], ids=["loud start", "silent start"])
@pytest.mark.parametrize("tag", [b"", b"ID3\3\0\0\0\0\1\0" + bytes(128)], ids=["no tag", "ID3 tag"])
def test_variable_rate_mp3_without_length_header_is_read_completely(tmp_path, signal, tag):
    write_variable_rate_mp3(path := tmp_path / "clip.mp3", signal)
    content, expected = path.read_bytes(), decode_in_one_read(path)
    path.write_bytes(tag + content[content.index(content[:2], 30) :])  # from the second frame

    actual = read_clip(path)[0]

    encoder_delay = 1105  # only the header tells a decoder to remove it
    assert_allclose(actual[encoder_delay:][: len(expected)], expected, atol=1e-6)
    assert_clip_and_spans_match(path, actual)


@pytest.mark.parametrize(
    ("suffix", "subtype"), [("wav", "GSM610"), ("wav", "G721_32"), ("wav", "IMA_ADPCM"), ("ogg", "VORBIS")]
)
def test_compressed_file_supports_spans(tmp_path, suffix, subtype):
    soundfile.write(path := tmp_path / f"clip.{suffix}", SIGNAL, RATE, subtype)

    assert_clip_and_spans_match(path, decode_in_one_read(path))


def test_flac_of_unknown_length_is_read(tmp_path):
    soundfile.write(path := tmp_path / "clip.flac", SIGNAL, RATE)
    expected, content = decode_in_one_read(path), bytearray(path.read_bytes())
    content[22:26] = bytes(4)  # the sample count in STREAMINFO
    path.write_bytes(content)

    assert_clip_and_spans_match(path, expected)
    with pytest.raises(ValueError, match="longer than the limit of 2 s"):
        read_clip_info(path, max_seconds=2)


@pytest.mark.parametrize("placeholder", [0x7FFFF000, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF])
def test_wav_written_to_pipe_is_not_truncated(tmp_path, placeholder):
    soundfile.write(path := tmp_path / "clip.wav", SIGNAL, RATE)
    expected, content = decode_in_one_read(path), bytearray(path.read_bytes())
    content[4:8] = content[40:44] = placeholder.to_bytes(4, "little")
    path.write_bytes(content)

    assert_array_equal(read_clip(path)[0], expected)


@pytest.mark.parametrize(
    "container", ["WAV", "WAVEX", "RF64", "W64", "AIFF", "AU", "CAF", "NIST", "FLAC", "OGG", "MP3"]
)
@pytest.mark.parametrize("fraction", [0.66, 0.98])
def test_truncated_file_is_rejected(tmp_path, container, fraction):
    soundfile.write(path := tmp_path / "clip", SIGNAL, RATE, format=container)
    os.truncate(path, int(fraction * path.stat().st_size))

    for clip in (path, AudioFile(path, start=1)):
        with pytest.raises(ValueError, match=r"clip.* (is truncated|cannot be decoded)"):
            read_clip(clip)


@pytest.mark.parametrize("suffix", ["mp3", "ogg"])
def test_concatenated_files_are_rejected_but_trailing_tag_is_not(tmp_path, suffix):
    path, contents = tmp_path / f"clip.{suffix}", []
    for _ in range(2):
        soundfile.write(path, SIGNAL, RATE)
        contents.append(path.read_bytes())

    path.write_bytes(contents[0] + b"TAG" + bytes(125))
    assert len(read_clip(path)[0]) == len(SIGNAL)
    path.write_bytes(b"".join(contents))
    with pytest.raises(ValueError, match="is a concatenation"):
        read_clip(path)


def test_intact_span_of_truncated_file_is_read(tmp_path):
    soundfile.write(path := tmp_path / "clip.wav", SIGNAL, RATE)
    expected = decode_in_one_read(path)[:RATE]
    os.truncate(path, path.stat().st_size // 2)

    assert_array_equal(read_clip(AudioFile(path, end=1))[0], expected)


@pytest.mark.skipif(sys.platform != "linux", reason="other file systems require Unicode names")
def test_file_name_need_not_be_utf8(tmp_path):
    soundfile.write(tmp_path / "clip.wav", SIGNAL, RATE)
    path = (tmp_path / "clip.wav").rename(tmp_path / os.fsdecode(b"caf\xe9.wav"))

    assert_allclose(read_clip(path)[0], SIGNAL, atol=1e-4)


def test_block_reader_has_no_length_limit_and_constant_memory(tmp_path):
    sample_count = 2 * 3600 * 1000
    soundfile.write(path := tmp_path / "long.wav", np.ones(sample_count, np.int16), 1000)

    tracemalloc.start()
    with open_signal_blocks(path) as source:
        actual_count = sum(map(len, source.blocks))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert actual_count == sample_count
    assert peak_bytes < path.stat().st_size / 20
