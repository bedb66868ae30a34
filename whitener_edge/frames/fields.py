"""The two fields of interlaced video. They show different moments, so each is denoised alone."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from whitener_edge.arrays import Array

# The axis along which the two fields alternate: 0 for rows, or 1 in a rotated frame.
FieldAxis = Literal[0, 1] | None
Field = tuple[slice, ...]
WHOLE_FRAME: Field = (slice(None),)


def fields_of(frame: Array, axis: FieldAxis) -> list[Field]:
    """Return the slices of each field. A progressive frame has one field."""
    if axis is None or frame.shape[axis] == 1:
        return [WHOLE_FRAME]
    return [(*[slice(None)] * axis, slice(first, None, 2)) for first in (0, 1)]


class FieldStreams[Stream: Callable[[Array], Array]]:
    """One stream for each field. The streams are reset when the interlacing changes."""

    def __init__(self, new_stream: Callable[[Field], Stream]) -> None:
        self._new_stream = new_stream
        self._fields: list[Field] = []
        self.streams: list[Stream] = []

    def __call__(self, frame: Array, axis: FieldAxis) -> Array:
        fields = fields_of(frame, axis)
        if fields != self._fields:
            self._fields, self.streams = fields, list(map(self._new_stream, fields))
        if len(fields) == 1:
            return self.streams[0](frame)
        result = np.empty_like(frame)
        for field, stream in zip(fields, self.streams, strict=True):
            result[field] = stream(frame[field])
        return result
