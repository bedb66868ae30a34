"""The pictures that the page sends: the live frame as JPEG, or a held frame with no loss."""

from collections import OrderedDict
from typing import NamedTuple

import cv2
from pydantic import BaseModel, Field

from whitener_edge.runtime.live.display import REMOVED_GAIN, Display, View
from whitener_edge.runtime.live.frame import Frame

# No chroma subsampling, since small red findings differ mostly in colour.
_JPEG = (
    *(cv2.IMWRITE_JPEG_QUALITY, 95),
    *(cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444),
)
_MOST_SENT, _MOST_HELD = 8, 4  # frames that are kept, for all viewers together


class Look(BaseModel, frozen=True):
    """How a browser wants to see a frame."""

    view: View = "picture"
    split: float = Field(0, ge=0, le=1)
    gain: float = Field(REMOVED_GAIN, ge=1, le=64)  # of what was removed
    shrink: int = Field(1, ge=1, le=16)  # for a slow link


class Encoded(NamedTuple):
    content: bytes
    headers: dict[str, str]


class Pictures:
    """Use it from one thread."""

    def __init__(self) -> None:
        self._display = Display()
        self._last: tuple[object, Encoded] | None = None
        self._sent: OrderedDict[int, Frame] = OrderedDict()
        self._held: OrderedDict[int, Frame] = OrderedDict()

    def live(self, number: int, frame: Frame | None, look: Look) -> Encoded:
        if frame and frame.status != "no_signal":
            _keep(self._sent, number, frame, _MOST_SENT)
        else:
            self._sent.clear()  # another patient may follow
        if not self._last or self._last[0] != (number, look):
            self._last = (number, look), _encoded(self._display, number, frame, look, ".jpg")
        return self._last[1]

    def held(self, number: int, look: Look) -> Encoded | None:
        """Return None unless that frame was sent a moment ago, or is being held."""
        if not (frame := self._held.get(number) or self._sent.get(number)):
            return None
        _keep(self._held, number, frame, _MOST_HELD)
        return _encoded(self._display, number, frame, look, ".png")


def _keep(frames: OrderedDict[int, Frame], number: int, frame: Frame, most: int) -> None:
    frames[number] = frame
    frames.move_to_end(number)
    if len(frames) > most:
        frames.popitem(last=False)


def _encoded(display: Display, number: int, frame: Frame | None, look: Look, kind: str) -> Encoded:
    picture = display.unlabelled(frame, look.view, look.split, look.gain)
    height, width = picture.shape[:2]
    headers = {
        "Content-Type": "image/jpeg" if kind == ".jpg" else "image/png",
        "X-Frame": str(number),
        "X-Status": frame.status if frame else "no_signal",
        "X-Size": f"{width}x{height}",
    }
    if frame and frame.status == "denoised":
        headers["X-Removed"] = f"{display.removed_levels(frame):.2f}"
    if look.shrink > 1:
        # Averaging would make the removed noise look weaker than it is.
        method = cv2.INTER_NEAREST if look.view == "removed" else cv2.INTER_AREA
        size = (-(-width // look.shrink), -(-height // look.shrink))
        picture = cv2.resize(picture, size, interpolation=method)
    return Encoded(
        cv2.imencode(kind, picture, _JPEG if kind == ".jpg" else ())[1].tobytes(), headers
    )
