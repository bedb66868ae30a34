"""How a frame's array holds its pixels: as BGR, as YUV planes, or as a Bayer mosaic."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from whitener_edge.arguments import check_choice, checked_count
from whitener_edge.arrays import Array
from whitener_edge.errors import ArgumentError, FrameError
from whitener_edge.frames.checks import MAX_SIDE, check_size


class CellGrid(NamedTuple):
    """One plane of a frame. Each cell covers `rows` by `columns` pixels, and stores `samples`."""

    samples: str  # one letter for each. L is grey, or one colour of a Bayer mosaic.
    rows: int = 1
    columns: int = 1


class YuvCoding(NamedTuple):
    red: float  # the shares of red and blue in luma
    blue: float
    is_full_range: bool = False

    @property
    def luma(self) -> Array:
        """The shares of blue, green and red in luma."""
        return np.array([self.blue, 1 - self.red - self.blue, self.red])

    @property
    def zero(self) -> Array:
        """The Y, U and V of black, at 8 bits."""
        return np.array([0 if self.is_full_range else 16, 128, 128])

    @property
    def to_bgr(self) -> Array:
        """The matrix that gives B, G and R from a column of Y, U and V above `zero`."""
        blue, green, red = self.luma
        from_u, from_v = 2 * (1 - blue), 2 * (1 - red)
        matrix = np.array(
            [[1, from_u, 0], [1, -from_u * blue / green, -from_v * red / green], [1, 0, from_v]]
        )
        return matrix if self.is_full_range else matrix * (255 / 219, 255 / 224, 255 / 224)


YUV_CODINGS = {
    name + "-full" * is_full_range: YuvCoding(*shares, is_full_range)
    for name, shares in (
        ("bt601", (0.299, 0.114)), ("bt709", (0.2126, 0.0722)), ("bt2020", (0.2627, 0.0593))
    )
    for is_full_range in (False, True)
}  # fmt: skip
_YUV_PLANES = {
    "nv12": (CellGrid("Y"), CellGrid("UV", 2, 2)),
    "i420": (CellGrid("Y"), CellGrid("U", 2, 2), CellGrid("V", 2, 2)),
    "yuyv": (CellGrid("YUYV", 1, 2),),
    "uyvy": (CellGrid("UYVY", 1, 2),),
}
_BAYER_NAMES = [f"bayer_{order}" for order in ("rggb", "bggr", "grbg", "gbrg")]
DEVICE_FORMATS = (*_YUV_PLANES, *_BAYER_NAMES)
_PLANES = {
    **{name: (CellGrid(name.upper()),) for name in ("bgr", "rgb", "bgra", "rgba")},
    **{name: (CellGrid("L"),) for name in ("grey", *_BAYER_NAMES)},
    **_YUV_PLANES,
}


@dataclass(frozen=True)
class PixelLayout:
    """Frames have the shapes that OpenCV uses."""

    name: str = "bgr"
    coding: YuvCoding = YUV_CODINGS["bt601"]  # of a layout that is not YUV, this defines its luma
    black_level: int | None = None  # of a Bayer mosaic, if it is known

    @classmethod
    def named(cls, name: str, yuv: str = "bt601", black_level: int | None = None) -> Self:
        check_choice("pixel format", name, _PLANES)
        check_choice("yuv", yuv, YUV_CODINGS)
        if yuv != "bt601" and name not in _YUV_PLANES:
            raise ArgumentError(f"yuv is only for the pixel formats {', '.join(_YUV_PLANES)}")
        if black_level is not None and name not in _BAYER_NAMES:
            raise ArgumentError("a black level is only for the Bayer pixel formats")
        return cls(name, YUV_CODINGS[yuv], checked_count("the black level", black_level, 0, 32767))

    @property
    def has_fixed_range(self) -> bool:
        """Whether black and white follow from the bit depth, and not from the picture."""
        return self.is_yuv or self.black_level is not None

    @property
    def planes(self) -> tuple[CellGrid, ...]:
        return _PLANES[self.name]

    @property
    def is_yuv(self) -> bool:
        return self.name in _YUV_PLANES

    @property
    def bayer_order(self) -> str:
        """The colours of the first two pixels of the first two rows, or "" if it is not Bayer."""
        return self.name.removeprefix("bayer_").upper() if self.name in _BAYER_NAMES else ""

    @property
    def has_alpha(self) -> bool:
        return "A" in self.planes[0].samples

    def fitted_to(self, shape: tuple[int, ...]) -> Self:
        """A BGR or RGB stream also takes grey frames, and frames with a fourth channel."""
        if self.name not in ("bgr", "rgb"):
            return self
        if len(shape) < 2 or shape[2:] not in ((), (1,), (3,), (4,)):
            raise FrameError(
                f"the frame's shape is {shape}; it must be HxWx3 (colour), HxWx4 or HxW (grey), "
                "unless you give a pixel_format"
            )
        names: dict[object, str] = {(3,): self.name, (4,): f"{self.name}a"}
        return replace(self, name=names.get(shape[2:], "grey"))

    def shape_for(self, height: int, width: int) -> tuple[int, ...]:
        """Raise `FrameError` if this layout cannot hold a picture of that size."""
        check_size(height, width)
        first, last = self.planes[0], self.planes[-1]
        rows, columns = (2, 2) if self.bayer_order else (last.rows, last.columns)
        if height % rows or width % columns:
            rule = "width and height" if rows > 1 else "width"
            raise FrameError(f"the frame is {width}x{height}; {self.name} needs an even {rule}")
        if len(self.planes) > 1:
            return height * 3 // 2, width
        channels = len(first.samples) // first.columns
        return (height, width, channels) if channels > 1 else (height, width)

    def size_of(self, shape: tuple[int, ...]) -> tuple[int, int]:
        """Return the picture's height and width, or raise `FrameError` if the shape is wrong."""
        is_planar, channels = len(self.planes) > 1, self.shape_for(2, 2)[2:]
        if (
            len(shape) < 2
            or shape[2:] not in (channels, channels or (1,))
            or shape[0] % 3 * is_planar
        ):
            rows = "(height * 3 / 2)" if is_planar else "height"
            rule = " x ".join(map(str, (rows, "width", *channels)))
            raise FrameError(
                f"the frame's shape is {shape}; {self.name} is {rule}"
                + ", with an even height" * is_planar
            )
        size = shape[0] * 2 // 3 if is_planar else shape[0], shape[1]
        self.shape_for(*size)
        return size

    def plane_shapes(self, height: int, width: int) -> list[tuple[int, int, int]]:
        return [
            (height // each.rows, width // each.columns, len(each.samples)) for each in self.planes
        ]

    def planes_of(self, frame: Array) -> list[Array]:
        """Return each plane as (rows, columns, samples). They are views of a contiguous frame."""
        shapes = self.plane_shapes(*self.size_of(frame.shape))
        starts = np.cumsum([math.prod(shape) for shape in shapes[:-1]], dtype=int)
        return list(map(np.reshape, np.split(frame.reshape(-1), starts), shapes))

    def part_of(
        self, frame: Array, rows: slice, columns: slice = slice(0, MAX_SIDE)
    ) -> list[Array]:
        """Return the part of each plane that belongs to these rows and columns of the picture."""
        return [
            values[
                rows.start // plane.rows : rows.stop // plane.rows,
                columns.start // plane.columns : columns.stop // plane.columns,
            ]
            for plane, values in zip(self.planes, self.planes_of(frame), strict=True)
        ]

    def joined(self, planes: list[Array]) -> Array:
        """Make a frame of its planes."""
        shape = self.shape_for(len(planes[0]), planes[0].shape[1] * self.planes[0].columns)
        return np.concatenate(planes, axis=None).reshape(shape)

    def channels_of(self, frame: Array) -> dict[str, Array]:
        """Return a view of each of a contiguous frame's channels, by its letter."""
        channels = {}
        for plane, values in zip(self.planes, self.planes_of(frame), strict=True):
            rows = values.reshape(len(values), -1)
            for letter in plane.samples:
                step = len(plane.samples) // plane.samples.count(letter)
                channels[letter] = rows[:, plane.samples.index(letter) :: step]
        return channels

    def shape_by_colour(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """Return a shape of the same values in which diagonal neighbours have the same colour."""
        return (shape[0] // 2, shape[1], 2) if self.bayer_order else shape


BGR, RGB, GREY = PixelLayout("bgr"), PixelLayout("rgb"), PixelLayout("grey")
