#!/usr/bin/env bash
# Sets up .venv, runs the memory suite and prints its table. Arguments, such as `unit`, go to `lt-harness run`.
set -euo pipefail
source "$(dirname "$0")/setup.sh"
cuda=$(nvidia-smi 2>/dev/null | sed -n 's/.*CUDA Version: \(1[23]\)\..*/cuda\1/p' || true)
install "$cuda"
exec lt-harness run memory "$@"
