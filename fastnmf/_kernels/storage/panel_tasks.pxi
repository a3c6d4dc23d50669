# The range tasks behind the methods of Factor. Each processes panels [begin, end) of one buffer.

cdef enum:
    REDUCED_PANELS = 4  # summed in vectors before each horizontal sum

cdef enum:  # rows of a summary
    SUM_ROW, POSITIVE_SQUARES_ROW, NEGATIVE_SQUARES_ROW, MAX_ROW, SUMMARY_ROWS

cdef struct PanelJob:
    real* panels  # [panel_count, rank, PANEL_ROWS]
    Py_ssize_t row_count, rank
    # Each task documents which of these it uses.
    ArrayView array
    const void* operand
    void* out
    Py_ssize_t out_rank
    real* workspace


cdef inline real* get_job_panel(const PanelJob* job, Py_ssize_t panel_index) noexcept nogil:
    return job.panels + panel_index * job.rank * PANEL_ROWS


cdef void pack_panels(
    void* job_address, Py_ssize_t begin, Py_ssize_t end, int partition_index
) noexcept nogil:
    """panels = array."""
    cdef const PanelJob* job = <PanelJob*>job_address
    cdef Py_ssize_t panel_index
    for panel_index in range(begin, end):
        pack_panel(
            get_job_panel(job, panel_index), &job.array, panel_index * PANEL_ROWS,
            count_panel_rows(job.row_count, panel_index), 0, job.rank,
        )


cdef void copy_panels(
    void* job_address, Py_ssize_t begin, Py_ssize_t end, int partition_index
) noexcept nogil:
    """panels = array, which is in the same layout and of any dtype."""
    cdef const PanelJob* job = <PanelJob*>job_address
    cdef Py_ssize_t panel_size = job.rank * PANEL_ROWS, item_bytes = job.array.item_bytes
    read_values(
        get_job_panel(job, begin), job.array.storage_type, job.array.start + begin * panel_size * item_bytes,
        item_bytes, (end - begin) * panel_size, 1,
    )


cdef inline void write_scaled_values(
    const ArrayView* array,  # out: float32 or float64, contiguous
    Py_ssize_t offset,
    const real* values,      # in: [count]
    const double* scales,    # in: [count], or [1] if `scale_stride` is 0
    Py_ssize_t scale_stride,
    Py_ssize_t count,
) noexcept nogil:
    """array[offset:offset + count] = values * scales * array.scale. The two scales may overflow together."""
    cdef float* float_out = <float*>array.start + offset
    cdef double* double_out = <double*>array.start + offset
    cdef double scale = array.scale
    cdef Py_ssize_t i
    if array.storage_type == FLOAT32:
        for i in range(count):
            float_out[i] = values[i] * scales[i * scale_stride] * scale
    else:
        for i in range(count):
            double_out[i] = values[i] * scales[i * scale_stride] * scale


cdef void unpack_rows(
    void* job_address, Py_ssize_t begin, Py_ssize_t end, int partition_index
) noexcept nogil:
    """array, [row_count, rank], = panels * operand, which is a double array, [PANEL_ROWS, rank].

    The workspace holds one panel for each partition.
    """
    cdef const PanelJob* job = <PanelJob*>job_address
    cdef Py_ssize_t panel_index, row_count, rank = job.rank
    cdef real* rows = job.workspace + partition_index * rank * PANEL_ROWS
    for panel_index in range(begin, end):
        row_count = count_panel_rows(job.row_count, panel_index)
        transpose(rows, rank, get_job_panel(job, panel_index), PANEL_ROWS, rank, row_count, 1)
        write_scaled_values(
            &job.array, panel_index * PANEL_ROWS * rank, rows, <const double*>job.operand, 1, row_count * rank
        )


cdef void unpack_components(
    void* job_address, Py_ssize_t begin, Py_ssize_t end, int partition_index
) noexcept nogil:
    """array, [rank, row_count], = (panels * operand)^T, where operand is a double array, [rank]."""
    cdef const PanelJob* job = <PanelJob*>job_address
    cdef Py_ssize_t panel_index, component
    for panel_index in range(begin, end):
        for component in range(job.rank):
            write_scaled_values(
                &job.array, component * job.row_count + panel_index * PANEL_ROWS,
                get_job_panel(job, panel_index) + component * PANEL_ROWS,
                <const double*>job.operand + component, 0, count_panel_rows(job.row_count, panel_index),
            )


cdef void scale_panel_components(
    void* job_address, Py_ssize_t begin, Py_ssize_t end, int partition_index
) noexcept nogil:
    """panels *= operand, [rank]."""
    cdef const PanelJob* job = <PanelJob*>job_address
    cdef Py_ssize_t panel_index, component
    cdef real* values
    for panel_index in range(begin, end):
        for component in range(job.rank):
            values = get_job_panel(job, panel_index) + component * PANEL_ROWS
            scale_vectors(values, values, PANEL_ROWS, (<const real*>job.operand)[component])


cdef void multiply_panels(
    void* job_address, Py_ssize_t begin, Py_ssize_t end, int partition_index
) noexcept nogil:
    """out, [panel_count, out_rank, PANEL_ROWS], = panels @ operand, [rank, out_rank]."""
    cdef const PanelJob* job = <PanelJob*>job_address
    cdef Py_ssize_t panel_index
    cdef GemmArguments product
    for panel_index in range(begin, end):
        product = make_gemm_arguments(
            job.out_rank, job.rank, <const real*>job.operand, 1, job.out_rank,
            get_job_panel(job, panel_index), <real*>job.out + panel_index * job.out_rank * PANEL_ROWS,
        )
        multiply_panel(product, STORE, count_panel_rows(job.row_count, panel_index))


cdef void square_panels(
    void* job_address, Py_ssize_t begin, Py_ssize_t end, int partition_index
) noexcept nogil:
    """panels *= panels."""
    cdef const PanelJob* job = <PanelJob*>job_address
    cdef real* values = get_job_panel(job, begin)
    cdef Py_ssize_t i
    for i in range((end - begin) * job.rank * PANEL_ROWS):
        values[i] *= values[i]


cdef void accumulate_panel_gram(
    void* job_address, Py_ssize_t begin, Py_ssize_t end, int partition_index
) noexcept nogil:
    """out[partition_index], [rank, out_rank], += the lower triangle of panels^T panels."""
    cdef const PanelJob* job = <PanelJob*>job_address
    cdef Py_ssize_t panel_count, panel_size = job.rank * PANEL_ROWS
    while begin < end:
        panel_count = min(end - begin, <Py_ssize_t>REDUCED_PANELS)
        accumulate_lower_gram(
            <real*>job.out + partition_index * job.rank * job.out_rank, job.out_rank,
            PanelView(get_job_panel(job, begin), job.rank, panel_size, PANEL_ROWS), panel_count * PANEL_ROWS,
        )
        begin += panel_count


cdef void summarize_panels(
    void* job_address, Py_ssize_t begin, Py_ssize_t end, int partition_index
) noexcept nogil:
    """Accumulate the summary out[partition_index], a double array, [SUMMARY_ROWS, rank]."""
    cdef const PanelJob* job = <PanelJob*>job_address
    cdef Py_ssize_t panel_count, panel_index, component, vector_index, lane, rank = job.rank
    cdef double* summary = <double*>job.out + partition_index * SUMMARY_ROWS * rank
    cdef const real* values
    cdef real[MAX_LANES] lanes
    cdef vec value, positive_part, total, positive_squares, negative_squares, maximum
    while begin < end:
        panel_count = min(end - begin, <Py_ssize_t>REDUCED_PANELS)
        for component in range(rank):
            total = positive_squares = negative_squares = maximum = splat(0)
            for panel_index in range(begin, begin + panel_count):
                values = get_job_panel(job, panel_index) + component * PANEL_ROWS
                for vector_index in range(PANEL_ROWS // LANES):
                    value = load(values + vector_index * LANES)
                    positive_part = vmax(value, splat(0))
                    total += value
                    positive_squares += positive_part * positive_part
                    negative_squares += (value - positive_part) * (value - positive_part)
                    maximum = vmax(value, maximum)
            summary[SUM_ROW * rank + component] += sum_lanes(total)
            summary[POSITIVE_SQUARES_ROW * rank + component] += sum_lanes(positive_squares)
            summary[NEGATIVE_SQUARES_ROW * rank + component] += sum_lanes(negative_squares)
            store(lanes, maximum)
            for lane in range(LANES):
                summary[MAX_ROW * rank + component] = max(summary[MAX_ROW * rank + component], lanes[lane])
        begin += panel_count
