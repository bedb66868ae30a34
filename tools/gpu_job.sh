#!/usr/bin/env bash
# Test or train on a GPU machine with no network, from the pack that make_pack.py makes.
#
#   tools/gpu_job.sh test
#   tools/gpu_job.sh train RESULTS [OPTIONS OF train edge]
#
# A stopped run goes on if its RESULTS/fast.checkpoint is put in pack/.
set -euo pipefail
cd "$(dirname "$0")/.."
site=$(mktemp -d)
trap 'rm -rf "$site"' EXIT
python3 -m pip install --quiet --no-index --no-deps --target "$site" pack/wheels/*.whl
export PYTHONPATH=$PWD:$site
python3 -c "import torch; print(torch.cuda.get_device_name())"

if [[ $1 == test ]]; then
    python3 -m pytest tests/test_training.py
else
    mkdir -p "$2"
    [[ ! -e pack/fast.checkpoint ]] || cp pack/fast.checkpoint "$2"
    python3 -m whitener_edge train edge pack/train --out "$2/fast" "${@:3}"
fi
