#!/usr/bin/env bash
# Test, time or train on a GPU machine. If it has no network, make_pack.py supplies what it lacks.
#
#   tools/gpu_job.sh            test, then bench
#   tools/gpu_job.sh test [OPTIONS OF pytest]
#   tools/gpu_job.sh bench [OPTIONS OF benchmarks/gpu.py]
#   tools/gpu_job.sh edge | temporal | iqa | dip-start | dip-stop RESULTS [OPTIONS OF train]
#   tools/gpu_job.sh whitenner RESULTS [OPTIONS OF train whitenner]
#
# A stopped run resumes if its checkpoint, from RESULTS, is put in pack/.
set -euo pipefail
cd "$(dirname "$0")/.."
if [[ -e pack/site.tar.xz && ! -d .pack-site ]]; then
    python3 -m tarfile --filter data --extract pack/site.tar.xz .pack-site
fi
export PYTHONPATH=$PWD:$PWD/.pack-site${PYTHONPATH:+:$PYTHONPATH} PYTHONUNBUFFERED=1

case ${1:-} in
"")
    status=0
    tools/gpu_job.sh test || status=$?
    tools/gpu_job.sh bench
    exit "$status"
    ;;
test)
    python3 -m whitener_edge doctor
    python3 -m pytest tests/runtime/backends/test_gpu_backends.py tests/offline/dip/test_dip.py \
        tests/training/test_training.py tests/training/recipes \
        -k "not standin and not writes_a_bundle" "${@:2}"
    ;;
bench)
    python3 -m whitener_edge bench --size 1920x1080
    python3 benchmarks/gpu.py "${@:2}"
    ;;
edge | temporal | iqa | dip-start | dip-stop)
    mkdir -p "$2"
    find pack -maxdepth 1 -name "$1*.checkpoint" -exec cp {} "$2" \;
    python3 -m whitener_edge train "$1" pack/train --out "$2/$1" "${@:3}"
    ;;
whitenner)
    mkdir -p "$2"
    [[ ! -e pack/whitenner.checkpoint ]] || cp pack/whitenner.checkpoint "$2"
    [[ -d .pack-site/noisy ]] || python3 tools/make_noisy.py pack/train .pack-site/noisy
    python3 -m whitener_edge train whitenner .pack-site/noisy --out "$2/whitenner" "${@:3}"
    ;;
*)
    echo "usage: $0 [test | bench | RECIPE RESULTS]" >&2
    exit 2
    ;;
esac
