# Vectorized logarithm, exponential and power. Each series is truncated near the precision's rounding error.

cdef inline vec vlog(vec x) noexcept nogil:
    """log(x) = exponent log(2) + 2 atanh(s), for x = m 2^exponent and s = (m - 1) / (m + 1). Finite at 0."""
    cdef vec exponent
    cdef vec mantissa = split_exponent(x, &exponent)
    cdef vec s = (mantissa - splat(1)) / (mantissa + splat(1))
    cdef int term, last_term = 3 if REAL_BYTES == 4 else 9
    cdef vec series = splat(2.0 / (2 * last_term + 1))
    for term in range(last_term - 1, -1, -1):
        series = series * (s * s) + splat(2.0 / (2 * term + 1))
    return series * s + exponent * splat(M_LN2)


cdef inline vec vexp(vec x) noexcept nogil:
    """exp(x) = 2^exponent exp(remainder), by a Taylor series. Saturates at the extreme powers of two."""
    cdef vec exponent, max_exponent = splat(EXPONENT_BIAS - 1)
    cdef vec log2_result = vmin(vmax(x * splat(M_LOG2E), -max_exponent), max_exponent)
    cdef vec power = round_to_power_of_two(log2_result, &exponent)
    cdef vec remainder = (log2_result - exponent) * splat(M_LN2)
    cdef int term, last_term = 6 if REAL_BYTES == 4 else 12
    cdef double coefficient = 1.0 / (720 if REAL_BYTES == 4 else 479001600)  # 1 / last_term!
    cdef vec series = splat(coefficient)
    for term in range(last_term, 0, -1):
        coefficient *= term
        series = series * remainder + splat(coefficient)
    return series * power


cdef inline vec vpow(vec x, real exponent) noexcept nogil:
    """x^exponent, and 0 where x <= 0."""
    return select_greater(x, splat(0), vexp(splat(exponent) * vlog(x)), splat(0))
