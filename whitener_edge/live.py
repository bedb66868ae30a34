"""The classes that a `Pipeline` takes and gives.

They are not in the package's root, because importing them loads FFmpeg.
"""

from whitener_edge.runtime.live.frame import Frame
from whitener_edge.runtime.live.sinks.base import Sink
from whitener_edge.runtime.live.sinks.page.server import Page
from whitener_edge.runtime.live.sources.base import Camera
from whitener_edge.runtime.live.sources.own import Feed
from whitener_edge.runtime.live.stats import Stats

__all__ = ["Camera", "Feed", "Frame", "Page", "Sink", "Stats"]
