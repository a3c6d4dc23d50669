import pytest

from fastnmf.io import read_matrix


@pytest.fixture
def read_text(tmp_path):
    """Return a function that writes text or bytes to a file, and reads it as a matrix."""

    def read_text(text, name="table.CSV", **options):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_matrix(tmp_path / name, **options)

    return read_text
