"""One module for each command, with `add_parser(subparsers)` and `run_command(arguments)`.

`fastnmf --help` imports all of them, so they import SciPy, scikit-learn and the extras inside functions.
"""
