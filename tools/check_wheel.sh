#!/usr/bin/env bash
# Builds an sdist, a wheel from it and a repaired wheel in wheelhouse/. Then runs the demo outside the checkout,
# once from that wheel and once from the last commit, each in a new environment.
# Usage, as by `make wheel-check`: tools/check_wheel.sh PYTHON
set -euo pipefail
python=$1
checkout=$PWD
temporary_directory=$(mktemp -d)
trap 'rm -rf "$temporary_directory"' EXIT
unset PYTHONPATH
# Every tracked file of the package must be installed, except the kernels' sources.
mapfile -t package_files < <(git ls-files fastnmf ':!fastnmf/_kernels' ':!fastnmf/_core.pyx')

create_environment() { # NAME REQUIREMENT...
    "$python" -m venv "$temporary_directory/$1"
    "$temporary_directory/$1/bin/python" -m pip install --quiet "${@:2}"
}

check_installation() { # NAME REQUIREMENT
    echo "== From $2"
    create_environment "$@"
    (
        cd "$temporary_directory"
        "$1/bin/fastnmf" info
        "$1/bin/fastnmf" demo
        for package_file in "${package_files[@]}"; do
            ls "$1"/lib/python*/site-packages/"$package_file" > /dev/null
        done
    )
}

create_environment tools build auditwheel patchelf
"$temporary_directory/tools/bin/python" -m build --outdir "$temporary_directory/dist"
PATH=$temporary_directory/tools/bin:$PATH auditwheel repair --wheel-dir "$temporary_directory/repaired" "$temporary_directory"/dist/*.whl

check_installation wheel "$temporary_directory"/repaired/*.whl
check_installation git "git+file://${checkout// /%20}"

mkdir -p wheelhouse
cp "$temporary_directory"/dist/*.tar.gz "$temporary_directory"/repaired/*.whl wheelhouse
echo "== The sdist and the repaired wheel are in wheelhouse/."
