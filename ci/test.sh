#!/usr/bin/env bash
# Sets up .venv with the development tools and runs the tests. Arguments go to pytest.
set -euo pipefail
source "$(dirname "$0")/setup.sh"
install dev
exec pytest --numprocesses auto --dist loadfile --no-loadscope-reorder "$@"
