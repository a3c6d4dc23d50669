import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

from fastnmf.io import read_matrix

from .test_factorize import read_factors

pytestmark = [
    pytest.mark.skipif(sys.version_info >= (3, 15), reason="anndata needs h5py, which has no build for 3.15"),
    pytest.mark.usefixtures("without_figures"),
]
COUNTS = np.random.default_rng(0).poisson(2, (6, 4)).astype(np.float32)


@pytest.fixture
def anndata():
    import anndata

    return anndata


@pytest.fixture
def path(anndata, tmp_path):
    data = anndata.AnnData(
        scipy.sparse.csr_array(COUNTS),
        obs=pd.DataFrame({"type": list("uuvvww")}, [f"c{index}" for index in range(6)]),
        var=pd.DataFrame(index=list("abcé")),
    )
    data.raw = data.copy()
    data = data[:, 1:].copy()
    data.layers["counts"], data.X = data.X.copy(), COUNTS[:, 1:] - 2
    data.write_h5ad(tmp_path / "x.H5AD")
    return tmp_path / "x.H5AD"


def test_layers_stay_sparse(path):
    assert_array_equal(read_matrix(path, layer="counts").values.toarray(), COUNTS[:, 1:])
    raw = read_matrix(path, layer="raw")
    assert_array_equal(raw.values.toarray(), COUNTS)
    assert (raw.row_names[0], raw.column_names) == ("c0", list("abcé"))


@pytest.mark.parametrize(
    ("options", "problem"), [([], "negative values"), (["--layer", "x"], "no layer 'x'")]
)
def test_error_lists_the_layers(run, path, options, problem):
    err = run("factorize", path, "--rank", 2, "--out", "out", *options).err
    assert problem in err
    assert "--layer: 'counts', 'raw'" in err


@pytest.mark.parametrize(
    "options", ["--layer counts", "--layer raw --exclude a", "--layer counts --transpose"]
)
def test_output_has_the_factors_and_the_annotations(run, anndata, path, options):
    status, _, err = run("factorize", path, "--rank", 2, "--out", "out", *options.split())
    assert (status, err) == (0, "")
    W, H = (factor.to_numpy(np.float32) for factor in read_factors())
    actual = anndata.read_h5ad("out/nmf.h5ad")
    assert_array_equal(actual.obsm["X_nmf"], H.T if "--transpose" in options else W)
    assert_array_equal(actual.varm["nmf"], W if "--transpose" in options else H.T)
    assert (list(actual.obs["type"]), list(actual.var_names)) == (list("uuvvww"), list("bcé"))


def test_tenx_directory_gives_an_h5ad_file(run, anndata):
    shutil.copytree(Path(__file__).parents[1] / "io" / "data" / "tenx", "tenx")
    assert run("factorize", "tenx", "--rank", 2, "--out", "out").status == 0
    actual = anndata.read_h5ad("out/nmf.h5ad")
    assert scipy.sparse.issparse(actual.X)
    assert_array_equal(actual.obsm["X_nmf"], read_factors()[0])
    assert actual.var_names[0] == "Abx1"


def test_corrupt_file_is_named(run, path):
    path.write_bytes(path.read_bytes()[:999])
    assert "x.H5AD cannot be read as AnnData" in run("factorize", path, "--rank", 1, "--out", "out").err
