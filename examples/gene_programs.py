"""Find gene programs in single-cell counts: select the rank, take the consensus, and list the top genes.

The counts are simulated from four cell types and a cell cycle program that all of them share.
"""

import numpy as np
import pandas as pd

from fastnmf.model_selection import ConsensusNMF, find_top_features, match_components, select_rank

MARKERS = {
    "T cell": ["CD3D", "CD3E", "IL7R"],
    "B cell": ["MS4A1", "CD79A", "CD79B"],
    "NK cell": ["GNLY", "NKG7", "GZMB"],
    "monocyte": ["LYZ", "CD14", "S100A8"],
    "cell cycle": ["MKI67", "TOP2A", "STMN1"],
}
generator = np.random.default_rng(0)
genes = [gene for markers in MARKERS.values() for gene in markers] + [f"gene{index}" for index in range(185)]
programs = pd.DataFrame(generator.gamma(0.3, size=(len(MARKERS), len(genes))), list(MARKERS), genes)
for name, markers in MARKERS.items():
    programs.loc[name, markers] += 10
usage = np.column_stack([np.eye(4)[generator.integers(4, size=600)], generator.gamma(0.3, size=600)])
counts = pd.DataFrame(generator.poisson(usage @ programs), columns=genes)

selection = select_rank(counts, range(2, 10), beta_loss="kullback-leibler", random_state=0)
model = ConsensusNMF(selection.best_rank, n_init=20, beta_loss="kullback-leibler", random_state=0).fit(counts)

print(f"Rank {selection.best_rank}, silhouette {model.silhouette_:.2f}")
top_genes = find_top_features(model, 3)
for component, program, cosine in zip(*match_components(model, programs), strict=True):
    print(
        f"{', '.join(top_genes[component]):22} stability {model.stability_[component]:.2f}, "
        f"cosine {cosine:.2f} with the {programs.index[program]} program"
    )
