"""The noise of one device. Pictures are float (H, W, C), with white at 1."""

from dataclasses import dataclass

import cv2
import numpy as np

from whitener_edge.arrays import Array, log_uniform, to_float, to_uint8
from whitener_edge.noise.clipping import before_clipping
from whitener_edge.noise.compression import through_jpeg
from whitener_edge.noise.impulses import Impulses
from whitener_edge.noise.spectrum import Spectrum

BRIGHTNESS = np.linspace(0, 1, 256)


def looked_up(table: Array, picture: Array) -> Array:
    """`table` has a row for each of `BRIGHTNESS`, and a column for each colour."""
    rows = np.ascontiguousarray(table[None], np.float32)
    return np.asarray(cv2.LUT(to_uint8(picture), rows)).reshape(picture.shape)


def local_mean(picture: Array) -> Array:
    return np.asarray(cv2.blur(picture, (5, 5))).reshape(picture.shape)


@dataclass(frozen=True, eq=False)
class DeviceNoise:
    deviation: Array  # (256, C): of each colour at each of `BRIGHTNESS`, at gain 1
    brightness_seen: Array  # (2, C): beyond this range, `deviation` is extended flat
    spectrum: Spectrum  # of the noise divided by its deviation
    gains: Array  # of each frame that was measured; their median is 1
    unevenness: float  # the deviation in fairly calm places, over that in the calmest
    # The noise is weaker than the faintest texture, so only its fine part is known.
    under_texture: bool
    # (256, C): by true brightness, the deviation of noise that raises black through clipping. It is
    # NaN for a colour whose noise fades towards black, as photon noise does.
    lifting: Array
    impulses: Impulses | None
    jpeg_quality: int | None
    before_jpeg: Spectrum | None  # if the compression is coarse
    live_share: float  # the share of pixels that are not borders or overlays

    def unclipped(self, gain: float) -> tuple[Array, Array]:
        """Tables by true brightness: the mean and the deviation of the noise before clipping."""
        centre, spread = before_clipping(BRIGHTNESS[:, None], gain * self.deviation)
        # Unless black is seen to be lifted, the noise must leave the mean where it is.
        shift = np.minimum(centre - BRIGHTNESS[:, None], 0) * np.isnan(self.lifting)
        spread = np.where(np.isnan(self.lifting), spread, gain * self.lifting)
        # At white, the noise is always clipped.
        last = max(128, int(255 * (1 - 1.5 * gain * self.deviation[128:].max())))
        spread[last:] = spread[last]
        return shift, spread

    def added_to(self, rng: np.random.Generator, clean: Array, gain: float) -> Array:
        """`clean` is square. The result is not rounded, unless the device compresses."""
        shift, spread = (looked_up(table, clean) for table in self.unclipped(gain))
        noise = (self.before_jpeg or self.spectrum).draw(rng, len(clean))
        noisy = np.clip(clean + shift + spread * noise, 0, 1)
        if self.before_jpeg and self.jpeg_quality:
            quality = int(np.clip(self.jpeg_quality * log_uniform(rng, 0.93, 1.07), 1, 100))
            noisy = to_float(through_jpeg(to_uint8(noisy), quality))
        return self.impulses.added_to(rng, noisy) if self.impulses else noisy
