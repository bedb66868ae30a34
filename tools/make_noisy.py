"""Make the noisy footage that the shipped `whitenner` learns from. No clean picture is written.

    python tools/make_noisy.py CLEAN_PICTURES OUT

Each subfolder of OUT is one made-up device: 16 pictures that share one kind of noise.
"""

import sys
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from whitener_edge.arrays import to_uint8
from whitener_edge.media.pictures.files import list_pictures
from whitener_edge.metrics import psnr
from whitener_edge.noise.noisy_frames import NoisyFrames
from whitener_edge.synthesis.noise import add_noise
from whitener_edge.synthesis.scenes import Mix, Scenes

DEVICES, SIDE, ACROSS = 64, 192, 4
HELD_OUT_SHARE = 0.05  # the last names, as in `train edge`
# In fainter noise, too much of what is measured is texture.
MOST_PSNR = 38


def white(rng, sheet, grey):
    return sheet + rng.normal(0, rng.uniform(20, 55) / 255, sheet[..., : 1 if grey else 3].shape)


def like_a_camera(rng, sheet, grey):
    """Gaussian noise with a camera's level and spectrum, for which the recipe's loss is exact."""
    while psnr(noisy := add_noise(rng, sheet, grey), sheet, white=1) > MOST_PSNR:
        pass
    noise = replace(NoisyFrames.of([to_uint8(noisy)], grey=False).noise, before_jpeg=None)
    return noise.added_to(rng, sheet, 1)


def main():
    paths = list_pictures(Path(sys.argv[1]), recursive=True)
    pictures = [cv2.imread(path) for path in paths[: -round(HELD_OUT_SHARE * len(paths))]]
    scenes = Scenes(pictures, 0, lambda _, clean, __: clean, Mix(generated=0.3, grey=0))
    rng = np.random.default_rng(0)
    for device in range(DEVICES):
        # One call draws one device's settings, so its pictures go through as one sheet.
        sheet = np.vstack(
            [
                np.hstack([scenes.draw(rng, SIDE).clean for _ in range(ACROSS)])
                for _ in range(ACROSS)
            ]
        )
        grey = device % 8 == 0
        sheet = np.dstack(3 * [sheet[..., 1]]) if grey else sheet
        noisy = white(rng, sheet, grey) if device % 5 == 0 else like_a_camera(rng, sheet, grey)
        if device % 2:  # a processor draws its border over the noise
            noisy[cv2.morphologyEx(sheet.max(2), cv2.MORPH_CLOSE, np.ones((9, 9))) == 0] = 0
        folder = Path(sys.argv[2], f"{device:02}")
        folder.mkdir(parents=True)
        for row, column in np.ndindex(ACROSS, ACROSS):
            tile = noisy[row * SIDE :, column * SIDE :][:SIDE, :SIDE]
            cv2.imwrite(folder / f"{row}{column}.png", to_uint8(tile))


if __name__ == "__main__":
    main()
