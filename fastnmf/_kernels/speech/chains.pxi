# The forward algorithm and forced alignment on a chain: states that are entered from themselves, from their
# predecessor or from the state before that. Several chains may lie end to end, with no transition between.

cdef enum:
    CHAIN_STEP_COUNT = 3  # a transition advances by 0, 1 or 2 states

cdef const double LOG_ZERO = -1e30  # finite, so that differences are never NaN


cdef void advance_forward_variables(
    const real* previous,     # in: [-2 : state_count]
    real* current,            # in: the frame's log likelihoods, out: the forward variables, [state_count]
    const real* transitions,  # in: [CHAIN_STEP_COUNT, state_count]
    Py_ssize_t state_count,   # a multiple of LANES
) noexcept nogil:
    """current(j) += log sum_k exp(previous(j - k) + transitions(k, j))."""
    cdef vec[CHAIN_STEP_COUNT] terms
    cdef vec maximum, total
    cdef Py_ssize_t vector_index, state
    cdef int step
    for vector_index in range(state_count // LANES):
        state = vector_index * LANES
        maximum = splat(LOG_ZERO)
        total = splat(0)
        for step in range(CHAIN_STEP_COUNT):
            terms[step] = load(previous + state - step) + load(transitions + step * state_count + state)
            maximum = vmax(terms[step], maximum)
        for step in range(CHAIN_STEP_COUNT):
            total += vexp(vmax(terms[step] - maximum, splat(NEGLIGIBLE_LOG_RATIO)))
        add_to(current + state, maximum + vlog(total))


def compute_forward_variables(log_likelihoods, spans, state_columns, initial, transitions):
    """Return the log forward variables at the last frame of each span, of shape (spans, states).

    `log_likelihoods` has shape (frames, columns), and `spans` holds (start, stop) frames. `transitions[k, j]`
    is the log probability of entering state j from state j - k. An unreachable state gets about -1e30.
    """
    cdef Py_ssize_t frame_count = log_likelihoods.shape[0], column_count = log_likelihoods.shape[1]
    cdef const real* rows = get_real_array(log_likelihoods, (frame_count, column_count))
    column_array = make_index_array(state_columns, column_count)
    span_array = make_index_array(spans, frame_count + 1).reshape(-1, 2)
    if (span_array[:, 0] >= span_array[:, 1]).any():
        raise ValueError("Each span must have start < stop.")
    cdef Py_ssize_t state_count = len(column_array), span_count = len(span_array)
    cdef Py_ssize_t stride = round_up(state_count, LANES), span, frame, state
    # Rows: the transitions, the initial probabilities, and two sets of forward variables after padding.
    workspace = np.full((CHAIN_STEP_COUNT + 5, stride), LOG_ZERO, log_likelihoods.dtype)
    workspace[:CHAIN_STEP_COUNT, :state_count] = transitions
    workspace[CHAIN_STEP_COUNT, :state_count] = initial
    result = np.empty((span_count, state_count))
    cdef const int64_t* columns = <const int64_t*>get_address(column_array)
    cdef const int64_t* bounds = <const int64_t*>get_address(span_array)
    cdef double* output = <double*>get_address(result)
    cdef real* transition_rows = <real*>get_address(workspace)
    cdef const real* initial_row = transition_rows + CHAIN_STEP_COUNT * stride
    cdef real* previous = transition_rows + (CHAIN_STEP_COUNT + 2) * stride
    cdef real* current = transition_rows + (CHAIN_STEP_COUNT + 4) * stride
    cdef const real* row
    cdef real reference
    cdef double reference_sum
    with nogil:
        for span in range(span_count):
            reference_sum = 0
            for frame in range(bounds[2 * span], bounds[2 * span + 1]):
                previous, current = current, previous
                row = rows + frame * column_count
                # Relative to the frame's best state, a likely path's variables stay small and so precise.
                reference = row[columns[0]]
                for state in range(state_count):
                    reference = max(reference, row[columns[state]])
                reference_sum += reference
                for state in range(state_count):
                    current[state] = row[columns[state]] - reference
                if frame > bounds[2 * span]:
                    advance_forward_variables(previous, current, transition_rows, stride)
                else:
                    for state in range(state_count):
                        current[state] += initial_row[state]
            for state in range(state_count):
                output[span * state_count + state] = current[state] + reference_sum
    return result


def align_chain(log_likelihoods, state_columns, initial, transitions, final):
    """Return the most likely state of each frame. The arguments are `compute_forward_variables`'s."""
    cdef Py_ssize_t frame_count = log_likelihoods.shape[0], column_count = log_likelihoods.shape[1]
    cdef const real* rows = get_real_array(log_likelihoods, (max(frame_count, 1), column_count))
    column_array = make_index_array(state_columns, column_count)
    cdef Py_ssize_t state_count = len(column_array), frame, state, step, best_step
    workspace = np.empty((CHAIN_STEP_COUNT + 1, state_count))
    workspace[:CHAIN_STEP_COUNT] = transitions
    workspace[CHAIN_STEP_COUNT] = initial + log_likelihoods[0, column_array]
    step_array = np.zeros((frame_count, state_count), np.uint8)
    path_array = np.empty(frame_count, np.int64)
    cdef const int64_t* columns = <const int64_t*>get_address(column_array)
    cdef double* transition_rows = <double*>get_address(workspace)
    cdef double* values = transition_rows + CHAIN_STEP_COUNT * state_count
    cdef uint8_t* steps = <uint8_t*>get_address(step_array)
    cdef int64_t* path = <int64_t*>get_address(path_array)
    cdef double value, best_value
    with nogil:
        for frame in range(1, frame_count):
            for state in range(state_count - 1, -1, -1):  # descending, so that `values` is updated in place
                best_value = -INFINITY
                best_step = 0
                for step in range(min(<Py_ssize_t>CHAIN_STEP_COUNT, state + 1)):
                    value = values[state - step] + transition_rows[step * state_count + state]
                    best_step = step if value > best_value else best_step
                    best_value = value if value > best_value else best_value
                values[state] = best_value + rows[frame * column_count + columns[state]]
                steps[frame * state_count + state] = best_step
    state = np.argmax(workspace[CHAIN_STEP_COUNT] + final)
    if state >= state_count:
        raise ValueError(f"final must have shape ({state_count},).")
    for frame in range(frame_count - 1, -1, -1):
        path[frame] = state
        state -= steps[frame * state_count + state]
    return path_array
