"""Errors that a user can cause. Each also derives from the matching built-in exception."""

import errno
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

_OF_THE_DISK = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.EROFS)
_MOST_NAMED = 20


class WhitenerError(Exception):
    """The base of every error that whitener-edge raises on purpose. The message is one line."""


class ArgumentError(WhitenerError, ValueError):
    """An argument is out of range, or does not go with another."""


class FrameError(WhitenerError, ValueError):
    """A frame has a size, shape or value that cannot be denoised."""


class FrameTypeError(FrameError, TypeError):
    """A frame is not an array, or its values have a type that cannot be denoised."""


class NotFoundError(WhitenerError, FileNotFoundError):
    """A file, folder, camera or model does not exist."""


class ExistsError(WhitenerError, FileExistsError):
    """Writing would replace something that is already there."""


class MediaError(WhitenerError, OSError):
    """A picture, video or camera cannot be read or written."""


class DiskError(MediaError):
    """The disk that is written to is full, or has failed."""


class BundleError(WhitenerError, ValueError):
    """A model bundle or checkpoint is damaged, or comes from a later release."""


class BackendError(WhitenerError, RuntimeError):
    """The backend or precision that was asked for cannot run here."""


class NotInstalledError(BackendError):
    """A driver, a GPU or an optional library is missing."""


class ExportError(WhitenerError, RuntimeError):
    """A model cannot be exported, or its calibration footage is unusable."""


class TrainingError(WhitenerError, RuntimeError):
    """Training cannot continue."""


class VerificationError(WhitenerError, ValueError):
    """The footage is too small, too dark or too noisy to judge a model on."""


def first_line(error: object) -> str:
    """Return the first line of another library's error, to quote it in one of ours."""
    return str(error).strip().partition("\n")[0] or type(error).__name__


def some_of(names: Sequence[object]) -> str:
    """Join the first few names, and count the rest."""
    rest = len(names) - _MOST_NAMED
    return ", ".join(map(str, names[:_MOST_NAMED])) + (f" and {rest} more" if rest > 0 else "")


@contextmanager
def reading(name: object) -> Iterator[None]:
    """Convert any exception from a file parser to one of our errors, with the file's name."""
    try:
        yield
    except FrameError as error:
        raise FrameError(f"{name}: {error}") from error
    except WhitenerError:
        raise
    except FileNotFoundError as error:
        raise NotFoundError(f"{name} does not exist") from error
    except PermissionError as error:
        raise MediaError(f"cannot read {name}: {error.strerror}") from error
    except Exception as error:
        raise MediaError(f"{name} is damaged: {_cause(error)}") from error


@contextmanager
def writing(name: object) -> Iterator[None]:
    """Convert any exception from writing a file to one of our errors, with the file's name."""
    try:
        yield
    except WhitenerError:
        raise
    except Exception as error:
        # Numpy and pydicom report a full disk with no error number.
        is_disk = isinstance(error, OSError) and error.errno in (None, *_OF_THE_DISK)
        kind = DiskError if is_disk else MediaError
        raise kind(f"cannot write {name}: {_cause(error)}") from error


def _cause(error: Exception) -> str:
    return first_line(getattr(error, "strerror", None) or error)
