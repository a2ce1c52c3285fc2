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

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      # Frozen test files are compared with their digests, so line endings must not change.
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      - name: Install nginx for the deployment tests
        if: runner.os == 'Linux'
        run: sudo apt-get update -q && sudo apt-get install -y -q nginx-light
      - name: Install OpenMP for LightGBM
        if: runner.os == 'macOS'
        run: brew install libomp
      - name: Lint
        if: runner.os == 'Linux'
        run: python scripts/run.py lint
      - name: Build the manual
        if: runner.os == 'Linux'
        run: python scripts/run.py docs
      - name: Test
        run: python scripts/run.py ${{ runner.os == 'Linux' && 'coverage' || 'test' }}
