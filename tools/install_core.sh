#!/usr/bin/env bash
# Make the core install: `Denoiser` and its streams, with no OpenCV, FFmpeg or web server.
# FOLDER becomes a virtual environment, and gets a list of all its parts in sbom.cdx.json.
#
#   tools/install_core.sh FOLDER [PYTHON]    PYTHON is a version or a path, for uv
set -euo pipefail
target=$(realpath -m "${1:?usage: $0 FOLDER [PYTHON]}")
if [[ -e $target ]]; then
    echo "error: $target already exists; choose another folder" >&2
    exit 1
fi
cd "$(dirname "$0")/.."
source tools/with_uv.sh
$uv venv --quiet --python "${2:-$(<.python-version)}" "$target"
$uv pip install --quiet --python "$target" --no-deps --link-mode copy \
    --requirements requirements-core.lock .
rm "$target/bin/whitener-edge" # the commands need the full install
# This checks the install. It also compiles the modules that are used, since a device's disk may be
# read-only. Compiling all of them would add 25 MB.
"$target/bin/python" -I -c "import numpy, whitener_edge
whitener_edge.Denoiser(backend='onnxruntime').stream()(numpy.zeros((64, 64, 3), 'uint8'))"
$uv tool run --quiet --from "cyclonedx-bom>=7" cyclonedx-py environment "$target" \
    --output-reproducible --output-file "$target/sbom.cdx.json"
