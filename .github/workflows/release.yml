# Builds, tests and tries out the files of a release on each system. A tag also gets a draft release that holds them.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    name: ${{ matrix.system }}
    runs-on: ${{ matrix.runner }}
    # What is built in these containers runs on any Linux with glibc 2.28 or later.
    container: ${{ matrix.container }}
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        include:
          - { system: linux-x86_64, runner: ubuntu-24.04, container: quay.io/pypa/manylinux_2_28_x86_64 }
          - { system: linux-aarch64, runner: ubuntu-24.04-arm, container: quay.io/pypa/manylinux_2_28_aarch64 }
          - { system: macos-x86_64, runner: macos-15-intel }
          - { system: macos-aarch64, runner: macos-15 }
          - { system: windows-x86_64, runner: windows-2025 }
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: dtolnay/rust-toolchain@stable
      - if: ${{ !matrix.container }}
        uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - if: matrix.container
        run: echo /opt/python/cp311-cp311/bin >>"$GITHUB_PATH"
      - run: python -m pip install 'maturin>=1.9.4,<2'
      - name: Test
        run: cargo test --locked --package pointfuse --package pointfuse-cli --package pointfuse-capi --tests
      - name: Build
        run: tools/release wheel archive
      - name: Try out
        run: tools/try-release wheel archive
      - uses: actions/upload-artifact@v6
        with:
          name: ${{ matrix.system }}
          path: dist/
          if-no-files-found: error

  draft:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          merge-multiple: true
      - name: Check that the tag is the version
        run: ls "pointfuse-${GITHUB_REF_NAME#v}"-*.whl
      - name: Make a draft release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum pointfuse-* >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --notes "See CHANGELOG.md." pointfuse-* SHA256SUMS
