name: pull request

on: pull_request

permissions:
  contents: read

concurrency:
  group: pull-request-${{ github.ref }}
  cancel-in-progress: true

jobs:
  compare:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # for the merge base
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install lt-harness
        env:
          SOURCE: "@SOURCE@"
        run: python3 -m pip install "$SOURCE"
      - name: Compare with the base branch
        # A commit accepts a change with a trailer, "Accept: CASE REASON", which ends with its pull request.
        # One that touches no operator passes. Any other lack of a verdict, exit 3, fails the job.
        # To compare your own tests instead, end the command with: --virtual -- pytest tests/
        run: lt-harness ab "origin/$GITHUB_BASE_REF" --allow-same-code --out "$RUNNER_TEMP/ab"
      - name: Put the comparison in the job summary
        if: ${{ !cancelled() }}
        run: cat "$RUNNER_TEMP/ab/report.md" >>"$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: comparison
          path: |
            ${{ runner.temp }}/ab
            !${{ runner.temp }}/ab/.sources
