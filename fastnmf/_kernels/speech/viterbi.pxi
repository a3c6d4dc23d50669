# Streaming Viterbi decoding by token passing (Young, Russell and Thornton 1989), in bounded memory.
#
# A path is a sequence of segments. It follows arcs inside a segment, and passes through one non-emitting
# loop node between segments. Only the best path through that node survives each frame, so the segments that
# any path can contain are one for each stop frame. They are kept in a ring buffer, indexed by that frame.

cdef struct ViterbiToken:
    double log_probability
    double score_sum        # of the frame scores since `start`
    int64_t start           # the first frame of the segment in progress
    int64_t previous_stop   # of the path's last labelled segment; 0 if there is none


cdef struct ViterbiSegment:
    int64_t start
    int64_t stop
    int64_t label
    int64_t previous_stop
    double score


cdef struct ViterbiState:
    int64_t label           # negative for background, which is not reported
    int64_t column          # of the log likelihoods and frame scores
    int64_t arc_stop        # the state's incoming arcs end here, and start at the previous state's arc_stop
    double initial_log_probability
    double entry_log_probability
    double exit_log_probability
    double final_log_probability


cdef struct ViterbiArc:
    int64_t source
    double log_probability


@cython.final
cdef class ViterbiKernel:
    """The state of one stream. `fastnmf.speech.hmm.viterbi` validates the graph and lays out its arrays.

    The best path decides whether a segment stops at a frame `delay` frames later, and the paths that
    disagree are pruned. So the output is always one valid path.
    """

    cdef const ViterbiState* states
    cdef const ViterbiArc* arcs
    cdef ViterbiToken* tokens
    cdef ViterbiToken* next_tokens
    cdef ViterbiSegment* history     # ring buffer, [history_mask + 1]
    cdef char* descends              # workspace, indexed like history
    cdef ViterbiSegment* output
    cdef ViterbiToken loop_token
    cdef Py_ssize_t state_count, column_count, output_count
    cdef int64_t frame_count, delay, history_mask
    cdef list buffers                # owns the memory behind the pointers

    def __init__(self, bytes states, bytes arcs, Py_ssize_t column_count, int64_t delay):
        cdef Py_ssize_t state
        self.state_count = len(states) // sizeof(ViterbiState)
        self.column_count = column_count
        self.delay = delay
        self.history_mask = (1 << int(delay).bit_length()) - 1
        self.buffers = [states, arcs]
        self.states = <const ViterbiState*><const char*>states
        self.arcs = <const ViterbiArc*><const char*>arcs
        self.tokens = <ViterbiToken*>self.allocate(self.state_count * sizeof(ViterbiToken))
        self.next_tokens = <ViterbiToken*>self.allocate(self.state_count * sizeof(ViterbiToken))
        self.history = <ViterbiSegment*>self.allocate((self.history_mask + 1) * sizeof(ViterbiSegment))
        self.descends = self.allocate(self.history_mask + 1)
        for state in range(self.state_count):
            self.tokens[state].log_probability = -INFINITY

    cdef char* allocate(self, Py_ssize_t byte_count) except NULL:
        """Return zeroed memory that lives as long as the kernel."""
        cdef bytearray memory = bytearray(byte_count)
        self.buffers.append(memory)
        return memory

    def decode(self, log_likelihoods, frame_scores, bint is_last):
        """Consume C-contiguous arrays of shape (frames, columns); return (start, stop, label, score) tuples.

        `is_last` ends the stream after these frames, and decides all remaining segments.
        """
        cdef Py_ssize_t frame, index, frame_count = len(log_likelihoods)
        cdef const real* likelihood_rows = get_real_array(log_likelihoods, (frame_count, self.column_count))
        cdef const real* score_rows = get_real_array(frame_scores, (frame_count, self.column_count))
        # Output segments have distinct stops, none more than `delay` frames before these frames.
        cdef bytearray output = bytearray((frame_count + self.delay + 1) * sizeof(ViterbiSegment))
        self.output = <ViterbiSegment*><char*>output
        self.output_count = 0
        with nogil:
            for frame in range(frame_count):
                index = frame * self.column_count
                self.advance_frame(likelihood_rows + index, score_rows + index)
            if is_last and self.frame_count:
                self.output_final_path()
        return [
            (self.output[index].start, self.output[index].stop, self.output[index].label,
             self.output[index].score)
            for index in range(self.output_count)
        ]

    cdef void advance_frame(
        self,
        const real* log_likelihoods,  # in: [column_count]
        const real* frame_scores,     # in: [column_count]
    ) noexcept nogil:
        """delta'(j) = max(loop + entry(j), max_i delta(i) + arc(i, j)) + log_likelihoods(j)."""
        cdef const ViterbiState* state
        cdef const ViterbiToken* source
        cdef const ViterbiToken* candidate
        cdef ViterbiToken* tokens = self.tokens
        cdef ViterbiToken* next_tokens = self.next_tokens
        cdef const ViterbiArc* arcs = self.arcs
        cdef Py_ssize_t index, arc = 0, best_state = 0, exit_state = 0
        cdef double value, arriving, best_value = -INFINITY, exit_value = -INFINITY
        for index in range(self.state_count):
            state = &self.states[index]
            source = &self.loop_token
            value = source.log_probability + (
                state.entry_log_probability if self.frame_count else state.initial_log_probability
            )
            while arc < state.arc_stop:
                candidate = &tokens[arcs[arc].source]
                arriving = candidate.log_probability + arcs[arc].log_probability
                source = candidate if arriving > value else source
                value = arriving if arriving > value else value
                arc += 1
            value += log_likelihoods[state.column]
            next_tokens[index] = source[0]
            next_tokens[index].log_probability = value
            next_tokens[index].score_sum = source.score_sum + frame_scores[state.column]
            if value > best_value:
                best_value = value
                best_state = index
        self.tokens = next_tokens
        self.next_tokens = tokens
        self.frame_count += 1
        if self.frame_count > self.delay:
            self.decide_stop(self.frame_count - self.delay, best_state)
        for index in range(self.state_count):
            value = next_tokens[index].log_probability + self.states[index].exit_log_probability
            if value > exit_value:
                exit_value = value
                exit_state = index
        self.loop_token = ViterbiToken(exit_value, 0, self.frame_count, self.close_segment(exit_state))

    cdef int64_t close_segment(self, Py_ssize_t state) noexcept nogil:
        """End the segment of `state`'s token now; return the stop of the path's last labelled segment."""
        cdef const ViterbiToken* token = &self.tokens[state]
        if self.states[state].label < 0:
            return token.previous_stop
        self.history[self.frame_count & self.history_mask] = ViterbiSegment(
            token.start, self.frame_count, self.states[state].label, token.previous_stop,
            token.score_sum / (self.frame_count - token.start),
        )
        return self.frame_count

    cdef inline bint contains_stop(self, int64_t last_stop, int64_t stop) noexcept nogil:
        """Whether `stop` is on the path whose last segment stops at `last_stop`; reads `descends`."""
        return (last_stop >= stop) & self.descends[last_stop & self.history_mask]

    cdef void decide_stop(self, int64_t stop, Py_ssize_t best_state) noexcept nogil:
        """Output the segment that stops at `stop` if `best_state`'s path has it; prune the other paths."""
        cdef int64_t later_stop
        cdef Py_ssize_t index
        cdef ViterbiToken* tokens = self.tokens
        self.descends[stop & self.history_mask] = True
        for later_stop in range(stop + 1, self.frame_count):
            index = later_stop & self.history_mask
            self.descends[index] = self.contains_stop(self.history[index].previous_stop, stop)
        cdef bint is_accepted = self.contains_stop(tokens[best_state].previous_stop, stop)
        for index in range(self.state_count):
            if self.contains_stop(tokens[index].previous_stop, stop) != is_accepted:
                tokens[index].log_probability = -INFINITY
        if is_accepted:
            self.output[self.output_count] = self.history[stop & self.history_mask]
            self.output_count += 1

    cdef void output_final_path(self) noexcept nogil:
        """Output the rest of the best complete path, or else the best path's closed segments."""
        cdef Py_ssize_t index, final_state = -1, best_state = 0, first = self.output_count, last
        cdef double value, final_value = -INFINITY
        cdef int64_t stop
        for index in range(self.state_count):
            value = self.tokens[index].log_probability
            if value > self.tokens[best_state].log_probability:
                best_state = index
            if value + self.states[index].final_log_probability > final_value:
                final_value = value + self.states[index].final_log_probability
                final_state = index
        stop = self.close_segment(final_state) if final_state >= 0 else self.tokens[best_state].previous_stop
        while stop > max(self.frame_count - self.delay, 0):
            self.output[self.output_count] = self.history[stop & self.history_mask]
            stop = self.output[self.output_count].previous_stop
            self.output_count += 1
        last = self.output_count - 1
        while first < last:  # the traceback found the latest first
            self.output[first], self.output[last] = self.output[last], self.output[first]
            first += 1
            last -= 1
