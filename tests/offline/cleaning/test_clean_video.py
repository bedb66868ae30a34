import re
from contextlib import closing
from fractions import Fraction

import av
import numpy as np
import pytest
from samples import planes_of, read_video, with_white_noise, write_interlaced, write_video

from whitener_edge.media.video.format import Converter
from whitener_edge.media.video.media import VideoMedia
from whitener_edge.media.video.reader import VideoReader
from whitener_edge.metrics import psnr
from whitener_edge.offline import clean


def test_mkv_holds_exactly_the_denoised_frames(cli, tmp_path, pictures, best):
    write_video(tmp_path / "in: é.mkv", pictures)
    assert "8 frames" in cli("clean", "in: é.mkv", "out.mkv").stdout
    results = [frame.to_ndarray(format="bgr24") for frame in read_video(tmp_path / "out.mkv")]
    assert np.array_equal(results, list(map(best.stream(), pictures)))


@pytest.mark.parametrize(
    ("colorspace", "color_range"), [(1, 1), (1, 2), (6, 1), (5, 2), (2, 0), (9, 1)]
)
@pytest.mark.parametrize("name", ["out.mkv", "out.mp4"])
def test_colours_and_their_tags_are_kept(tmp_path, copy_to, colorspace, color_range, name):
    planes = np.full((96, 64), 128, np.uint8)
    planes[:32] = np.linspace(16, 235, 64)
    planes[32:64], planes[72:80], planes[88:] = 100, 110, 180  # a red lower half
    source = write_video(
        tmp_path / "in.mkv", [planes] * 3, pix_fmt="yuv420p", given="yuv420p", size=(64, 64),
        colorspace=colorspace, color_range=color_range, color_primaries=1, color_trc=1,
    )  # fmt: skip
    before, after = read_video(source)[0], read_video(copy_to(source, name))[0]
    assert (after.colorspace, after.color_primaries, after.color_trc) == (colorspace, 1, 1)
    assert (after.color_range == 2) == (color_range == 2)
    for old, new in zip(planes_of(before), planes_of(after), strict=True):
        assert np.abs(old - new).max() <= (1 if name == "out.mkv" else 3)
        assert abs(np.mean(old - new)) <= 0.5


def test_bt709_is_not_read_as_bt601(tmp_path):

    red = np.repeat(np.uint8([63, 102, 240]), 16 * 16).reshape(3, 16, 16)
    source = write_video(
        tmp_path / "in.mkv", [red], pix_fmt="yuv444p", given="yuv444p", size=(16, 16),
        colorspace=1, color_range=1,
    )  # fmt: skip
    (frame,) = VideoMedia(source).frames()
    assert np.abs(frame.pixels.astype(int) - (0, 0, 255)).max() <= 1


@pytest.mark.parametrize("name", ["out.mkv", "out.mp4"])
@pytest.mark.parametrize("pix_fmt", ["yuv420p10le", "gray10le"])
def test_10_bits_stay_10_bits(tmp_path, copy_to, name, pix_fmt):
    ramp = np.tile(np.arange(1024, dtype=np.uint16) * 64, (32, 1))
    source = write_video(tmp_path / "in.mkv", [ramp] * 2, pix_fmt=pix_fmt, given="gray16le")
    before, after = (planes_of(read_video(path)[0])[0] for path in (source, copy_to(source, name)))
    assert len(np.unique(after)) > 500
    assert np.abs(after - before).mean() < 1


@pytest.mark.parametrize("name", ["out.mkv", "out.mp4"])
@pytest.mark.parametrize("pix_fmt", ["yuv420p", "gray", "bgr0"])
@pytest.mark.parametrize("size", [(1, 1), (17, 33)])
def test_odd_sizes_are_kept(tmp_path, copy_to, name, pix_fmt, size):
    flat = np.full((*size, 3), (70, 110, 200), np.uint8)
    source = write_video(tmp_path / "in.mkv", [flat] * 2, pix_fmt=pix_fmt)
    before, after = (
        read_video(path)[1].to_ndarray(format="bgr24") for path in (source, copy_to(source, name))
    )
    assert after.shape == before.shape
    assert psnr(after, before) > 38


@pytest.mark.parametrize("name", ["out.mkv", "out.mp4"])
@pytest.mark.parametrize("sound", ["flac", "mp3"])
def test_a_variable_rate_keeps_its_times_sound_and_title(tmp_path, pictures, copy_to, name, sound):
    stamps = [0, 500, 667, 833, 1333, 1500, 2000, 2167]
    source = write_video(tmp_path / "in.mkv", pictures, stamps=stamps, sound=sound)
    result = copy_to(source, name)
    assert [round(1000 * frame.time) for frame in read_video(result)] == stamps
    with av.open(str(source)) as before, av.open(str(result)) as after:
        assert after.metadata["title"] == "study 7"
        old, new = (b"".join(map(bytes, each.demux(audio=0))) for each in (before, after))
    assert old
    assert new == old


@pytest.mark.parametrize("name", ["out.mkv", "out.mp4"])
def test_rate_aspect_and_rotation_are_kept(tmp_path, pictures, copy_to, name):
    source = write_video(
        tmp_path / "in.mp4", pictures, "libx264", "yuv420p", Fraction(30000, 1001), rotation=90,
        sample_aspect_ratio=Fraction(32, 27),
    )  # fmt: skip
    result = copy_to(source, name)
    assert [frame.rotation for frame in read_video(result)] == [90] * 8
    with av.open(str(result)) as container:
        stream = container.streams.video[0]
        assert stream.guessed_rate == Fraction(30000, 1001)
        assert stream.sample_aspect_ratio == Fraction(32, 27)


def test_a_title_in_an_old_encoding_gets_through(tmp_path, pictures, copy_to):
    source = write_video(tmp_path / "in.avi", pictures)
    source.write_bytes(source.read_bytes().replace(b"study 7", b"\xe9tude 7"))
    assert b"\xe9tude 7" in copy_to(source, "out.mkv").read_bytes()


def test_a_stream_with_no_timestamps_keeps_every_frame(tmp_path, pictures, copy_to):
    source = write_video(tmp_path / "in.h264", pictures, "libx264", "yuv420p")
    assert len(read_video(copy_to(source, "out.mp4"))) == 8


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("in.mkv", {}),
        ("in.avi", {"codec": "mjpeg", "pix_fmt": "yuvj420p"}),
        ("in.mp4", {"codec": "mpeg4", "pix_fmt": "yuv420p", "options": {"movflags": "faststart"}}),
    ],
)
def test_a_cut_video_gives_what_it_has_and_fails(cli, tmp_path, pictures, name, settings):
    source = write_video(tmp_path / name, pictures * 4, **settings)
    source.write_bytes(source.read_bytes()[: source.stat().st_size * 2 // 3])
    assert f"{name} is damaged" in cli("clean", name, "out.mkv", status=1).stderr
    assert 0 < len(read_video(tmp_path / "out.mkv")) < 32


@pytest.mark.parametrize(
    ("content", "cause"), [(None, "does not exist"), (b"", "in.mp4"), (b"text" * 99, "in.mp4")]
)
def test_a_missing_or_unreadable_video_gets_one_line(cli, tmp_path, content, cause):
    if content is not None:
        (tmp_path / "in.mp4").write_bytes(content)
    (line,) = cli("clean", "in.mp4", "out.mp4", status=1).stderr.splitlines()
    assert cause in line
    assert {path.name for path in tmp_path.iterdir()} <= {"in.mp4"}


def test_nothing_is_replaced_unasked_and_the_input_never(cli, tmp_path, pictures):
    source, target = write_video(tmp_path / "in.mkv", pictures), tmp_path / "out.mkv"
    original = source.read_bytes()
    target.write_text("precious")
    (tmp_path / "link.mkv").symlink_to(source)
    assert "--overwrite" in cli("clean", source, target, status=1).stderr
    assert "the same" in cli("clean", source, "link.mkv", "--overwrite", status=2).stderr
    assert (source.read_bytes(), target.read_text()) == (original, "precious")
    cli("clean", source, target, "--overwrite")
    assert len(read_video(target)) == 8


def raw_frames(path):
    return [planes_of(frame) for frame in read_video(path)]


def assert_same_samples(one, other):
    for old, new in zip(raw_frames(one), raw_frames(other), strict=True):
        assert all(map(np.array_equal, old, new))


def random_planes(rows, columns=64, count=3):
    """Much of it lies outside RGB."""
    return list(np.random.default_rng(0).integers(0, 256, (count, rows, columns), np.uint8))


def test_strength_0_keeps_every_stored_sample(tmp_path, copy_to):
    source = write_video(
        tmp_path / "in.mkv", random_planes(96), pix_fmt="yuv420p", given="yuv420p", size=(64, 64)
    )
    assert_same_samples(source, copy_to(source, "out.mkv"))


@pytest.mark.parametrize(("colorspace", "color_range"), [(1, 1), (1, 2), (6, 1), (9, 1)])
def test_denoising_shifts_no_stored_colour(tmp_path, copy_to, colorspace, color_range):
    red = np.repeat(np.uint8([100, 110, 170]), 64 * 64).reshape(3, 64, 64)
    source = write_video(
        tmp_path / "in.mkv", [with_white_noise(red, 4)], pix_fmt="yuv444p", given="yuv444p",
        size=(64, 64), colorspace=colorspace, color_range=color_range,
    )  # fmt: skip
    (after,) = np.array(raw_frames(copy_to(source, "out.mkv", strength=1)))
    assert after.std((1, 2)).max() < 1.5
    assert np.abs(after.mean((1, 2)) - (100, 110, 170)).max() < 0.6


@pytest.mark.parametrize("name", ["out.mkv", "out.mp4"])
@pytest.mark.parametrize("place", ["left", "center", "topleft"])
def test_the_place_of_the_chroma_samples_is_kept(tmp_path, pictures, copy_to, name, place):
    options = {"chroma_sample_location": place}
    source = write_video(tmp_path / "in.mkv", pictures, pix_fmt="yuv420p", encoding=options)
    with closing(VideoReader(copy_to(source, name))) as reader:
        assert reader.format.chroma_location == place


@pytest.mark.parametrize("name", ["out.mkv", "out.mp4"])
@pytest.mark.parametrize(("order", "stated"), [("tff", "tt"), ("bff", "bb")])
def test_fields_are_denoised_apart_and_keep_their_order(tmp_path, copy_to, name, order, stated):
    woven = np.empty((96, 128, 3), np.uint8)
    woven[::2], woven[1::2] = (70, 90, 160), (76, 84, 146)  # a step that is as small as the noise
    source = write_interlaced(tmp_path / "in.mkv", [with_white_noise(woven, 10)] * 2, order)
    with closing(VideoReader(copy_to(source, name, strength=1))) as reader:
        assert reader.format.field_order == stated
        assert reader.first.interlaced_frame
        result = Converter(reader.format).to_pixels(reader.first)
    step = result[::2].mean((0, 1)) - result[1::2].mean((0, 1))
    assert np.abs(step - (-6, 6, 14)).max() < 2.5
    assert result[::2].std((0, 1)).max() < 3


def test_alpha_is_kept_or_its_loss_is_named(tmp_path, pictures, copy_to, best):
    alpha = np.tile(np.arange(128, dtype=np.uint8), (96, 1))
    frame = np.dstack([pictures[0], alpha])
    source = write_video(tmp_path / "in.mkv", [frame], pix_fmt="bgra", given="bgra")
    (result,) = read_video(copy_to(source, "out.mkv", strength=1))
    assert np.array_equal(result.to_ndarray(), np.dstack([best(pictures[0]), alpha]))
    assert "transparency" in clean(source, tmp_path / "out.mp4").problems[0]


@pytest.mark.parametrize("name", ["out.mkv", "out.mp4"])
def test_a_change_of_size_goes_on(tmp_path, pictures, copy_to, name):
    parts = [
        write_video(tmp_path / "part.h264", frames, "libx264", "yuv420p").read_bytes()
        for frames in (pictures, [each[:64, :80].copy() for each in pictures])
    ]
    (source := tmp_path / "in.h264").write_bytes(b"".join(parts))
    result = copy_to(source, name)
    assert [frame.height for frame in read_video(result)] == [96] * 8 + [64] * 8
    if name == "out.mkv":
        assert_same_samples(source, result)


def test_chapters_attachments_subtitles_and_tags_are_kept(tmp_path, pictures, copy_to):
    chapter = {
        "id": 1, "start": 40, "end": 200, "time_base": Fraction(1, 1000),
        "metadata": {"title": "caecum"},
    }  # fmt: skip

    def add(container):
        container.metadata["OPERATOR"] = "room 2"
        container.set_chapters([chapter])
        container.add_attachment("notes.txt", "text/plain", b"bowel prep good")
        subtitles = container.add_mux_stream("subrip")
        subtitles.metadata["language"] = "fra"
        packet = av.Packet(b"polype")
        packet.stream, packet.time_base = subtitles, Fraction(1, 1000)
        packet.pts, packet.dts, packet.duration = 80, 80, 100
        return [packet]

    source = write_video(tmp_path / "in.mkv", pictures, more=add)
    with av.open(str(copy_to(source, "out.mkv"))) as result:
        assert result.metadata["OPERATOR"] == "room 2"
        assert result.chapters()[0]["metadata"] == {"title": "caecum"}
        assert result.streams.attachments[0].data == b"bowel prep good"
        assert result.streams.subtitles[0].language == "fra"
        line = next(result.demux(subtitles=0))
        assert (bytes(line), line.pts, line.duration) == (b"polype", 80, 100)

    problems = clean(source, tmp_path / "out.mp4").problems
    assert {re.search(r"(\w+) stream", each)[1] for each in problems} == {"attachment"}
    with av.open(str(tmp_path / "out.mp4")) as result:
        assert result.metadata["OPERATOR"] == "room 2"
        assert result.chapters()[0]["metadata"] == {"title": "caecum"}
        (line,) = (each for each in result.demux(subtitles=0) if each.size > 2)
        assert (bytes(line)[2:], line.pts * line.time_base) == (b"polype", Fraction(80, 1000))


def test_sound_that_mp4_cannot_hold_is_converted_without_loss(tmp_path, pictures, copy_to):
    source = write_video(tmp_path / "in.avi", pictures, sound="pcm_mulaw")

    def samples(path):
        with av.open(str(path)) as container:
            return np.hstack([frame.to_ndarray() for frame in container.decode(audio=0)])

    assert np.array_equal(samples(copy_to(source, "out.mp4")), samples(source))


@pytest.mark.parametrize("name", ["out.mkv", "out.mp4"])
def test_the_output_says_what_made_it(tmp_path, pictures, copy_to, name):
    source = write_video(tmp_path / "in.mkv", pictures)
    with av.open(str(copy_to(source, name, strength=0.5, enhance=True))) as result:
        record = result.metadata["WHITENER_EDGE"]
    assert re.search(r"model best \(weights \w+\), int8 .* strength 0.5, enhance on", record)


def test_b_frames_in_an_avi_keep_an_even_pace(tmp_path, pictures, copy_to):
    still = [pictures[0]] * 12
    source = write_video(tmp_path / "in.avi", still, "libx264", "yuv420p", encoding={"bf": "2"})
    times = [frame.time for frame in read_video(copy_to(source, "out.mkv"))]
    assert np.diff(times) == pytest.approx([0.04] * 11)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("in.mkv", {"encoding": {"g": "1", "level": "3"}}),
        ("in.mkv", {"codec": "mjpeg", "pix_fmt": "yuvj420p"}),
        ("in.avi", {"codec": "mjpeg", "pix_fmt": "yuvj420p"}),
        ("in.mp4", {"codec": "libx264", "pix_fmt": "yuv420p", "encoding": {"g": "4"}}),
    ],
)
@pytest.mark.parametrize("frames_long", [0.2, 1.5])
def test_a_hole_is_named_and_the_frames_after_it_are_cleaned(
    tmp_path, pictures, name, settings, frames_long
):
    source = write_video(tmp_path / name, pictures * 4, **settings)
    with av.open(str(source)) as container:
        hit = list(container.demux(video=0))[12]
    content, start = bytearray(source.read_bytes()), hit.pos + hit.size // 2
    length = int(frames_long * hit.size)
    content[start : start + length] = b"\xff" * length
    source.write_bytes(content)
    (problem,) = clean(source, tmp_path / "out.mkv").problems
    assert re.search(rf"{name} is damaged: .*(1[3-6] \(0\.[456]|0\.[45]\d-)", problem)
    assert len(read_video(tmp_path / "out.mkv")) >= 24
