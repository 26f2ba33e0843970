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
: >"$out/failed"

step() {
  local name=$1 began=$SECONDS
  shift
  echo "== $name"
  "$@" 2>&1 | tee "$out/$name.log" || echo "$name" >>"$out/failed"
  echo "== $name took $((SECONDS - began)) s"
}

on_gpu() {
  local name=$1
  shift
  step "$name" "$python" -m lt_harness run --device cuda --out "$out/$name" "$@"
}

step info "$python" -m lt_harness info
step compile "$python" ci/compile_kernels.py cuda unit memory tests/data/mxnet-vectors
on_gpu memory memory
[ -d "$out/memory" ] || { echo "ci/gpu.sh: the cuda device did not start" >&2; exit 2; }
on_gpu unit unit tests/data/mxnet-vectors
on_gpu past-2p32 nightly --build int64 -k "over-2p32 and (topk-axis or take-total or transpose-total or reshape_and)"
on_gpu int32-limit nightly --build int32 -k "at-2p31-limit and (topk-axis or take-total or transpose-total)"
on_gpu matmul nightly --build int64 -k "matmul-inner-float32"

# Planted faults, and known allocations that NVML must see.
step tests env LT_TEST_DEVICE=cuda "$python" -m pytest -q -p no:cacheprovider \
  tests/test_device_*.py tests/test_array_operators.py tests/test_operators.py

[ ! -s "$out/failed" ] || { echo "ci/gpu.sh: failed: $(xargs <"$out/failed")" >&2; exit 1; }
echo "ci/gpu.sh: passed in $SECONDS s"
