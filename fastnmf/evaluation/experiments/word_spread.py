"""The word paper's Figures 3 to 6, and a measure of how well features separate words and not speakers."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ..._audio.clips import Clip
from ..._audio.spectral import Frames
from ...speech.words.features import FrameFeatures
from ...speech.words.normalization import detect_active_frames
from ...speech.words.spectra import read_mel_powers
from ..corpus import Corpus
from ..results import Scatter, Table

type Coefficients = dict[str, list[Frames]]
"""For each kind of feature, each clip's (n_frames, n_coefficients) array."""

_MAX_PLOTTED_SPEAKERS = 5


def extract_active_coefficients(features: FrameFeatures, clips: Sequence[Clip]) -> Coefficients:
    """Return the MFCCs and activations of the frames with speech, without deltas or the frame's level."""
    names = features.get_feature_names_out()
    columns = {
        "MFCC": [name.startswith("mfcc") and name != "mfcc0" for name in names],
        "NMF": [name.startswith("nmf") and name != "nmf_level" for name in names],
    }
    powers = list(read_mel_powers(clips, features.recipe_, features.sample_rate_))
    sequences = features.transform_powers(powers)
    active = [frames[detect_active_frames(clip)] for frames, clip in zip(sequences, powers, strict=True)]
    return {kind: [frames[:, mask] for frames in active] for kind, mask in columns.items()}


def make_scatter_plots(corpus: Corpus, coefficients: Coefficients) -> list[Scatter]:
    """Return the first two coefficients for two words of one speaker, and for one word of several."""
    takes = _group_takes(corpus)
    speaker = min(speaker for speaker, _ in takes)
    # The paper draws "three" against "four", and then "five".
    speaker_words = sorted(word for name, word in takes if name == speaker)
    pair = speaker_words[:5][-2:]
    word = sorted(set(corpus.labels))[:6][-1]
    speakers = sorted(name for name, label in takes if label == word)[:_MAX_PLOTTED_SPEAKERS]
    subjects = {
        f"two words of {speaker}": {name: takes[speaker, name][0] for name in pair},
        f"\N{LEFT DOUBLE QUOTATION MARK}{word}\N{RIGHT DOUBLE QUOTATION MARK} from several speakers": {
            name: takes[name, word][0] for name in speakers
        },
    }
    plots: list[Scatter] = []
    for subject, groups in subjects.items():
        for kind, clips in coefficients.items():
            points = {name: clips[index][:, :2] for name, index in groups.items()}
            plots.append(Scatter(f"Figure {3 + len(plots)}: {kind}, {subject}", points))
    return plots


def make_spread_table(corpus: Corpus, coefficients: Coefficients) -> Table:
    """Compare the standard deviation between one speaker's words with that between one word's speakers."""
    takes = _group_takes(corpus)
    speakers, words = zip(*takes, strict=True)
    rows: dict[str, list[float | None]] = {}
    for kind, clips in coefficients.items():
        deviations = np.vstack(clips).std(axis=0, dtype=np.float64)
        centroids = np.array([np.vstack([clips[i] for i in group]).mean(axis=0) for group in takes.values()])
        centroids = centroids / np.where(deviations > 0, deviations, 1)
        for name, points in {"first two": centroids[:, :2], "all": centroids}.items():
            between_words, between_speakers = (
                _compute_pooled_deviation(points, speakers),
                _compute_pooled_deviation(points, words),
            )
            ratio = (
                between_words / between_speakers if between_words is not None and between_speakers else None
            )
            rows[f"{kind}, {name}"] = [between_words, between_speakers, ratio]
    note = (
        "Standard deviations of the mean coefficients of one speaker's words and of one word's speakers, "
        "in units of each coefficient's deviation over all active frames. "
        "The paper claims a larger ratio for NMF."
    )
    return Table("Figures 3 to 6: spread", ["Between words", "Between speakers", "Ratio"], rows, note)


def _group_takes(corpus: Corpus) -> dict[tuple[str, str], list[int]]:
    """Return the indices of the clips of each speaker and word."""
    takes = defaultdict(list)
    for index, key in enumerate(zip(corpus.speakers or (), corpus.labels, strict=True)):
        takes[key].append(index)
    return takes


def _compute_pooled_deviation(points: np.ndarray, groups: Sequence[str]) -> float | None:
    """Return the pooled standard deviation of the points about the means of their groups."""
    names, codes = np.unique(groups, return_inverse=True)
    if len(names) == len(points):
        return None
    means = np.array([points[codes == code].mean(axis=0) for code in range(len(names))])
    return float(np.sqrt(np.square(points - means[codes]).mean(axis=1).sum() / (len(points) - len(names))))
