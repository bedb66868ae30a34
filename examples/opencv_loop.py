"""Denoise a video in your own loop: python examples/opencv_loop.py VIDEO

On a camera, a loop like this one falls ever further behind if a frame takes too long.
`Pipeline` drops frames in its place.
"""

import sys

import cv2

from whitener_edge import Denoiser

capture = cv2.VideoCapture(sys.argv[1])
with Denoiser() as denoise:
    stream = denoise.stream()  # one for each video
    while (frame := capture.read()[1]) is not None:
        clean = stream(frame)  # BGR in, BGR out: pass channels="rgb" for frames from elsewhere
        print(f"removed {cv2.absdiff(frame, clean).mean():.2f} levels of noise")
