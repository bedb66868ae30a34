"""Other denoisers, each as a function from a strength to a function of one frame after another."""

from fractions import Fraction

import av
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

    return denoise


def ffmpeg(name, settings):
    """Colour conversion is part of the work, as it is for anyone who has OpenCV's frames."""
    graph = av.filter.Graph()

    def denoise(frame):
        own, planar = FORMATS[frame.ndim, frame.itemsize]
        if not graph.configured:
            height, width = frame.shape[:2]
            source = graph.add_buffer(width=width, height=height, format=own, time_base=Fraction(1))
            filters = [("format", planar), (name, settings), ("format", own), ("buffersink",)]
            graph.link_nodes(source, *(graph.add(*each) for each in filters)).configure()
        graph.push(av.VideoFrame.from_ndarray(frame, own))
        return graph.pull().to_ndarray()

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

    return denoise


# Each with the strengths to search, in levels of 255.
PEERS = {
    "OpenCV NLM": (opencv_nlm, (4, 6, 8, 10, 13)),
    "FFmpeg hqdn3d": (hqdn3d, (4, 6, 8, 11, 15)),
    "FFmpeg nlmeans": (nlmeans, (3, 4, 5, 6, 8)),
    "BM3D": (bm3d, (11, 14, 18)),
}
