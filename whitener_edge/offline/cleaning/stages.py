"""The one pipeline of `clean`: frames are read, treated and packed on threads side by side."""

from collections.abc import Callable, Generator, Iterable
from contextlib import closing

from whitener_edge.offline.workers import map_ahead


def treat_and_pack[First, Middle, Last](
    read: Iterable[First],
    treat: Callable[[First], Middle],
    pack: Callable[[Middle], Last],
    is_new: Callable[[Middle], bool],
    *,
    packers: int = 1,
) -> Generator[Last, None, None]:
    """Yield the packed items in order. Closing the generator stops every stage.

    Args:
        read: the frames of one file, or the stills of a job.
        treat: runs on one thread and in order, since a stream depends on earlier frames.
        pack: runs on `packers` threads.
        is_new: is false for an item that an earlier run has packed. Such an item is treated again
            only to rebuild the stream's state.
    """
    # No spare frames: at 4K, each holds 75 MB.
    with closing(map_ahead(treat, read, 1, spare=0)) as treated:
        yield from map_ahead(pack, filter(is_new, treated), packers, spare=0)
