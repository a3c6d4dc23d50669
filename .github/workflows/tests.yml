name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    name: ${{ matrix.command }} (${{ matrix.os }}, Python ${{ matrix.python }})
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-24.04, python: "3.14", command: .ci/run }
          - { os: ubuntu-24.04, python: "3.14", command: make asan }
          - { os: ubuntu-24.04, python: "3.14", command: make test-core CC=clang }
          - { os: ubuntu-24.04, python: "3.14", command: make test-core FASTNMF_OPENMP=0 }
          - { os: ubuntu-24.04, python: "3.14t", command: make test-core }
          - { os: ubuntu-24.04, python: "3.15", command: make test }
          - { os: ubuntu-24.04-arm, python: "3.14", command: make test }
          - { os: macos-15, python: "3.14", command: make test }
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - name: Install the second Python of .ci/run
        if: matrix.command == '.ci/run'
        uses: actions/setup-python@v6
        with:
          python-version: "3.15"
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - name: Install Clang's OpenMP
        if: contains(matrix.command, 'clang')
        run: sudo apt-get update && sudo apt-get install --yes clang libomp-dev
      - run: ${{ matrix.command }}
