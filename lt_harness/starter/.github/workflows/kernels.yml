name: kernels

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install lt-harness
        env:
          SOURCE: "@SOURCE@"
        run: python3 -m pip install "$SOURCE"
      - run: lt-harness run unit --device cpu --device sim --out "$RUNNER_TEMP/unit"
      - name: Check past 2^32 elements, with no GPU and little memory
        run: lt-harness run nightly --device sim --out "$RUNNER_TEMP/nightly"
      - name: Check the exact bytes against reports/baseline.csv
        run: lt-harness baseline unit nightly --check
      - if: ${{ !cancelled() }}
        run: cat "$RUNNER_TEMP"/*/report.md >>"$GITHUB_STEP_SUMMARY"
