"""Two tags of a decoded frame that PyAV does not expose, found by running FFmpeg's filters."""

from fractions import Fraction

import av
import av.filter
import numpy as np

_FIELD_ORDERS = {2: "tt", 3: "bb", 4: "tb", 5: "bt"}
_RAMP = np.arange(8, dtype=np.uint8) * 32
_ON_THE_SAMPLE = 124  # the ramp's centre is 128 if chroma lies on a pixel, and 120 if between


def field_order(frame: av.VideoFrame, stream: av.VideoStream) -> str | None:
    if not frame.interlaced_frame:  # then only the container knows
        return _FIELD_ORDERS.get(stream.codec_context.field_order)
    graph = _filtering(frame, "select", "eq(interlace_type,TOPFIRST)")
    try:
        graph.pull()
    except av.BlockingIOError:
        return "bb"
    return "tt"


def is_top_first(order: str) -> bool:
    return order in ("tt", "tb")


def flagged_as_interlaced(frame: av.VideoFrame, order: str) -> av.VideoFrame:
    """Set the interlacing flags, which PyAV cannot set directly."""
    flagged = _filtering(frame, "setfield", "tff" if is_top_first(order) else "bff").pull()
    assert isinstance(flagged, av.VideoFrame)
    return flagged


def _filtering(frame: av.VideoFrame, name: str, arguments: str) -> av.filter.Graph:
    graph = av.filter.Graph()
    graph.link_nodes(
        graph.add_buffer(
            width=frame.width, height=frame.height, format=frame.format, time_base=Fraction(1)
        ),
        graph.add(name, arguments),
        graph.add("buffersink"),
    ).configure()
    graph.push(frame)
    return graph


def chroma_location(frame: av.VideoFrame) -> str:
    """Find where the chroma samples lie. Without this tag, colours shift by half a pixel."""
    if frame.format.chroma_width(2) == 2:
        return "unspecified"
    tagged = frame.reformat(16, 16, "yuv420p")
    if tagged is frame:
        tagged = frame.reformat(32, 32).reformat(16, 16)
    for plane, ramp in zip(tagged.planes[1:], (_RAMP, _RAMP[:, None]), strict=True):
        np.frombuffer(plane, np.uint8).reshape(8, -1)[:, :8] = ramp
    _, across, down = tagged.reformat(format="yuv444p").to_ndarray()[:, 8, 8] > _ON_THE_SAMPLE
    if not across:
        return "center"
    return "topleft" if down else "left"
