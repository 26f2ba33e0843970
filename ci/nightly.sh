#!/usr/bin/env bash
# The nightly job: ci/nightly.sh HISTORY_DIR DEVICE...
# Runs the suites in every build on each device, into a new folder under HISTORY_DIR; gates on failures and on
# reports/baseline.csv; then updates HISTORY_DIR/history.html. SUITES and PYTHON override the defaults.
set -uo pipefail
[ $# -ge 2 ] || { echo "usage: ci/nightly.sh HISTORY_DIR DEVICE..." >&2; exit 2; }
mkdir -p "$1" && history=$(cd "$1" && pwd) || exit 2
shift
cd "$(dirname "$0")/.." || exit 2
[ ! -x .venv/bin/python ] || : "${PYTHON:=.venv/bin/python}"
harness=("${PYTHON:-python3}" -m lt_harness)
read -ra suites <<<"${SUITES:-unit memory nightly}"
run=$history/$(date -u +%Y%m%d-%H%M%S)

# A device that is named and missing is exit 2 before any case runs, so a GPU job never passes without its GPU.
"${harness[@]}" run "${suites[@]}" "${@/#/--device=}" --build int32 --build int64 --build auto --out "$run"
ran=$?
[ -f "$run/run.json" ] || { echo "ci/nightly.sh: nothing ran" >&2; exit $((ran ? ran : 2)); }

"${harness[@]}" compare reports/baseline.csv "$run" "${suites[@]/#/--suite=}" --out "$run/against-baseline"
compared=$?
"${harness[@]}" history "$history"
charted=$?

echo "ci/nightly.sh: exit statuses: run $ran, compare $compared, history $charted; the run is in $run"
[ "$compared" -ne 1 ] || { echo "If the change is intended, run ci/baseline.sh and commit the file." >&2; exit 1; }
exit $((ran ? ran : compared ? compared : charted))
