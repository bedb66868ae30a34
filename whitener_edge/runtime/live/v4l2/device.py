"""One open device node: what it is, its mode, and why it cannot be used."""

import errno
import itertools
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

from whitener_edge.errors import MediaError, NotFoundError, WhitenerError
from whitener_edge.runtime.live.v4l2 import raw
from whitener_edge.runtime.live.v4l2.layout import Layout, fourcc_of, name_of


class Identity(NamedTuple):
    """What identifies a device even after its number has changed."""

    card: str
    node: str  # which of the card's nodes it is
    bus: str


def is_device(name: str) -> bool:
    return bool(re.fullmatch(r"/dev/(video\d+|v4l/.+)", os.path.realpath(name)))


def device_paths() -> list[str]:
    numbers = (path.name.removeprefix("video") for path in Path("/dev").glob("video*"))
    return [f"/dev/video{each}" for each in sorted(filter(str.isdecimal, numbers), key=int)]


class Device:
    def __init__(self, path: str, for_output: bool = False) -> None:
        self.path = path
        self.fd = -1
        with self.explaining(for_output):
            self.fd = os.open(path, os.O_RDWR | os.O_NONBLOCK)
            try:
                self._identify(for_output)
            except BaseException:
                self.close()
                raise

    def _identify(self, for_output: bool) -> None:
        stated = self.ask(raw.QUERYCAP, raw.Capability())
        number = os.fstat(self.fd).st_rdev
        index = Path(f"/sys/dev/char/{os.major(number)}:{os.minor(number)}/index")
        self.identity = Identity(
            stated.card.decode(errors="replace"),
            index.read_text() if index.exists() else "",
            stated.bus_info.decode(errors="replace"),
        )
        can = stated.device_caps or stated.capabilities
        if for_output and can & raw.CAN_OUTPUT:
            self.kind = raw.OUTPUT
        elif for_output:
            raise MediaError(f"{self.path} takes no video; give an output, such as v4l2loopback's")
        elif can & (raw.CAN_CAPTURE | raw.CAN_CAPTURE_PLANES):
            self.kind = raw.CAPTURE if can & raw.CAN_CAPTURE else raw.CAPTURE_PLANES
        else:
            raise MediaError(
                f"{self.path} does not capture video; `whitener-edge doctor` lists those that do"
            )

    def ask[Argument](self, request: int, argument: Argument) -> Argument:
        import fcntl  # Windows has no fcntl

        buffer: Any = argument
        fcntl.ioctl(self.fd, request, buffer)
        return argument

    def layout(self) -> Layout:
        return Layout.of(self._fields(self.ask(raw.G_FMT, raw.Format(self.kind))))

    def set_layout(self, name: str, width: int, height: int) -> Layout:
        """Request a layout, and return the one that the driver has chosen."""
        wanted = raw.Format(self.kind)
        fields = self._fields(wanted)
        fields.pixelformat, fields.width, fields.height = fourcc_of(name), width, height
        if self.kind == raw.OUTPUT:
            fields.field, fields.colorspace = raw.PROGRESSIVE, raw.SRGB
        self.ask(raw.S_FMT, wanted)
        return self.layout()

    def rate(self, wanted: Fraction | None = None) -> Fraction | None:
        """Request a frame rate, and return the actual one if the driver reports it."""
        try:
            if wanted:
                period = (wanted.denominator, wanted.numerator)
                self.ask(raw.S_PARM, raw.StreamParameters(self.kind, 0, 0, *period))
            stated = self.ask(raw.G_PARM, raw.StreamParameters(self.kind))
        except OSError as error:
            if error.errno not in (errno.ENOTTY, errno.EINVAL):
                raise
            return None
        return Fraction(stated.denominator, stated.numerator) if stated.numerator else None

    def formats(self) -> list[str]:
        listed = self._listed(raw.ENUM_FMT, raw.FormatDescription, self.kind)
        return [name_of(each.pixelformat) for each in listed]

    def sizes(self, name: str) -> list[str]:
        listed = self._listed(raw.ENUM_FRAMESIZES, raw.FrameSize, fourcc_of(name))
        return [f"{each.width}x{each.height}" for each in listed if each.type == raw.DISCRETE]

    def close(self) -> None:
        if self.fd >= 0:
            os.close(self.fd)
            self.fd = -1

    @contextmanager
    def explaining(self, for_output: bool = False) -> Iterator[None]:
        """Turn the driver's errors into a cause and a fix."""
        try:
            yield
        except WhitenerError:
            raise
        except FileNotFoundError as error:
            raise NotFoundError(
                f"there is no device at {self.path}; make one with `modprobe v4l2loopback`"
                if for_output
                else f"there is no camera at {self.path}; plug one in, or try `run --demo`"
            ) from error
        except PermissionError as error:
            raise MediaError(
                f"no permission to use {self.path}; run `sudo usermod -aG video $USER`, "
                "and log in again"
            ) from error
        except OSError as error:
            raise MediaError(f"{self.path} {self._cause(error)}") from error

    def _cause(self, error: OSError) -> str:
        if error.errno == errno.EBUSY:
            return f"is in use by {_user_of(self.path)}; stop that, or choose another device"
        if error.errno in (errno.ENODEV, errno.ENXIO):
            return "is unplugged"
        if error.errno == errno.ENOTTY:
            return "is no video device of a kind that can be used"
        if error.errno == errno.ENOSPC:
            return "lacks USB bandwidth; use another port, a smaller size or MJPEG"
        return f"failed: {error.strerror}; check its cable, or plug it in again"

    def _fields(self, stated: raw.Format) -> Any:
        return stated.fmt.pix_mp if self.kind == raw.CAPTURE_PLANES else stated.fmt.pix

    def _listed(self, request: int, entry: Any, key: int) -> Iterator[Any]:
        with suppress(OSError):  # the driver ends a list with an error
            for index in itertools.count():
                yield self.ask(request, entry(index, key))


def _user_of(path: str) -> str:
    target = os.path.realpath(path)
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            links = map(os.path.realpath, (process / "fd").iterdir())
            if int(process.name) != os.getpid() and target in links:
                return f"{(process / 'comm').read_text().strip()} (process {process.name})"
    return "another program"
