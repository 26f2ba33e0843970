# shellcheck shell=bash
# Sourced by the other scripts: `install EXTRAS` makes .venv, puts this checkout in it and activates it.
cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit 2

install() {
  local stamp=".venv/installed-${1:-plain}"
  if [ ! -x .venv/bin/python ]; then
    "${PYTHON:-python3}" -c 'import sys; sys.exit(sys.version_info < (3, 11) and "lt-harness needs Python 3.11 or later; set PYTHON to one")'
    "${PYTHON:-python3}" -m venv .venv
  fi
  if ! cmp -s pyproject.toml "$stamp"; then
    echo "Installing into .venv ..." >&2
    .venv/bin/python -m pip install --quiet --disable-pip-version-check --editable ".${1:+[$1]}"
    cp pyproject.toml "$stamp"
  fi
  export PATH="$PWD/.venv/bin:$PATH" PYTHON="$PWD/.venv/bin/python"
}
