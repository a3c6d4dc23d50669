import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastnmf._audio.normalization import BLOCK_FRAMES
from fastnmf._audio.streaming import ContextStream, extract_mel_powers
from fastnmf.speech.events.features import LOOKAHEAD_FRAMES, STEP_FRAMES
from fastnmf.speech.events.network import Network, NetworkConfig
from fastnmf.speech.events.recipes import RECIPE
from fastnmf.speech.events.recordings import check_targets, read_recordings
from fastnmf.speech.events.scenes import find_runs
from fastnmf.speech.hmm.viterbi import ViterbiDecoder

from .scenes import SAMPLE_RATE, TEST_CLIPS, make_scene

SPEC = RECIPE.create_frame_spec(SAMPLE_RATE)
BACKGROUND, PAUSE, SOUND, OTHER_SOUND, ONSET, OTHER_ONSET = range(6)


def read_event_times(signal, target):
    clips = [(signal, SAMPLE_RATE)]
    [recording] = read_recordings(clips, check_targets([target], clips), SPEC)
    return [[SPEC.convert_to_seconds(frame) for frame in run] for run in find_runs(recording.event_indices)]


@pytest.mark.parametrize("noise_level", [0, 0.02])
def test_clip_event_spans_active_frames(noise_level):
    signal, [(start, end, label)] = make_scene(TEST_CLIPS[3:4], ["speech"], noise_level=noise_level)
    assert_allclose(read_event_times(signal, label), [[start, end]], atol=0.04)


def test_shorter_annotation_gets_overlapping_frames():
    actual = read_event_times(make_scene()[0], [(2.0, 3.0, "laughter"), (1.0, 5.0, "speech")])
    assert_allclose(actual, [[1, 2], [2, 3], [3, 5]], atol=0.006)


def test_step_features_depend_only_on_declared_context():
    analysis = RECIPE.step_analysis
    tracked = RECIPE.noise_tracker(extract_mel_powers(make_scene()[0], SAMPLE_RATE, SPEC))
    components = np.random.default_rng(0).random((6, analysis.compute_patches(tracked).shape[1]), np.float32)

    def compute_features(frames):
        return analysis.compute_features(frames, "nmf+mfcc", components)

    stream = ContextStream(
        compute_features,
        analysis.past_frames,
        LOOKAHEAD_FRAMES,
        alignment=BLOCK_FRAMES,
        decimation=STEP_FRAMES,
    )
    outputs = [*map(stream.process, np.array_split(tracked, 40)), stream.flush()]
    assert_allclose(
        np.vstack([rows for rows in outputs if len(rows)]), compute_features(tracked), rtol=1e-3, atol=2e-3
    )


def test_network_learns_posteriors_of_nonlinear_problem():
    rng = np.random.default_rng(0)
    features = rng.uniform(-1, 1, (4000, 2)).astype(np.float32) * np.float32([1, 1000])
    targets = (rng.random(4000) < np.where(features.prod(axis=1) > 0, 0.8, 0.2)).astype(int)
    config = NetworkConfig(
        hidden_size=16,
        epoch_count=40,
        min_update_count=1,
        learning_rate=0.02,
        weight_decay=0,
        input_dropout=0,
    )
    network = Network.train(features, targets, 2, config, rng)
    actual = network.compute_posteriors(np.float32([[0.5, 500], [-0.5, -500], [0.5, -500], [-0.5, 500]]))
    assert_allclose(actual[:, 1], [0.8, 0.8, 0.2, 0.2], atol=0.1)


@pytest.mark.parametrize(
    ("continuation", "expected"),
    [
        ([PAUSE] * 8 + [SOUND] * 8, [(5, 29, 0)]),
        ([BACKGROUND] * 8 + [ONSET] * 3 + [SOUND] * 5, [(5, 13, 0), (21, 29, 0)]),
        ([OTHER_ONSET] * 3 + [OTHER_SOUND] * 5, [(5, 13, 0), (13, 21, 1)]),
        ([PAUSE] * 30, [(5, 13, 0)]),
    ],
    ids=["pause", "new event", "no gap", "unbounded pause"],
)
def test_topology_separates_pauses_from_new_events(continuation, expected):
    columns = [BACKGROUND] * 5 + [ONSET] * 3 + [SOUND] * 5 + continuation + [BACKGROUND] * 5
    posteriors = np.eye(6, dtype=np.float32)[columns] + np.float32(1e-3)
    decoder = ViterbiDecoder(RECIPE.topology.create_graph(2), 19)
    actual = decoder.decode(RECIPE.topology.compute_emissions(posteriors)) + decoder.finish()
    assert [segment[:3] for segment in actual] == expected
