#!/usr/bin/env bash
# The review's table from two real installs of MXNet: examples/mxnet_profile/run.sh WORK_DIR
# Needs lt-harness on PATH, x86-64, and a python3 (or $PYTHON) no newer than 3.11 for NumPy 1.23.
set -euo pipefail
[ $# -eq 1 ] || { echo "usage: run.sh WORK_DIR" >&2; exit 2; }
here=$(dirname "$0")
declare -A versions=([int32]=1.9.1 [int64]=2.0.0b1)

for build in int32 int64; do
  [ -d "$1/$build" ] || "${PYTHON:-python3}" -m venv "$1/$build"
  "$1/$build/bin/python" -m pip install --quiet "mxnet==${versions[$build]}" numpy==1.23.5
  for returned in both indices value; do
    lt-harness profile --case "topk-$returned" --build "$build" --out "$1/run" -- \
      "$1/$build/bin/python" "$here/topk.py" "$returned"
  done
done
