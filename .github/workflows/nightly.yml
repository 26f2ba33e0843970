name: nightly

on:
  schedule:
    - cron: "23 2 * * *"
  workflow_dispatch:

permissions:
  contents: write # to push the history's branch

jobs:
  nightly:
    strategy:
      fail-fast: false
      matrix:
        # The repository variable GPU_RUNNER, the label of a runner with an NVIDIA GPU, adds the cuda job.
        device: ${{ fromJSON(vars.GPU_RUNNER && '["cpu", "sim", "cuda"]' || '["cpu", "sim"]') }}
    runs-on: ${{ matrix.device == 'cuda' && vars.GPU_RUNNER || 'ubuntu-latest' }}
    timeout-minutes: 300
    concurrency: nightly-${{ matrix.device }}
    env:
      DEVICE: ${{ matrix.device }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install
        env:
          PACKAGE: ${{ matrix.device == 'cuda' && format('.[{0}]', vars.CUDA_EXTRA || 'cuda13') || '.' }}
        run: python3 -m pip install -e "$PACKAGE"
      - name: Run the suites and gate on the baseline
        run: ci/nightly.sh "$RUNNER_TEMP/history" "$DEVICE"
      - name: Add tonight's run to the history
        if: ${{ !cancelled() }}
        run: lt-harness history "$RUNNER_TEMP/history" --branch "history-$DEVICE" --push
      # The earlier runs come back without their reports, so these patterns find only tonight's.
      - name: Put the reports in the job summary
        if: ${{ !cancelled() }}
        run: cat "$RUNNER_TEMP"/history/*/{against-baseline/,}report.md >>"$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: nightly-${{ matrix.device }}
          path: |
            ${{ runner.temp }}/history/**/*.html
            ${{ runner.temp }}/history/**/*.csv
