#!/usr/bin/env bash
# Runs the core's tests under GCC's AddressSanitizer, on a copy of the package in build/asan.
# Usage, as by `make asan`: tools/asan.sh PYTHON PYTEST_ARGUMENT...
set -euo pipefail
python=$(cd "$(dirname "$1")" && pwd)/$(basename "$1")
shift
copy=$PWD/build/asan/tree

if [[ -n ${FASTNMF_DATA:-} ]]; then FASTNMF_DATA=$(realpath "$FASTNMF_DATA"); fi
rm -rf "$copy"
mkdir -p "$copy"
cp -pR fastnmf tests setup.py pyproject.toml README.md LICENSE "$copy"
cd "$copy"
rm -f fastnmf/_core_*.so
# By default, one target for each vector width. The widest tiles access the most padding.
default_targets=baseline,avx2,emulated_avx512
if [[ $(uname -m) != x86_64 ]]; then default_targets=neon,emulated_avx512; fi
FASTNMF_TARGETS=${FASTNMF_TARGETS:-$default_targets} CC=gcc CFLAGS="-fsanitize=address -fno-omit-frame-pointer -g ${CFLAGS:-}" \
    "$python" setup.py --quiet build_ext --inplace -b ../objects -t ../objects

# Python is not instrumented, so the runtime has to be loaded first, and with it the C++ library that it wraps.
preload="$(gcc -print-file-name=libasan.so) $(gcc -print-file-name=libstdc++.so.6)"
# By default pytest captures the standard error's descriptor, and a report would be lost when the process aborts.
LD_PRELOAD=$preload ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 PYTHONMALLOC=malloc PYTHONPATH=$copy \
    "$python" -m pytest --capture=sys "$@"
