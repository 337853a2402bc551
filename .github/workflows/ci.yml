name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  checks:
    name: all checks
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Let py-spy read the stacks of the tests' children
        run: sudo sysctl kernel.yama.ptrace_scope=0
      - run: .ci/run

  tests:
    name: ${{ matrix.os }}, Python ${{ matrix.python }}, pytest ${{ matrix.pytest }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest]
        python: ["3.10", "3.11", "3.12", "3.13", "3.14"]
        pytest: ["8", "9"]
        include:
          - { os: macos-latest, python: "3.13", pytest: "9" }
          - { os: windows-latest, python: "3.13", pytest: "9" }
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - name: Let py-spy read the stacks of the tests' children
        if: runner.os == 'Linux'
        run: sudo sysctl kernel.yama.ptrace_scope=0
      # The tests find the `proctor` and `pytest` commands beside the interpreter, as they are in a virtual environment.
      - name: Install
        shell: bash
        env:
          PYTEST: pytest==${{ matrix.pytest }}.*
        run: |
          python -m venv .venv
          scripts=.venv/bin
          if [ "$RUNNER_OS" = Windows ]; then scripts=.venv/Scripts; fi
          "$scripts/python" -m pip install -e '.[test]' "$PYTEST"
          echo "$GITHUB_WORKSPACE/$scripts" >> "$GITHUB_PATH"
      - run: python -m pytest -q -n auto
