"""A device's ring of capture buffers."""

import mmap
import select
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from ctypes import c_int, pointer
from typing import Any, NamedTuple

from whitener_edge.runtime.live.v4l2 import raw
from whitener_edge.runtime.live.v4l2.device import Device

_BUFFERS = 4
_MOST_CREDIBLE_AGE = 1.0


class Filled(NamedTuple):
    data: memoryview
    time: float
    sequence: int


class Streaming:
    """Streaming stops when the device is closed. Call this object's `close` first."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._maps: list[mmap.mmap] = []
        request = raw.BufferRequest(_BUFFERS, device.kind, raw.MEMORY_MAPPED)
        try:
            for index in range(device.ask(raw.REQBUFS, request).count):
                buffer = device.ask(raw.QUERYBUF, self._new_buffer(index))
                plane = self._plane_of(buffer)
                self._maps.append(mmap.mmap(device.fd, plane.length, offset=plane.m.offset))
                device.ask(raw.QBUF, buffer)
            device.ask(raw.STREAMON, c_int(device.kind))
        except BaseException:
            self.close()
            raise
        self._poll = select.poll()
        self._poll.register(device.fd, select.POLLIN)

    @contextmanager
    def newest(self, timeout: float) -> Iterator[Filled | None]:
        """Lend the newest undamaged buffer, or None if there is none yet."""
        events = self._poll.poll(1000 * timeout)
        ready: list[raw.Buffer] = []
        with suppress(BlockingIOError):
            while events and len(ready) < len(self._maps):
                ready.append(self._device.ask(raw.DQBUF, self._new_buffer()))
        if events and not ready:
            time.sleep(0.005)  # some drivers signal an error when they only have no frame yet
        # If every buffer is full, the driver has been dropping newer frames, so all of these are
        # old.
        is_old = 1 < len(ready) == len(self._maps)
        lent = None if is_old or not ready or ready[-1].flags & raw.DAMAGED else ready.pop()
        for buffer in ready:
            self._device.ask(raw.QBUF, buffer)
        if lent is None:
            yield None
            return
        plane = self._plane_of(lent)
        start = getattr(plane, "data_offset", 0)
        with memoryview(self._maps[lent.index])[start : plane.bytesused] as data:
            yield Filled(data, _time_of(lent), lent.sequence)
        self._device.ask(raw.QBUF, lent)

    def close(self) -> None:
        self._maps.clear()  # unmaps each as soon as no view of it is left

    def _new_buffer(self, index: int = 0) -> raw.Buffer:
        buffer = raw.Buffer(index, self._device.kind, memory=raw.MEMORY_MAPPED)
        if self._device.kind == raw.CAPTURE_PLANES:
            buffer.m.planes, buffer.length = pointer(raw.Plane()), 1
        return buffer

    def _plane_of(self, buffer: raw.Buffer) -> Any:
        return buffer.m.planes[0] if self._device.kind == raw.CAPTURE_PLANES else buffer


def _time_of(buffer: raw.Buffer) -> float:
    now, stamp = time.monotonic(), buffer.seconds + buffer.microseconds / 1e6
    is_credible = buffer.flags & raw.MONOTONIC_CLOCK and 0 <= now - stamp < _MOST_CREDIBLE_AGE
    return float(stamp) if is_credible else now
