"""A camera on Linux."""

import logging
import os
import re
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import replace
from fractions import Fraction
from threading import Event

from whitener_edge.errors import ArgumentError, MediaError, NotFoundError, some_of
from whitener_edge.frames.fields import FieldAxis
from whitener_edge.media.video.format import VideoFormat
from whitener_edge.runtime.live.sources.base import (
    POLL_SECONDS,
    STALL_SECONDS,
    Camera,
    Captured,
    Source,
    describe_mode,
)
from whitener_edge.runtime.live.v4l2.device import Device, Identity, device_paths
from whitener_edge.runtime.live.v4l2.layout import FORMATS, Layout, Unpacker
from whitener_edge.runtime.live.v4l2.streaming import Streaming

_log = logging.getLogger(__name__)
_SPELLINGS = {"MJPEG": "MJPG", "GRAY": "GREY", "YUY2": "YUYV", "I420": "YU12"}
_MOST_CREDIBLE_GAP = 10_000  # frames; a larger jump means that the counter has restarted


class V4l2Camera(Source):
    def __init__(self, wanted: Camera) -> None:
        self._wanted = wanted
        name = wanted.pixel_format and wanted.pixel_format.upper()
        self._pixel_format = name and _SPELLINGS.get(name, name)
        if name and self._pixel_format not in FORMATS:
            raise ArgumentError(
                f"the pixel format is {wanted.pixel_format!r}; give one of {', '.join(FORMATS)}"
            )
        device = wanted.device
        self._path = f"/dev/video{device}" if isinstance(device, int) else os.fspath(device or "")
        self._identity: Identity | None = None
        self._others: set[Identity] = set()
        self._device: Device | None = None
        self._streaming: Streaming | None = None

    def connect(self, stopping: Event) -> None:
        if self._identity:
            self._open(self._found_again(self._identity))
            return
        device = self._open(self._path) if self._path else self._open_first(stopping)
        # A link, such as those in /dev/v4l, already names one camera, so it needs no identity.
        if re.fullmatch(r"/dev/video\d+", device.path):
            self._identity = device.identity
            self._others = set(_cameras().values()) - {device.identity}

    def frames(self, stopping: Event) -> Iterator[Captured]:
        assert self._device
        assert self._streaming
        last: int | None = None
        heard_at = time.monotonic()
        while not stopping.is_set():
            with self._device.explaining(), self._streaming.newest(POLL_SECONDS) as filled:
                unpacked = filled and self._unpack(filled.data)
            if filled and unpacked:
                gap = 0 if last is None else filled.sequence - last - 1
                skipped = gap if 0 < gap < _MOST_CREDIBLE_GAP else 0
                pixels, layout, video = unpacked
                fields: FieldAxis = 0 if video.field_order else None
                yield Captured(pixels, filled.time, video, skipped, fields, layout=layout)
                last, heard_at = filled.sequence, time.monotonic()
            elif time.monotonic() - heard_at > STALL_SECONDS:
                raise MediaError(
                    f"{self._device.path} gives no whole frame in {STALL_SECONDS:.0f} s; "
                    "check its cable and its input"
                )

    def close(self) -> None:
        for part in (self._streaming, self._device):
            if part:
                part.close()
        self._streaming = self._device = None

    def _open(self, path: str) -> Device:
        self._device = device = Device(path)
        with device.explaining():
            layout, rate = self._negotiate(device)
            self._streaming = Streaming(device)
        self._unpack = Unpacker(layout, rate or VideoFormat.rate)
        self.description = f"{path} ({device.identity.card}), {_describe(layout, rate)}"
        return device

    def _open_first(self, stopping: Event) -> Device:
        """Try each device. Many never give a picture: metadata nodes, codecs, unplugged inputs."""
        causes: list[str] = []
        for path in _cameras(causes):
            try:
                device = self._open(path)
                next(self.frames(stopping), None)
            except MediaError as error:
                self.close()
                causes.append(str(error))
                continue
            if causes:
                _log.warning("using %s, since %s", path, causes[0])
            return device
        if causes:
            raise MediaError(". ".join(causes))
        raise NotFoundError("there is no camera; plug one in, or try `run --demo`")

    def _found_again(self, lost: Identity) -> str:
        """Find the same camera again. Its number or port may have changed."""
        alike = [
            (found != lost, path)
            for path, found in _cameras().items()
            if found._replace(bus=lost.bus) == lost and found not in self._others
        ]
        if not alike:
            raise MediaError(f"{lost.card} is unplugged")
        return min(alike)[1]

    def _negotiate(self, device: Device) -> tuple[Layout, Fraction | None]:
        """A driver accepts any request and sets the nearest mode, so read the mode back."""
        wanted, current, offered = self._wanted, device.layout(), device.formats()
        usable = [name for name in FORMATS if name in offered]
        is_colour = not FORMATS.get(current.name, "gray").startswith("gray")
        if self._pixel_format:
            usable = [name for name in usable if name == self._pixel_format]
        elif not (wanted.size or wanted.fps):
            usable.sort(key=lambda name: name != current.name)
        elif is_colour:  # do not give up colour to get the requested size
            usable = [name for name in usable if not FORMATS[name].startswith("gray")]
        if not usable:
            raise MediaError(
                f"{device.path} cannot give {self._pixel_format or 'a format that can be read'}; "
                f"it offers {some_of(offered) or 'none'}"
            )
        nearest = []
        for name in usable:
            layout = device.set_layout(name, *wanted.size or (current.width, current.height))
            rate = device.rate(wanted.rate)
            if layout.name == name and wanted.accepts(layout.width, layout.height, rate):
                return layout, rate
            nearest.append(_describe(layout, rate))
        with suppress(OSError):
            device.set_layout(current.name, current.width, current.height)
        width, height = wanted.size or (current.width, current.height)
        sizes = list(dict.fromkeys(size for name in usable for size in device.sizes(name)))
        asked = replace(current, name=self._pixel_format or "", width=width, height=height)
        raise MediaError(
            f"{device.path} cannot give {_describe(asked, wanted.rate)}; "
            f"the nearest is {nearest[0]}"
            + (f", and its sizes are {some_of(sizes)}" if sizes else "")
        )


def _describe(layout: Layout, rate: Fraction | None) -> str:
    return f"{layout.name} {describe_mode(layout.width, layout.height, rate)}".strip()


def _cameras(causes: list[str] | None = None) -> dict[str, Identity]:
    """Find the capture devices. If a device cannot be queried, add the cause to `causes`."""
    found = {}
    for path in device_paths():
        try:
            with closing(Device(path)) as device:
                found[path] = device.identity
        except OSError as error:
            if causes is not None and error.__cause__:
                causes.append(str(error))
    return found
