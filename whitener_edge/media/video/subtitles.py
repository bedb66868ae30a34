"""Plain text subtitles, in the form that each container takes."""

from typing import Any

import av
from av.container import OutputContainer

PLAIN_CODECS = ("srt", "subrip", "mov_text")
# The encoder makes MP4's description of the track from this: white text, centred at the bottom.
_STYLE = b"""[V4+ Styles]
Format: Name, Fontname, Fontsize, PrimaryColour, Alignment
Style: Default,Serif,16,&Hffffff,2
"""


def text_of(packet: Any) -> bytes:
    content = bytes(packet)
    if not content or packet.stream.codec_context.name != "mov_text":
        return content
    return content[2 : 2 + int.from_bytes(content[:2])]


class SubtitleTrack:
    def __init__(self, container: OutputContainer) -> None:
        self._is_mp4 = container.format.name != "matroska"
        self.stream: Any
        if self._is_mp4:
            self.stream = container.add_stream("mov_text")
            self.stream.codec_context.subtitle_header = _STYLE
        else:
            self.stream = container.add_mux_stream("subrip")

    def packet(self, text: bytes, start: int, duration: int, tick: Any) -> Any:
        packet: Any = av.Packet(len(text).to_bytes(2) + text if self._is_mp4 else text)
        packet.stream, packet.time_base = self.stream, tick
        packet.pts, packet.dts, packet.duration = start, start, duration
        return packet
