"""A V4L2 output device, such as v4l2loopback's, which other programs open as a camera."""

import os
import select
from contextlib import suppress

import numpy as np

from whitener_edge.arrays import Array
from whitener_edge.errors import MediaError
from whitener_edge.media.video.format import Converter
from whitener_edge.media.video.planes import bytes_of
from whitener_edge.runtime.live.display import Display, blank, letterboxed
from whitener_edge.runtime.live.frame import Frame
from whitener_edge.runtime.live.sinks.base import Sink
from whitener_edge.runtime.live.v4l2.device import Device
from whitener_edge.runtime.live.v4l2.layout import Layout

_SECONDS_TO_TAKE_A_FRAME = 1.0


class V4l2Output(Sink):
    reconnects = True

    def __init__(self, path: str) -> None:
        self._path, self._display = path, Display()
        self._device: Device | None = Device(path, for_output=True)
        self._layout: Layout | None = None

    @property
    def name(self) -> str:
        return self._path

    def write(self, frame: Frame) -> None:
        picture = self._display.render(frame)
        self._device = device = self._device or Device(self._path, for_output=True)
        try:
            with device.explaining(for_output=True):
                self._layout = layout = self._layout or self._set_up(device, picture, frame)
                self._show(device, layout, letterboxed(picture, layout.height, layout.width))
        except OSError:
            self._layout = None
            self.close()
            raise

    def close(self) -> None:
        device, self._device = self._device, None
        if device:
            if layout := self._layout:  # readers would freeze on the last frame
                with suppress(OSError):
                    self._show(device, layout, blank(layout.height, layout.width))
            device.close()

    def _set_up(self, device: Device, picture: Array, frame: Frame) -> Layout:
        height, width = picture.shape[:2]
        layout = device.set_layout("YUYV", width + width % 2, height)
        if layout.name != "YUYV":
            raise MediaError(f"{self._path} is set to {layout.name}, and must take YUYV")
        device.rate(frame.format.rate)
        self._stored = layout.video_format()
        self._converter = Converter(self._stored)
        return layout

    def _show(self, device: Device, layout: Layout, picture: Array) -> None:
        plane = self._converter.to_video(picture, self._stored).planes[0]
        rows = np.zeros((layout.height, max(layout.stride, 2 * layout.width)), np.uint8)
        rows[:, : 2 * layout.width] = bytes_of(plane)[:, : 2 * layout.width]
        try:
            os.write(device.fd, rows.data)
        except BlockingIOError:
            poll = select.poll()
            poll.register(device.fd, select.POLLOUT)
            poll.poll(1000 * _SECONDS_TO_TAKE_A_FRAME)
            os.write(device.fd, rows.data)
