"""`region`, `chroma_strength` and `temporal_strength`: in the SDK, in `run` and in `clean`."""

import cv2
import numpy as np
import pytest
from live_parts import Collector, wait_until
from samples import read_video, write_video

from whitener_edge import Denoiser, Pipeline, WhitenerError
from whitener_edge.frames.fields import FieldStreams
from whitener_edge.frames.pixel_layouts import BGR
from whitener_edge.live import Feed
from whitener_edge.offline import clean

REGION, INSIDE = (21, 11, 70, 50), np.s_[11:61, 21:91]


def outside(frame):
    frame = frame.copy()
    frame[INSIDE] = 0
    return frame


def luma_and_chroma(change):
    luma = change @ [0.114, 0.587, 0.299]
    return luma, change - luma[..., None]


def test_a_region_can_move_while_a_stream_runs(denoise, pictures):
    with Denoiser() as limited:
        stream, whole = limited.stream(), denoise.stream()
        for number, frame in enumerate(pictures[:4]):
            limited.region = REGION if number % 2 else None
            result, wanted = stream(frame), whole(frame)
            assert np.array_equal(outside(result), outside(frame if number % 2 else wanted))
            assert np.abs(result[INSIDE] - wanted[INSIDE].astype(int)).max() <= 1


@pytest.mark.parametrize("axis", [0, 1])
def test_a_region_is_the_same_in_an_interlaced_frame(pictures, axis):
    with Denoiser(region=REGION) as denoise:
        result = FieldStreams(lambda field: denoise._live_stream(BGR, field))(pictures[0], axis)
    rows, columns = np.nonzero((result != pictures[0]).any(2))
    assert (columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1) == REGION


@pytest.mark.parametrize(("strength", "chroma"), [(1, 0), (0, 1), (0.3, 0.8)])
def test_luma_and_chroma_have_their_own_strengths(denoise, pictures, strength, chroma):
    frame = pictures[0].clip(30, 220)
    full = luma_and_chroma(denoise(frame) - frame.astype(int))
    result = Denoiser(strength=strength, chroma_strength=chroma, temporal=False)(frame)
    parts = luma_and_chroma(result - frame.astype(int))
    for part, whole, share in zip(parts, full, (strength, chroma), strict=True):
        assert np.vdot(part, whole) / np.vdot(whole, whole) == pytest.approx(share, abs=0.02)


def test_temporal_strength_goes_from_single_frames_to_the_full_merge(denoise, pictures):
    *_, full = map(denoise.stream(), pictures)
    single = denoise(pictures[-1])
    with Denoiser(temporal_strength=0.5) as partial:
        stream = partial.stream()
        *_, half = map(stream, pictures)
        assert np.abs(half - (full / 2 + single / 2)).max() <= 1
        assert np.abs(full - single.astype(int)).max() > 3
        partial.temporal_strength = 0
        assert np.array_equal(stream(pictures[-1]), single)
        partial.temporal_strength = 1  # what came before the pause is forgotten
        assert np.array_equal(stream(pictures[0]), denoise(pictures[0]))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("region", (1, 2, 3)), ("region", "1,2,3,4"), ("region", (-1, 0, 5, 5)),
        ("region", (0, 0, 0, 5)), ("region", (0, 0.5, 5, 5)), ("region", (0, 0, (5, 5), 1)),
        ("chroma_strength", 2), ("temporal_strength", None),
    ],
)  # fmt: skip
def test_a_wrong_control_is_refused_and_changes_nothing(denoise, name, value):
    before = getattr(denoise, name)
    with pytest.raises(WhitenerError, match=name):
        setattr(denoise, name, value)
    assert getattr(denoise, name) == before


def test_a_recording_marks_the_frames_after_a_change(tmp_path, pictures):
    feed, seen, path = Feed(), Collector(), tmp_path / "out.mkv"
    with (
        Denoiser() as denoise,
        Pipeline(feed, denoise, [path, seen], deadline_ms=9000, no_signal_ms=9000) as live,
    ):
        for count, frame in enumerate(pictures[:2]):
            feed.put(frame)
            wait_until(lambda: seen.pictures[count:])  # noqa: B023
            live.region, live.chroma_strength = REGION, 0.5
    assert np.array_equal(outside(seen.pictures[1].pixels), outside(pictures[1]))
    assert b"chroma strength 0.5, region 21,11,70,50" in path.read_bytes()


def test_the_commands_take_the_controls(cli, tmp_path, pictures):
    write_video(tmp_path / "in.mkv", pictures[:3])
    given = ("--region", "21,11,70,50", "--chroma-strength", 0.5, "--temporal-strength", 0.25)
    cli("run", "in.mkv", "--output", "run.mkv", "--deadline-ms", 9000, *given)
    cli("clean", "in.mkv", "clean.mkv", "--model", "fast", *given)
    source = read_video(tmp_path / "in.mkv")[0].to_ndarray(format="bgr24")
    for path in (tmp_path / "run.mkv", tmp_path / "clean.mkv"):
        result = read_video(path)[0].to_ndarray(format="bgr24")
        assert np.array_equal(outside(result), outside(source))
        assert not np.array_equal(result, source)
        assert (
            b"chroma strength 0.5, temporal strength 0.25, region 21,11,70,50" in path.read_bytes()
        )
    assert "128x96" in cli("clean", "in.mkv", "no.mkv", "--region", "0,0,129,9", status=1).stderr
    assert (
        "128x96"
        in cli("run", "in.mkv", "--output", "null", "--region", "0,0,129,9", status=1).stderr
    )


def test_clean_keeps_the_shared_chroma_of_pixels_outside(tmp_path, pictures):
    write_video(tmp_path / "in.mp4", pictures[:2], "libx264", "yuv420p")
    clean(tmp_path / "in.mp4", tmp_path / "out.mkv", model="fast", region=REGION)
    before, after = (read_video(tmp_path / name)[1].to_ndarray() for name in ("in.mp4", "out.mkv"))
    changed = cv2.cvtColor(before, cv2.COLOR_YUV2BGR_I420) != cv2.cvtColor(
        after, cv2.COLOR_YUV2BGR_I420
    )
    assert changed.any()
    assert not outside(changed).any()


def test_clean_does_not_brighten_outside_the_region(tmp_path, pictures):
    cv2.imwrite(str(tmp_path / "in.png"), dark := pictures[0] // 3)
    clean(tmp_path / "in.png", tmp_path / "out.png", model="fast", enhance=True, region=REGION)
    result = cv2.imread(str(tmp_path / "out.png"))
    assert np.array_equal(outside(result), outside(dark))
    assert result[INSIDE].mean() > 1.3 * dark[INSIDE].mean()
