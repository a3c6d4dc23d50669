"""Learn words from a few speakers, then recognize new speakers' words in clips and in a stream.

python examples/words.py [CORPUS]

CORPUS is a manifest with speakers. The default is a small synthetic corpus.
"""

import sys

import numpy as np

from fastnmf.evaluation import Corpus, read_corpus
from fastnmf.speech import WordRecognizer, read_clip, synthetic_words

SAMPLE_RATE = 8000
BLOCK_LENGTH = SAMPLE_RATE // 10

corpus = read_corpus(sys.argv[1]) if len(sys.argv) > 1 else Corpus(*synthetic_words(n_speakers=6, n_takes=1))

is_test = np.isin(corpus.speakers, sorted(set(corpus.speakers))[-2:])
train, test = corpus.subset(np.flatnonzero(~is_test)), corpus.subset(np.flatnonzero(is_test))
model = WordRecognizer(sample_rate=SAMPLE_RATE, random_state=0).fit(train.clips, train.labels)
print(f"Accuracy on {len(test)} clips of two new speakers: {model.score(test.clips, test.labels):.1%}")

print("Streaming:", *test.labels[:5])
signal = np.concatenate([read_clip(clip, sample_rate=SAMPLE_RATE)[0] for clip in test.clips[:5]])
stream, segments = model.open_stream(SAMPLE_RATE), []
for start in range(0, len(signal), BLOCK_LENGTH):
    segments += stream.feed(signal[start : start + BLOCK_LENGTH])
for segment in segments + stream.finish():
    print(
        f"  {segment.start:.2f} s to {segment.end:.2f} s: {segment.label} (probability {segment.score:.2f})"
    )
