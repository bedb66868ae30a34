"""A bounded queue in which the newest item always wins."""

from collections import deque
from collections.abc import Iterator
from threading import Condition
from typing import Generic, TypeVar

Item = TypeVar("Item")


class Mailbox(Generic[Item]):
    def __init__(self, capacity: int) -> None:
        self.displaced = 0
        self._items: deque[Item] = deque(maxlen=capacity)
        self._changed = Condition()
        self._closed = False

    def put(self, item: Item) -> None:
        """Never waits: when the box is full, the oldest item goes."""
        with self._changed:
            self.displaced += len(self._items) == self._items.maxlen
            self._items.append(item)
            self._changed.notify()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()

    def __iter__(self) -> Iterator[Item]:
        """Wait for each item, until the box is closed and empty."""
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._items or self._closed)
                if not self._items:
                    return
                item = self._items.popleft()
            yield item
