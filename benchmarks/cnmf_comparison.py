"""Compares `ConsensusNMF` with the `cnmf` package, on the matrix that `cnmf` prepares from cells.npz.

python -m venv /tmp/cnmf && /tmp/cnmf/bin/pip install cnmf
FASTNMF_DATA=... python benchmarks/cnmf_comparison.py /tmp/cnmf/bin/python
"""

import argparse
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from fastnmf.model_selection import ConsensusNMF, compute_stability_curve, match_components

RANK, MIN_COSINE = 6, 0.98


def compare_results(directory: Path, restart_count: int) -> None:
    X, reference = sp.load_npz(directory / "X.npz"), np.load(directory / "reference.npz")
    started = time.process_time()
    model = ConsensusNMF(RANK, n_init=restart_count, random_state=0).fit(X)
    seconds = time.process_time() - started
    cosines = match_components(model, reference["components"]).cosines
    silhouette = compute_stability_curve(X, [RANK], n_init=restart_count, random_state=0).silhouette[0]
    print(f"CPU seconds: {seconds:.2f}, and {reference['seconds']:.2f} for the restarts of cnmf")
    print(f"Unfiltered silhouette: {silhouette:.3f}, and {reference['silhouette']:.3f} for cnmf")
    print("Cosines:", cosines.round(4))
    assert cosines.min() >= MIN_COSINE


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("python", help="the interpreter of an environment that has cnmf")
    parser.add_argument("--restarts", type=int, default=20)
    arguments = parser.parse_args()
    counts_path = Path(os.environ["FASTNMF_DATA"], "matrices", "cells.npz")
    script = Path(__file__).with_name("cnmf_reference.py")
    with tempfile.TemporaryDirectory() as directory:
        command = [arguments.python, script, counts_path, directory, RANK, arguments.restarts]
        subprocess.run(list(map(str, command)), check=True)
        compare_results(Path(directory), arguments.restarts)
