# Validation of the arrays that the speech kernels read.

cdef const real* get_real_array(array, tuple shape) except NULL:
    """Return the address of `array`, which must be C-contiguous, of this precision and of `shape`."""
    if not (array.shape == shape and array.flags.c_contiguous and array.dtype == np.dtype(f"f{REAL_BYTES}")):
        raise ValueError(
            f"Expected a C-contiguous float{8 * REAL_BYTES} array of shape {shape}, "
            f"not {array.dtype} {array.shape}."
        )
    return <const real*>get_address(array)


cdef make_index_array(values, Py_ssize_t stop):
    """Return `values` as a one-dimensional int64 array, each of which must be in [0, stop)."""
    indices = np.ascontiguousarray(values, np.int64).ravel()
    if not len(indices) or indices.min() < 0 or indices.max() >= stop:
        raise ValueError(f"Expected at least one index, and each from 0 to {stop - 1}.")
    return indices
