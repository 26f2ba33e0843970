#!/usr/bin/env bash
# Runs the virtual GPU's tests on one end of the range of PyTorch and Triton, in a CUDA build as users install it.
# Usage: ci/releases.sh oldest|newest|installed [PYTEST_ARGUMENT...]
# `newest` is whatever pip gives today. `installed` installs nothing, and uses $PYTHON as it is.
set -euo pipefail
cd "$(dirname "$0")/.."

python="${PYTHON:-python3}"
case "${1:-}" in
  oldest) packages=("torch==2.11.*" "triton==3.6.*") ;;
  newest) packages=(--upgrade torch triton) ;;
  installed) packages=() ;;
  *)
    echo "usage: $0 oldest|newest|installed [PYTEST_ARGUMENT...]" >&2
    exit 2
    ;;
esac
if [ "${#packages[@]}" -gt 0 ]; then
  "$python" -m venv ".venv/$1"
  python="$PWD/.venv/$1/bin/python"
  "$python" -m pip install --quiet --disable-pip-version-check --editable . setuptools "${packages[@]}"
fi
shift

"$python" -c 'from importlib.metadata import version; print("PyTorch", version("torch"), "and Triton", version("triton"))'
# The other tests of profiles hold figures of the development release of PyTorch.
exec "$python" -m pytest tests/virtual/test_{releases,pytorch,triton}.py tests/virtual/cuda/test_extensions.py \
  tests/virtual/test_profiling.py::test_the_triton_programs_peak_by_hand "$@"
