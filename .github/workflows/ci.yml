name: CI
on:
  push:
    branches: [main]
  pull_request:
  schedule:
    # Nothing is locked or cached, so this run meets the newest dependencies.
    - cron: "17 4 * * 1"
  workflow_dispatch:
permissions:
  contents: read
jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v7
      - uses: mamba-org/setup-micromamba@v3
      - run: .ci/run
  newest-from-pypi:
    # PyPI gets a new torch before conda-forge does.
    if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.13"
      - run: make test-newest
  oldest:
    if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0
      - uses: mamba-org/setup-micromamba@v3
      - run: make test-oldest
  frameworks:
    # The diagnosis must stay silent on other people's correct code.
    if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v7
      - uses: mamba-org/setup-micromamba@v3
      - run: make test-frameworks
  further:
    if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
      - uses: mamba-org/setup-micromamba@v3
      - run: make test-further
  other-systems:
    # This job has never run, and nor has the course on either system.
    strategy:
      fail-fast: false
      matrix:
        os: [windows-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    defaults:
      run:
        shell: bash -el {0}
    steps:
      - uses: actions/checkout@v7
      - uses: mamba-org/setup-micromamba@v3
        with:
          environment-file: environment.yml
      - run: python -m pytest --nbval notebooks/01_a2c_no_grad.ipynb
      - run: python -m pytest -n logical --dist loadfile tests
        if: ${{ !cancelled() }}
