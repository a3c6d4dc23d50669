import io
import re

import numpy as np

from fastnmf._audio.streaming import FrameExtractor
from fastnmf._plotting import render_figure
from fastnmf.evaluation.reporting import segment_plot
from fastnmf.evaluation.reporting.segment_files import write_audacity_labels, write_textgrid
from fastnmf.speech import Segment

SEGMENTS = [
    Segment(0.5, 1.0, 'say "字"', 0.9),
    Segment(1.0, 1.5, "_a\tb\n$\\x$", 0.8),
    Segment(2.0, 3.01, 7, 0.7),
]


def test_audacity_label_stays_in_its_field():
    write_audacity_labels(file := io.StringIO(), SEGMENTS)

    expected = '0.500000\t1.000000\tsay "字"\n1.000000\t1.500000\t_a b $\\x$\n2.000000\t3.010000\t7\n'
    assert file.getvalue() == expected


def test_textgrid_intervals_cover_recording_and_quote_text():
    write_textgrid(file := io.StringIO(), SEGMENTS, 3.0, "words")

    intervals = re.findall(r'\]:\s+xmin = (\S+)\s+xmax = (\S+)\s+text = "((?:[^"]|"")*)"\n', file.getvalue())
    assert [(float(start), float(end), text) for start, end, text in intervals] == [
        (0, 0.5, ""),
        (0.5, 1, 'say ""字""'),
        (1, 1.5, "_a\tb\n$\\x$"),
        (1.5, 2, ""),
        (2, 3, "7"),
    ]
    assert "intervals: size = 5\n" in file.getvalue()


def test_overview_is_max_pooled_spectrogram_of_bounded_size(monkeypatch):
    monkeypatch.setattr(segment_plot, "_MAX_COLUMN_COUNT", 32)
    signal = np.random.default_rng(0).standard_normal(80 * 199 + 200, np.float32)  # 200 frames
    overview = segment_plot.SpectrogramOverview(8000)
    for block in np.array_split(signal, 7):
        overview.feed(block)

    actual, column_seconds = overview.finish()

    expected = FrameExtractor(overview.spec, 8000).process(signal).reshape(25, 8, -1).max(axis=1)
    np.testing.assert_array_equal(actual, expected)
    assert column_seconds == 0.08


def test_plot_shows_labels_as_text_over_silence():
    overview = segment_plot.SpectrogramOverview(8000)
    overview.feed(np.zeros(24_000, np.float32))

    svg = render_figure(segment_plot.plot_segments(overview, SEGMENTS, "title"), "svg").decode()

    assert svg.count(">_a b $\\x$<") == 2  # above its segment, and in the legend
