"""Errors that a user can cause. Each also derives from the builtin that matches it."""


class WhitenerError(Exception):
    """Root of every error that whitener-edge raises on purpose. The message is one line."""


class ArgumentError(WhitenerError, ValueError):
    """An argument is out of range, or does not go with another."""


class FrameError(WhitenerError, ValueError):
    """A frame has a size, shape or value that cannot be denoised."""


class FrameTypeError(FrameError, TypeError):
    """A frame is not a uint8 or uint16 array."""


class NotFoundError(WhitenerError, FileNotFoundError):
    """A file, folder, camera or model does not exist."""


class ExistsError(WhitenerError, FileExistsError):
    """Writing would replace something that is already there."""


class MediaError(WhitenerError, OSError):
    """A picture, video or camera cannot be read or written."""


class BundleError(WhitenerError, ValueError):
    """A model bundle or checkpoint is damaged, or comes from a later release."""


class BackendError(WhitenerError, RuntimeError):
    """The backend or precision that was asked for cannot run here."""


class NotInstalledError(BackendError):
    """A driver, a GPU or an optional library is missing."""


class ExportError(WhitenerError, RuntimeError):
    """A model cannot be exported, or its footage is of no use."""


class TrainingError(WhitenerError, RuntimeError):
    """Training cannot go on."""


def first_line(error: object) -> str:
    """Of another library's error, to quote in one of ours."""
    return str(error).strip().partition("\n")[0] or type(error).__name__
