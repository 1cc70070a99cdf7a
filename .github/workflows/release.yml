# Builds the archive, the wheel and the npm package for each platform, and keeps them with the run. It publishes nothing.
# It has not been run yet, and puppi has not been built on macOS.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  package:
    strategy:
      fail-fast: false
      matrix:
        # A binary needs a C library at least as new as the one that it was built with.
        os: [ubuntu-22.04, ubuntu-22.04-arm, macos-15, macos-15-intel]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: |
          rustup toolchain install 1.95 --profile minimal
          rustup default 1.95
      - run: scripts/package
      - run: scripts/try-packages
      - uses: actions/upload-artifact@v4
        with:
          name: puppi-${{ matrix.os }}
          path: dist/
