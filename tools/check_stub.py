"""Checks `fastnmf/_core.pyi` against a compiled module, which stubtest would not find under that name."""

import sys

from mypy import stubtest

from fastnmf._runtime import FLOAT64, get_core

sys.modules["fastnmf._core"] = get_core(FLOAT64)
sys.exit(stubtest.test_stubs(stubtest.parse_options(["fastnmf._core", "--mypy-config-file=pyproject.toml"])))
