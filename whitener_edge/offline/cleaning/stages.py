"""The one pipeline of `clean`: frames are read, treated and packed on threads side by side."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from threading import Event

from whitener_edge.offline.workers import map_ahead


def treat_and_pack[First, Middle, Last](
    read: Iterable[First],
    treat: Callable[[First], Middle],
    pack: Callable[[Middle], Last],
    is_new: Callable[[Middle], bool],
    *,
    refine: Callable[[Iterator[Middle]], Generator[Middle, None, None]] | None = None,
    packers: int = 1,
    abandoned: Event | None = None,
) -> Generator[Last, None, None]:
    """Yield the packed items in order. Closing the generator stops every stage.

    Args:
        read: the frames of one file, or the stills of a job.
        treat: runs on one thread and in order, since a stream depends on earlier frames.
        pack: runs on `packers` threads.
        is_new: is false for an item that an earlier run has packed. Such an item is treated again
            only to rebuild the stream's state.
        refine: an extra stage after `treat`.
        abandoned: is set once no more results are wanted.
    """
    with ExitStack() as stages:
        treated = stages.enter_context(closing(map_ahead(treat, read, 1)))
        if refine:
            treated = stages.enter_context(closing(refine(treated)))
        yield from map_ahead(pack, filter(is_new, treated), packers, abandoned)
