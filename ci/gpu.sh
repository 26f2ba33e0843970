#!/usr/bin/env bash
# The whole check for a real GPU: ci/gpu.sh OUT_DIR
# It installs nothing and needs no network: only a python3 (or $PYTHON) with CuPy, NVRTC, PyTorch, Triton and this
# project's other dependencies. ziglang may be absent.
# Once the device has started, every step runs even if an earlier one fails.
# However it ends, it leaves OUT_DIR/summary.md, and all that it wrote in OUT_DIR/gpu-check.tar.gz.
set -uo pipefail
[ $# -eq 1 ] || { echo "usage: ci/gpu.sh OUT_DIR" >&2; exit 2; }
mkdir -p "$1" && out=$(cd "$1" && pwd) || exit 2
[ ! -e "$out/steps.tsv" ] || { echo "ci/gpu.sh: $out holds an earlier check; choose another OUT_DIR" >&2; exit 2; }
cd "$(dirname "$0")/.." || exit 2
export PYTHONPATH="$PWD${PYTHONPATH:+:$PYTHONPATH}"
python=${PYTHON:-python3}
: >"$out/failed" && : >"$out/steps.tsv" || exit 2
names=()
ending=stopped

# steps.tsv gets a step's name as it begins, and its exit status and seconds as it ends.
step() {
  local name=$1 began=$SECONDS status
  shift
  echo "== $name"
  names+=("$name")
  printf '%s' "$name" >>"$out/steps.tsv"
  "$@" 2>&1 | tee "$out/$name.log"
  status=$?
  printf '\t%d\t%d\n' "$status" $((SECONDS - began)) >>"$out/steps.tsv"
  [ "$status" -eq 0 ] || echo "$name" >>"$out/failed"
  echo "== $name took $((SECONDS - began)) s"
}

on_gpu() {
  local name=$1
  shift
  step "$name" "$python" -m lt_harness run --device cuda --out "$out/$name" "$@"
}

leave_summary_and_archive() {
  local status=$? files=(summary.md steps.tsv failed) name file
  "$python" ci/gpu_summary.py "$out" "$ending" >"$out/summary.md" 2>&1 || status=2
  for name in "${names[@]}"; do
    for file in "$name.log" "$name"; do
      [ ! -e "$out/$file" ] || files+=("$file")
    done
  done
  tar -czf "$out/gpu-check.tar.gz" -C "$out" "${files[@]}" || status=2
  echo "ci/gpu.sh: see $out/summary.md and $out/gpu-check.tar.gz"
  exit "$status"
}
trap leave_summary_and_archive EXIT
trap 'exit 129' HUP
trap 'exit 130' INT
trap 'exit 143' TERM

step info "$python" -m lt_harness info
step compile "$python" ci/compile_kernels.py cuda unit memory tests/data/mxnet-vectors
on_gpu memory memory
[ -d "$out/memory" ] || { echo "ci/gpu.sh: the cuda device did not start" >&2; exit 2; }
on_gpu unit unit tests/data/mxnet-vectors
on_gpu past-2p32 nightly --build int64 -k "over-2p32 and (topk-axis or take-total or transpose-total or reshape_and)"
on_gpu int32-limit nightly --build int32 -k "at-2p31-limit and (topk-axis or take-total or transpose-total)"
on_gpu matmul nightly --build int64 -k "matmul-inner-float32 or matmul-span"

# PyTorch's own count of five training programs, against the virtual GPU's.
step peaks "$python" ci/compare_peaks.py "$out/peaks"

# Planted faults, and known allocations that NVML must see.
step tests env LT_TEST_DEVICE=cuda "$python" -m pytest -q -p no:cacheprovider \
  tests/devices/test_device_*.py tests/devices/test_array_operators.py tests/shipped/test_operators.py

ending=complete
[ ! -s "$out/failed" ] || { echo "ci/gpu.sh: failed: $(xargs <"$out/failed")" >&2; exit 1; }
echo "ci/gpu.sh: passed in $SECONDS s"
