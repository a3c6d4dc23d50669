"""Find breaths, coughs, laughter and speech in noisy audio that arrives in blocks of 100 ms.

The audio here is synthetic. For a file, use `detector.detect("meeting.wav")`.
"""

import numpy as np

from fastnmf.speech import EventDetector, synthetic_vocalizations

SAMPLE_RATE = 16_000
BLOCK_LENGTH = SAMPLE_RATE // 10

clips, labels, *_ = synthetic_vocalizations(n_speakers=4, n_takes=1)
detector = EventDetector(random_state=0).fit(clips[:12], labels[:12])

signal = np.concatenate([np.pad(samples, SAMPLE_RATE) for samples, _ in clips[12:]])  # a new speaker
signal += 0.01 * np.random.default_rng(0).standard_normal(len(signal))

stream = detector.open_stream(SAMPLE_RATE)
for start in range(0, len(signal), BLOCK_LENGTH):
    for segment in stream.feed(signal[start : start + BLOCK_LENGTH]):
        time = (start + BLOCK_LENGTH) / SAMPLE_RATE
        print(f"at {time:4.1f} s: {segment.label} from {segment.start:.2f} to {segment.end:.2f} s")
for segment in stream.finish():
    print(f"at the end: {segment.label} from {segment.start:.2f} to {segment.end:.2f} s")
