"""Showing a preview in an OpenCV window. Use it from the main thread."""

import os
import sys

import cv2

from whitener_edge.runtime.live.frame import Frame
from whitener_edge.runtime.live.preview import Preview

_TITLE = "whitener-edge"
_QUIT_KEYS = (ord("q"), 27)


def has_desktop() -> bool:
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))


class Window:
    def __init__(self, preview: Preview) -> None:
        cv2.namedWindow(_TITLE, cv2.WINDOW_NORMAL | cv2.WINDOW_GUI_NORMAL)
        cv2.imshow(_TITLE, preview.render(None))
        self._preview = preview
        self._shown: Frame | None = None
        self._sized = False

    @classmethod
    def open(cls, preview: Preview) -> "Window | None":
        """None if there is no desktop (where Qt would abort), or OpenCV is a headless build."""
        try:
            return cls(preview) if has_desktop() else None
        except cv2.error:
            return None

    def refresh(self) -> bool:
        """Show the newest picture. Returns False once the user has closed the window."""
        frame = self._preview.current()
        if frame is not self._shown:
            picture = self._preview.render(frame)
            if not self._sized:
                cv2.resizeWindow(_TITLE, picture.shape[1], picture.shape[0])
            cv2.imshow(_TITLE, picture)
            self._shown, self._sized = frame, True
        if cv2.waitKey(3) in _QUIT_KEYS:
            return False
        try:
            # GTK builds, such as JetPack's, answer -1 to this for an open window.
            return cv2.getWindowProperty(_TITLE, cv2.WND_PROP_VISIBLE) != 0
        except cv2.error:  # Qt has no window left to ask
            return False

    def close(self) -> None:
        cv2.destroyAllWindows()
