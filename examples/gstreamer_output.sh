#!/usr/bin/env bash
# Send denoised video into a GStreamer pipeline, which here records it as Motion JPEG.
#
#   examples/gstreamer_output.sh FILE.mkv
#
# Other pipelines:
#   autovideosink sync=false
#   x264enc tune=zerolatency ! rtph264pay ! udpsink host=192.0.2.7 port=5000 sync=false
set -euo pipefail
whitener-edge run --demo --frames 25 \
    --output "gst://jpegenc quality=95 ! matroskamux ! filesink location=$(printf %q "$1")"
