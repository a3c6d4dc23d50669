import os
import subprocess
import sys
from pathlib import Path

import fastnmf

PACKAGE_DIRECTORY = Path(fastnmf.__file__).parent


def run_python(*arguments, cwd=PACKAGE_DIRECTORY.parent, **variables):
    """Run a new interpreter, with the given environment variables in place of any inherited OMP_ ones."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("OMP_")}
    return subprocess.run(
        [sys.executable, *arguments],
        cwd=cwd,
        env=environment | variables,
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
