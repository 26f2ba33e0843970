#!/usr/bin/env bash
# The nightly job: ci/nightly.sh HISTORY_DIR DEVICE...
# It is `lt-harness nightly` on the shipped suites in every build. SUITES and PYTHON override the defaults.
set -euo pipefail
[ $# -ge 2 ] || { echo "usage: ci/nightly.sh HISTORY_DIR DEVICE..." >&2; exit 2; }
history=$(realpath -m -- "$1")
shift
cd "$(dirname "$0")/.."
[ ! -x .venv/bin/python ] || : "${PYTHON:=.venv/bin/python}"
read -ra suites <<<"${SUITES:-unit memory nightly}"
exec "${PYTHON:-python3}" -m lt_harness nightly "$history" "${suites[@]}" "${@/#/--device=}" \
  --build int32 --build int64 --build auto
