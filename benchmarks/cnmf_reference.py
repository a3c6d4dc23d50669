"""Runs the `cnmf` package for cnmf_comparison.py, in an environment that need not have fastnmf."""

import sys
import time
from pathlib import Path

import anndata
import numpy as np
import scipy.sparse as sp
from cnmf import cNMF, load_df_from_npz

counts_path, directory, rank, restart_count = sys.argv[1], Path(sys.argv[2]), *map(int, sys.argv[3:])
anndata.AnnData(sp.csr_matrix(sp.load_npz(counts_path), dtype=float)).write_h5ad(directory / "counts.h5ad")
analysis = cNMF(str(directory), "reference")
analysis.prepare(str(directory / "counts.h5ad"), [rank], restart_count, seed=0, num_highvar_genes=2000)
started = time.process_time()
analysis.factorize()
seconds = time.process_time() - started
analysis.combine()
analysis.consensus(rank, density_threshold=0.5, show_clustering=False, build_ref=False)
statistics = analysis.consensus(rank, skip_density_and_return_after_stats=True, show_clustering=False)
sp.save_npz(directory / "X.npz", sp.csr_matrix(anndata.read_h5ad(analysis.paths["normalized_counts"]).X))
np.savez(
    directory / "reference.npz",
    components=load_df_from_npz(analysis.paths["consensus_spectra"] % (rank, "0_5")).to_numpy(float),
    silhouette=float(statistics.loc["silhouette"].iloc[0]),
    seconds=seconds,
)
