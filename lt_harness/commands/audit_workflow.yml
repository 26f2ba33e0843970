name: audit

on:
  pull_request:
  push:
    branches: ["@BRANCH@"]
  # A fork's own run may not write a comment, so this event posts it. It never checks out or runs the fork's code.
  pull_request_target:

permissions:
  contents: read

concurrency:
  group: audit-${{ github.event_name }}-${{ github.event.pull_request.number || github.ref }}
  cancel-in-progress: true

jobs:
  audit:
    # A skipped job counts as passed, so it must not bear the name of a required check.
    name: ${{ github.event_name == 'pull_request_target' && 'not used' || 'audit' }}
    if: github.event_name != 'pull_request_target'
    runs-on: ubuntu-latest
    timeout-minutes: 90
    permissions:
      contents: read
      security-events: write # for findings on the lines of a pull request
    env:
      TESTS: "@TESTS@"
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # for the merge base
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install lt-harness, and what the tests need
        env:
          SOURCE: "@SOURCE@"
        run: |
          python3 -m pip install "$SOURCE"
          python3 -m pip install 'torch<2.17' 'triton<3.10'  # or the versions that your project asks for
          @INSTALL@
          # Add your tests' other dependencies here. For a CUDA extension, give each command below --setup setup.py.
      - name: Audit the change
        if: github.event_name == 'pull_request'
        run: lt-harness audit "$TESTS" --changed "origin/$GITHUB_BASE_REF" --patch --accepted audit-accepted.toml --out "$RUNNER_TEMP/audit"
      - name: Audit everything
        if: github.event_name == 'push'
        run: lt-harness audit "$TESTS" --accepted audit-accepted.toml --out "$RUNNER_TEMP/audit"
      - name: Compare the tests' GPU memory
        if: ${{ !cancelled() && github.event_name == 'pull_request' }}
        continue-on-error: true # take this out to fail a pull request that needs more memory
        timeout-minutes: 20
        run: lt-harness ab "origin/$GITHUB_BASE_REF" --allow-same-code --virtual --out "$RUNNER_TEMP/audit/memory" -- python3 -m pytest "$TESTS"
      - name: Write the summary
        if: ${{ !cancelled() }}
        run: |
          mkdir -p "$RUNNER_TEMP/audit" && cd "$RUNNER_TEMP/audit"
          [ -f report.md ] || echo "## The audit did not finish. See its log." >comment.md
          if [ -f report.md ]; then cp report.md comment.md; fi
          if [ -f memory/report.md ]; then
            cat memory/report.md >>comment.md
          elif [ "$GITHUB_EVENT_NAME" = pull_request ]; then
            echo "Memory was not compared. See the log." >>comment.md
          fi
          cat comment.md >>"$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: audit
          path: ${{ runner.temp }}/audit
          overwrite: true
      - uses: github/codeql-action/upload-sarif@v4
        if: ${{ !cancelled() }}
        continue-on-error: true # code scanning is not on in every repository
        with:
          sarif_file: ${{ runner.temp }}/audit/findings.sarif

  comment:
    needs: audit
    # Each pull request is served by the one event whose token may write to it.
    if: >-
      !cancelled() && github.event_name != 'push' &&
      (github.event_name == 'pull_request_target') ==
      (github.event.pull_request.head.repo.full_name != github.repository || github.actor == 'dependabot[bot]')
    runs-on: ubuntu-latest
    timeout-minutes: 100
    permissions:
      actions: read
      pull-requests: write
    env:
      GH_TOKEN: ${{ github.token }}
      GH_REPO: ${{ github.repository }}
      NUMBER: ${{ github.event.pull_request.number }}
      COMMIT: ${{ github.event.pull_request.head.sha }}
    steps:
      - name: Post the summary, or update the earlier one
        run: |
          run=$GITHUB_RUN_ID
          if [ "$GITHUB_EVENT_NAME" = pull_request_target ]; then
            for _ in $(seq 180); do
              run=$(gh run list --workflow "$GITHUB_WORKFLOW" --event pull_request --commit "$COMMIT" \
                --json databaseId,conclusion --jq 'map(select(.conclusion | IN("success", "failure")))[0].databaseId // empty')
              if [ -n "$run" ]; then break; fi
              sleep 30
            done
            if [ -z "$run" ]; then echo "The audit has not run. Once it has, run this job again."; exit 0; fi
          fi
          gh run download "$run" --name audit --dir "$RUNNER_TEMP/audit"
          cd "$RUNNER_TEMP"
          mark='<!-- lt-harness audit -->'
          {
            printf '%s\n\n[The whole report and fixes.patch](%s) for %s.\n\n' "$mark" "$GITHUB_SERVER_URL/$GH_REPO/actions/runs/$run" "$COMMIT"
            head -c 64000 audit/comment.md
          } >body.md
          earlier=$(gh api --paginate "repos/$GH_REPO/issues/$NUMBER/comments" \
            --jq ".[] | select(.user.login == \"github-actions[bot]\" and (.body | startswith(\"$mark\"))) | .id" | tail -n 1)
          if [ -n "$earlier" ]; then
            gh api --silent --method PATCH "repos/$GH_REPO/issues/comments/$earlier" --field body=@body.md
          else
            gh api --silent "repos/$GH_REPO/issues/$NUMBER/comments" --field body=@body.md
          fi
