"""Working on several frames at once, in order and in bounded memory."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from threading import Event


def map_ahead[Item, Result](
    work: Callable[[Item], Result],
    items: Iterable[Item],
    threads: int,
    ended: Event | None = None,
    spare: int = 1,
) -> Generator[Result, None, None]:
    """Like `Executor.map`, but it reads only a few `items` ahead.

    `ended` is set once no more results are wanted, so that long work can stop early. One item
    more than the `threads` is always in hand, and `spare` more, to even out slow items.
    """
    pending: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > threads + spare:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        if ended:
            ended.set()
        pool.shutdown(cancel_futures=True)
