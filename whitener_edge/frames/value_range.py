"""The values that count as black and white in a deep frame, which is a frame of uint16.

The models are trained on pictures that fill their range, so a deep frame is stretched to fill it.
The range covers the picture and its noise. It leaves out a black level, and outliers such as hot
pixels, padding and overlays. Outliers are not denoised: they keep their values.
"""

import math
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from whitener_edge.arrays import Array
from whitener_edge.errors import FrameError

_LEAST_SPAN = 255  # with more stretching, the steps between whole numbers would look like detail
_NEARLY_FULL = 16  # a value this close to a bit depth's maximum counts as that maximum
_SAMPLED_PAIRS = 16_000
_TAIL_SHARE = 0.003  # the share of sampled pairs that is ignored at each end of the histogram
# A value is an outlier if its distance from the bulk of the picture is above both limits: one in
# units of the noise, and one in units of the bulk's width.
_FENCE_IN_NOISE, _FENCE_IN_SPANS = 6, 0.25
_LINEAR_HEADROOM, _USUAL_BLACK_LEVEL = 4, 1 / 16
_ROOM_UNDER_BLACK = 0.015  # as a share of white
_FRAMES_REMEMBERED = 25
_FRAMES_TO_LAST = 3  # a value that appears in fewer frames is a flash, which later frames ignore
_MOST_SLACK = 1.1  # a stream keeps its range until that is this much wider than it needs


class ValueRange(NamedTuple):
    black: int
    white: int

    @classmethod
    def holding(cls, low: float, high: float) -> Self:
        """Return the narrowest allowed range that contains both values."""
        black, full = int(low), white_holding(high)
        if full - high < _NEARLY_FULL:  # otherwise a result could exceed the frame's bit depth
            black = min(black, full - _LEAST_SPAN)
        black = min(black, SIXTEEN_BITS.white - _LEAST_SPAN)
        return cls(black, max(int(high), black + _LEAST_SPAN))

    @classmethod
    def of_sensor(cls, black_level: int, white: int) -> Self:
        """Start a little under the black level. Clipped there, noise would brighten dark areas."""
        return cls(max(0, black_level - round(_ROOM_UNDER_BLACK * white)), white)

    @property
    def span(self) -> int:
        return self.white - self.black

    def outliers_of(self, frame: Array) -> Array:
        """Return the indices of the outliers in the flattened frame."""
        return np.flatnonzero((frame < self.black) | (frame > self.white))

    def without(self, outliers: Array, frame: Array) -> Array:
        """Return a copy with each outlier replaced by a neighbour, so that it leaves no halo."""
        filled = np.array(frame, frame.dtype.type, order="C")
        values = filled.reshape(-1)
        neighbours = values.take(outliers + neighbour_step(frame.shape), mode="wrap")
        values[outliers] = neighbours.clip(self.black, self.white)
        return filled

    def above_black(self, frame: Array) -> Array:
        """Return the frame without its outliers, shifted to run from 0 to `span`."""
        filled = self.without(self.outliers_of(frame), frame)
        filled -= filled.dtype.type(self.black)
        return filled

    def scaled(self, frame: Array) -> Array:
        """Return the frame as a model sees it: in float, from 0 to 1."""
        return self.above_black(frame) / np.float32(self.span)

    def nominal(self) -> "ValueRange":
        """Return the whole range of the bit depth, in which a dark frame stays dark.

        If this range covers under a quarter of that, the frame has a large offset, and this range
        is returned instead.
        """
        full = white_holding(self.white)
        return self if self.span < full / 4 else ValueRange(0, full)


EIGHT_BITS, SIXTEEN_BITS = ValueRange(0, 255), ValueRange(0, 65535)
FLOATS = ValueRange(0, 1)
FLOAT_LIMITS = (-1e-4, 1 + 1e-4)  # with room for rounding in the caller's own arithmetic


class Extent(NamedTuple):
    """The lowest and highest values in one frame."""

    low: float  # without the outliers
    high: float
    smallest: float  # including the outliers
    largest: float

    def of_linear_values(self, bit_depth: int | None) -> "Extent":
        """Widen the range for a sensor's values, which will get a gamma.

        Their highlights are far above most of the picture. And a gamma is steep at black: if the
        darkest noise of a bright frame counted as black, it would look like dark spots.
        """
        full = white_at(bit_depth) if bit_depth else even_white_holding(self.high)
        widest = self.low + _LINEAR_HEADROOM * (self.high - self.low)
        return self._replace(
            low=min(self.low, (full + 1) * _USUAL_BLACK_LEVEL), high=min(self.largest, widest)
        )


def neighbour_step(shape: tuple[int, ...]) -> int:
    """Return the index step to the same channel, one row down and one column to the right."""
    return (math.prod(shape[1:]) + math.prod(shape[2:])) % math.prod(shape)


def sample_places(shape: tuple[int, ...]) -> tuple[slice, slice]:
    """Return two slices of the flattened frame that pick pairs of neighbouring values.

    The pairs are spread over all rows, columns and channels.
    """
    size, neighbour = math.prod(shape), neighbour_step(shape)
    step = max(1, size // _SAMPLED_PAIRS)
    while math.gcd(step, math.prod(shape[1:])) > 1:
        step += 1
    return slice(0, size - neighbour, step), slice(neighbour, size, step)


def extent_of(frame: Array) -> Extent:
    """Find the extent of a frame of any type. Its values must be finite."""
    values = frame.reshape(-1)

    def extremes_within(low: float, high: float) -> tuple[float, float]:
        if values.dtype.kind != "f":  # a comparison with a float would convert every value
            low, high = math.ceil(max(low, smallest)), math.floor(min(high, largest))
        inside, outside = values.copy(), np.flatnonzero((values < low) | (values > high))
        inside[outside] = largest
        lowest = inside.min()
        inside[outside] = lowest
        return lowest.item(), inside.max().item()

    smallest, largest = values.min().item(), values.max().item()
    first, second = (values[places] for places in sample_places(frame.shape))
    return extent_from(first, second, smallest, largest, extremes_within)


def extent_from(
    first: Array,
    second: Array,
    smallest: float,
    largest: float,
    extremes_within: Callable[[float, float], tuple[float, float]],
) -> Extent:
    """Find the extent from the values at `sample_places`. The frame itself may be on a GPU."""
    lower, upper = np.minimum(first, second, dtype=float), np.maximum(first, second, dtype=float)
    # Equal neighbours belong to padding, an overlay or a burnt-out area, which have no noise.
    is_noisy = lower < upper
    bottom, top, noise = _bulk_of(lower[is_noisy], upper[is_noisy]) if is_noisy.any() else (0, 0, 0)
    if bottom >= top:  # there is no noise, and the pairs that differ are edges or outliers
        bottom, top, noise = _bulk_of(lower, upper)
    margin = max(_FENCE_IN_NOISE * noise, _FENCE_IN_SPANS * abs(top - bottom))
    low, high = min(bottom, top) - margin, max(bottom, top) + margin
    if low <= smallest and largest <= high:
        return Extent(smallest, largest, smallest, largest)
    return Extent(*extremes_within(low, high), smallest, largest)


def _bulk_of(lower: Array, upper: Array) -> tuple[float, float, float]:
    """Return the low end and the high end of most values, and their noise level."""
    # A hot pixel is never the lower of its pair, and a dead pixel is never the upper.
    return _ranked(upper, _TAIL_SHARE), _ranked(lower, 1 - _TAIL_SHARE), _ranked(upper - lower, 0.5)


def _ranked(values: Array, share: float) -> float:
    """A quantile, several times as fast as numpy's own."""
    place = round(share * (len(values) - 1))
    return float(np.partition(values, place)[place])


def range_of(frame: Array) -> ValueRange:
    """Return the range of one uint8 or uint16 picture."""
    return EIGHT_BITS if frame.itemsize == 1 else ValueRange.holding(*extent_of(frame)[:2])


def white_holding(high: float) -> int:
    """Return full brightness at the lowest bit depth, 8 or more, that can hold `high`."""
    return max(255, white_at(int(high).bit_length()))


def even_white_holding(high: float) -> int:
    """Like `white_holding`, but for an even bit depth, as sensors and video formats have."""
    bits = white_holding(high).bit_length()
    return white_at(bits + bits % 2)


def white_at(bit_depth: int) -> int:
    return (1 << bit_depth) - 1


def check_bit_depth(largest: float, bit_depth: int | None) -> None:
    if bit_depth is not None and largest > white_at(bit_depth):
        raise FrameError(
            f"the frame holds the value {largest:.0f}, which does not fit the stated bit depth "
            f"of {bit_depth}; state {int(largest).bit_length()} or more, or none"
        )


class StreamRange:
    """The black and white of one video's frames. They change slowly, so they cause no flicker.

    Give every frame, in order, to one of `range_for`, `whole_range_for` and `white_for`.

    Args:
        bit_depth: the bit depth that the user has stated, if any.
        fixed: a range to use for every frame.
    """

    def __init__(self, bit_depth: int | None = None, fixed: ValueRange | None = None) -> None:
        self._bit_depth, self._fixed = bit_depth, fixed
        self.reset()

    def reset(self) -> None:
        self._recent: deque[Extent] = deque(maxlen=_FRAMES_REMEMBERED)
        self._range: ValueRange | None = None
        self._brightest = 0.0

    def range_for(
        self, frame: Any, find_extent: Callable[[Any], Extent] = extent_of
    ) -> tuple[ValueRange, bool]:
        """Return the range to denoise this frame in, and whether the frame has outliers."""
        if frame.dtype.itemsize == 1 or self._fixed:
            return self._fixed or EIGHT_BITS, False
        extent = find_extent(frame)
        check_bit_depth(extent.largest, self._bit_depth)
        # The stated bit depth is not the range: a dark frame's noise would be too fine for INT8.
        values = self._steady_range(extent)
        return values, extent.smallest < values.black or extent.largest > values.white

    def whole_range_for(
        self, frame: Any, black: int, find_extent: Callable[[Any], Extent] = extent_of
    ) -> ValueRange:
        """Return the range from `black` to the top of the frame's bit depth."""
        if self._fixed:
            return self._fixed
        white = 255
        if frame.dtype.itemsize > 1:
            largest = find_extent(frame).largest
            check_bit_depth(largest, self._bit_depth)
            # A black level is never as much as a quarter of the range, even if the frame is dark.
            white = (
                white_at(self._bit_depth)
                if self._bit_depth
                else even_white_holding(max(largest, 4 * black))
            )
        if black > white // 2:
            raise FrameError(
                f"the black level is {black}, which is too high for values up to {white}"
            )
        return ValueRange.of_sensor(black, white)

    def white_for(self, frame: Array, file_bits: int | None = None) -> int:
        """Return full brightness, for showing or scoring the frame. Outliers may be above it.

        If no bit depth is stated, it follows the brightest frames so far, so that a dark scene
        stays dark.
        """
        # A file that states 16 bits often holds 12.
        if white := self.stated_white(frame, None if file_bits == 16 else file_bits):
            return white
        extent = extent_of(frame)
        if extent.low < extent.high:
            self._brightest = max(self._brightest, self._lasting_with(extent)[1])
        return white_holding(max(self._brightest, extent.high))

    def stated_white(self, frame: Array, file_bits: int | None) -> int | None:
        """Return full brightness by the frame's type, the user's bit depth or the file's."""
        bits = 8 if frame.itemsize == 1 else self._bit_depth or file_bits
        return white_at(bits) if bits else None

    def _steady_range(self, frame: Extent) -> ValueRange:
        """The range widens at once, and narrows only after about a second."""
        if frame.low == frame.high:  # a blank or burnt-out frame says nothing about the others
            return ValueRange.holding(frame.low, frame.high)
        low, high = self._lasting_with(frame)
        needed = ValueRange.holding(min(low, frame.low), max(high, frame.high))
        old = self._range
        holds_it = old and old.black <= needed.black and needed.white <= old.white
        self._range = old if old and holds_it and old.span < _MOST_SLACK * needed.span else needed
        return self._range

    def _lasting_with(self, frame: Extent) -> tuple[float, float]:
        self._recent.append(frame)
        if len(self._recent) < _FRAMES_TO_LAST:
            return math.inf, -math.inf
        return (
            sorted(each.low for each in self._recent)[_FRAMES_TO_LAST - 1],
            sorted(each.high for each in self._recent)[-_FRAMES_TO_LAST],
        )
