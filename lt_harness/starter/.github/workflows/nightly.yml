name: nightly

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: write # to push the history's branch

concurrency: nightly

jobs:
  nightly:
    runs-on: ubuntu-latest
    timeout-minutes: 300
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install lt-harness
        env:
          SOURCE: "@SOURCE@"
        run: python3 -m pip install "$SOURCE"
      - name: Run every suite and gate on reports/baseline.csv
        # On a runner with an NVIDIA GPU, install the extra cuda13 and use --device cuda.
        run: lt-harness nightly "$RUNNER_TEMP/history" --device sim
      - name: Add tonight's run to the history
        if: ${{ !cancelled() }}
        run: lt-harness history "$RUNNER_TEMP/history" --branch lt-harness-history --push
      # The earlier runs come back without their reports, so these patterns find only tonight's.
      - name: Put the reports in the job summary
        if: ${{ !cancelled() }}
        run: cat "$RUNNER_TEMP"/history/*/{against-baseline/,}report.md >>"$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: nightly
          path: |
            ${{ runner.temp }}/history/**/*.html
            ${{ runner.temp }}/history/**/*.csv
