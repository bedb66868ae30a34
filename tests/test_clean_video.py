from fractions import Fraction

import av
import numpy as np
import pytest
from media import planes_of, read_video, write_video

from whitener_edge import Denoiser
from whitener_edge.metrics import psnr
from whitener_edge.offline.clean import clean
from whitener_edge.runtime.video_reader import VideoReader


@pytest.fixture
def pictures(phantom):
    return [phantom.noisy(number)[60:156, 80:208].copy() for number in range(8)]


@pytest.fixture
def copy_to(tmp_path):
    """Clean at strength 0, after which nothing should have changed."""

    def copy(source, name):
        outcome = clean(source, tmp_path / name, Denoiser(strength=0), False, lambda *_: None)
        assert not outcome.problems
        return tmp_path / name

    return copy


def test_mkv_holds_exactly_the_denoised_frames(cli, tmp_path, pictures, denoise):
    write_video(tmp_path / "in: é.mkv", pictures)
    assert "8 frames" in cli("clean", "in: é.mkv", "out.mkv").stdout
    results = [frame.to_ndarray(format="bgr24") for frame in read_video(tmp_path / "out.mkv")]
    assert np.array_equal(results, list(map(denoise, pictures)))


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
    (frame,) = VideoReader(source)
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


def test_an_interrupted_job_leaves_no_output(tmp_path, pictures, denoise):
    def interrupt(*_):
        raise KeyboardInterrupt

    source = write_video(tmp_path / "in.mkv", pictures)
    with pytest.raises(KeyboardInterrupt):
        clean(source, tmp_path / "out.mkv", denoise, False, interrupt)
    assert list(tmp_path.iterdir()) == [source]
