"""A bounded queue that drops its oldest item when it is full."""

from collections import deque
from collections.abc import Iterator
from threading import Condition


class Mailbox[Item]:
    def __init__(self, capacity: int) -> None:
        self._items: deque[Item] = deque(maxlen=capacity)
        self._changed = Condition()
        self._closed = False

    def put(self, item: Item) -> Item | None:
        """Add an item without waiting. Return the dropped one: the oldest, or `item` if closed."""
        with self._changed:
            if self._closed:
                return item
            oldest = self._items[0] if len(self._items) == self._items.maxlen else None
            self._items.append(item)
            self._changed.notify()
            return oldest

    def take(self, timeout: float | None = None) -> Item | None:
        """Return None after the timeout, or if the mailbox is closed and empty."""
        with self._changed:
            self._changed.wait_for(lambda: self._items or self._closed, timeout)
            return self._items.popleft() if self._items else None

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    @property
    def is_spent(self) -> bool:
        with self._changed:
            return self._closed and not self._items

    def __len__(self) -> int:
        return len(self._items)

    def __iter__(self) -> Iterator[Item]:
        """Wait for each item, until the box is closed and empty."""
        while (item := self.take()) is not None:
            yield item
