# The same make targets as .ci/run. The reference data is not in the repository, so here the tests that need it skip,
# and the installs work on generated scenes.
name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

env:
  PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu # torch without CUDA

jobs:
  make:
    name: make ${{ matrix.target }} ${{ matrix.torch && format('(torch {0})', matrix.torch) || '' }}
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        target: [lint, test, installs]
        torch: [""]
        include:
          - target: installs
            torch: "2.6.0" # the floor in pyproject.toml
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: make ${{ matrix.target }}
        env:
          TORCH_VERSION: ${{ matrix.torch }}
