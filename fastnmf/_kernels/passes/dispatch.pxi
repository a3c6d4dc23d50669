# Selects the pass over a block of X.

cdef inline void process_block(
    EngineState* state,
    ThreadWorkspace* workspace,  # in, out
    const real* row_panels,      # in: the block's rows of F, [block_panels, rank, PANEL_ROWS]
    PassOutputs outputs,
) noexcept nogil:
    if not (outputs.compute_gradient or outputs.compute_loss or outputs.column_statistics != NULL):
        return
    if state.uses_sparse_pass:
        run_sparse_pass(state, workspace, row_panels, outputs)
    elif can_skip_packing(state, workspace, outputs):
        run_unpacked_pass(state, workspace, row_panels, outputs)
    else:
        run_dense_pass(state, workspace, row_panels, outputs)
