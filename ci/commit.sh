#!/usr/bin/env bash
# Everything that a commit must pass. It needs no GPU.
set -euo pipefail
source "$(dirname "$0")/setup.sh"
install dev
runs=$(mktemp -d)
trap 'rm -rf "$runs"' EXIT

step() {
  echo "== [$SECONDS s] $*"
  "$@"
}

if ! command -v chromium >/dev/null; then
  if [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null; then
    step apt-get update -qq
    step apt-get install -qq -y --no-install-recommends chromium >/dev/null
  else
    step playwright install chromium
  fi
fi
PATH="$PATH:$PWD/.venv/tools/bin"
if ! command -v actionlint >/dev/null && command -v micromamba >/dev/null; then
  step micromamba create --quiet --yes --prefix "$PWD/.venv/tools" --channel conda-forge actionlint || true
fi

step ruff check .
step ruff format --check .
step mypy
step lint-imports --no-cache
if command -v actionlint >/dev/null; then
  step actionlint .github/workflows/*.yml lt_harness/starter/.github/workflows/*.yml lt_harness/commands/*.yml
else
  echo "== NOT CHECKED: the workflows, because actionlint is not installed"
fi
step ci/baseline.sh --check

# The suites are mostly compilation, which the tests share, so the two go side by side. The nightly job has all of sim's.
EVERY_BUILD=(--build int32 --build int64 --build auto) # as the baseline has them
ON_SIM="topk or take or softmax"
ON_THE_VIRTUAL_GPU="matmul-float32 or topk-ties-float32-70x40 or relu-float16" # by NVRTC, CuPy, cuBLAS and NVML
suites() {
  step lt-harness run unit memory tests/data/mxnet-vectors --device cpu "${EVERY_BUILD[@]}" --out "$runs/cpu"
  step lt-harness compare reports/baseline.csv "$runs/cpu" --suite unit --suite memory --out "$runs/compared"
  step lt-harness run unit nightly tests/data/mxnet-vectors --device sim -k "$ON_SIM" --out "$runs/sim"
  step lt-harness run unit --device cuda --virtual -k "$ON_THE_VIRTUAL_GPU" --out "$runs/virtual"
}
suites >"$runs/suites.log" 2>&1 &
running=$!

tests=0
step env LT_TEST_NEEDS_BROWSER=1 ci/test.sh -q || tests=$?
wait $running || { cat "$runs/suites.log"; exit 1; }
grep -E '^(==|OK)' "$runs/suites.log"
exit $tests
