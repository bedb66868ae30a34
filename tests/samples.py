"""Inputs for the tests, made with PyAV and numpy alone."""

from fractions import Fraction

import av
import cv2
import numpy as np


def with_white_noise(picture, deviation, seed=0):
    noise = np.random.default_rng(seed).normal(0, deviation, picture.shape)
    return np.clip(np.rint(picture + noise), 0, 255).astype(np.uint8)


def with_sensor_noise(picture, seed=0):
    """Shot and read noise on a Bayer mosaic, demosaiced and gamma-coded: about 29 dB on tissue."""
    light = (picture / 255) ** 2.2
    mosaic = light[..., 1].copy()
    mosaic[::2, ::2], mosaic[1::2, 1::2] = light[::2, ::2, 2], light[1::2, 1::2, 0]
    mosaic += np.random.default_rng(seed).normal(size=mosaic.shape) * np.sqrt(4e-3 * mosaic + 5e-5)
    raw = cv2.cvtColor((mosaic.clip(0, 1) * 65535).astype(np.uint16), cv2.COLOR_BayerBG2BGR)
    return np.rint(255 * (raw / 65535) ** (1 / 2.2)).astype(np.uint8)


def write_video(
    path, pictures, codec="ffv1", pix_fmt="bgr0", rate=25, stamps=None, given="bgr24",
    rotation=0, sound=None, options=None, size=None, encoding=None, seconds=1,
    change=lambda frame: frame, more=lambda container: [], **tags,
):  # fmt: skip
    """`stamps` are in milliseconds; `tags` are set on the encoder; `sound` names a codec.

    `options` are the muxer's and `encoding` the encoder's. `more` adds streams and gives packets.
    """
    with av.open(str(path), "w", options=options) as container:
        container.metadata["title"] = "study 7"
        stream = container.add_stream(codec, rate, encoding)
        stream.codec_context.height, stream.codec_context.width = size or pictures[0].shape[:2]
        stream.codec_context.pix_fmt = pix_fmt
        tick = Fraction(1, 1000) if stamps else 1 / Fraction(rate)
        stream.codec_context.time_base = tick
        for tag, value in tags.items():
            setattr(stream.codec_context, tag, value)
        if rotation:
            stream.set_display_rotation(rotation)
        container.mux(more(container))
        if sound:
            audio = container.add_stream(sound, 8000, layout="mono")
            tone = (9000 * np.sin(np.arange(8000 * seconds) / 3)).astype(np.int16)[None]
            samples = av.AudioFrame.from_ndarray(tone, "s16", "mono")
            samples.sample_rate, samples.pts = 8000, 0
            container.mux(audio.encode(samples) + audio.encode(None))
        for number, picture in enumerate(pictures):
            frame = av.VideoFrame.from_ndarray(picture, given)
            frame.pts, frame.time_base = stamps[number] if stamps else number, tick
            container.mux(stream.encode(change(frame)))
        container.mux(stream.encode(None))
    return path


def read_video(path):
    with av.open(str(path)) as container:
        return list(container.decode(video=0))


def planes_of(frame):
    """The stored samples, with no colour conversion."""
    kind = np.uint8 if frame.format.components[0].bits == 8 else np.uint16
    return [
        np.frombuffer(plane, kind).reshape(plane.height, -1)[:, : plane.width].astype(int)
        for plane in frame.planes
    ]


def write_interlaced(path, woven, order):
    graph = av.filter.Graph()
    height, width, _ = woven[0].shape
    graph.link_nodes(
        graph.add_buffer(width=width, height=height, format="bgr24", time_base=Fraction(1, 25)),
        graph.add("setfield", order),
        graph.add("scale", "interl=1"),  # each field has its own chroma
        graph.add("format", "yuv420p"),
        graph.add("buffersink"),
    ).configure()

    def flagged(frame):
        graph.push(frame)
        return graph.pull()

    options = {"flags": "+ildct+ilme", "qp": "0"}
    return write_video(path, woven, "libx264", "yuv420p", encoding=options, change=flagged)
