name: audit

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  audit:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    permissions:
      contents: read
      security-events: write # for findings on the lines of a pull request
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install lt-harness, and what the tests need
        env:
          SOURCE: ${{ vars.LT_HARNESS_SOURCE }}
        run: |
          python3 -m pip install "${SOURCE:?set the repository variable LT_HARNESS_SOURCE to the git URL or wheel of lt-harness}"
          python3 -m pip install 'torch<2.17' 'triton<3.10'  # newer ones work if they pass lt-harness's self-test
          # Add your project and its tests' dependencies here. For a CUDA extension, give the audit --setup setup.py.
      - name: Grow the tests on a virtual GPU
        run: lt-harness audit @TESTS@ --accepted audit-accepted.toml --out "$RUNNER_TEMP/audit"
      - if: ${{ !cancelled() }}
        run: cat "$RUNNER_TEMP/audit/report.md" >>"$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: audit
          path: ${{ runner.temp }}/audit
      - uses: github/codeql-action/upload-sarif@v3
        if: ${{ !cancelled() }}
        continue-on-error: true # code scanning is not on in every repository
        with:
          sarif_file: ${{ runner.temp }}/audit/findings.sarif
