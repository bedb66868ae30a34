"""Other denoisers, each as a function from a strength to a function of a list of frames."""

import subprocess

import cv2
import numpy as np

# By axes and bytes: the frame's own format, and the planar one that FFmpeg's filters take.
FORMATS = {
    (3, 1): ("bgr24", "yuv444p"),
    (2, 1): ("gray", "gray"),
    (3, 2): ("bgr48le", "yuv444p16le"),
    (2, 2): ("gray16le", "gray16le"),
}


def opencv_nlm(strength):
    def denoise(frame):
        if frame.itemsize > 1:
            return cv2.fastNlMeansDenoising(frame, [257 * strength], normType=cv2.NORM_L1)
        if frame.ndim == 2:
            return cv2.fastNlMeansDenoising(frame, None, strength)
        return cv2.fastNlMeansDenoisingColored(frame, None, strength, strength)

    return lambda frames: list(map(denoise, frames))


def ffmpeg(name, settings):
    """The program, since PyAV's wheels lack `hqdn3d`. Pipes and colour conversion count too."""

    def denoise(frames):
        (own, planar), (height, width) = (
            FORMATS[frames[0].ndim, frames[0].itemsize],
            frames[0].shape[:2],
        )
        raw = ["-f", "rawvideo", "-pix_fmt", own]
        command = ["ffmpeg", *raw, "-s", f"{width}x{height}", "-i", "-"]
        command += ["-vf", f"format={planar},{name}={settings}", *raw, "-"]
        done = subprocess.run(command, input=b"".join(frames), capture_output=True, check=True)
        return np.frombuffer(done.stdout, frames[0].dtype).reshape(-1, *frames[0].shape)

    return denoise


def hqdn3d(strength):
    return ffmpeg("hqdn3d", f"{strength * 2}:{strength * 3}:{strength}:{strength * 1.5}")


def nlmeans(strength):
    """It has only 8 bits, so FFmpeg converts deeper frames down."""
    return ffmpeg("nlmeans", f"s={strength}")


def bm3d(strength):
    from bm3d import bm3d, bm3d_rgb

    def denoise(frame):
        white = np.iinfo(frame.dtype).max
        result = (bm3d_rgb if frame.ndim == 3 else bm3d)(frame / white, strength / 255)
        return np.rint(result.clip(0, 1) * white).astype(frame.dtype)

    return lambda frames: list(map(denoise, frames))


# Each with the strengths to search, in levels of 255.
PEERS = {
    "OpenCV NLM": (opencv_nlm, (4, 6, 8, 10, 13)),
    "FFmpeg hqdn3d": (hqdn3d, (4, 6, 8, 11, 15)),
    "FFmpeg nlmeans": (nlmeans, (3, 4, 5, 6, 8)),
    "BM3D": (bm3d, (11, 14, 18)),
}
