"""An OpenCV window."""

import os
import sys
from collections.abc import Callable
from threading import Event

import cv2

from whitener_edge.errors import MediaError
from whitener_edge.runtime.live.display import Display, View
from whitener_edge.runtime.live.frame import Frame
from whitener_edge.runtime.live.sinks.base import Controls, Sink

_TITLE = "whitener-edge"
_QUIT_KEYS = (ord("q"), 27)
_STRENGTH_STEPS = {ord("+"): 0.1, ord("="): 0.1, ord("-"): -0.1}


def has_desktop() -> bool:
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))


def can_open_window() -> bool:
    """A window needs a desktop, or Qt would abort, and a build of OpenCV with a GUI."""
    if not has_desktop():
        return False
    try:
        cv2.waitKey(1)
    except cv2.error:
        return False
    return True


class Window(Sink):
    """The window exists only during `show`, since it would freeze with no thread to draw it."""

    name = "window"
    _draws = True

    def __init__(self, split: float = 0) -> None:
        if not can_open_window():
            raise MediaError(
                "a window needs a desktop, and opencv-python in place of opencv-python-headless; "
                "the output `page` needs neither"
            )
        self._split = split
        self._view: View = "picture"
        self._display = Display()
        self._newest: Frame | None = None
        self._changed = Event()

    def attach(self, controls: Controls) -> None:
        self._controls = controls

    def write(self, frame: Frame) -> None:
        self._newest = frame
        self._changed.set()

    def close(self) -> None:
        self._newest = None
        self._changed.set()

    def show(self, is_over: Callable[[], bool]) -> bool:
        """Call it from the main thread. Returns False if the user has closed the window."""
        cv2.namedWindow(_TITLE, cv2.WINDOW_NORMAL | cv2.WINDOW_GUI_NORMAL)
        self._changed.set()
        is_sized = False
        try:
            while not is_over():
                if self._changed.wait(0.02):
                    self._changed.clear()
                    frame = self._newest
                    picture = self._display.render(frame, self._view, self._split)
                    if not is_sized:
                        cv2.resizeWindow(_TITLE, picture.shape[1], picture.shape[0])
                    is_sized |= frame is not None
                    cv2.imshow(_TITLE, picture)
                key = cv2.waitKey(1)
                if key in _QUIT_KEYS or not _is_open():
                    return False
                self._obey(key)
            return True
        finally:
            cv2.destroyAllWindows()

    def _obey(self, key: int) -> None:
        if key == ord("b"):
            self._controls.bypass = not self._controls.bypass
        elif key == ord("c"):
            self._split = 0.5 - self._split
        elif key == ord("r"):
            self._view = "removed" if self._view == "picture" else "picture"
        elif step := _STRENGTH_STEPS.get(key):
            self._controls.strength = min(max(round(self._controls.strength + step, 2), 0), 1)


def _is_open() -> bool:
    try:
        # GTK builds, such as JetPack's, answer -1 to this for an open window.
        return cv2.getWindowProperty(_TITLE, cv2.WND_PROP_VISIBLE) != 0
    except cv2.error:  # Qt has no window left to ask
        return False
