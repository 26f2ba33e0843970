name: releases

on:
  schedule:
    - cron: "47 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  virtual-gpu:
    strategy:
      fail-fast: false
      matrix:
        release: [oldest, newest]
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Test the virtual GPU on that end of the range of PyTorch and Triton
        env:
          RELEASE: ${{ matrix.release }}
          PIP_NO_CACHE_DIR: "1" # a CUDA build and its wheels together would fill the runner's disk
        run: ci/releases.sh "$RELEASE"
