"""The compiled core. It is built once for each instruction set and precision, and `_runtime` selects one.

A file uses only what is included above it, except that `update_factor` calls the engine for remote rows.
"""

cimport cython
from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from cpython.exc cimport PyErr_CheckSignals
from cpython.pycapsule cimport PyCapsule_Destructor, PyCapsule_GetPointer, PyCapsule_New
from cpython.ref cimport PyObject
from cython.parallel cimport parallel, threadid
from libc.float cimport FLT_EPSILON
from libc.math cimport INFINITY, M_LN2, M_LOG2E, atan2, cos, fabs, sin, sqrt
from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free, llabs
from libc.string cimport memcpy, memset

import numpy as np

from . import _core_types as core_types
from . import _threads as threads

include "_kernels/simd/vectors.pxi"
include "_kernels/simd/math.pxi"
include "_kernels/simd/prefetch.pxi"
include "_kernels/types.pxi"

include "_kernels/parallel/workers.pxi"
include "_kernels/parallel/guard.pxi"
include "_kernels/parallel/pool.pxi"
include "_kernels/parallel/team.pxi"
include "_kernels/parallel/region.pxi"
include "_kernels/parallel/ranges.pxi"

include "_kernels/linalg/gemm.pxi"
include "_kernels/linalg/dot.pxi"
include "_kernels/linalg/transpose.pxi"

include "_kernels/storage/arrays.pxi"
include "_kernels/storage/panels.pxi"
include "_kernels/storage/matrix.pxi"
include "_kernels/storage/csr.pxi"
include "_kernels/storage/transposition.pxi"
include "_kernels/storage/panel_tasks.pxi"
include "_kernels/storage/factor.pxi"
include "_kernels/storage/scan.pxi"
include "_kernels/storage/row_gather.pxi"

include "_kernels/losses/elementwise.pxi"
include "_kernels/losses/registry.pxi"

include "_kernels/state.pxi"
include "_kernels/passes/dense.pxi"
include "_kernels/passes/unpacked.pxi"
include "_kernels/passes/sparse_row.pxi"
include "_kernels/passes/sparse.pxi"
include "_kernels/passes/dispatch.pxi"

include "_kernels/updates/operands.pxi"
include "_kernels/updates/prior.pxi"
include "_kernels/updates/objective.pxi"
include "_kernels/updates/multiplicative.pxi"
include "_kernels/updates/log_momentum.pxi"
include "_kernels/updates/hals.pxi"
include "_kernels/updates/block.pxi"
include "_kernels/updates/partitions.pxi"
include "_kernels/updates/statistics_pass.pxi"
include "_kernels/updates/factor.pxi"

include "_kernels/solvers/alternating.pxi"
include "_kernels/solvers/convergence.pxi"
include "_kernels/solvers/extrapolated_hals.pxi"
include "_kernels/solvers/log_momentum.pxi"

include "_kernels/activations/nnls.pxi"
include "_kernels/activations/job.pxi"
include "_kernels/activations/geometry.pxi"
include "_kernels/activations/active_rows.pxi"
include "_kernels/activations/entries.pxi"
include "_kernels/activations/dense_pass.pxi"
include "_kernels/activations/sparse_pass.pxi"
include "_kernels/activations/priors.pxi"
include "_kernels/activations/least_squares.pxi"
include "_kernels/activations/newton_steps.pxi"
include "_kernels/activations/newton.pxi"
include "_kernels/activations/driver.pxi"
include "_kernels/activations/stable_recurrence.pxi"

include "_kernels/initialization/successive_projection.pxi"
include "_kernels/initialization/varimax.pxi"

include "_kernels/engine/plan.pxi"
include "_kernels/engine/base.pxi"
include "_kernels/engine/factorization.pxi"
include "_kernels/engine/activations.pxi"

include "_kernels/speech/arguments.pxi"
include "_kernels/speech/mixtures.pxi"
include "_kernels/speech/chains.pxi"
include "_kernels/speech/viterbi.pxi"


def get_cpu_targets():
    """Return the x86 targets beyond the baseline that this CPU supports."""
    return ["avx2"] * bool(HAS_AVX2) + ["avx512"] * bool(HAS_AVX512)
