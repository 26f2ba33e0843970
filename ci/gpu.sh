#!/usr/bin/env bash
# The whole check for a real GPU: ci/gpu.sh OUT_DIR
# It installs nothing and needs no network: only a python3 (or $PYTHON) with CuPy, NVRTC and this project's
# other dependencies. ziglang may be absent. Every step runs even if an earlier one fails.
set -uo pipefail
[ $# -eq 1 ] || { echo "usage: ci/gpu.sh OUT_DIR" >&2; exit 2; }
mkdir -p "$1" && out=$(cd "$1" && pwd) || exit 2
cd "$(dirname "$0")/.." || exit 2
export PYTHONPATH="$PWD${PYTHONPATH:+:$PYTHONPATH}"
python=${PYTHON:-python3}
failed=()

step() {
  local name=$1 began=$SECONDS
  shift
  echo "== $name"
  "$@" 2>&1 | tee "$out/$name.log" || failed+=("$name")
  echo "== $name took $((SECONDS - began)) s"
}

on_gpu() {
  local name=$1
  shift
  step "$name" "$python" -m lt_harness run --device cuda --out "$out/$name" "$@"
}

step info "$python" -m lt_harness info
on_gpu memory memory
[ -d "$out/memory" ] || { echo "ci/gpu.sh: the cuda device did not start" >&2; exit 2; }
on_gpu unit unit tests/data/mxnet-vectors -k "topk or take or transpose"
# Planted faults, and known allocations that NVML must see.
step tests env LT_TEST_DEVICE=cuda "$python" -m pytest -q -p no:cacheprovider tests/test_device_*.py
on_gpu past-2p32 nightly -k "over-2p32 and (total or axis)"

[ ${#failed[@]} -eq 0 ] || { echo "ci/gpu.sh: failed: ${failed[*]}" >&2; exit 1; }
echo "ci/gpu.sh: passed in $SECONDS s"
