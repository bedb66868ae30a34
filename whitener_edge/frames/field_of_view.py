"""Finding the part of a video that the camera shows, so that the rest need not be denoised.

An endoscope's processor draws a black surround, with menus on it. Neither has sensor noise. A tile
is skipped only while it is flat black or text on black, and does not keep changing. A dark lumen
has noise, so it fails both tests.
"""

from functools import reduce

import numpy as np

from whitener_edge.arrays import Array
from whitener_edge.frames.blend import Region
from whitener_edge.frames.pixel_layouts import PixelLayout
from whitener_edge.frames.value_range import ValueRange

_TILE, _STEP = 16, 4  # in pixels. One pair of neighbours is sampled in each square of `_STEP`.
_DARKEST_TISSUE, _FAINTEST_INK = 0.1, 0.5  # as shares of the range of values
# In black, and in text, around which a codec leaves ripples.
_LEAST_CHANGES = (1.5 / 255, 5.5 / 255)
_LEAST_FLAT_SHARE, _LEAST_GROUND_SHARE = 0.35, 0.15  # of a tile's samples
# A change adds 1 to a tile's activity, which then fades. A clock stays under the limit, and video
# that shows each frame up to three times does not.
_FADING, _MOST_ACTIVITY = 0.75, 1.3
# A smaller window is chosen only after this many frames, since each new size needs a new graph.
_FIRST_WATCH, _LATER_WATCHES = 3, 250
_LARGEST_USEFUL_SHARE = 0.88  # of the frame. Copying a larger window would cost what it saves.


class FieldOfView:
    """Watches the frames of one stream. It gives up its window as soon as a picture leaves it."""

    def __init__(self) -> None:
        self._kind: object = None
        self._window: Region | None = None
        self._samples: Array | None = None  # of the previous frame
        self._seen: Region | None = None  # holds every live tile since the watch began
        self._frames_left = 0  # of the watch

    def window_for(self, frame: Array, layout: PixelLayout, values: ValueRange) -> Region | None:
        """Return the part of this frame to denoise, or None for all of it."""
        size = layout.size_of(frame.shape)
        if self._kind != (size, layout, frame.dtype):
            self._kind, self._frames_left = (size, layout, frame.dtype), _FIRST_WATCH
            self._window = self._samples = self._seen = None
            return None  # so that a single picture costs nothing
        if self._frames_left == 0:
            self._frames_left, self._seen = _LATER_WATCHES, None
        self._frames_left -= 1
        if min(size) < 4 * _TILE or not (self._window or _is_useful(self._seen, size)):
            self._samples = None  # nothing can be skipped until the next watch
        elif live := _box_around(self._live_tiles(frame, layout, values), size):
            self._seen = _joined(self._seen or live, live)
            if self._window and _joined(self._window, live) != self._window:
                self._window = None
        if self._frames_left == 0 and self._seen:
            self._window = self._next_window(self._seen, size)
        return self._window

    def _next_window(self, seen: Region, size: tuple[int, int]) -> Region | None:
        """A window that still holds the picture is kept, unless much of it is now surround."""
        now = self._window
        if now and not _is_useful(seen, (now.height, now.width)):
            return now
        return _with_rim(seen, size) if _is_useful(seen, size) else None

    def _live_tiles(self, frame: Array, layout: PixelLayout, values: ValueRange) -> Array:
        channels = [
            each for letter, each in layout.channels_of(frame).items() if letter not in "UVA"
        ]
        samples, neighbours = (
            reduce(
                np.maximum, [each[1::_STEP, first : first - 1 or None : _STEP] for each in channels]
            )
            for first in (0, 1)
        )
        is_dark = samples <= values.black + _DARKEST_TISSUE * values.span
        is_flat = _tile_means(is_dark & (samples == neighbours)) >= _LEAST_FLAT_SHARE
        has_ink = _tile_means(samples > values.black + _FAINTEST_INK * values.span) > 0
        is_text = has_ink & (_tile_means(is_dark) >= _LEAST_GROUND_SHARE)
        earlier, self._samples = self._samples, samples.copy()
        if earlier is None:
            self._activity = np.zeros(is_flat.shape)
        else:
            change = np.maximum(samples, earlier) - np.minimum(samples, earlier)
            slightly, clearly = (
                _tile_means(change > each * values.span) > 0 for each in _LEAST_CHANGES
            )
            self._activity = _FADING * self._activity + np.where(is_text, clearly, slightly)
        return np.asarray(~(is_flat | is_text) | (self._activity > _MOST_ACTIVITY))


def _tile_means(mask: Array) -> Array:
    side = _TILE // _STEP
    tiles = np.pad(mask, [(0, -length % side) for length in mask.shape], "edge").view(np.uint8)
    rows = reduce(np.add, (tiles[first::side] for first in range(side)))
    return np.asarray(reduce(np.add, (rows[:, first::side] for first in range(side))) / side**2)


def _box_around(tiles: Array, size: tuple[int, int]) -> Region | None:
    rows, columns = ((_TILE * np.flatnonzero(tiles.any(axis))).tolist() for axis in (1, 0))
    if not rows:
        return None
    bottom, right = min(rows[-1] + _TILE, size[0]), min(columns[-1] + _TILE, size[1])
    return Region.between(columns[0], rows[0], right, bottom)


def _with_rim(region: Region, size: tuple[int, int]) -> Region:
    """Add a tile on each side, since the picture's rim may cover only a little of its tiles."""
    left, top, right, bottom = region.edges
    return Region.between(
        max(0, left - _TILE),
        max(0, top - _TILE),
        min(size[1], right + _TILE),
        min(size[0], bottom + _TILE),
    )


def _joined(one: Region, other: Region) -> Region:
    ends = zip((min, min, max, max), one.edges, other.edges, strict=True)
    return Region.between(*(pick(first, second) for pick, first, second in ends))


def _is_useful(seen: Region | None, size: tuple[int, int]) -> bool:
    return not seen or seen.width * seen.height <= _LARGEST_USEFUL_SHARE * size[0] * size[1]
