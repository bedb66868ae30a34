"""Converting signed, 32-bit and floating-point samples to uint16 frames, and back."""

import numpy as np

from whitener_edge.arrays import Array
from whitener_edge.frames.value_range import SIXTEEN_BITS, ValueRange, extent_of


class Narrowed:
    """`pixels` are the `samples` in a type that the models take.

    Only the change to `pixels` is converted back, so the samples lose no precision. Samples that
    are padding, not finite, or far outside the picture's range keep their values.
    """

    def __init__(self, samples: Array, is_padding: Array | None = None) -> None:
        self._samples = samples
        self.is_rescaled = samples.dtype.type not in (np.uint8, np.uint16)
        self._kept, self._step = np.empty(0, np.intp), 1.0
        if not self.is_rescaled and is_padding is None:
            self.pixels = samples
            return
        is_ignored = ~np.isfinite(samples) | (False if is_padding is None else is_padding)
        values = samples[~is_ignored] if is_ignored.any() else samples
        low, high, *_ = extent_of(values) if values.size else (0, 0)
        if not self.is_rescaled:
            self._kept = np.flatnonzero(is_ignored)
            self.pixels = np.where(is_ignored, samples.clip(int(low), int(high)), samples)
            return
        least_step = np.finfo(float).tiny if samples.dtype.kind == "f" else 1
        self._step = max((high - low) / SIXTEEN_BITS.white, least_step)
        self._kept = np.flatnonzero(is_ignored | (samples < low) | (samples > high))
        within = np.nan_to_num(samples.astype(float), nan=low).clip(low, high)
        pixels = np.rint((within - low) / self._step).astype(np.uint16)
        self.pixels = ValueRange(0, int(pixels.max())).without(self._kept, pixels)

    def widened(self, cleaned: Array) -> Array:
        """Convert a changed copy of `pixels` back to the type of the samples."""
        samples = self._samples
        if self.is_rescaled:
            change = np.subtract(cleaned, self.pixels, dtype=float) * self._step
            result = samples + change
            if samples.dtype.kind != "f":
                limits = np.iinfo(samples.dtype)
                result = np.rint(result).clip(limits.min, np.nextafter(limits.max + 1, 0))
            cleaned = np.where(change == 0, samples, result.astype(samples.dtype))
        elif len(self._kept):
            cleaned = cleaned.copy()
        cleaned.put(self._kept, samples.take(self._kept))
        return cleaned
