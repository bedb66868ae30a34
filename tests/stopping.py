"""Stopping a job part of the way."""

import pytest

from whitener_edge.offline import clean


class StopError(Exception):
    pass


def stop_after(frames, source, target, **options):
    def progress(_, done):
        if done >= frames:
            raise StopError

    with pytest.raises(StopError):
        clean(source, target, progress=progress, **options)
