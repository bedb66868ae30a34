"""What a `Pipeline` takes and gives. Apart from the package's root, since it loads FFmpeg."""

from whitener_edge.runtime.live.frame import Frame
from whitener_edge.runtime.live.sinks.base import Sink
from whitener_edge.runtime.live.sinks.page import Page
from whitener_edge.runtime.live.sources.base import Camera
from whitener_edge.runtime.live.sources.own import Feed
from whitener_edge.runtime.live.stats import Stats

__all__ = ["Camera", "Feed", "Frame", "Page", "Sink", "Stats"]
