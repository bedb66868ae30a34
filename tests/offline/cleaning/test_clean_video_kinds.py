"""Video as recorders, discs and editors save it: its clock, its sound and its other streams."""

from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from samples import read_video, write_video

from whitener_edge import WhitenerError
from whitener_edge.media.video.encoding import Encoding
from whitener_edge.offline import clean

RATE = 48_000


def sound(codec, seconds, beep_at, start=0, layout="mono"):
    """For `write_video`: silence with one beep. Its times begin at `start`."""

    def add(container):
        stream = container.add_stream(codec, RATE, layout=layout)
        time = np.arange(round(seconds * RATE)) / RATE
        tone = 9000 * np.sin(6000 * time) * (abs(time - beep_at - 0.05) < 0.05)
        samples = np.repeat(tone, av.AudioLayout(layout).nb_channels).astype(np.int16)[None]
        frame = av.AudioFrame.from_ndarray(samples, "s16", layout)
        frame.sample_rate, frame.time_base, frame.pts = RATE, Fraction(1, RATE), round(start * RATE)
        return stream.encode(frame) + stream.encode(None)

    return add


def write_with_sound(path, pictures, codec, add_sound, start=0, **how):
    """`start` is in seconds."""
    stamps = [round(1000 * start) + 40 * number for number in range(len(pictures))]
    return write_video(path, pictures, codec, "yuv420p", stamps=stamps, more=add_sound, **how)


def beep_and_length(path):
    """The beep's time after the first picture's."""
    first = read_video(path)[0].time
    with av.open(str(path)) as container:
        for frame in container.decode(audio=0):
            samples = np.abs(frame.to_ndarray()[0].astype(float))
            loud = samples > (0.1 if "flt" in frame.format.name else 3000 << frame.format.bits - 16)
            if loud.any():
                beep = frame.time + loud.argmax() / len(loud) * frame.samples / RATE
                return beep - first, container.duration / av.time_base
    return None


@pytest.mark.parametrize("layout", ["stereo", "5.1"])
def test_sound_with_no_named_layout_goes_into_mp4(tmp_path, pictures, copy_to, layout):
    add = sound("pcm_s16le", 0.32, 0.1, layout=f"{av.AudioLayout(layout).nb_channels} channels")
    source = write_video(tmp_path / "in.avi", pictures, more=add)
    assert beep_and_length(copy_to(source, "out.mp4")) == pytest.approx((0.1, 0.32), abs=0.01)


def test_what_would_fail_at_the_end_fails_before_the_work(tmp_path, pictures, monkeypatch):
    def refuse(*_):
        raise ValueError("the muxer refuses")

    monkeypatch.setattr(Encoding, "add_to", refuse)
    with pytest.raises(WhitenerError, match="the muxer refuses"):
        clean(
            write_video(tmp_path / "in.mkv", pictures), tmp_path / "out.mp4", progress=pytest.fail
        )


@pytest.mark.parametrize("source", ["in.ts", "in.mkv"])
@pytest.mark.parametrize("name", ["out.mkv", "out.mp4"])
def test_a_late_clock_starts_at_zero_with_the_sound_in_step(
    tmp_path, pictures, copy_to, source, name
):
    add = sound("mp2", 1, 0.5, start=30_000)
    source = write_with_sound(tmp_path / source, (pictures * 4)[:25], "libx264", add, 30_000)
    result = copy_to(source, name)
    beep, length = beep_and_length(result)
    assert beep == pytest.approx(beep_and_length(source)[0], abs=0.005)
    assert (length, read_video(result)[0].time) == pytest.approx((1, 0), abs=0.04)


@pytest.mark.parametrize("name", ["out.mkv", "out.mp4"])
def test_what_an_edit_list_hides_stays_hidden(tmp_path, pictures, copy_to, name):
    add = sound("aac", 2.52, 1.5, start=-1)
    source = write_with_sound(tmp_path / "in.mp4", (pictures * 8)[:63], "libx264", add, -1)
    result = copy_to(source, name)
    assert len(read_video(result)) == len(read_video(source)) == 38
    assert beep_and_length(result) == pytest.approx((0.5, 1.52), abs=0.025)


def test_a_dvds_navigation_stream_is_no_loss(tmp_path, pictures, copy_to):
    written = write_video(tmp_path / "in.dvd", pictures * 4, "mpeg2video", "yuv420p")
    with av.open(str(written)) as container:
        assert [stream.name for stream in container.streams.data] == ["dvd_nav_packet"]
    assert len(read_video(copy_to(written.rename(tmp_path / "in.vob"), "out.mkv"))) == 32


def test_a_cover_stays_with_every_tag(tmp_path, pictures, copy_to):
    png = cv2.imencode(".png", pictures[0][:32, :32])[1].tobytes()

    def add(container):
        container.metadata["OPERATOR"] = "room 2"
        container.add_attachment("cover.png", "image/png", png)
        return []

    source = write_video(tmp_path / "in.mkv", pictures, more=add)
    with av.open(str(copy_to(copy_to(source, "first.mp4"), "second.mp4"))) as result:
        cover = result.streams.video[1]
        assert cover.disposition & av.stream.Disposition.attached_pic
        assert bytes(next(result.demux(cover))) == png
        assert (result.metadata["title"], result.metadata["OPERATOR"]) == ("study 7", "room 2")
        assert result.metadata["WHITENER_EDGE"].count("model best") == 2
    assert len(read_video(tmp_path / "second.mp4")) == 8
