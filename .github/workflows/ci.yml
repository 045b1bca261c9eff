name: CI
on: [push, pull_request]
permissions:
  contents: read
jobs:
  linux:
    runs-on: ubuntu-latest
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: bash .ci/run

  # The installed package, and the tests that need no signals, namespaces or Mosquitto.
  other-systems:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-latest, windows-latest, ubuntu-24.04-arm]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 40
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: python -m pip install --constraint constraints.txt . pytest hypothesis
      - run: stream-uap doctor
      - run: python "$GITHUB_WORKSPACE/.ci/try_install.py"
        working-directory: ${{ runner.temp }}
      - run: pytest tests/core tests/formats tests/ui tests/live/test_{adaptor,decoder,steering,twins,wire}.py
