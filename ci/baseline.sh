#!/usr/bin/env bash
# Update reports/baseline.csv, the exact bytes of every case: ci/baseline.sh
# With --check, write nothing and fail if the file differs from the code.
set -euo pipefail
cd "$(dirname "$0")/.."
[ ! -x .venv/bin/python ] || : "${PYTHON:=.venv/bin/python}"
suites=(suites/[!_]*/)
exec "${PYTHON:-python3}" -m lt_harness baseline "${suites[@]}" --build int32 --build int64 --build auto "$@"
