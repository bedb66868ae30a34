"""The README's picture: a generated phantom with noise, and as a stream gives it.

python tools/make_picture.py docs/phantom.jpg
"""

import sys

import cv2
import numpy as np

from whitener_edge import Denoiser
from whitener_edge.phantom import Phantom

frames = list(map(Phantom(360, 440).noisy, range(12)))
with Denoiser() as denoise:
    *_, result = map(denoise.stream(), frames)
cv2.imwrite(sys.argv[1], np.hstack([frames[-1], result]), [cv2.IMWRITE_JPEG_QUALITY, 96])
