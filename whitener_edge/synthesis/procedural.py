"""Generated clean pictures: the edges, colours and textures that endoscopy stills lack."""

import cv2
import numpy as np

from whitener_edge.arrays import Array, log_uniform, to_uint8
from whitener_edge.phantom import fractal_field, paint_tissue

SIDE = 320
_OVERSAMPLED = 2 * SIDE


def generate(rng: np.random.Generator) -> Array:
    """Return one uint8 BGR picture of SIDE x SIDE pixels."""
    if rng.random() < 0.15:
        return to_uint8(paint_tissue(rng, SIDE, SIDE))
    if rng.random() < 0.05:
        return _test_chart(rng)
    picture = _overlapping_shapes(rng)
    shading = fractal_field(rng, _OVERSAMPLED, _OVERSAMPLED, slope=2.2)
    picture *= np.exp(rng.uniform(0, 0.4) * shading)[..., None]
    picture = cv2.GaussianBlur(picture, (0, 0), log_uniform(rng, 0.5, 3.0))
    return to_uint8(cv2.resize(picture, (SIDE, SIDE), interpolation=cv2.INTER_AREA))


def _test_chart(rng: np.random.Generator) -> Array:
    """Bars and checkerboards at up to full contrast, as on a chart or a processor's menu."""
    y, x = np.indices((SIDE, SIDE))
    panel = int(rng.integers(60, SIDE))
    # For each panel: the cell's height and width. A cell as long as the picture makes bars.
    cells = np.where(rng.random((36, 2)) < 0.25, SIDE, rng.integers(2, 17, (36, 1)))
    number = y // panel * 6 + x // panel
    bright = (y // cells[number, 0] + x // cells[number, 1]) % 2
    inks = rng.uniform((-0.3, 0.7), (0.3, 1.3), (36, 2))[..., None]
    inks = inks * np.where(rng.random((36, 1, 1)) < 0.7, 1, rng.random((36, 1, 3)))
    return to_uint8(inks[number, bright])


def _overlapping_shapes(rng: np.random.Generator) -> Array:
    """Textured shapes with a power law of sizes, which gives the statistics of photographs."""
    labels = np.zeros((_OVERSAMPLED, _OVERSAMPLED), np.uint8)
    count = int(log_uniform(rng, 8, 2500))
    smallest = 160 / np.sqrt(count)
    radii = np.minimum(smallest / np.sqrt(rng.random(count) + 1e-4), 300)
    for radius in radii:
        _draw_shape(rng, labels, radius, int(rng.integers(256)))

    palette = rng.random((int(rng.integers(2, 12)), 3))
    grey = palette.mean(axis=1, keepdims=True)
    palette = grey + rng.uniform(0.1, 1.2) * (palette - grey)
    colours = palette[rng.integers(len(palette), size=256)]
    colours = colours * np.exp(rng.normal(0, rng.uniform(0.1, 0.6), (256, 1)))
    picture: Array = colours.astype(np.float32)[labels]

    for _ in range(3):
        textured = rng.random(256) < rng.uniform(0.1, 0.7)
        amplitude = log_uniform(rng, 0.02, 0.5) * rng.random(256) * textured
        tint = (1 + rng.normal(0, 0.15, 3)).astype(np.float32)
        picture *= 1 + (amplitude.astype(np.float32)[labels] * _texture(rng))[..., None] * tint
    return picture


def _draw_shape(rng: np.random.Generator, labels: Array, radius: float, label: int) -> None:
    centre = rng.uniform(0, _OVERSAMPLED, 2)
    x, y = (int(value) for value in centre)
    kind = rng.random()
    if kind < 0.5:
        axes = (int(radius), int(radius * rng.uniform(0.2, 1)))
        cv2.ellipse(labels, (x, y), axes, rng.uniform(0, 180), 0, 360, (label,), -1)
    elif kind < 0.75:
        corners = centre + rng.normal(0, radius, (int(rng.integers(3, 6)), 2))
        cv2.fillPoly(labels, [corners.astype(np.int32)], (label,))
    elif kind < 0.95:
        end_x, end_y = (int(value) for value in centre + rng.normal(0, 5 * radius, 2))
        cv2.line(labels, (x, y), (end_x, end_y), (label,), int(rng.integers(1, 8)))
    else:
        cv2.putText(labels, random_text(rng), (x, y), 0, 0.6 + radius / 25, (label,), 2)


def _texture(rng: np.random.Generator) -> Array:
    """Grain, fibres or a weave, with a deviation of about one."""
    side = _OVERSAMPLED
    kind = rng.random()
    if kind < 0.35:
        return fractal_field(rng, side, side, slope=rng.uniform(0.9, 1.7))
    if kind < 0.7:
        stretched = (side // int(rng.integers(3, 8)), side // int(rng.integers(8, 60)))
        fibres = cv2.resize(
            rng.standard_normal(stretched, np.float32), (side, side), interpolation=cv2.INTER_CUBIC
        )
        turn = cv2.getRotationMatrix2D((side / 2, side / 2), rng.uniform(0, 180), 1)
        return cv2.warpAffine(fibres, turn, (side, side), borderMode=cv2.BORDER_REFLECT)
    y, x = np.indices((side, side), np.float32)
    wobble = rng.uniform(0, 6) * fractal_field(rng, side, side, slope=2.2)
    weave = np.zeros((side, side), np.float32)
    for _ in range(rng.integers(1, 3)):
        frequency, angle = 2 * np.pi / log_uniform(rng, 4.5, 40), rng.uniform(0, np.pi)
        along = float(np.cos(angle)) * x + float(np.sin(angle)) * y
        weave += np.sin(frequency * along + wobble)
    return weave


def random_text(rng: np.random.Generator) -> str:
    return "".join(map(chr, rng.integers(43, 123, rng.integers(3, 14))))
