"""What is drawn over a scope's picture, or shown in its place: borders, text and grids."""

import cv2
import numpy as np

from whitener_edge.arrays import Array, log_uniform, to_float
from whitener_edge.synthesis import procedural


def draw_overlay(rng: np.random.Generator, side: int, grey: bool) -> tuple[Array, Array]:
    """A black border, burned-in text or both: their colours, and how much they cover (0 to 1)."""
    border, text = np.zeros((2, side, side), np.uint8)
    kind = rng.random()
    x, y = (int(n) for n in rng.integers(side, size=2))
    if kind < 0.35:
        corner_x, corner_y = (int(n) for n in side * rng.integers(2, size=2))
        cv2.rectangle(
            border, (x, y if kind < 0.2 else side - corner_y), (corner_x, corner_y), (255,), -1
        )
    elif kind < 0.7:
        radius, angle = int(log_uniform(rng, side, 8 * side)), rng.uniform(0, 2 * np.pi)
        centre = (int(x + radius * np.cos(angle)), int(y + radius * np.sin(angle)))
        border[:] = 255
        cv2.circle(border, centre, radius, (0,), -1, cv2.LINE_AA if kind < 0.5 else cv2.LINE_8)
    for _ in range(rng.integers(1, 5) if kind > 0.7 or rng.random() < 0.4 else 0):
        origin = (int(rng.integers(-side // 4, side // 2)), int(rng.integers(side)))
        font, size, weight = int(rng.integers(4)), rng.uniform(0.3, 0.8), int(rng.integers(1, 3))
        cv2.putText(
            text, procedural.random_text(rng), origin, font, size, (255,), weight, cv2.LINE_AA
        )
    if rng.random() < 0.4:
        text = np.where(text > 100, 255, 0).astype(np.uint8)

    black = 0 if rng.random() < 0.7 else rng.integers(20) / 255
    ink = np.full(3, rng.uniform(0.6, 1)) if grey or rng.random() < 0.6 else rng.integers(2, size=3)
    letters, outside = to_float(text)[..., None], to_float(border)[..., None]
    colours = np.where(letters > 0, ink * (1 - outside * (1 - letters)), black)
    return colours.astype(np.float32), np.maximum(letters, outside)


def with_dots(rng: np.random.Generator, picture: Array) -> Array:
    """A regular grid of small dots, as on a test chart. It must not be taken for noise."""
    pitch = float(rng.integers(4, 17)) if rng.random() < 0.6 else rng.uniform(4, 16)
    angle = 0 if rng.random() < 0.7 else rng.uniform(0, np.pi / 2)
    y, x = np.indices(picture.shape[:2], np.float32) + rng.integers(16, size=(2, 1, 1))
    turned = (x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle))
    middle = rng.choice([0, 0.5])
    across, down = ((each - middle + pitch / 2) % pitch - pitch / 2 for each in turned)
    edge = log_uniform(rng, 0.6, 0.35 * pitch) - np.hypot(across, down)
    cover = np.clip(0.5 + edge / log_uniform(rng, 0.05, 1.5), 0, 1)
    if rng.random() < 0.6:
        picture = np.full_like(picture, picture.mean((0, 1)))
    colour = np.ones(3) if rng.random() < 0.5 else rng.random(3)
    change = rng.choice([-1, 1]) * log_uniform(rng, 0.04, 0.7) * colour
    return np.asarray(np.clip(picture + cover[..., None] * change, 0, 1), np.float32)
