import numpy as np
import pytest
from hmmlearn.hmm import GMMHMM
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.mixture import GaussianMixture

from fastnmf.speech import WordHMMs

LEVELS = {"up": [0, 4, 8], "down": [8, 4, 0]}


def make_step_sequences(rng, example_count=5, durations=(4, 12, 6), noise=0.3):
    labels = list(LEVELS) * example_count
    steps = [np.repeat(LEVELS[word], durations)[:, np.newaxis] for word in labels]
    return [step + rng.normal(0, noise, (len(step), 2)) for step in steps], labels


def convert_to_hmmlearn(hmms, word):
    """Return the word's model as hmmlearn's own, and the weight of ending in each state."""
    chain = hmms.make_topology().make_chain([word])
    entry, exit_, transitions = np.exp(chain.initial), np.exp(chain.final), np.exp(chain.transitions)
    parts = [hmms.weights_[word], hmms.means_[word], hmms.variances_[word]]
    if hmms.silence_:
        parts = [
            np.concatenate([[silence], part, [silence]])
            for silence, part in zip(hmms.silence_, parts, strict=True)
        ]
    model = GMMHMM(len(entry), n_mix=hmms.n_gaussians)
    model.startprob_, model.transmat_ = entry, np.diag(transitions[0]) + np.diag(transitions[1, 1:], k=1)
    model.transmat_ += np.diag(transitions[2, 2:], k=2)[: len(entry), : len(entry)]
    model.weights_, model.means_, model.covars_ = parts
    return model, exit_


@given(
    seed=st.integers(0, 1000),
    n_states=st.integers(1, 6),
    n_gaussians=st.integers(1, 3),
    silence=st.booleans(),
    cut=st.booleans(),
    skip_probability=st.sampled_from([0, 0.2]),
)
def test_likelihoods_match_hmmlearn(seed, n_states, n_gaussians, silence, cut, skip_probability):
    rng = np.random.default_rng(seed)
    sequences = [rng.normal(size=(length, 3)) for length in rng.integers(20, 24, 12)]
    hmms = WordHMMs(
        n_states,
        n_gaussians=n_gaussians,
        n_silence_gaussians=silence * n_gaussians,
        n_cut_states=cut * n_states // 2,
        skip_probability=skip_probability,
    ).fit(sequences[:8], [0, 1] * 4, spans=[(4, 16)] * 8)
    for word, scores in enumerate(hmms.log_likelihoods(sequences[8:]).T):
        model, exit_ = convert_to_hmmlearn(hmms, word)
        for score, sequence in zip(scores, sequences[8:], strict=True):
            # hmmlearn sums over all final states; the last posterior gives the permitted fraction.
            total, posteriors = model.score_samples(sequence)
            assert score == pytest.approx(total + np.log(posteriors[-1] @ exit_), rel=1e-10)


@pytest.mark.parametrize("n_silence_gaussians", [0, 2])
def test_scores_do_not_depend_on_other_sequences(n_silence_gaussians):
    rng = np.random.default_rng(0)
    sequences = [rng.normal(size=(length, 2)) for length in rng.integers(1, 90, 100)]
    hmms = WordHMMs(12, n_silence_gaussians=n_silence_gaussians, n_cut_states=3, n_iter=0)
    hmms.fit(sequences[:20], range(20))
    expected = [hmms.log_likelihoods([sequence])[0] for sequence in sequences]
    assert_allclose(hmms.log_likelihoods(sequences), expected, rtol=1e-10)


def test_long_sequence_loses_no_precision():
    rng = np.random.default_rng(0)
    hmms = WordHMMs(3).fit(*make_step_sequences(rng))
    [long, _], _ = make_step_sequences(rng, 1, durations=(9000, 500, 9000))
    assert hmms.log_likelihoods([long])[0, 1] == pytest.approx(
        convert_to_hmmlearn(hmms, 1)[0].score(long), rel=1e-9
    )


def test_training_finds_the_levels_and_their_durations():
    hmms = WordHMMs(3).fit(*make_step_sequences(np.random.default_rng(0), 30, noise=0.5))
    assert hmms.classes_.tolist() == ["down", "up"]
    assert_allclose(hmms.means_[:, :, 0, 0], [LEVELS["down"], LEVELS["up"]], atol=0.15)
    assert_allclose(hmms.variances_, 0.25, rtol=0.35)
    assert_allclose(1 / (1 - hmms.stay_), [[4, 12, 6]] * 2, rtol=1e-3)


def test_one_state_matches_sklearn_gaussian_mixture():
    rng = np.random.default_rng(0)
    frames = np.vstack([rng.normal(-2, 1, (100, 2)), rng.normal(2, 0.6, (300, 2))])
    hmms = WordHMMs(1, n_gaussians=2, n_iter=50).fit([frames], ["word"])
    expected = GaussianMixture(2, covariance_type="diag", tol=1e-9, random_state=0).fit(frames)
    assert hmms.log_likelihoods([frames])[0, 0] == pytest.approx(
        expected.score_samples(frames).sum(), rel=1e-6
    )


def test_pauses_are_aligned_to_silence_and_do_not_change_labels():
    rng = np.random.default_rng(0)
    words, labels = make_step_sequences(rng)
    paused = [np.vstack([rng.normal(-9, 0.3, (7, 2)), word, rng.normal(-9, 0.3, (3, 2))]) for word in words]
    hmms = WordHMMs(3, n_silence_gaussians=1).fit(paused, labels, spans=[(9, 27)] * len(words))
    assert_allclose(hmms.silence_[1], -9, atol=0.1)
    assert hmms.means_.min() > -0.5
    assert hmms.predict(words).tolist() == hmms.predict(paused).tolist() == labels


def test_truncated_word_costs_only_its_missing_state():
    words, labels = make_step_sequences(np.random.default_rng(0))
    whole, cut = WordHMMs(3).fit(words, labels), WordHMMs(3, n_cut_states=1).fit(words, labels)
    truncated = [words[0][4:]]
    assert cut.log_likelihoods(truncated)[0, 1] > whole.log_likelihoods(truncated)[0, 1] + 100
    assert_allclose(
        cut.log_likelihoods(words).max(axis=1), whole.log_likelihoods(words).max(axis=1), atol=1e-3
    )


def test_variances_are_floored_and_pooled():
    words, labels = make_step_sequences(np.random.default_rng(0), noise=0)
    floored = WordHMMs(3).fit(words, labels).variances_
    assert_allclose(floored, 0.01 * np.vstack(words)[:, 0].var())
    pooled = WordHMMs(3, pooling=1).fit(*make_step_sequences(np.random.default_rng(0), noise=1)).variances_
    assert_array_equal(pooled, np.broadcast_to(pooled[0, 0, 0], pooled.shape))


@given(
    lengths=st.lists(st.integers(1, 12), min_size=2, max_size=4),
    scale=st.sampled_from([0, 1e-20, 1, 1e6]),
    n_states=st.integers(1, 10),
    n_gaussians=st.integers(1, 4),
    n_silence_gaussians=st.integers(0, 3),
)
def test_one_tiny_example_of_each_word_gives_finite_scores(
    lengths, scale, n_states, n_gaussians, n_silence_gaussians
):
    rng = np.random.default_rng(0)
    sequences = [scale * rng.normal(size=(length, 2)) for length in lengths]
    hmms = WordHMMs(n_states, n_gaussians=n_gaussians, n_silence_gaussians=n_silence_gaussians)
    hmms.fit(sequences, range(len(lengths)))
    assert np.isfinite(hmms.log_likelihoods([*sequences, np.full((1, 2), 1e3)])).all()


def test_sequence_shorter_than_the_model_is_stretched():
    hmms = WordHMMs(12).fit(*make_step_sequences(np.random.default_rng(0)))
    three_frames = [np.column_stack([levels, levels]) for levels in LEVELS.values()]
    assert hmms.predict(three_frames).tolist() == list(LEVELS)


@pytest.mark.parametrize(
    ("sequence", "message"),
    [
        (np.ones(5), r"Sequence 1 must have shape \(n_frames, 2\)"),
        (np.ones((5, 3)), r"Sequence 1 must have shape \(n_frames, 2\), not \(5, 3\)"),
        (np.ones((0, 2)), "Sequence 1 must have shape"),
        (np.full((5, 2), np.nan), "Sequence 1 has NaN"),
    ],
)
def test_invalid_sequence_is_named(sequence, message):
    with pytest.raises(ValueError, match=message):
        WordHMMs(2).fit([np.ones((5, 2)), sequence], ["a", "b"])


def test_transcripts_train_the_same_states_as_single_words():
    rng = np.random.default_rng(0)
    words, labels = make_step_sequences(rng, 20)
    silence = rng.normal(-9, 0.3, (5, 2))
    strings = rng.integers(len(words), size=(20, 3))
    sequences = [np.vstack([silence, words[i], words[j], silence, words[k]]) for i, j, k in strings]
    hmms = WordHMMs(3, n_silence_gaussians=1)

    alignments = hmms.fit_align(
        sequences,
        [[labels[index] for index in string] for string in strings],
        spans=[[(6, 48), (55, 75)]] * 20,
    )

    assert_allclose(hmms.means_[:, :, 0, 0], [LEVELS["down"], LEVELS["up"]], atol=0.15)
    for alignment in alignments:
        assert np.flatnonzero(alignment == 6).tolist() == [*range(5), *range(49, 54)]


def test_zero_feature_weight_equals_a_removed_feature():
    words, labels = make_step_sequences(np.random.default_rng(0))
    narrow = [word[:, :1] for word in words]
    expected = WordHMMs(3).fit(narrow, labels).log_likelihoods(narrow)
    assert_allclose(WordHMMs(3, feature_weights=[1, 0]).fit(words, labels).log_likelihoods(words), expected)
    with pytest.raises(ValueError, match="feature_weights must be 2 finite numbers"):
        WordHMMs(3, feature_weights=[1, -1]).fit(words, labels)
