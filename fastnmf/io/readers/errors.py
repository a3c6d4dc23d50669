"""One message for the many ways in which libraries fail on a corrupt file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def report_corruption(path: Path, description: str) -> Iterator[None]:
    """Turn a failure in the block into a ValueError that names ``path``."""
    path.open("rb").close()  # an absent or unreadable file is not corrupt
    try:
        yield
    except MemoryError, KeyboardInterrupt, SystemExit:
        raise
    except BaseException as error:  # a panic in a Rust library is not an Exception
        reason = str(error).partition("\n")[0]
        raise ValueError(f"{path} cannot be read as {description}: {reason}") from error
