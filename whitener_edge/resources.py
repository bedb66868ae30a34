"""The base class of objects that hold something until they are closed."""

from abc import ABC, abstractmethod
from typing import Self


class Resource(ABC):
    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
