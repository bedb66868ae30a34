"""Training clips: a still set in motion, with fresh noise of one camera in every frame."""

import cv2
import numpy as np

from whitener_edge.arrays import Array, log_uniform, stacked, to_float, to_uint8
from whitener_edge.synthesis.enlarging import Enlarger
from whitener_edge.synthesis.example import Example, in_8_bits
from whitener_edge.synthesis.findings import MOST_FINDINGS, paint_spot
from whitener_edge.synthesis.noise import as_grey, through_h264
from whitener_edge.synthesis.overlays import draw_overlay
from whitener_edge.synthesis.scenes import Scenes

_MARGIN = 40  # of the still, around the frame
_GAP = 8  # rows, which keep one frame from leaking into the next
_CUT_SHARE, _REPEAT_SHARE, _INSTRUMENT_SHARE, _HIGHLIGHT_SHARE = 0.06, 0.05, 0.25, 0.35
_VIDEO_CODEC_SHARE, _NOISELESS_SHARE, _OVERLAY_SHARE, _GREY_SHARE = 0.1, 0.04, 0.12, 0.1
_FROZEN_SHARE, _LINGERING_SHARE = 0.12, 0.05
_FLEETING_SHARE = 0.25  # of frames: they have spots that no other frame shows
_MOST_FLEETING = MOST_FINDINGS // 2


def draw_clip(scenes: Scenes, rng: np.random.Generator, side: int, length: int) -> list[Example]:
    """In each frame, the findings are the spots that have just appeared or disappeared."""
    if rng.random() < scenes.mix.enlarged:
        enlarger = Enlarger.drawn(rng, side)
        return list(map(enlarger.enlarged, _clip(scenes, rng, enlarger.sensor_side, length)))
    return _clip(scenes, rng, side, length)


def _clip(scenes: Scenes, rng: np.random.Generator, side: int, length: int) -> list[Example]:
    cuts = [0, *(n for n in range(1, length) if rng.random() < _CUT_SHARE), length]
    shots = [_shot(scenes, rng, side, int(count)) for count in np.diff(cuts)]
    clean, painted, findings = (np.concatenate(part) for part in zip(*shots, strict=True))
    grey = bool(rng.random() < _GREY_SHARE)
    if grey:
        clean, painted = (np.stack(list(map(as_grey, each))) for each in (clean, painted))
    clean = in_8_bits(clean)
    noisy = clean if rng.random() < _NOISELESS_SHARE else _filmed(scenes, rng, clean, grey)
    if rng.random() < _OVERLAY_SHARE:
        overlay, cover = draw_overlay(rng, side, grey)
        noisy, clean = (each + cover * (overlay - each) for each in (noisy, clean))
        findings *= cover[..., 0] == 0
    if not grey and rng.random() < _VIDEO_CODEC_SHARE:
        coded = through_h264(list(map(to_uint8, noisy)), quantiser=int(rng.integers(14, 28)))
        noisy = to_float(np.stack(coded))
    frames = list(map(Example, noisy, clean, painted, findings))
    if rng.random() < _FROZEN_SHARE:
        frozen = int(rng.integers(length // 2))
        still = frames[frozen]._replace(findings=np.zeros_like(findings[0]))
        frames[frozen + 1 :] = (_repeated(rng, still) for _ in range(frozen + 1, length))
    for number in range(1, length):
        if rng.random() < _REPEAT_SHARE and not findings[number - 1 : number + 1].any():
            frames[number] = _repeated(rng, frames[number - 1])
    return frames


def _filmed(scenes: Scenes, rng: np.random.Generator, clean: Array, grey: bool) -> Array:
    """Add noise to all frames as one tall picture, so that they get the same kind and level."""
    apart = np.pad(clean, [(0, 0), (_GAP, _GAP), (0, 0), (0, 0)], "reflect")
    noisy = scenes.add_noise(rng, apart.reshape(-1, *apart.shape[2:]), grey)
    noisy = noisy.reshape(apart.shape)[:, _GAP:-_GAP]
    if rng.random() > _LINGERING_SHARE:
        return noisy
    # A sensor's fixed pattern, or a camera's own filter, carries noise from frame to frame.
    noise, kept = noisy - clean, rng.uniform(0.4, 0.95)
    broad = noise.mean((1, 2), keepdims=True)
    grain = noise - broad
    for number in range(1, len(grain)):
        grain[number] = kept * grain[number - 1] + (1 - kept**2) ** 0.5 * grain[number]
    return in_8_bits(clean + broad + grain)


def _repeated(rng: np.random.Generator, frame: Example) -> Example:
    """Repeat a frame with a small error, as a capture card or a codec does."""
    error = rng.standard_normal(frame.noisy.shape, np.float32) * log_uniform(rng, 0.2, 1.5) / 255
    return frame._replace(noisy=in_8_bits(frame.noisy + error))


def _shot(scenes: Scenes, rng: np.random.Generator, side: int, length: int) -> list[Array]:
    """The clean frames, what was painted, and the findings' numbers."""
    still = scenes.background(rng, side + 2 * _MARGIN)
    gone = np.zeros_like(still), np.zeros(still.shape[:2], np.uint8)
    instrument = (
        _instrument(scenes, rng, side, length) if rng.random() < _INSTRUMENT_SHARE else None
    )
    highlights = rng.uniform(0, side, (rng.integers(1, 9) * (rng.random() < _HIGHLIGHT_SHARE), 2))
    wander, blurs = log_uniform(rng, 0.3, 6), rng.random() < 0.1
    frames = []
    for number, (view, light) in enumerate(
        zip(_views(rng, side, length), _lights(rng, side, length), strict=True)
    ):
        spotted, come = still.copy(), np.zeros(still.shape[:2], np.uint8)
        if rng.random() < _FLEETING_SHARE:
            inner = np.s_[_MARGIN:-_MARGIN, _MARGIN:-_MARGIN]
            for spot in range(rng.integers(1, _MOST_FLEETING + 1)):
                paint_spot(rng, spotted[inner], come[inner], 1 + spot)
        change = spotted - still
        clean = _seen(spotted, view, cv2.INTER_CUBIC) * light
        painted = _seen(change - gone[0], view, cv2.INTER_LINEAR) * light
        findings = _seen(np.where(come > 0, come, gone[1]), view, cv2.INTER_NEAREST)
        gone = change, (come + _MOST_FLEETING) * (come > 0)

        if blurs:  # by motion, or a hunting focus
            clean = cv2.GaussianBlur(
                clean, (0, 0), rng.uniform(0.3, 1.2), sigmaY=rng.uniform(0.3, 1.2)
            )
        if instrument:
            colours, cover = instrument[number]
            clean += cover[..., None] * (colours - clean)
            findings *= cover == 0
        highlights = highlights + rng.normal(0, wander, highlights.shape)
        if len(highlights):
            clean += _glints(rng, highlights, side)[..., None]
        frames.append((clean.clip(0, 1), painted, findings))
    return stacked(frames)


def _seen(picture: Array, view: Array, interpolation: int) -> Array:
    return cv2.remap(picture, view, None, interpolation, borderMode=cv2.BORDER_REFLECT)


def _views(rng: np.random.Generator, side: int, length: int) -> list[Array]:
    """For each frame, the place in the still that each pixel shows: shift, zoom, turn and warp."""
    speed = 0 if rng.random() < 0.12 else log_uniform(rng, 0.3, 12)
    places = np.dstack(np.meshgrid(*2 * [np.arange(side, dtype=np.float32) - side / 2]))
    zoom, turn = rng.normal(0, 0.001, 2) * speed
    flow = cv2.transform(places, np.array([[zoom, -turn], [turn, zoom]]))
    if rng.random() < 0.5:
        knots = rng.normal(0, 0.08 * speed, (*2 * [rng.integers(2, 5)], 2)).astype(np.float32)
        flow = flow + cv2.resize(knots, (side, side), interpolation=cv2.INTER_CUBIC)
    steps = speed * (rng.normal(0, 0.7, 2) + rng.normal(0, rng.uniform(0, 0.4), (length, 2)))
    path = np.cumsum(steps, 0)
    path += side / 2 + _MARGIN - path.mean(0)
    return [
        (places + (number - length / 2) * flow + shift).astype(np.float32)
        for number, shift in enumerate(path)
    ]


def _lights(rng: np.random.Generator, side: int, length: int) -> list[Array]:
    """The lamp moves with the scope, and the exposure follows it, now and then in a jump."""
    pace = 0 if rng.random() < 0.35 else log_uniform(rng, 0.001, 0.025)
    steps = pace * (rng.normal(0, 1, (length, 1, 1, 1)) + rng.normal(0, 0.7, (2, 2, 1)))
    steps = steps + rng.normal(0, 0.06, (length, 1, 1, 3)) * (rng.random((length, 1, 1, 1)) < 0.03)
    gains = np.exp(np.cumsum(steps, 0) - steps[0]).astype(np.float32)
    return [cv2.resize(gain, (side, side)) for gain in gains]


def _instrument(
    scenes: Scenes, rng: np.random.Generator, side: int, length: int
) -> list[tuple[Array, Array]]:
    """A rod with a motion of its own: for each frame its colours, and what it covers."""
    colours = scenes.background(rng, side + 2 * _MARGIN)
    if rng.random() < 0.6:
        colours = as_grey(colours)
    rod = np.zeros(colours.shape[:2], np.uint8)
    tip, angle = _MARGIN + rng.uniform(0, side, 2), rng.uniform(0, 2 * np.pi)
    ends = (tip, tip + 3 * side * np.array([np.cos(angle), np.sin(angle)]))
    first, last = ((int(x), int(y)) for x, y in ends)
    cv2.line(rod, first, last, (255,), int(log_uniform(rng, 2, 70)), cv2.LINE_AA)
    cover = cv2.GaussianBlur(to_float(rod), (0, 0), log_uniform(rng, 0.5, 2))
    return [
        (_seen(colours, view, cv2.INTER_CUBIC), _seen(cover, view, cv2.INTER_LINEAR))
        for view in _views(rng, side, length)
    ]


def _glints(rng: np.random.Generator, places: Array, side: int) -> Array:
    glints = np.zeros((side, side), np.float32)
    for number, (x, y) in enumerate(places.astype(int).tolist()):
        axes = [max(0, round(number * 0.6 + rng.normal(0, 0.7))) for _ in range(2)]
        cv2.ellipse(glints, (x, y), axes, 40 * number, 0, 360, (rng.uniform(0.3, 1),), -1)
    return cv2.GaussianBlur(glints, (0, 0), 0.8)
