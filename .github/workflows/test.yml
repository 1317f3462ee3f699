name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: test-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

jobs:
  linux:
    name: Linters and every test
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: dtolnay/rust-toolchain@1.95.0
        with:
          components: clippy, rustfmt
      - uses: Swatinem/rust-cache@v2
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - uses: mamba-org/setup-micromamba@v2
      - run: .ci/run

  native:
    name: ${{ matrix.runner }}
    runs-on: ${{ matrix.runner }}
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04-arm, macos-15, macos-15-intel, windows-2025, windows-11-arm]
    steps:
      - uses: actions/checkout@v5
      - uses: dtolnay/rust-toolchain@1.95.0
      - uses: Swatinem/rust-cache@v2
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install make and DXC
        if: runner.os == 'Windows'
        run: |
          choco install make --no-progress
          source .ci/common
          copy_dxc "$RUNNER_TEMP"
          echo "GPU_HMC_DXC=$RUNNER_TEMP/dxcompiler.dll" >> "$GITHUB_ENV"
      - run: cargo test --release --locked --no-fail-fast
      - name: Test each device
        run: target/release/gpu-hmc devices --test
      # Windows has a software adapter for DX12, and the Arm Macs a virtual one for Metal.
      - name: Test the GPU executor and the samplers
        if: runner.os == 'Windows' || matrix.runner == 'macos-15'
        run: cargo test --release --locked --no-fail-fast --test exec --test ensemble -- --ignored
      # The package's own tests use signals and fork.
      - name: Test the Python package
        if: runner.os != 'Windows'
        run: python/check
      - name: Install the wheel afresh
        run: pipx run maturin build --release --locked --out dist && .ci/fresh dist/*.whl
