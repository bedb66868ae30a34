"""Calibration inputs for a denoiser's core graph: crops of the footage, and generated scenes.

The generated scenes are always included, so that a short clip cannot make the ranges too narrow.
"""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from whitener_edge.arrays import Array, to_float, to_uint8
from whitener_edge.frames.value_range import range_of
from whitener_edge.phantom import paint_tissue
from whitener_edge.runtime.manifest import SizeRule
from whitener_edge.synthesis.scenes import Mix, Scenes

_SIDE = 128
_TISSUES = 6
_GENERATED, _GENERATED_HELD_OUT = 96, 24
_HARD_PATTERNS = 24
_MIX = Mix(enlarged=0.15, fluorescent=0.1)


def generated_frames(held_out: bool) -> list[Array]:
    """Varied scenes with varied camera noise. The two sets share no picture."""
    rng = np.random.default_rng([7, held_out])
    tissues = [to_uint8(paint_tissue(rng, 320, 320)) for _ in range(_TISSUES)]
    scenes = Scenes(tissues[: 2 if held_out else None], seed=7 + held_out, mix=_MIX)
    count = _GENERATED_HELD_OUT if held_out else _GENERATED
    frames = [scenes.draw(rng, _SIDE).noisy for _ in range(count)]
    # Near black, where noise is clipped, a small error is a large share of the picture.
    for place in range(0, count, 8):
        dimmed = frames[place] * np.float32(rng.uniform(0.02, 0.12))
        frames[place] = dimmed + rng.normal(0, rng.uniform(1, 5) / 255, dimmed.shape)
    return list(map(to_uint8, frames)) + ([] if held_out else list(_hard_patterns(rng, tissues)))


def _hard_patterns(rng: np.random.Generator, tissues: Sequence[Array]) -> Iterator[Array]:
    """Yield rare patterns that narrow or coarse INT8 ranges damage first."""
    y, x = np.indices((_SIDE, _SIDE))
    for side in (5, 12):
        yield 255 * ((y // side + x // side) % 2).astype(np.uint8)
    for number in range(_HARD_PATTERNS):
        # Deep shadows that fade to black, smooth or noisy, where coarse steps show as bands.
        along = (x, y)[number % 2]
        shadow = (rng.uniform(0.05, 0.1) * along + rng.choice([0, 0, 0, 7, 14]))[..., None]
        shadow = shadow * (rng.uniform(0.6, 1, 3) if number % 4 == 0 else np.ones(3))
        shadow += rng.normal(0, rng.uniform(1, 4), shadow.shape) * (number % 3 == 0)
        deep = (257 * shadow.clip(0)).astype(np.uint16)
        deep[-1, -1] = 65535  # a highlight
        yield to_float(deep)  # as float it stays dark; a uint16 frame would be stretched
        # Smooth tissue under heavy noise, where a clipped feature lets noise through.
        smooth = cv2.GaussianBlur(tissues[number % len(tissues)][:_SIDE, :_SIDE], (0, 0), 2)
        yield to_uint8(
            (rng.uniform(0.4, 1.1) * smooth + rng.normal(0, rng.uniform(35, 60), smooth.shape))
            / 255
        )
        if number % 2 == 0:
            # Strong noise that was enlarged, which the network must cancel with large values.
            side, channels = int(_SIDE / rng.uniform(2, 4.3)), 1 + number % 4
            noise = rng.normal(rng.uniform(60, 160), rng.uniform(12, 24), (side, side, channels))
            yield to_uint8(cv2.resize(noise, (_SIDE, _SIDE), interpolation=cv2.INTER_CUBIC) / 255)


def core_inputs(frames: Sequence[Array], rule: SizeRule) -> list[Array]:
    return [_in_blocks(crop, rule.block) for crop in crops_of(frames, rule)]


def crops_of(frames: Sequence[Array], rule: SizeRule) -> list[Array]:
    """Return float colour crops in random order, so that the first few are a fair sample."""
    rng, side = np.random.default_rng(0), _SIDE + -_SIDE % rule.multiple
    crops = [crop for frame in frames for crop in _crops(rng, _as_float_colour(frame), side)]
    return [crops[place] for place in rng.permutation(len(crops))]


def extreme_inputs(rule: SizeRule) -> list[Array]:
    """Return black, white and checkerboards, which give the largest activations."""
    y, x = np.indices(2 * [_SIDE + -_SIDE % rule.multiple])
    patterns = [0 * x, 0 * x + 1, *((y // square + x // square) % 2 for square in (1, 2, 8))]
    return [_in_blocks(np.dstack(3 * [each]).astype(np.float32), rule.block) for each in patterns]


def _as_float_colour(frame: Array) -> Array:
    scaled = frame if frame.dtype.kind == "f" else range_of(frame).scaled(frame)
    return np.broadcast_to(np.atleast_3d(scaled), (*frame.shape[:2], 3))


def _crops(rng: np.random.Generator, frame: Array, side: int) -> Iterator[Array]:
    """Yield crops around the brightest place, the darkest that is not blank, and a random one."""
    missing = [(0, max(0, side - length)) for length in frame.shape[:2]]
    frame = np.pad(frame, [*missing, (0, 0)], "symmetric")
    room = np.subtract(frame.shape[:2], side)
    glow = cv2.blur(cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY), (5, 5))
    spots = (glow.argmax(), np.where(glow > glow.min() + 2 / 255, glow, 1).argmin())
    corners = [np.subtract(np.unravel_index(spot, glow.shape), side // 2) for spot in spots]
    corners.append(rng.integers(room + 1))
    for top, left in dict.fromkeys(tuple(np.clip(corner, 0, room)) for corner in corners):
        yield frame[top : top + side, left : left + side].copy()


def _in_blocks(picture: Array, block: int) -> Array:
    rows, columns = len(picture) // block, picture.shape[1] // block
    blocks = picture.reshape(rows, block, columns, -1).swapaxes(1, 2)
    return np.ascontiguousarray(blocks).reshape(1, rows, columns, -1)
