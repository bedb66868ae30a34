#!/usr/bin/env bash
# Install whitener-edge in .venv, on the Python of .python-version and with the locked libraries.
# Any python3 can run this. uv finds the right Python, or downloads it.
#
#   tools/install.sh              the base install
#   tools/install.sh dicom,train  with those extras
set -euo pipefail
cd "$(dirname "$0")/.."
source tools/with_uv.sh
[[ -e .venv ]] || $uv venv --quiet --seed .venv
if [[ $(.venv/bin/python --version 2>/dev/null) != "Python $(<.python-version)."* ]]; then
    echo "error: .venv does not have Python $(<.python-version); delete it and try again" >&2
    exit 1
fi
$uv pip install --quiet --python .venv --constraints requirements.lock --editable ".${1:+[$1]}"
