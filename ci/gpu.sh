#!/usr/bin/env bash
# The whole check for a real GPU, or some of its steps. docs/running.md describes it.
# It installs nothing and needs no network: only a python3 (or $PYTHON) with the packages that its first step asks for.
# However it ends, it leaves OUT_DIR/summary.md, and all that it wrote in OUT_DIR/gpu-check.tar.gz.
set -uo pipefail
steps=(info compile memory unit past-2p32 int32-limit matmul peaks device-tests operator-tests programs-on-sim programs)
limit=${STEP_SECONDS:-480}

refuse() {
  echo "ci/gpu.sh: $1" >&2
  echo "usage: ci/gpu.sh [--resume] [--programs DIR] OUT_DIR [STEP]..." >&2
  echo "steps: ${steps[*]}" >&2
  exit 2
}

resume=
programs=tests/data
while [[ ${1:-} == -* ]]; do
  case $1 in
    --resume) resume=yes ;;
    --programs) [ -d "${2:-}" ] && programs=$(cd "$2" && pwd) && shift || refuse "--programs needs a folder" ;;
    *) refuse "there is no option $1" ;;
  esac
  shift
done
[ $# -ge 1 ] || refuse "name a folder for the results"
chosen=("${@:2}")
[ $# -gt 1 ] || chosen=("${steps[@]}")
for name in "${chosen[@]}"; do
  [[ " ${steps[*]} " == *" $name "* ]] || refuse "there is no step $name"
done
mkdir -p "$1" && out=$(cd "$1" && pwd) || exit 2
[ -n "$resume" ] || [ ! -e "$out/steps.tsv" ] || refuse "$out holds an earlier check; add --resume, or choose another"
cd "$(dirname "$0")/.." && touch "$out/steps.tsv" || exit 2
export PYTHONPATH="$PWD${PYTHONPATH:+:$PYTHONPATH}"
python=${PYTHON:-python3}

# steps.tsv gets a line with a step's name as it begins, and one with its exit status and seconds as it ends.
last_status() {
  awk -F '\t' -v name="$1" '$1 == name { status = $2 } END { print status }' "$out/steps.tsv"
}

step() {
  local name=$1 began=$SECONDS status
  shift
  echo "== $name"
  echo "$name" >>"$out/steps.tsv"
  timeout --foreground --signal=INT --kill-after=30 "$limit" "$@" 2>&1 | tee "$out/$name.log"
  status=$?
  printf '%s\t%d\t%d\n' "$name" "$status" $((SECONDS - began)) >>"$out/steps.tsv"
  echo "== $name took $((SECONDS - began)) s"
  return "$status"
}

on_gpu() {
  local name=$1 finishing=()
  shift
  [ ! -e "$out/$name/run.json" ] || finishing=(--resume)
  step "$name" "$python" -m lt_harness run --device cuda --out "$out/$name" "$@" "${finishing[@]}"
}

pytest_on_gpu() {
  step "$1" env LT_TEST_DEVICE=cuda "$python" -m pytest -q -p no:cacheprovider "${@:2}"
}

run_step() {
  case $1 in
    info) step info "$python" -m lt_harness info ;;
    compile) step compile "$python" ci/compile_kernels.py cuda unit memory tests/data/mxnet-vectors ;;
    memory) on_gpu memory memory ;;
    unit) on_gpu unit unit tests/data/mxnet-vectors ;;
    past-2p32)
      on_gpu "$1" nightly --build int64 -k "over-2p32 and (topk-axis or take-total or transpose-total or reshape_and)" ;;
    int32-limit)
      on_gpu "$1" nightly --build int32 -k "at-2p31-limit and (topk-axis or take-total or transpose-total)" ;;
    matmul) on_gpu matmul nightly --build int64 -k "matmul-inner-float32 or matmul-span" ;;
    # What five training programs allocate, reserve and show in NVML, against the model's figures.
    peaks) step peaks "$python" ci/compare_peaks.py "$out/peaks" ;;
    # Planted faults, and known allocations that NVML must see.
    device-tests) pytest_on_gpu "$1" tests/devices/test_device_*.py tests/devices/test_array_operators.py ;;
    operator-tests) pytest_on_gpu "$1" tests/shipped/test_operators.py ;;
    # Labelled bad and good programs. The first step needs no card, and may be done elsewhere beforehand.
    programs-on-sim) step "$1" "$python" ci/labelled_programs.py sim "$programs" "$out" ;;
    programs) step programs "$python" ci/labelled_programs.py card "$programs" "$out" ;;
  esac
}

leave_summary_and_archive() {
  local status=$? files=(summary.md steps.tsv) name file
  "$python" ci/gpu_summary.py "$out" "$ending" "${steps[@]}" >"$out/summary.md" 2>&1 || status=2
  for name in $(cut -f 1 "$out/steps.tsv" | sort -u); do
    for file in "$name.log" "$name"; do
      [ ! -e "$out/$file" ] || files+=("$file")
    done
  done
  tar -czf "$out/gpu-check.tar.gz" -C "$out" "${files[@]}" || status=2
  head -n 1 "$out/summary.md"
  echo "ci/gpu.sh: see $out/summary.md and $out/gpu-check.tar.gz"
  exit "$status"
}
ending=stopped
trap leave_summary_and_archive EXIT
trap 'exit 129' HUP
trap 'exit 130' INT
trap 'exit 143' TERM

step packages "$python" ci/missing_packages.py || exit 2
worst=0
for name in "${chosen[@]}"; do
  case $(last_status "$name") in
    0) [[ $name == programs* ]] || continue ;;  # these keep each outcome, and --programs may name new ones
    1 | 2) rm -rf "${out:?}/$name" ;;  # a step that failed begins anew, and one that was cut short goes on
  esac
  run_step "$name" || worst=1
  if [ "$name" = memory ] && [ ! -d "$out/memory" ]; then
    echo "ci/gpu.sh: the cuda device did not start" >&2
    exit 2
  fi
done
ending=complete
exit "$worst"
