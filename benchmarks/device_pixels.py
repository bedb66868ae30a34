"""Quality and speed in each pixel format, beside a round trip through BGR.

usage: python benchmarks/device_pixels.py DATA
"""

import sys
import time
from pathlib import Path

import cv2
import numpy as np

from whitener_edge import Denoiser
from whitener_edge.metrics import psnr

TO_BGR = {
    "i420": cv2.COLOR_YUV2BGR_I420,
    "nv12": cv2.COLOR_YUV2BGR_NV12,
    "yuyv": cv2.COLOR_YUV2BGR_YUYV,
}
BLACK, WHITE, ELECTRONS, READ_NOISE, GAMMA = 64, 1023, 150, 0.006, 2.2


def read(folder):
    pictures = [cv2.imread(str(path)) for path in sorted(folder.iterdir())]
    return [each[: len(each) // 2 * 2, : each.shape[1] // 2 * 2].copy() for each in pictures]


def packed(picture, name, averaged=True):
    """OpenCV keeps the first pixel's chroma. A camera averages it, which leaves less noise."""
    if name == "yuyv":
        return cv2.cvtColor(picture, cv2.COLOR_BGR2YUV_YUYV)
    frame, height = cv2.cvtColor(picture, cv2.COLOR_BGR2YUV_I420), len(picture)
    if averaged:
        small = cv2.resize(picture, None, None, 0.5, 0.5, cv2.INTER_AREA).repeat(2, 0).repeat(2, 1)
        frame[height:] = cv2.cvtColor(small, cv2.COLOR_BGR2YUV_I420)[height:]
    if name == "nv12":
        frame[height:] = cv2.merge(list(frame[height:].reshape(2, height // 2, -1))).reshape(
            height // 2, -1
        )
    return frame


def through_bgr(denoise, name, averaged=True):
    return lambda frame: packed(denoise(cv2.cvtColor(frame, TO_BGR[name])), name, averaged)


def yuv_quality(pairs):
    plain = Denoiser()
    for name in TO_BGR:
        own = Denoiser(pixel_format=name)
        for kind, noise in (("stills", "sensor"), ("stills", "capsule"), ("clip", "sensor")):
            for averaged in (True, False):
                clean, noisy = (
                    [packed(each, name, averaged) for each in read(pairs / kind / folder)]
                    for folder in ("clean", noise)
                )
                direct, other = (each.stream() if kind == "clip" else each for each in (own, plain))
                scores = [
                    np.mean(list(map(psnr, map(route, noisy), clean)))
                    for route in (direct, through_bgr(other, name, averaged))
                ]
                chroma = "averaged" if averaged else "sampled"
                print(
                    f"{name} {kind}/{noise}, chroma {chroma}: "
                    f"{scores[0]:.2f} dB; through BGR {scores[1]:.2f}"
                )
                if name == "yuyv":
                    break


def bayer_quality(pairs):
    def shown(values):
        return 255 * ((values.astype(float) - BLACK) / (WHITE - BLACK)).clip(0, 1) ** (1 / GAMMA)

    cases = [("fast", order, None) for order in ("rggb", "bggr", "grbg", "gbrg")]
    for model, order, black in [*cases, ("fast", "rggb", BLACK), ("best", "rggb", None)]:
        denoise = Denoiser(model, pixel_format=f"bayer_{order}", black_level=black)
        rng, rows = np.random.default_rng(0), []
        for picture in read(pairs / "stills/clean"):
            sites = [np.s_[place // 2 :: 2, place % 2 :: 2] for place in range(4)]
            truth = np.empty(picture.shape[:2])
            for site, colour in zip(sites, order, strict=True):
                truth[site] = picture[site][..., "bgr".index(colour)]
            light = rng.poisson(ELECTRONS * (truth / 255) ** GAMMA) / ELECTRONS
            light += rng.normal(0, READ_NOISE, light.shape)
            noisy = np.rint(BLACK + (WHITE - BLACK) * light).clip(0, WHITE).astype(np.uint16)
            result = shown(denoise(noisy))
            shifts = [(result - truth)[site].mean() for site in sites]
            rows.append([psnr(shown(noisy), truth), psnr(result, truth), *shifts])
        before, after, *shifts = np.mean(rows, 0)
        print(
            f"{model} bayer_{order}, black {black or 'found'}: {before:.2f} dB to {after:.2f}; "
            f"shifts {np.round(shifts, 2)}"
        )


def speed(pairs):
    clip = [cv2.resize(each, (1280, 720)) for each in read(pairs / "clip/sensor")]
    for is_stream in (False, True):

        def opened(is_stream=is_stream, **options):
            denoise = Denoiser(**options)
            return denoise.stream() if is_stream else denoise

        plain = opened()
        routes = {"bgr": (plain, clip), "rgb": (opened(channels="rgb"), clip)}
        for name in TO_BGR:
            frames = [packed(each, name) for each in clip]
            routes[name] = opened(pixel_format=name), frames
            routes[f"{name} through BGR"] = through_bgr(plain, name, averaged=False), frames
        routes["bgra"] = opened(), [cv2.cvtColor(each, cv2.COLOR_BGR2BGRA) for each in clip]
        routes["float32"] = opened(), [each / np.float32(255) for each in clip]
        routes["bayer"] = (
            opened(pixel_format="bayer_rggb"),
            [each[..., 1] * np.uint16(4) for each in clip],
        )
        routes["bgr with a region"] = opened(region=(160, 0, 960, 720)), clip
        spans = {name: [] for name in routes}
        for number in range(len(clip)):  # in turn, so that a change of load hits all routes alike
            for name, (denoise, frames) in routes.items():
                started = time.perf_counter()
                denoise(frames[number])
                spans[name].append(1000 * (time.perf_counter() - started))
        for name, each in spans.items():
            if (other := spans.get(f"{name} through BGR")) is not None:
                print(f"  {name} takes {np.median(np.divide(each, other)):.3f} of the time via BGR")
            print(
                f"720p {'stream' if is_stream else 'single'}, {name}: {np.median(each[1:]):.1f} ms"
            )


if __name__ == "__main__":
    for part in (yuv_quality, bayer_quality, speed):
        part(Path(sys.argv[1]) / "pairs")
