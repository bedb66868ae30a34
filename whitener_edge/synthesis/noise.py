"""Camera noise, varied as widely as real scopes vary. Pictures are float BGR with white at 1.0."""

from collections.abc import Sequence
from functools import cache

import av
import cv2
import numpy as np

from whitener_edge.arrays import Array, log_uniform, to_float, to_uint8
from whitener_edge.synthesis.example import in_8_bits

_BAYER_ORDERS = ((2, 1, 1, 0), (0, 1, 1, 2), (1, 2, 0, 1), (1, 0, 2, 1))
_TENT = np.array([0.5, 1, 0.5], np.float32)
_CROSS = np.array([[0, 1, 0], [1, 4, 1], [0, 1, 0]], np.float32) / 4
_COARSE_LEVELS = (2, 11)
_BARE_WHITE_SHARE = 0.25
_FROM_OPPONENT = np.array([[1, 1.2, -0.7], [1, 0, 1.0], [1, -1.2, -0.7]], np.float32)


def add_noise(rng: np.random.Generator, clean: Array, grey: bool, coarse: bool = False) -> Array:
    """Return `clean` as some camera would deliver it. Its sides must be even.

    With `grey`, the three channels are equal, and stay so. `coarse` noise has lost its finest
    grain to the camera's own filters.
    """
    kind = rng.random()
    if kind < 0.08:
        return clean
    if kind < 0.21:
        noisy, processed = clean + _white_noise(rng, clean), rng.random() < 0.15
    elif kind < 0.52:
        noisy, processed = clean + _correlated_noise(rng, clean), rng.random() < 0.6
    else:
        noisy, processed = _through_sensor(rng, clean, grey), rng.random() < 0.65
    if coarse:
        noise = noisy - clean
        noise = _blurred(noise - cv2.blur(noise, (25, 25)), rng.uniform(0.45, 1))
        noise *= log_uniform(rng, *_COARSE_LEVELS) / (255 * float(noise[::4, ::4].std()) + 1e-3)
        noisy, processed = clean + noise, True
    if processed:
        noisy = clean + _filtered(rng, clean, noisy - clean)
    if coarse or (grey and _may_be_photon_noise(noisy, clean)):
        noisy = _with_true_mean(noisy, clean)
    if grey:
        noisy = as_grey(noisy)
    if processed and rng.random() < 0.65:
        return to_float(compressed(rng, to_uint8(noisy), grey))
    deep = rng.random() < 0.15
    return np.clip(noisy, 0, 1) if deep else in_8_bits(noisy)


def add_bare_noise(rng: np.random.Generator, clean: Array, grey: bool) -> Array:
    """As `add_noise`, from a camera that neither filters nor compresses what its sensor saw."""
    if grey or rng.random() < _BARE_WHITE_SHARE:
        noisy = clean + _white_noise(rng, clean)
    else:
        noisy = _through_sensor(rng, clean, grey, bare=True)
    if grey and _may_be_photon_noise(noisy, clean):
        noisy = _with_true_mean(noisy, clean)
    return in_8_bits(as_grey(noisy) if grey else noisy)


def _may_be_photon_noise(noisy: Array, clean: Array) -> bool:
    """Near black, clipped grey noise looks like photon noise, whose mean must be kept."""
    return bool((noisy - clean)[::4, ::4].std() < 32 / 255)


def add_bands(rng: np.random.Generator, noisy: Array) -> Array:
    """Horizontal bands of brightness, as a wireless link or a power supply adds them."""
    rows = np.arange(len(noisy))
    if rng.random() < 0.7:
        profile = np.sin(2 * np.pi * (rows / log_uniform(rng, 6, 64) + rng.random()))
        profile = np.tanh(4 * profile) if rng.random() < 0.25 else profile
    else:
        rough = rng.standard_normal((len(rows), 1))
        profile = _blurred(rough, log_uniform(rng, 0.7, 5))[:, 0] / 2
    return in_8_bits(noisy + (log_uniform(rng, 2, 12) / 255 * profile)[:, None, None])


def as_grey(picture: Array) -> Array:
    return cv2.cvtColor(np.ascontiguousarray(picture[..., 1]), cv2.COLOR_GRAY2BGR)


@cache
def _gaussian_pool() -> Array:
    return np.random.default_rng(0).standard_normal(1 << 23, np.float32)


def _gaussian(rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
    """Return a slice of a pool of samples. Drawing new ones would double the cost of a crop."""
    pool, size = _gaussian_pool(), int(np.prod(shape))
    start = rng.integers(len(pool) - size)
    return pool[start : start + size].reshape(shape)


def _white_noise(rng: np.random.Generator, clean: Array) -> Array:
    level = rng.uniform(15, 60) if rng.random() < 0.7 else log_uniform(rng, 1.5, 20)
    noise: Array = _gaussian(rng, clean.shape) * (level / 255)
    if rng.random() < 0.15:
        noise = cv2.transform(noise, np.diag(rng.uniform(0.6, 1.3, 3)))
    if rng.random() < 0.15:
        noise *= np.sqrt(1.5 * clean + rng.uniform(0.01, 0.3))
    return noise


def _correlated_noise(rng: np.random.Generator, clean: Array) -> Array:
    """What a camera's own processing leaves: fine grain in luma, blotches in chroma."""
    level = log_uniform(rng, 2, 14) / 255
    luma_width = rng.uniform(0.35, 1.1)
    luma = _coloured_gaussians(rng, clean.shape[:2], 1, luma_width, coarse=rng.uniform(0, 0.45))
    if rng.random() < 0.4:
        # A camera's own denoiser flattens the small values, and leaves specks.
        luma *= 0.7 + rng.uniform(0.05, 0.3) * np.abs(luma)
    chroma_width = luma_width * log_uniform(rng, 1, 4)
    chroma = _coloured_gaussians(rng, clean.shape[:2], 2, chroma_width, rng.uniform(0, 0.8))
    chroma_level = level * log_uniform(rng, 0.12, 1.1)
    to_colours = (_FROM_OPPONENT + rng.normal(0, 0.15, (3, 3))) * [level, *2 * [chroma_level]]
    noise = cv2.transform(cv2.merge([luma, chroma]), to_colours)
    peak, spread = rng.uniform(0, 0.6), rng.uniform(0.3, 1.2)
    by_brightness: Array = noise * (0.3 + 0.9 * cv2.exp(-(((clean - peak) / spread) ** 2)))
    return by_brightness


def _coloured_gaussians(
    rng: np.random.Generator, size: tuple[int, ...], planes: int, width: float, coarse: float
) -> Array:
    """Noise of deviation 1: grain of about `width` pixels, and `coarse` times as much mottle."""
    height, breadth = size
    grain = _blurred(_gaussian(rng, (height, breadth, planes)), width, rng.uniform(0.85, 1.18))
    shrink = width * rng.uniform(2, 4)
    small = _gaussian(rng, (int(height / shrink) + 2, int(breadth / shrink) + 2, planes))
    mottle = cv2.resize(_blurred(small, 0.7), (breadth, height))
    total = float(np.hypot(1, coarse))
    return cv2.addWeighted(grain, 1 / total, mottle, coarse / total, 0)


def _blurred(noise: Array, width: float, stretch: float = 1) -> Array:
    """Blur white noise and keep its deviation."""
    kernels: list[Array] = [
        cv2.getGaussianKernel(2 * int(2.5 * sigma + 1) + 1, sigma)
        for sigma in (width * stretch, width / stretch)
    ]
    across, down = (kernel / np.linalg.norm(kernel) for kernel in kernels)
    return cv2.sepFilter2D(noise, -1, across, down)


def _with_true_mean(noisy: Array, clean: Array) -> Array:
    """Correct for clipping, so that the mean of the noisy picture equals the clean picture."""
    height, width = clean.shape[:2]
    for _ in range(3):
        bias = cv2.resize(noisy.clip(0, 1) - clean, None, None, 1 / 4, 1 / 4, cv2.INTER_AREA)
        noisy = noisy - 1.2 * cv2.resize(cv2.GaussianBlur(bias, (0, 0), 2.5), (width, height))
    return noisy


def _reduced_in_camera(rng: np.random.Generator, clean: Array, noise: Array) -> Array:
    """What an edge-preserving filter leaves of the noise: most of it along edges and in texture.

    The difference between the filtered pictures with plus and minus the noise has no bias, so
    `clean` stays the right answer.
    """
    tolerance = float(noise[::4, ::4].std()) * rng.uniform(1, 5) + 1e-4
    plus, minus = (
        cv2.bilateralFilter(picture, 5, tolerance, 1.5)
        for picture in (clean + noise, clean - noise)
    )
    left = rng.uniform(0, 0.5)
    return cv2.addWeighted(plus - minus, (1 - left) / 2, noise, left, 0)


def _through_sensor(
    rng: np.random.Generator, clean: Array, grey: bool, bare: bool = False
) -> Array:
    """Undo the tone curve and colour processing, add shot and read noise, and redo them."""
    gamma = rng.uniform(1.7, 2.5) if rng.random() < 0.9 else 1.0
    toe = 0.0 if rng.random() < 0.5 else rng.uniform(0, 0.08)
    light = cv2.pow((clean + toe) / (1 + toe), gamma)
    to_display = np.eye(3) if grey else _colour_matrix(rng)
    raw = cv2.transform(light, np.linalg.inv(to_display))

    # The level is set at mid grey, as displayed. High levels stand for brightened dark frames.
    level = (rng.uniform(6, 24) if rng.random() < 0.6 else log_uniform(rng, 1.5, 10)) / 255
    level /= np.linalg.norm(to_display, axis=1).mean()
    mid_grey = 0.5**gamma
    variance = (level * gamma * mid_grey / 0.5) ** 2
    read_share = log_uniform(rng, 0.004, 0.5)
    shot, read = float(variance * (1 - read_share) / mid_grey), float(variance * read_share)
    noise: Array = cv2.sqrt(np.maximum(raw, 0) * shot + read) * _gaussian(rng, raw.shape)
    if rng.random() < 0.08:
        lines = (len(raw), 1, 1) if rng.random() < 0.7 else (1, raw.shape[1], 1)
        noise += _gaussian(rng, lines) * float(np.sqrt(variance) * rng.uniform(0.05, 0.3))

    if not bare and rng.random() < (0.7 if grey else 0.08):
        raw = raw + noise
    elif bare or (level > 4 / 255 and rng.random() < 0.6):
        raw = _demosaiced(rng, np.clip(raw + noise, 0, 1) if rng.random() < 0.5 else raw + noise)
    else:
        raw = raw + _demosaiced(rng, noise)
    light = np.clip(cv2.transform(raw, to_display), 1e-9, 1)
    displayed: Array = cv2.pow(light, 1 / gamma) * (1 + toe) - toe
    return np.maximum(displayed, 0)


def _colour_matrix(rng: np.random.Generator) -> Array:
    """White balance, then a colour correction that keeps grey."""
    matrix = np.eye(3)
    if rng.random() < 0.5:
        matrix = np.diag([rng.uniform(0.9, 2.2), 1, rng.uniform(0.8, 2.2)])
    if rng.random() < 0.4:
        crosstalk = rng.uniform(0, 0.5, (3, 3)) * [[0, 1, 0.3], [0.6, 0, 0.6], [0.3, 1, 0]]
        matrix = (np.diag(1 + crosstalk.sum(axis=1)) - crosstalk) @ matrix
    return matrix


def _demosaiced(rng: np.random.Generator, picture: Array) -> Array:
    """Sample a Bayer mosaic and fill it in, plainly or by colour differences."""
    masks = np.zeros((3, *picture.shape[:2]), np.float32)
    for site, channel in enumerate(_BAYER_ORDERS[rng.integers(4)]):
        masks[channel, site // 2 :: 2, site % 2 :: 2] = 1
    blue, green, red = (plane * mask for plane, mask in zip(cv2.split(picture), masks, strict=True))
    green = cv2.filter2D(green, -1, _CROSS)
    guide = 0.0
    if rng.random() < 0.45:
        guide = rng.uniform(0.5, 1)
        for plane, mask in ((blue, masks[0]), (red, masks[2])):
            around = cv2.blur(plane, (5, 5)) * (25 / 9)
            green += rng.uniform(0.3, 0.7) * (plane - around) * mask
    blue, red = (
        guide * green + cv2.sepFilter2D(plane - guide * green * mask, -1, _TENT, _TENT)
        for plane, mask in ((blue, masks[0]), (red, masks[2]))
    )
    return cv2.merge([blue, green, red])


def _filtered(rng: np.random.Generator, clean: Array, noise: Array) -> Array:
    """Apply a camera's noise reduction, rescaling and sharpening to the noise only."""
    height, width = noise.shape[:2]
    if rng.random() < 0.25:
        noise = _reduced_in_camera(rng, clean, noise)
    if rng.random() < 0.3:
        luma = cv2.transform(noise, np.tile([0.114, 0.587, 0.299], (3, 1)))
        noise = luma + cv2.GaussianBlur(noise - luma, (0, 0), log_uniform(rng, 0.6, 3.5))
    if rng.random() < 0.15:
        # Enlarging by little leaves each sample near the brightness that set its level.
        zoom = rng.uniform(1.02, 1.7)
        enlarged = cv2.resize(noise, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)
        noise = enlarged[:height, :width]
    if rng.random() < 0.25:
        blurred = cv2.GaussianBlur(noise, (0, 0), rng.uniform(0.7, 1.8))
        noise = noise + rng.uniform(0.2, 1.2) * (noise - blurred)
    return noise


def compressed(
    rng: np.random.Generator, picture: Array, grey: bool, lowest_quality: int = 50
) -> Array:
    """A uint8 picture after JPEG or H.264."""
    if not grey and rng.random() < 0.1:
        return through_h264([picture], quantiser=int(rng.integers(16, 30)))[0]
    full_chroma = rng.random() < 0.2
    settings = [
        cv2.IMWRITE_JPEG_QUALITY,
        int(rng.integers(lowest_quality, 99)),
        cv2.IMWRITE_JPEG_SAMPLING_FACTOR,
        cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444
        if full_chroma
        else cv2.IMWRITE_JPEG_SAMPLING_FACTOR_420,
    ]
    # A crop or an overlay moves the 8x8 grid off the network's own.
    top, left = (int(n) for n in rng.integers(8, size=2) * (rng.random() < 0.4))
    shifted = cv2.copyMakeBorder(picture, top, 0, left, 0, cv2.BORDER_REFLECT)
    decoded = cv2.imdecode(cv2.imencode(".jpg", shifted, settings)[1], cv2.IMREAD_COLOR)
    return np.asarray(decoded)[top:, left:]


def through_h264(frames: Sequence[Array], quantiser: int) -> list[Array]:
    # OpenCV converts the colours: FFmpeg's quick conversion darkens by a level, and the network
    # would learn to brighten.
    planes: list[Array] = [cv2.cvtColor(frame, cv2.COLOR_BGR2YUV_I420) for frame in frames]
    encoder = av.CodecContext.create("libx264", "w")
    encoder.height, encoder.width = frames[0].shape[:2]
    encoder.pix_fmt = "yuv420p"
    encoder.options = {"qp": str(quantiser), "preset": "veryfast", "threads": "1"}
    given = [av.VideoFrame.from_ndarray(each, format="yuv420p") for each in planes]
    for number, frame in enumerate(given):
        frame.pts = number
    packets = [packet for frame in (*given, None) for packet in encoder.encode(frame)]
    decoder = av.CodecContext.create("h264", "r")
    decoder.thread_count = 1
    decoded = [frame for packet in (*packets, None) for frame in decoder.decode(packet)]
    return [cv2.cvtColor(frame.to_ndarray(), cv2.COLOR_YUV2BGR_I420) for frame in decoded]
