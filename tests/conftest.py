import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_dir():
    """The directory of real corpora and matrices."""
    if not os.environ.get("FASTNMF_DATA"):
        pytest.skip("FASTNMF_DATA is not set")
    return Path(os.environ["FASTNMF_DATA"]).resolve()
