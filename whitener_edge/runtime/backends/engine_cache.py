"""TensorRT's engines and timings, kept on disk because building them can take minutes."""

import hashlib
import logging
import os
from contextlib import suppress

import platformdirs

from whitener_edge.errors import MediaError
from whitener_edge.staging import staged

_log = logging.getLogger(__name__)
_DIGEST_BYTES = 32


class EngineCache:
    """`builder` identifies the TensorRT version and the GPU, on which every entry depends."""

    def __init__(self, builder: str) -> None:
        self.folder = platformdirs.user_cache_path("whitener-edge") / "engines"
        self._builder = builder

    def name_for(self, graph: bytes) -> str:
        return hashlib.sha256(self._builder.encode() + graph).hexdigest()[:32]

    def read(self, name: str) -> bytes | None:
        """Return None if the entry is missing or damaged. TensorRT may crash on a damaged one."""
        try:
            stored = (self.folder / name).read_bytes()
        except OSError:
            return None
        digest, content = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
        return content if digest == _digest(name, content) else None

    def write(self, name: str, content: bytes) -> None:
        """A failure is only logged: a device with a read-only disk still has to run."""
        try:
            self.require_writable()
            with staged(self.folder / name, overwrite=True) as partial:
                partial.write_bytes(_digest(name, content) + content)
        except OSError as error:
            _log.warning("every start will build its engines again: %s", error)

    def require_writable(self) -> None:
        with suppress(OSError):
            # An engine is code for the GPU, so other users must not be able to plant one.
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
        if not os.access(self.folder, os.W_OK):
            raise MediaError(
                f"cannot write to {self.folder}; set XDG_CACHE_HOME to a writable folder"
            )


def _digest(name: str, content: bytes) -> bytes:
    return hashlib.sha256(name.encode() + content).digest()
